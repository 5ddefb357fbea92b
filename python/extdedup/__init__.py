"""Exact de-duplication of data larger than memory, under a memory cap that holds."""

from ._bloom import BloomFilter, BloomInfo
from ._dedup import Options, Progress, Report, dedup
from ._native import VERSION as __version__
from ._native import NotRememberedError
from ._seen import Claim, SeenSet
from ._unique import unique

__all__ = [
    "BloomFilter",
    "BloomInfo",
    "Claim",
    "NotRememberedError",
    "Options",
    "Progress",
    "Report",
    "SeenSet",
    "__version__",
    "dedup",
    "unique",
]
