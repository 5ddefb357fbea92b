"""The Python package, which must be installed, beside NumPy, a dict, redis-py and rbloom."""

import socket

from harness import Suite, expect
from seen import make_urls, redis_pipe


def measure(suite: Suite) -> None:
    ours = suite.best_of("extdedup", 2e7, "$PEERS unique-array extdedup")
    peers = [
        expect(suite.best_of(who, 2e7, f"$PEERS unique-array {who}", runs=runs), ours.printed)
        for who, runs in [("numpy.unique", 1), ("sort-and-mask", 3)]
    ]
    suite.compare("`unique`, 20M int64", ours, min(peers, key=lambda timing: timing.seconds), 2)

    suite.run("$X generate -q --count 5M -o repeats.txt")
    ours = suite.best_of("extdedup", 5e6, "$PEERS unique-list extdedup repeats.txt")
    peer = suite.best_of("`dict.fromkeys`", 5e6, "$PEERS unique-list dict repeats.txt")
    suite.compare("`unique`, a list of 5M URLs", ours, expect(peer, ours.printed), 1)
    ours = suite.best_of("extdedup", 5e6, "$PEERS dedup repeats.txt")
    suite.compare(
        "`dedup`, those URLs",
        ours,
        suite.best_of("the command", 5e6, "$X repeats.txt >/dev/null"),
        0.9,
    )
    suite.run("head -n 1000 repeats.txt >thousand.txt")
    for call in ["dedup", "unique-array", "unique-list", "SeenSet", "BloomFilter"]:
        seconds = suite.best_of(
            call, 1000, f"$PEERS small {call} thousand.txt", "rm -rf small-*"
        ).seconds
        title = f"`{call}`, 1,000 keys".replace("-array`", "`, an array").replace(
            "-list`", "`, a list"
        )
        suite.add_row(title, f"{seconds * 1000:.2f} ms", "", "", "< 50 ms", seconds < 0.05)
    ours = suite.best_of("extdedup", 1e8, "$PEERS unique-generator 100000000 1G", runs=1)
    count, rise = map(int, ours.printed.split())
    suite.add_row(
        "`unique`, a generator of 100M",
        str(ours),
        "",
        f"{rise} MiB",
        "≤ 1G",
        rise <= 1024 and count == 80_000_023,
    )

    make_urls(suite, "urls.txt", "5M", 0)
    suite.run("head -n 200000 urls.txt >some.txt; head -n 50000 urls.txt >few.txt")
    ours = expect(
        suite.best_of("extdedup", 2e5, "$PEERS seen-add each some.txt s", "rm -rf s"), 200_000
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with suite.redis(port):
        peer = suite.best_of("redis-py", 5e4, f"$PEERS seen-add redis-py few.txt {port}")
    suite.compare("`SeenSet.add`, one at a time", ours, expect(peer, 50_000), 5)
    ours = suite.best_of("extdedup", 5e6, "$PEERS seen-add many urls.txt s", "rm -rf s")
    suite.compare("`SeenSet.add_many`, 5M URLs", expect(ours, 5_000_000), redis_pipe(suite), 3)

    for op in ["add_many", "contains_many"]:
        ours, peer = (
            suite.best_of(who, 5e6, f"$PEERS bloom-many {who} {op} urls.txt", "rm -f f")
            for who in ["extdedup", "rbloom"]
        )
        suite.compare(f"`BloomFilter.{op}`, 5M URLs", ours, peer, 2)
