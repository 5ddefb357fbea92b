"""The peers of the stores and filters. `set_peers.py WORK FILE…`, which reports like library.rs."""

import hashlib
import resource
import sqlite3
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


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
    """Durable against `kill -9` but not a power cut, with a cache that holds the whole index."""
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
    database = connect(file)
    rows = list(zip(lines(keys)))
    timed(
        lambda: sum(
            database.execute("INSERT OR IGNORE INTO seen VALUES (?)", row).rowcount for row in rows
        )
    )
    database.close()


def unique_array(who: str) -> None:
    import numpy

    def sort_and_mask(values: Any) -> Any:
        values = numpy.sort(values)
        return values[numpy.append(True, values[1:] != values[:-1])]

    pool = numpy.random.default_rng(1).integers(-(2**63), 2**63, 20_000_000)
    values = numpy.random.default_rng(2).choice(pool, len(pool))
    peers: dict[str, Any] = {"numpy.unique": numpy.unique, "sort-and-mask": sort_and_mask}
    unique = peers.get(who) or import_module("extdedup").unique
    timed(lambda: len(unique(values)))


def unique_list(who: str, file: str) -> None:
    keys = lines(file)
    unique = dict.fromkeys if who == "dict" else import_module("extdedup").unique
    timed(lambda: len(list(unique(keys))))


def unique_generator(count: str, mem: str) -> None:
    """Also prints by how many MiB the peak has risen."""
    unique = import_module("extdedup").unique
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pages = (n * 2654435761 % 80000023 for n in range(int(count)))
    urls = (f"https://www.site{page % 977}.example/page/{page}" for page in pages)
    timed(lambda: sum(1 for _ in unique(urls, mem=mem)))
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)


def small(call: str, file: str) -> None:
    """The mean of a hundred calls on the 1,000 lines of `file`, each with a new store or filter."""
    ours = import_module("extdedup")
    keys = lines(file)
    ids = import_module("numpy").arange(1000)

    def remember(number: int) -> None:
        with ours.SeenSet(f"small-{number}") as seen:
            seen.add_many(keys)

    def approximate(number: int) -> None:
        with ours.BloomFilter.create(f"small-{number}", len(keys)) as bloom:
            bloom.add_many(keys)

    work: Callable[[int], object] = {
        "dedup": lambda _: ours.dedup(file, "/dev/null"),
        "unique-array": lambda _: ours.unique(ids),
        "unique-list": lambda _: list(ours.unique(keys)),
        "SeenSet": remember,
        "BloomFilter": approximate,
    }[call]
    began = time.perf_counter()
    for number in range(100):
        work(number)
    print("seconds", (time.perf_counter() - began) / 100, file=sys.stderr)


def dedup(file: str) -> None:
    run = import_module("extdedup").dedup
    timed(lambda: run(file, "/dev/null").written)


def seen_add(who: str, file: str, store: str) -> None:
    keys = lines(file)
    if who == "redis-py":
        client = import_module("redis").Redis("127.0.0.1", int(store))
        client.flushall()
        return timed(lambda: sum(client.sadd("k", key) for key in keys))

    def work() -> int:
        with import_module("extdedup").SeenSet(store) as seen:
            return sum(map(seen.add, keys)) if who == "each" else seen.add_many(keys).count(True)

    import_module("extdedup")
    timed(work)


def bloom_many(who: str, op: str, file: str) -> None:
    keys = lines(file)
    if who == "rbloom":
        theirs = import_module("rbloom").Bloom(len(keys), 0.01)
        add, ask = theirs.update, lambda keys: list(map(theirs.__contains__, keys))
    else:
        ours = import_module("extdedup").BloomFilter.create("f", len(keys))
        add, ask = ours.add_many, ours.contains_many
    if op == "contains_many":
        add(keys)
        # New string objects have no cached hash, like those of a real query.
        keys = lines(file)
    timed(lambda: len((add if op == "add_many" else ask)(keys) or keys))


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
