"""The peers of the stores and filters. `set_peers.py WORK FILE…`, which reports like library.rs."""

import hashlib
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path


def timed(work: Callable[[], int]) -> None:
    began = time.perf_counter()
    count = work()
    print("seconds", time.perf_counter() - began, file=sys.stderr)
    print(count)


def lines(file: str) -> list[str]:
    return Path(file).read_text().splitlines()


def sadd_commands(keys: str) -> None:
    digests = (hashlib.sha1(key.encode()).hexdigest() for key in lines(keys))
    sys.stdout.writelines(
        f"*3\r\n$4\r\nSADD\r\n$1\r\nk\r\n$40\r\n{digest}\r\n" for digest in digests
    )


def connect(file: str) -> sqlite3.Connection:
    """Safe against `kill -9` and no more, with a cache that holds the whole index."""
    database = sqlite3.connect(file, isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-1000000"
    )
    return database


def sqlite_load(keys: str, file: str) -> None:
    database = connect(file)
    database.executescript("CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID; BEGIN")
    database.executemany("INSERT INTO seen VALUES (?)", zip(lines(keys)))
    database.execute("COMMIT")
    database.close()


def sqlite_add_each(keys: str, file: str) -> None:
    database, rows = connect(file), list(zip(lines(keys)))
    timed(
        lambda: sum(
            database.execute("INSERT OR IGNORE INTO seen VALUES (?)", row).rowcount for row in rows
        )
    )
    database.close()


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
