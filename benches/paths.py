"""Every format, order, option, store and filter, on data that nothing was tuned to."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from races import Lap, Track
from report import duration, row

SIZES = ["few", "usual", "tenfold"]


@dataclass(frozen=True)
class Family:
    """Data, and the arguments of each job on it."""

    name: str
    format: str
    usual: int
    # Options of `generate`, or else the Polars expression of a line, given one of its number.
    recipe: str | Callable[[Any, Any], Any]
    jobs: list[str]
    top: str = ""
    bottom: str = ""


def log_line(pl: Any, n: Any) -> Any:
    path = pl.lit("/static/img").str.slice(0, n % 11) + pl.format("/{}", n.hash(1) % 10**9)
    return pl.format('10.{}.{}.7 - - "GET {} HTTP/1.1" 200 {}', n % 251, n % 241, path, n)


def link(pl: Any, n: Any) -> Any:
    form = "https://Shop{}.example.com/c/{}/item%20{}?ref={}&id={}#top"
    return pl.format(form, n % 997, n % 89, n.hash(1) % 10**6, n % 7, n)


def person(pl: Any, n: Any) -> Any:
    form = '{},"Иванова, Анна {}",Anna.{}@Example.org,"said ""hi""\nand left",{}.50\r'
    return pl.format(form, n, n % 99991, n.hash(1) % 10**12, n % 1000)


def event(pl: Any, n: Any) -> Any:
    form = '{{"type": "click", "user": {{"id": {}, "name": "u{}"}}, "at": [{}, 0.5], "ok": true}}'
    return pl.format(form, n.hash(1), n % 9973, n)


SELECTIONS = ["--order input", "-d", "-c --output-format decimal", "--keep last --order input"]
HISTORIES = ["--seen s", "--bloom f"]
FAMILIES = [
    Family(
        "32-bit IDs",
        "u32",
        20_000_000,
        "--shape zipf --distinct 1e9",
        ["", *SELECTIONS, "-o o.txt", "-o o.npy", "-o o.roaring", *HISTORIES],
    ),
    Family("64-bit IDs", "i64", 10_000_000, "--shape timed", ["", "--order input", "--seen s"]),
    Family("addresses", "ipv4", 10_000_000, "--shape clustered", [""]),
    Family("digests", "bytes:20", 4_000_000, lambda pl, n: pl.format("{}", n + 10**18), [""]),
    Family(
        "log lines",
        "lines",
        3_000_000,
        log_line,
        ["", "--order sorted", "-c", "-k 5", "--except side", "-o o.zst", "-o o.gz", *HISTORIES],
    ),
    Family("links", "lines", 3_000_000, link, ["--url"]),
    Family(
        "quoted CSV",
        "csv",
        2_000_000,
        person,
        ["", "-k email -i --trim", "-k name,id -i --order sorted", "-k id --changed note --seen s"],
        top="id,name,email,note,paid\r\n",
    ),
    Family("nested JSON", "jsonl", 2_000_000, event, ["", "-k user.id"]),
    Family(
        "a JSON array",
        "json",
        2_000_000,
        lambda pl, n: event(pl, n) + ",",
        ["-k user.id"],
        top="[",
        bottom='{"user": {"id": 0}}]',
    ),
]


def make(track: Track, family: Family, name: str, count: int) -> None:
    if isinstance(family.recipe, str):
        track.run(
            f"$X generate -q --count {count} --format {family.format} {family.recipe} -o {name}"
        )
        return
    pl = import_module("polars")
    with (track.folder / name).open("wb") as file:
        file.write(family.top.encode())
        for start in range(0, count, 1_000_000):
            numbers = pl.int_range(start, min(start + 1_000_000, count)).hash(7) % count
            lines = pl.select(n=numbers).select(family.recipe(pl, pl.col("n")))
            file.flush()
            lines.write_csv(file, include_header=False, quote_style="never")
        file.write(family.bottom.encode())


def families(track: Track, sizes: list[str]) -> Iterator[Family]:
    """Those that `$FAMILY` names, or all, each while its files exist."""
    for family in FAMILIES:
        if os.environ.get("FAMILY", "") in family.name:
            for size, count in zip(SIZES, [1000, family.usual, 10 * family.usual], strict=True):
                if size in sizes:
                    make(track, family, size, count)
            track.run("head -n 300000 usual >side")
            yield family
            track.run("rm -rf ./*")


def run(
    track: Track, family: Family, job: str, size: str, mebibytes: int, more: str = "", runs: int = 1
) -> Lap:
    """`more` is further arguments, or `|` for the input to come through a pipe."""
    count = {"few": 1000, "usual": family.usual, "tenfold": 10 * family.usual}[size]
    before = "rm -rf s f o.*" + f"; $X bloom create f --capacity {count}" * ("--bloom" in job)
    command = f"$X -q --format {family.format} --mem {mebibytes}M {job} >/dev/null"
    script = f"cat {size} | {command}" if more == "|" else f"{command} {more} {size}"
    return within(track, mebibytes, count, script, before, runs)


def within(
    track: Track, mebibytes: int, count: float, script: str, before: str = ":", runs: int = 1
) -> Lap:
    lap = track.lap(script, count, script, before, runs)
    if lap.peak > mebibytes << 20:
        sys.exit(f"{script}: its peak was {lap.peak / 2**20:.1f} MiB")
    return lap


def title(family: Family, job: str) -> str:
    return f"{family.name}, `{job}`" if job else family.name


def measure(track: Track) -> None:
    track.header = [
        *["work", "1,000 records", "1G", "ns a record", "over copying"],
        *["1G, a pipe", "16M", "tenfold at 16M"],
    ]
    ranked = []
    for family in families(track, SIZES):
        copy = track.lap("copying", 1, "dd if=usual of=o.copy bs=128K status=none", "rm -f o.*")
        for job in family.jobs:
            few = run(track, family, job, "few", 1024, runs=3)
            roomy = run(track, family, job, "usual", 1024, runs=2)
            piped = run(track, family, job, "usual", 1024, "|")
            least = run(track, family, job, "usual", 16, runs=2)
            tenfold = run(track, family, job, "tenfold", 16, runs=2)
            distance, growth = roomy.seconds / copy.seconds, tenfold.seconds / least.seconds
            cells = [
                *(duration(lap.seconds) for lap in [few, roomy]),
                f"{1e9 / roomy.rate():.0f}",
                f"{distance:.1f}×",
                *(duration(lap.seconds) for lap in [piped, least]),
                f"{growth:.1f}×" if growth <= 15 else f"**{growth:.1f}×**",
            ]
            ranked.append((distance, row(title(family, job), *cells)))
            print(ranked[-1][1], flush=True)
    track.rows = [line for _, line in sorted(ranked, reverse=True)]


def longest_records(folder: Path, mebibytes: int) -> Iterator[str]:
    """Jobs on files of records as long as the cap allows."""
    filler = "É" * ((mebibytes << 20) // 32 - 30)
    texts = [f"{filler}{hashlib.md5(bytes([n * 7 % 20])).hexdigest()}" for n in range(30)]
    for name, form, job in [
        ("long.txt", "{}\n", "--order sorted"),
        ("long.csv", '"{}",1\n', "-k text -i -c"),
        ("long.jsonl", '{{"a":"{}"}}\n', "--keep last"),
    ]:
        with (folder / name).open("w") as file:
            file.write("text,n\n" if name.endswith("csv") else "")
            file.writelines(map(form.format, texts))
        yield f"{name} {job}"


def measure_caps(track: Track) -> None:
    caps, threads = [16, 64, 256], [1, 2, 64]
    track.header = ["work", *(f"{cap}M" for cap in caps), "1G"]

    def add_row(work: str, laps: dict[int, list[Lap]]) -> None:
        peaks = [max((lap.peak for lap in laps.get(cap, [])), default=0) for cap in [*caps, 1024]]
        track.rows.append(row(work, *(f"{peak / 2**20:.1f}" if peak else "" for peak in peaks)))
        print(track.rows[-1], flush=True)

    for family in families(track, ["usual", "tenfold"]):
        laps = {
            cap: [
                run(track, family, job, "usual", cap, f"-j {count}")
                for job in family.jobs
                for count in threads
            ]
            for cap in caps
        }
        laps[1024] = [run(track, family, job, "tenfold", 1024, "-j 64") for job in family.jobs[:2]]
        add_row(family.name, laps)

    def at_each_count(cap: int, job: str) -> list[Lap]:
        return [within(track, cap, 1, f"$X {job} -S {cap}M -j {n} >/dev/null") for n in threads]

    longest = {
        cap: [lap for job in longest_records(track.folder, cap) for lap in at_each_count(cap, job)]
        for cap in caps
    }
    add_row("the longest records", longest)

    track.run("rm long.*; $X generate -q --count 8M --format lines -o - | zstd --long=27 >a.zst")
    track.run("! $X a.zst -S 64M --no-output 2>error; grep -q 'needs --mem' error")
    add_row("zstd with a window of 128 MiB", {1024: at_each_count(1024, "a.zst")})

    ids = "$X generate -q --count 1e10 --distinct 1e15 -o - | $X --format u32 -S 16M >/dev/null"
    lap = within(track, 16, 1e10, ids)
    add_row("10¹⁰ IDs from a pipe", {16: [lap]})
