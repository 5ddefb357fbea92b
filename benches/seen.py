"""The seen store beside Redis and SQLite."""

import json
import sys

from races import Lap, Track, expect


def make_urls(track: Track, name: str, count: str, seed: int) -> None:
    track.run(f"$X generate -q --count {count} --distinct 1e15 --seed {seed} -o {name}")


def redis_pipe(track: Track) -> Lap:
    """Of the 5M URLs in `urls.txt`, hashed beforehand."""
    track.run("$PEERS sadd-commands urls.txt >commands")
    with track.redis():
        cli = "redis-cli -s redis.sock"
        lap = track.lap("`redis-cli --pipe`", 5e6, f"{cli} --pipe <commands", f"{cli} flushall")
    track.run("rm commands")
    return lap


def job(
    track: Track, keys: float, written: float, arguments: str, mebibytes: int, before: str
) -> Lap:
    script = f"$X {arguments} --mem {mebibytes}M --stats stats.json >/dev/null"
    lap = track.lap("extdedup", keys, script, before)
    if (
        json.loads((track.folder / "stats.json").read_text())["written"] != written
        or lap.peak > mebibytes << 20
    ):
        sys.exit(f"{arguments}: a wrong count, or a peak above the cap")
    return lap


def size_of(track: Track, name: str) -> int:
    return sum(file.stat().st_size for file in (track.folder / name).iterdir())


def measure(track: Track) -> None:
    make_urls(track, "urls.txt", "5M", 0)
    redis = redis_pipe(track)
    first = job(track, 5e6, 5e6, "urls.txt --seen five", 256, "rm -rf five")
    track.race("5M URLs into an empty store, 256M", first, redis, 6)
    stored, text = size_of(track, "five"), (track.folder / "urls.txt").stat().st_size
    against, share = f"their text: {text >> 20} MiB", stored / text
    track.figure(
        "their size on disk", f"{stored >> 20} MiB", against, f"{share:.0%}", "≤ 50%", share <= 0.5
    )

    make_urls(track, "more.txt", "500k", 99)
    track.run("$PEERS sqlite-load urls.txt five.db")
    ours = track.lap(
        "extdedup", 5e5, "$LIBRARY add-each copy more.txt", "rm -rf copy; cp -r five copy"
    )
    sqlite = track.lap(
        "SQLite", 5e5, "$PEERS sqlite-add-each more.txt copy.db", "cp five.db copy.db", runs=2
    )
    track.race("one `add` at a time to 5M keys", expect(ours, 500_000), expect(sqlite, 500_000), 5)
    track.run("rm -r five five.db copy copy.db; cp urls.txt half.txt")

    for seed in range(1, 11):
        make_urls(track, "part.txt", "10M", seed)
        track.run("$X part.txt --seen hundred --no-output; head -n 500000 part.txt >>half.txt")
    # Segments never change, so links will do.
    copy = "rm -rf copy; mkdir copy; ln hundred/*.segment copy; cp hundred/journal copy"
    half = job(track, 1e7, 5e6, "half.txt --seen copy", 1024, copy)
    track.race("10M URLs, half known, against 100M", half, redis, 3)
    track.run("head -n 50 part.txt more.txt -q >few.txt")
    few = job(track, 100, 50, "few.txt --seen copy", 1024, copy).seconds
    track.figure(
        "100 URLs against that store", f"{few * 1000:.0f} ms", "", "", "< 50 ms", few < 0.05
    )
    track.run("rm -r copy hundred *.txt; $X generate -q --count 1e9 --distinct 1e15 -o ids.u32")

    ids = track.lap("extdedup", 1e9, "$X ids.u32 --seen ids >/dev/null", runs=1)
    stored = size_of(track, "ids")
    track.figure(
        "10⁹ random u32 into an empty store",
        str(ids),
        "",
        f"{stored >> 20} MiB",
        "< 1 GiB",
        stored < 1 << 30,
    )
