"""What is measured: the data, the peers and the targets."""

import importlib.util
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

CAPS = ["16M", "64M", "256M", "1G", "4G"]
ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Data:
    """A file from `extdedup generate`. `rewrite`, if given, is applied to each line."""

    name: str
    options: str
    rewrite: Callable[[bytes], bytes] | None = None


@dataclass(frozen=True)
class Peer:
    name: str
    # A bash command. $1 is the cap, $2 and $3 are the files, and $PEERS runs peers.py.
    command: str
    # The program or Python module that it needs, and how to get that.
    requires: str = "bash"
    install: str = ""
    is_capped: bool = False

    def is_installed(self) -> bool:
        return bool(shutil.which(self.requires) or importlib.util.find_spec(self.requires))


@dataclass(frozen=True)
class Workload:
    id: str
    title: str
    data: list[Data]
    # extdedup's arguments, with the same variables as a peer's command.
    arguments: str = '"$2"'
    cap: str = "256M"
    peers: list[Peer] = field(default_factory=list)
    # The speed-up over the fastest peer that is aimed for.
    target: float | None = None
    # For other caps, the allowed time as a multiple of the time at `cap`.
    slowdowns: dict[str, float] = field(default_factory=dict)
    # Another workload, and the allowed time as a multiple of that workload's.
    baseline: tuple[str, float] | None = None
    caps: list[str] = field(default_factory=lambda: CAPS)
    is_piped: bool = False
    is_tiny: bool = False
    # Also timed with a cold cache, and with output to a file.
    touches_disk: bool = False


def library(module: str, name: str, task: str = "ids") -> Peer:
    command = f'$PEERS {module} "{task}" "$@"'
    return Peer(
        name,
        command,
        module,
        f"{Path(sys.executable).name} -m pip install {module}",
        module == "duckdb",
    )


def line_peers(source: str = '<"$2"') -> list[Peer]:
    return [
        library("polars", "Polars", "lines"),
        Peer("huniq", f"{source} huniq", "huniq", "cargo install huniq"),
        Peer("awk", f"{source} awk '!seen[$0]++'", "awk", "apt-get install gawk"),
    ]


def as_word(line: bytes) -> bytes:
    return line.translate(bytes.maketrans(b"0123456789", b"etaoinshrd"))


def as_long_line(line: bytes) -> bytes:
    return line.rstrip() * 70 + b"\n"


def with_body(line: bytes) -> bytes:
    return (
        line[:-2]
        + b',"body":"'
        + b'<p class=\\"text\\">Some words of a page, as a crawler saves them, with their markup.</p>\\n'
        * 56
        + b'"}\n'
    )


NUMPY = library("numpy", "NumPy")
DUCKDB = library("duckdb", "DuckDB")
TEXTBOOK = Peer("textbook", '"$TEXTBOOK" <"$2"')
UNIFORM = Data("uniform.u32", "--count 250M")
URLS = [Data("urls.txt", "--count 20M")]
U32_SLOWDOWNS = {"64M": 2.0, "16M": 3.0}
OPTIONS = [
    "-c",
    "--keep last",
    "-d",
    "--singletons",
    "-i",
    "--trim",
    "-k 1",
    "--dropped /dev/null",
    '--except "$3"',
    '--intersect "$3"',
]

WORKLOADS = [
    Workload(
        "main",
        "4×10⁹ u32",
        [Data("input.bin", "--count 4e9")],
        cap="1G",
        peers=[TEXTBOOK],
        target=8,
        touches_disk=True,
    ),
    Workload(
        "u32",
        "250M u32, uniform",
        [UNIFORM],
        cap="1G",
        peers=[NUMPY, DUCKDB, TEXTBOOK],
        target=3,
        slowdowns=U32_SLOWDOWNS,
        touches_disk=True,
    ),
    Workload(
        "u32-except",
        "`--except`, 250M u32 each",
        [UNIFORM, Data("other.u32", "--count 250M --seed 1")],
        '"$2" --except "$3"',
        cap="1G",
        peers=[
            library("numpy", f"NumPy by {way}", f"except by {way}") for way in ["search", "table"]
        ],
        target=3,
    ),
    Workload(
        "u32-clustered",
        "250M u32, clustered",
        [Data("clustered.u32", "--count 250M --shape clustered")],
        cap="1G",
        peers=[NUMPY, DUCKDB, TEXTBOOK],
        target=3,
        slowdowns=U32_SLOWDOWNS,
    ),
    *(
        Workload(
            f"u64-{shape}",
            f"125M u64, {shape}",
            [Data(f"{shape}.u64", f"--count 125M --shape {shape}")],
            peers=[NUMPY, DUCKDB],
            target=2.5 if shape == "uniform" else 2,
        )
        for shape in ["uniform", "timed", "zipf", "dense", "sorted", "constant"]
    ),
    *(
        Workload(
            f"{width}-{task}",
            f"50M {width}, `{option}`",
            [Data(f"fewer.{width}", "--count 50M --distinct 50M")],
            f'"$2" {option}',
            cap="1G",
            peers=[library(module, name, task)],
            target=2,
            caps=["16M", "1G"],
        )
        for width in ["u32", "u64"]
        for option, module, name, task in [
            ("-d", "numpy", "NumPy", "repeated"),
            ("--order input", "polars", "Polars", "firsts"),
        ]
    ),
    Workload(
        "tiny-ids",
        "1,000 u32",
        [Data("tiny.bin", "--count 1000")],
        cap="1G",
        caps=["1G"],
        is_tiny=True,
    ),
    Workload(
        "tiny-lines",
        "100 lines",
        [Data("tiny.txt", "--count 100")],
        cap="1G",
        caps=["1G"],
        is_tiny=True,
    ),
    Workload(
        "urls",
        "20M URLs",
        URLS,
        peers=[*line_peers(), library("duckdb", "DuckDB", "lines")],
        target=5,
        slowdowns={"16M": 2.5},
        touches_disk=True,
    ),
    Workload(
        "urls-piped",
        "20M URLs from a pipe",
        URLS,
        "",
        peers=line_peers('cat "$2" |'),
        target=2,
        is_piped=True,
    ),
    Workload(
        "urls-sorted",
        "20M URLs, sorted",
        URLS,
        '"$2" --order sorted',
        peers=[Peer("sort -u", 'sort -u -S "$1" "$2"', is_capped=True)],
        target=5,
    ),
    Workload(
        "urls-counted",
        "20M URLs, `-c`, sorted",
        URLS,
        '"$2" -c --order sorted',
        peers=[Peer("sort, uniq -c", 'sort -S "$1" "$2" | uniq -c', is_capped=True)],
        target=5,
    ),
    *(
        Workload(
            "option" + option.split()[0],
            f"20M URLs, `{option}`".replace('"$3"', "FILE"),
            [*URLS, Data("list.txt", "--count 1M --distinct 20M")],
            f'"$2" {option}',
            baseline=("urls", 1.5),
            caps=["256M"],
        )
        for option in OPTIONS
    ),
    Workload("option--url", "20M URLs, `--url`", URLS, '"$2" --url', caps=["256M"]),
    Workload(
        "words",
        "30M short words",
        [Data("words.txt", "--count 30M --format decimal --shape dense --distinct 10M", as_word)],
        peers=line_peers(),
        target=2,
    ),
    Workload(
        "long-lines",
        "200,000 lines of 5 KB",
        [Data("long.txt", "--count 200k", as_long_line)],
        peers=line_peers(),
        target=2,
    ),
    Workload(
        "repeats",
        "20M URLs, 99% duplicates",
        [Data("repeats.txt", "--count 20M --distinct 200k")],
        peers=line_peers(),
        target=2,
    ),
    Workload(
        "decimal",
        "100M decimal IDs",
        [Data("ids.txt", "--count 100M --format decimal")],
        '--format decimal "$2"',
        cap="1G",
        peers=[library("polars", "Polars", "decimal")],
        target=5,
    ),
    *(
        Workload(
            id,
            title,
            [data],
            f'"$2" -k {key}',
            peers=[library("polars", "Polars", task), library("duckdb", "DuckDB", task)],
            target=3,
        )
        for id, title, task, key, data in [
            ("csv", "12M CSV rows by URL", "csv", "url", Data("rows.csv", "--count 12M")),
            ("jsonl", "8.5M JSON Lines by ID", "jsonl", "id", Data("short.jsonl", "--count 8.5M")),
            (
                "jsonl-long",
                "200,000 JSON Lines of 5 KB",
                "jsonl",
                "id",
                Data("long.jsonl", "--count 200k", with_body),
            ),
        ]
    ),
]
