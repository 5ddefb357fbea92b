"""Bloom filters."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self, TypedDict, Unpack

from . import _native
from ._handle import Handle, Key, StrPath, batch_of


class _FilterOptions(TypedDict, total=False):
    mem: str | int | None
    funnel: Literal["utf8", "utf16", "int", "long"] | None
    ignore_case: bool
    trim: bool
    url: bool


_DEFAULTS = _FilterOptions(mem=None, funnel=None, ignore_case=False, trim=False, url=False)


@dataclass(frozen=True)
class BloomInfo:
    """What `extdedup bloom info --json` prints. `error_rate` is at the present fill."""

    kind: str
    bits: int
    hashes: int
    layers: int
    capacity: int
    promised_error_rate: float
    estimated_keys: int
    error_rate: float
    options: list[str]


class BloomFilter(Handle[_native.Bloom]):
    """The filter of `extdedup bloom`, which threads, processes and runs share.

    It never misses a key that was added, and has false positives at its error rate. `filter` is a
    file or `redis://HOST:PORT/DB?key=NAME`. A `str` equals its UTF-8 `bytes`, and an `int` its
    digits.

    A file larger than `mem` is worked on in slices. A Guava filter needs a `funnel`. Unless one of
    `ignore_case`, `trim` and `url` is set, the filter's recorded options apply.
    """

    def __init__(self, filter: StrPath, **options: Unpack[_FilterOptions]) -> None:
        self._configure(filter, options)
        self._open()

    def _configure(self, filter: StrPath, options: _FilterOptions) -> None:
        if unknown := options.keys() - _DEFAULTS.keys():
            raise TypeError(f"BloomFilter got an unexpected keyword argument {unknown.pop()!r}")
        Handle.__init__(self, filter, _DEFAULTS | options)

    def _connect(self, location: str, keywords: Mapping[str, object]) -> _native.Bloom:
        return _native.Bloom(location, keywords)

    @classmethod
    def create(
        cls,
        filter: StrPath,
        capacity: float,
        error_rate: float = 0.01,
        kind: Literal["blocked", "counting", "guava"] = "blocked",
        **options: Unpack[_FilterOptions],
    ) -> Self:
        """Make a filter for `capacity` keys, or raise `FileExistsError`.

        A blocked filter grows past its capacity and keeps its error rate. A counting filter can
        remove keys.
        """
        created = cls.__new__(cls)
        created._configure(filter, options)
        created._open(capacity=capacity, error_rate=error_rate, kind=kind)
        return created

    @staticmethod
    def merge(output: StrPath, filters: Iterable[StrPath]) -> None:
        """Write a file with the keys of `filters`, which need one geometry and room for all."""
        _native.Bloom.merge(output, filters)

    def add(self, key: Key) -> bool:
        """Add the key, and say whether it was surely new."""
        return (self._opened or self._reopen()).add(key)

    def remove(self, key: Key) -> bool:
        """Undo one `add` to a counting filter, and say whether the key seemed to be there."""
        return (self._opened or self._reopen()).remove(key)

    def __contains__(self, key: Key) -> bool:
        """False if the key is surely not in the filter."""
        return (self._opened or self._reopen()).contains(key)

    def add_many(self, keys: Iterable[Key]) -> list[bool]:
        """`add` for each key. After a bad key, or for lack of room, none has been added."""
        return (self._opened or self._reopen()).add_many(batch_of(keys))

    def contains_many(self, keys: Iterable[Key]) -> list[bool]:
        """`in` for each key."""
        return (self._opened or self._reopen()).contains_many(batch_of(keys))

    def info(self) -> BloomInfo:
        """Read the whole filter, to estimate its keys and its error rate."""
        return BloomInfo(**json.loads((self._opened or self._reopen()).info()))
