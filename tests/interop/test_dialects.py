"""Seeded tables as other programs write them give the right rows, or an error that names an option.

Each row starts with its own number, so the numbers that come out say which rows were kept.
"""

import csv
import io
import os
import random
import re
import subprocess
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

BINARY = os.environ.get("EXTDEDUP_COMMAND", Path(__file__).parents[2] / "target/release/extdedup")
SEEDS = int(os.environ.get("EXTDEDUP_TABLES", "40"))
HEADER = ["row", "note", "key", "tail"]
WORDS = [["fine", "so so"], ["Ann", "Bo", "Lee"], ["Oslo", "Rome"]]
AWKWARD = [
    *[",", ", ", ";", "\t", "|", "\n", "\r\n", '"', '""', "'", "\\", '\\"', " ", "#"],
    *['"Heroes"', "'tis", "C:\\temp\\", "a|b|c\nd|e|f", '5" long', "it's", "中文", "\\N"],
]


def table(seed):
    """Some tables are awkward from the first row, and some only after the rows that are sampled."""
    rng = random.Random(seed)
    awkward = rng.sample(AWKWARD, rng.choice([0, 1, 1, 2, 3, 8]))
    plain_rows = rng.choice([0, 0, 0, 4000])
    awkward_share = rng.choice([0.03, 0.3, 1])

    def cell(words, is_awkward):
        parts = [rng.choice(words)]
        if is_awkward and awkward and rng.random() < awkward_share:
            parts += rng.choices(awkward + words, k=rng.randint(1, 3))
            rng.shuffle(parts)
        return "".join(parts)

    return [
        [f"{number}#", *(cell(words, number >= plain_rows) for words in WORDS)]
        for number in range(plain_rows + rng.choice([3, 30, 300]))
    ]


def by_csv(**dialect):
    def write(rows):
        text = io.StringIO(newline="")
        csv.writer(text, **dialect).writerows([HEADER, *rows])
        return text.getvalue()

    return write


def by_pandas(**options):
    return lambda rows: pd.DataFrame(rows, columns=HEADER).to_csv(index=False, **options)


def by_polars(**options):
    return lambda rows: pl.DataFrame(rows, schema=HEADER, orient="row").write_csv(**options)


def by_duckdb(options):
    def write(rows):
        frame = pd.DataFrame(rows, columns=HEADER, dtype=object)
        duckdb.from_df(frame).query("rows", f"COPY rows TO 'duck' (FORMAT csv, {options})")
        return Path("duck").read_bytes().decode()

    return write


def by_joining(separator, field, end="\n", start=""):
    def write(rows):
        return start + "".join(separator.join(map(field, row)) + end for row in [HEADER, *rows])

    return write


def backslashed(special):
    return lambda text: re.sub(f"[{re.escape(special)}]", r"\\\g<0>", text)


def postgres(text):
    return text.translate({92: "\\\\", 9: "\\t", 10: "\\n", 13: "\\r"})


def always_quoted(text):
    return '"' + text.replace('"', '""') + '"'


def as_excel(separator):
    return lambda text: always_quoted(text) if set(text) & set(separator + ',"\r\n') else text


WRITERS = {
    "excel.csv": by_csv(dialect="excel"),
    "excel-tab.tsv": by_csv(dialect="excel-tab"),
    "unix.csv": by_csv(dialect="unix"),
    "all-quoted.tsv": by_csv(dialect="unix", delimiter="\t"),
    "semicolons.csv": by_csv(delimiter=";"),
    "pipes.csv": by_csv(delimiter="|"),
    "single-quotes.csv": by_csv(quotechar="'"),
    "all-single-quoted.csv": by_csv(quotechar="'", quoting=csv.QUOTE_ALL),
    "backslashes.csv": by_csv(escapechar="\\", doublequote=False),
    "unquoted.csv": by_csv(escapechar="\\", quoting=csv.QUOTE_NONE),
    "pandas.csv": by_pandas(),
    "pandas.tsv": by_pandas(sep="\t"),
    "polars.csv": by_polars(),
    "polars.tsv": by_polars(separator="\t"),
    "duckdb.csv": by_duckdb("HEADER"),
    "duckdb.tsv": by_duckdb("HEADER, DELIMITER '\t'"),
    "mysql.csv": by_joining(",", lambda text: '"' + backslashed('\\"')(text) + '"'),
    "mysql.tsv": by_joining("\t", backslashed("\\\t\n\r")),
    "postgres.tsv": by_joining("\t", postgres),
    "raw.tsv": by_joining("\t", lambda text: text.translate({9: "→", 10: "↵", 13: "←"})),
    "spaced.csv": by_joining(", ", always_quoted),
    "excel-europe.csv": by_joining(";", as_excel(";"), "\r\n", "\ufeffsep=;\r\n"),
    "excel-mac.csv": by_joining(",", as_excel(","), "\r"),
    "excel-text.tsv": by_joining("\t", as_excel("\t"), "\r\n", "\ufeff"),
}
# These dialects are seldom ambiguous.
PLAIN = {"excel.csv", "unix.csv", "semicolons.csv", "pandas.csv", "polars.csv", "duckdb.csv"}


@pytest.mark.parametrize("name", WRITERS)
def test_the_right_rows_or_an_error_that_names_an_option(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    refused = 0
    for seed in range(SEEDS):
        rows = table(seed)
        Path(name).write_bytes(WRITERS[name](rows).encode())
        key = ["key", "3", "tail,key"][seed % 3]
        firsts = {}
        for row in rows:
            firsts.setdefault((row[2], row[3] if "," in key else None), row[0])
        done = subprocess.run([BINARY, name, "-k", key], capture_output=True, check=False)
        if done.returncode == 0:
            kept = re.findall(r"\d+#", done.stdout.decode())
            assert kept == list(firsts.values()), seed
        else:
            assert re.search(rb"--quote|--escape| -t\b", done.stderr), (seed, done.stderr)
            refused += 1
    # Only a table that is awkward far down, or in two ways at once, is ambiguous.
    assert refused <= SEEDS * (0.05 if name in PLAIN else 0.3)
