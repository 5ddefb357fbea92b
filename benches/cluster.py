"""The job on Ray beside Ray Data and one machine. Run as a program, it is one lap."""

import shutil
import sys
from importlib import import_module

from races import Track, expect
from set_peers import timed


def lap(who: str, file: str) -> None:
    """Three runs on a cluster of this machine's cores, whose workers a small job has started."""
    ray, ours = import_module("ray"), import_module("extdedup.ray")
    ray.init(include_dashboard=False, log_to_driver=False, object_store_memory=8 << 30)

    def with_ray_data(file: str) -> int:
        if file.endswith(".u64"):
            rows, column = ray.data.read_parquet(f"{file}.parquet"), "id"
        else:
            rows, column = ray.data.read_text(file), "text"
        return int(rows.groupby(column).count().count())

    work = with_ray_data if who == "ray-data" else lambda file: ours.dedup(file, "parts").written
    work(f"small-{file}")
    for _ in range(3):
        shutil.rmtree("parts", ignore_errors=True)
        timed(lambda: work(file))


def as_parquet(file: str) -> None:
    table = import_module("pyarrow").table({"id": import_module("numpy").fromfile(file, "u8")})
    import_module("pyarrow.parquet").write_table(table, f"{file}.parquet")


def measure(track: Track) -> None:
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
            track.run(f"$X generate -q --count {records:.0f} -o {name}")
            if name.endswith(f"part-{file}") and file.endswith(".u64"):
                track.run(f"{program} as_parquet {name}")
        ours = track.lap("extdedup", count / share, f"{program} lap ours part-{file}", runs=1)
        peer = track.lap("Ray Data", count / share, f"{program} lap ray-data part-{file}", runs=1)
        track.race(f"a tenth of {title}", ours, expect(peer, ours.printed), 3)
        ours = track.lap("extdedup", count, f"{program} lap ours {file}", runs=1)
        alone = track.lap("one machine", count, f"$X {file} -o one; sync one", "rm -f one")
        ratio = ours.seconds / alone.seconds
        track.figure(
            title, str(ours), f"one machine: {alone}", f"{ratio:.1f}× the time", "≤ 3×", ratio <= 3
        )
        track.run(f"cat parts/part-* | cmp - one; rm -r parts one *{file}*")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
