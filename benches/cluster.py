"""The job on Ray beside Ray Data and one machine. Run as a program, it times one of them."""

import shutil
import sys
from importlib import import_module

from harness import Suite, expect
from set_peers import timed


def run_on_ray(who: str, file: str) -> None:
    """Times three runs on a local cluster, after a small job has started its workers."""
    ray = import_module("ray")
    ours = import_module("extdedup.ray")
    ray.init(include_dashboard=False, log_to_driver=False, object_store_memory=8 << 30)

    def with_ray_data(file: str) -> int:
        if file.endswith(".u64"):
            rows = ray.data.read_parquet(f"{file}.parquet")
            column = "id"
        else:
            rows = ray.data.read_text(file)
            column = "text"
        return int(rows.groupby(column).count().count())

    work = with_ray_data if who == "ray-data" else lambda file: ours.dedup(file, "parts").written
    work(f"small-{file}")
    for _ in range(3):
        shutil.rmtree("parts", ignore_errors=True)
        timed(lambda: work(file))


def as_parquet(file: str) -> None:
    table = import_module("pyarrow").table({"id": import_module("numpy").fromfile(file, "u8")})
    import_module("pyarrow.parquet").write_table(table, f"{file}.parquet")


def measure(suite: Suite) -> None:
    program = f"$BENCHES/../python/tests/offline {sys.executable} $BENCHES/cluster.py"
    for title, file, count, share in [
        ("125M u64", "ids.u64", 125e6, 10),
        ("20M URLs", "urls.txt", 2e7, 10),
    ]:
        for name, records in [
            (file, count),
            (f"part-{file}", count / share),
            (f"small-{file}", 1e5),
            (f"small-part-{file}", 1e5),
        ]:
            suite.run(f"$X generate -q --count {records:.0f} -o {name}")
            if name.endswith(f"part-{file}") and file.endswith(".u64"):
                suite.run(f"{program} as_parquet {name}")
        ours = suite.best_of(
            "extdedup", count / share, f"{program} run_on_ray ours part-{file}", runs=1
        )
        peer = suite.best_of(
            "Ray Data", count / share, f"{program} run_on_ray ray-data part-{file}", runs=1
        )
        suite.compare(f"a tenth of {title}", ours, expect(peer, ours.printed), 3)
        ours = suite.best_of("extdedup", count, f"{program} run_on_ray ours {file}", runs=1)
        alone = suite.best_of("one machine", count, f"$X {file} -o one; sync one", "rm -f one")
        ratio = ours.seconds / alone.seconds
        suite.add_row(
            title, str(ours), f"one machine: {alone}", f"{ratio:.1f}× the time", "≤ 3×", ratio <= 3
        )
        suite.run(f"cat parts/part-* | cmp - one; rm -r parts one *{file}*")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
