"""De-duplicates files."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypedDict, Unpack

from . import _native
from ._handle import StrPath


class Options(TypedDict, total=False):
    """The command's options, with `_` for `-`. A repeatable option also takes a list."""

    mem: str | int | None
    threads: int | None
    temp_dir: StrPath | None
    format: str | None
    output_format: str | None
    no_output: bool
    big_endian: bool
    encoding: str | None
    raw: bool
    zero_terminated: bool
    delimiter: str | None
    quote: str | None
    escape: str | None
    header: bool
    no_header: bool
    union_columns: bool
    records: str | None
    null: str | Iterable[str] | None
    other_format: str | None
    other_encoding: str | None
    key: str | int | Iterable[str | int] | None
    other_key: str | int | Iterable[str | int] | None
    ignore_case: bool
    trim: bool
    url: bool
    keyless: Literal["keep", "drop"] | None
    order: Literal["sorted", "input"] | None
    keep: Literal["first", "last"]
    repeated: bool
    singletons: bool
    count: bool
    except_: StrPath | Iterable[StrPath] | None
    intersect: StrPath | Iterable[StrPath] | None
    append_to: StrPath | None
    dropped: StrPath | None
    rejects: StrPath | None
    stats: StrPath | None
    seen: StrPath | None
    bloom: StrPath | None
    dry_run: bool
    ttl: str | float | timedelta | None
    changed: str | int | None
    mask: str | Iterable[str] | None
    funnel: Literal["utf8", "utf16", "int", "long"] | None
    force: bool


@dataclass(frozen=True)
class Progress:
    """A job's current phase, with that phase's bytes, fraction done (if known) and seconds."""

    phase: str
    bytes: int
    fraction: float | None
    seconds: float


@dataclass(frozen=True)
class Report:
    """What `--stats` writes, and in `notes` what was inferred about the inputs."""

    read: int
    written: int
    dropped: int
    rejected: int
    keyless: int
    peak_rss_bytes: int
    spill_bytes: int
    peak_temp_bytes: int
    seconds: float
    strategy: str
    notes: tuple[str, ...]


def decode_report(encoded: tuple[str, list[str]]) -> Report:
    counts, notes = encoded
    return Report(**json.loads(counts), notes=tuple(notes))


# None leaves it to whether there is a terminal.
_SHOWS_BARS = {"auto": None, "always": True, "never": False, True: True, False: False}


def dedup(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    progress: Literal["auto", "always", "never"] | bool | Callable[[Progress], object] = "auto",
    quiet: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Write one record for each key of `inputs` to `output`, as the `extdedup` command does.

    The file appears whole or not at all. Without one, records are only counted; `"-"` is standard
    input or output. `mem` bounds what the job adds to this process's memory.

    `progress` says when to draw bars, by default on a terminal. If it is a function, it is also
    called about twenty times a second, and an exception from it cancels the job, as Ctrl-C does.

    Raises `ValueError` for options or input that make no sense, `OSError` for files, and
    `MemoryError` for a record that needs a larger `mem`. The output file is then as it was,
    except after `NotRememberedError`: it is complete, but its records may come again. A
    `ValueError` about an input, a store or a filter has a `kind`, such as `"malformed"`.
    """
    callback = (lambda *fields: progress(Progress(*fields))) if callable(progress) else None
    mode = "auto" if callable(progress) else progress
    if mode not in _SHOWS_BARS:
        raise ValueError("progress is 'auto', 'always', 'never' or a function")
    shows_bars = False if quiet else _SHOWS_BARS[mode]
    return decode_report(_native.dedup(inputs, output, options, shows_bars, callback))
