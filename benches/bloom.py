"""Bloom filters beside fastbloom, Guava and DCSO's command."""

import json
import sys

from harness import Suite
from seen import make_urls, time_job


def measure(suite: Suite) -> None:
    for op in ["add", "query"]:
        ours = suite.best_of("extdedup", 5e7, f"$LIBRARY bloom {op} f", "rm -f f")
        guava = f"java -cp /usr/share/java/guava.jar $BENCHES/GuavaPeer.java {op}"
        for name, script, runs, target in [
            ("fastbloom", f"$LIBRARY fastbloom {op}", 2, 2),
            ("Guava", guava, 1, 20),
        ]:
            peer = suite.best_of(name, 5e7, script, runs=runs)
            if abs(int(ours.printed) - int(peer.printed)) > 5e7 / 100:
                sys.exit(f"{op}: {name} says {peer.printed}, and we {ours.printed}")
            suite.compare(f"library, 50M u64, {op}", ours, peer, target)
    bits = (suite.folder / "f").stat().st_size * 8 / 5e7
    suite.add_row("its size", f"{bits:.1f} bits a key", "", "", "≤ 12.5", bits <= 12.5)

    make_urls(suite, "urls.txt", "10M", 0)
    ours = time_job(
        suite, 1e7, 1e7, "bloom add f urls.txt", 1024, "rm f; $X bloom create f --capacity 10M"
    )
    create = "rm -f g; bloom create -p 0.01 -n 10000000 g </dev/null"
    suite.compare(
        "command, 10M URLs, add",
        ours,
        suite.best_of("DCSO", 1e7, "bloom insert g <urls.txt", create, 2),
        8,
    )
    ours = time_job(suite, 1e7, 1e7, "bloom check f urls.txt", 1024, ":")
    suite.compare(
        "the same, check",
        ours,
        suite.best_of("DCSO", 1e7, "bloom check g <urls.txt >/dev/null", runs=2),
        8,
    )

    suite.run("rm f g urls.txt; $X bloom create f --capacity 4e9")
    ids = "$X generate -q --count 4e9 --distinct 1e18 --format u64 -o -"
    built = suite.best_of("extdedup", 4e9, f"{ids} | $X bloom add f --format u64 --mem 1G", runs=1)
    info = json.loads(suite.run("$X bloom info --json f").stdout)
    is_met = built.peak <= 1 << 30 and info["layers"] == 1 and info["error_rate"] < 0.01
    result = f"{info['bits'] / 8e9:.1f} GB, in {built.peak >> 20} MiB"
    suite.add_row("4×10⁹ IDs from a pipe into one filter", str(built), "", result, "≤ 1G", is_met)
    suite.run(f"({ids} || true) | head -c 800 >few.u64")
    few = time_job(
        suite, 100, 100, "bloom check f few.u64", 1024, "dd if=f iflag=nocache count=0 status=none"
    )
    suite.add_row(
        "100 of them against it, cold",
        f"{few.seconds * 1000:.0f} ms",
        "",
        f"{few.peak >> 20} MiB",
        "≤ 1G",
        few.peak <= 1 << 30,
    )
