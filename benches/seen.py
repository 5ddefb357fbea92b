"""The seen store beside Redis and SQLite."""

import json
import sys

from harness import Suite, Timing, expect


def make_urls(suite: Suite, name: str, count: str, seed: int) -> None:
    suite.run(f"$X generate -q --count {count} --distinct 1e15 --seed {seed} -o {name}")


def redis_pipe(suite: Suite) -> Timing:
    """Times adding the 5M URLs of `urls.txt` to Redis. They are hashed beforehand."""
    suite.run("$PEERS sadd-commands urls.txt >commands")
    with suite.redis():
        cli = "redis-cli -s redis.sock"
        timing = suite.best_of(
            "`redis-cli --pipe`", 5e6, f"{cli} --pipe <commands", f"{cli} flushall"
        )
    suite.run("rm commands")
    return timing


def time_job(
    suite: Suite, keys: float, written: float, arguments: str, mebibytes: int, before: str
) -> Timing:
    script = f"$X {arguments} --mem {mebibytes}M --stats stats.json >/dev/null"
    timing = suite.best_of("extdedup", keys, script, before)
    if (
        json.loads((suite.folder / "stats.json").read_text())["written"] != written
        or timing.peak > mebibytes << 20
    ):
        sys.exit(f"{arguments}: a wrong count, or a peak above the cap")
    return timing


def size_of(suite: Suite, name: str) -> int:
    return sum(file.stat().st_size for file in (suite.folder / name).iterdir())


def measure(suite: Suite) -> None:
    make_urls(suite, "urls.txt", "5M", 0)
    redis = redis_pipe(suite)
    first = time_job(suite, 5e6, 5e6, "urls.txt --seen five", 256, "rm -rf five")
    suite.compare("5M URLs into an empty store, 256M", first, redis, 6)
    stored = size_of(suite, "five")
    text = (suite.folder / "urls.txt").stat().st_size
    against = f"their text: {text >> 20} MiB"
    share = stored / text
    suite.add_row(
        "their size on disk", f"{stored >> 20} MiB", against, f"{share:.0%}", "≤ 50%", share <= 0.5
    )

    make_urls(suite, "more.txt", "500k", 99)
    suite.run("$PEERS sqlite-load urls.txt five.db")
    ours = suite.best_of(
        "extdedup", 5e5, "$LIBRARY add-each copy more.txt", "rm -rf copy; cp -r five copy"
    )
    sqlite = suite.best_of(
        "SQLite", 5e5, "$PEERS sqlite-add-each more.txt copy.db", "cp five.db copy.db", runs=2
    )
    suite.compare(
        "one `add` at a time to 5M keys", expect(ours, 500_000), expect(sqlite, 500_000), 5
    )
    suite.run("rm -r five five.db copy copy.db; cp urls.txt half.txt")

    for seed in range(1, 11):
        make_urls(suite, "part.txt", "10M", seed)
        suite.run("$X part.txt --seen hundred --no-output; head -n 500000 part.txt >>half.txt")
    # Segments never change, so hard links are as good as copies.
    copy = "rm -rf copy; mkdir copy; ln hundred/*.segment copy; cp hundred/journal copy"
    half = time_job(suite, 1e7, 5e6, "half.txt --seen copy", 1024, copy)
    suite.compare("10M URLs, half known, against 100M", half, redis, 3)
    suite.run("head -n 50 part.txt more.txt -q >few.txt")
    few = time_job(suite, 100, 50, "few.txt --seen copy", 1024, copy).seconds
    suite.add_row(
        "100 URLs against that store", f"{few * 1000:.0f} ms", "", "", "< 50 ms", few < 0.05
    )
    suite.run("rm -r copy hundred *.txt; $X generate -q --count 1e9 --distinct 1e15 -o ids.u32")

    ids = suite.best_of("extdedup", 1e9, "$X ids.u32 --seen ids >/dev/null", runs=1)
    stored = size_of(suite, "ids")
    suite.add_row(
        "10⁹ random u32 into an empty store",
        str(ids),
        "",
        f"{stored >> 20} MiB",
        "< 1 GiB",
        stored < 1 << 30,
    )
