"""Every format, order, option, store and filter, on data that nothing was tuned to."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import Suite, Timing
from report import duration, row

SIZES = ["few", "usual", "tenfold"]


@dataclass(frozen=True)
class Family:
    """Data, and the arguments of each job on it."""

    name: str
    format: str
    usual: int
    # Options for `generate`, or a function that builds a line from a number, as Polars expressions.
    recipe: str | Callable[[Any, Any], Any]
    jobs: list[str]
    header: str = ""
    footer: str = ""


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
STATE_OPTIONS = ["--seen s", "--bloom f"]
FAMILIES = [
    Family(
        "32-bit IDs",
        "u32",
        20_000_000,
        "--shape zipf --distinct 1e9",
        ["", *SELECTIONS, "-o o.txt", "-o o.npy", "-o o.roaring", *STATE_OPTIONS],
    ),
    Family("64-bit IDs", "i64", 10_000_000, "--shape timed", ["", "--order input", "--seen s"]),
    Family("addresses", "ipv4", 10_000_000, "--shape clustered", [""]),
    Family("digests", "bytes:20", 4_000_000, lambda pl, n: pl.format("{}", n + 10**18), [""]),
    Family(
        "log lines",
        "lines",
        3_000_000,
        log_line,
        [
            "",
            "--order sorted",
            "-c",
            "-k 5",
            "--except side",
            "-o o.zst",
            "-o o.gz",
            *STATE_OPTIONS,
        ],
    ),
    Family("links", "lines", 3_000_000, link, ["--url"]),
    Family(
        "quoted CSV",
        "csv",
        2_000_000,
        person,
        ["", "-k email -i --trim", "-k name,id -i --order sorted", "-k id --changed note --seen s"],
        header="id,name,email,note,paid\r\n",
    ),
    Family("nested JSON", "jsonl", 2_000_000, event, ["", "-k user.id"]),
    Family(
        "a JSON array",
        "json",
        2_000_000,
        lambda pl, n: event(pl, n) + ",",
        ["-k user.id"],
        header="[",
        footer='{"user": {"id": 0}}]',
    ),
]


def make(suite: Suite, family: Family, name: str, count: int) -> None:
    if isinstance(family.recipe, str):
        suite.run(
            f"$X generate -q --count {count} --format {family.format} {family.recipe} -o {name}"
        )
        return
    pl = import_module("polars")
    with (suite.folder / name).open("wb") as file:
        file.write(family.header.encode())
        for start in range(0, count, 1_000_000):
            numbers = pl.int_range(start, min(start + 1_000_000, count)).hash(7) % count
            lines = pl.select(n=numbers).select(family.recipe(pl, pl.col("n")))
            file.flush()
            lines.write_csv(file, include_header=False, quote_style="never")
        file.write(family.footer.encode())


def families(suite: Suite, sizes: list[str]) -> Iterator[Family]:
    """Yields each family whose name contains `$FAMILY`, while its files exist."""
    for family in FAMILIES:
        if os.environ.get("FAMILY", "") in family.name:
            for size, count in zip(SIZES, [1000, family.usual, 10 * family.usual], strict=True):
                if size in sizes:
                    make(suite, family, size, count)
            suite.run("head -n 300000 usual >side")
            yield family
            suite.run("rm -rf ./*")


def run(
    suite: Suite,
    family: Family,
    job: str,
    size: str,
    mebibytes: int,
    extra: str = "",
    runs: int = 1,
) -> Timing:
    """`extra` is further arguments, or `|` for the input to come through a pipe."""
    count = {"few": 1000, "usual": family.usual, "tenfold": 10 * family.usual}[size]
    before = "rm -rf s f o.*" + f"; $X bloom create f --capacity {count}" * ("--bloom" in job)
    command = f"$X -q --format {family.format} --mem {mebibytes}M {job} >/dev/null"
    script = f"cat {size} | {command}" if extra == "|" else f"{command} {extra} {size}"
    return time_within_cap(suite, mebibytes, count, script, before, runs)


def time_within_cap(
    suite: Suite, mebibytes: int, count: float, script: str, before: str = ":", runs: int = 1
) -> Timing:
    timing = suite.best_of(script, count, script, before, runs)
    if timing.peak > mebibytes << 20:
        sys.exit(f"{script}: its peak was {timing.peak / 2**20:.1f} MiB")
    return timing


def title(family: Family, job: str) -> str:
    return f"{family.name}, `{job}`" if job else family.name


def measure(suite: Suite) -> None:
    suite.header = [
        *["work", "1,000 records", "1G", "ns a record", "over copying"],
        *["1G, a pipe", "16M", "tenfold at 16M"],
    ]
    ranked = []
    for family in families(suite, SIZES):
        copy = suite.best_of("copying", 1, "dd if=usual of=o.copy bs=128K status=none", "rm -f o.*")
        for job in family.jobs:
            few = run(suite, family, job, "few", 1024, runs=3)
            large_cap = run(suite, family, job, "usual", 1024, runs=2)
            piped = run(suite, family, job, "usual", 1024, "|")
            min_cap = run(suite, family, job, "usual", 16, runs=2)
            tenfold = run(suite, family, job, "tenfold", 16, runs=2)
            over_copying = large_cap.seconds / copy.seconds
            growth = tenfold.seconds / min_cap.seconds
            cells = [
                *(duration(timing.seconds) for timing in [few, large_cap]),
                f"{1e9 / large_cap.rate():.0f}",
                f"{over_copying:.1f}×",
                *(duration(timing.seconds) for timing in [piped, min_cap]),
                f"{growth:.1f}×" if growth <= 15 else f"**{growth:.1f}×**",
            ]
            ranked.append((over_copying, row(title(family, job), *cells)))
            print(ranked[-1][1], flush=True)
    suite.rows = [line for _, line in sorted(ranked, reverse=True)]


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


def measure_caps(suite: Suite) -> None:
    caps = [16, 64, 256]
    threads = [1, 2, 64]
    suite.header = ["work", *(f"{cap}M" for cap in caps), "1G"]

    def add_peaks(work: str, timings: dict[int, list[Timing]]) -> None:
        peaks = [
            max((timing.peak for timing in timings.get(cap, [])), default=0)
            for cap in [*caps, 1024]
        ]
        suite.rows.append(row(work, *(f"{peak / 2**20:.1f}" if peak else "" for peak in peaks)))
        print(suite.rows[-1], flush=True)

    for family in families(suite, ["usual", "tenfold"]):
        timings = {
            cap: [
                run(suite, family, job, "usual", cap, f"-j {count}")
                for job in family.jobs
                for count in threads
            ]
            for cap in caps
        }
        timings[1024] = [
            run(suite, family, job, "tenfold", 1024, "-j 64") for job in family.jobs[:2]
        ]
        add_peaks(family.name, timings)

    def at_each_thread_count(cap: int, job: str) -> list[Timing]:
        return [
            time_within_cap(suite, cap, 1, f"$X {job} -S {cap}M -j {n} >/dev/null") for n in threads
        ]

    longest = {
        cap: [
            timing
            for job in longest_records(suite.folder, cap)
            for timing in at_each_thread_count(cap, job)
        ]
        for cap in caps
    }
    add_peaks("the longest records", longest)

    suite.run("rm long.*; $X generate -q --count 8M --format lines -o - | zstd --long=27 >a.zst")
    suite.run("! $X a.zst -S 64M --no-output 2>error; grep -q 'needs --mem' error")
    add_peaks("zstd with a window of 128 MiB", {1024: at_each_thread_count(1024, "a.zst")})

    ids = "$X generate -q --count 1e10 --distinct 1e15 -o - | $X --format u32 -S 16M >/dev/null"
    timing = time_within_cap(suite, 16, 1e10, ids)
    add_peaks("10¹⁰ IDs from a pipe", {16: [timing]})
