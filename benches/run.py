#!/usr/bin/env python3
"""Time the release build beside its peers, and rewrite the figures in docs/benchmarks.md."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import bloom
import cluster
import package
import paths
import report
import seen
from harness import BINARY, RELEASE, Suite
from report import Result
from workloads import CAPS, ROOT, WORKLOADS, Data, Peer, Workload

SUITES = {
    "seen": seen.measure,
    "bloom": bloom.measure,
    "python": package.measure,
    "ray": cluster.measure,
    "paths": paths.measure,
    "caps": paths.measure_caps,
}
NAMES = [*(workload.id for workload in WORKLOADS), *SUITES]
SAVED = ROOT / "target" / "benchmarks.json"
TIME_LIMIT = 150
ENVIRONMENT = os.environ | {
    "LC_ALL": "C",
    "EXTDEDUP": str(BINARY),
    "TEXTBOOK": str(RELEASE / "examples" / "textbook"),
    "PYTHON": sys.executable,
}


class WorkloadRunner:
    """Runs commands on one workload's files."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload = workload
        self.folder = folder
        self.files = [generate(data, folder) for data in workload.data]
        self.size = self.files[0].stat().st_size
        self.checksum: bytes | None = None

    def once(
        self, who: str, command: str, cap: str, *, checked: bool = False, cold: bool = False
    ) -> Result:
        """One run. A checked run's output goes through `cksum`, and any other's to /dev/null."""
        if cold:
            for file in self.files:
                with file.open("rb") as opened:
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        script = command.replace("$PEERS", '"$PYTHON" peers.py') + (
            " | cksum" if checked else " >/dev/null"
        )
        process = subprocess.Popen(
            [
                "/usr/bin/time",
                "-f",
                "time %e %M",
                "bash",
                "-o",
                "pipefail",
                "-c",
                script,
                "-",
                cap,
                *self.files,
            ],
            cwd=ROOT / "benches",
            env=ENVIRONMENT | {"TMPDIR": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            checksum, log = process.communicate(timeout=TIME_LIMIT)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as reason:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if isinstance(reason, KeyboardInterrupt):
                raise
            return Result(who, cap, self.size, failure=f"over {TIME_LIMIT} s")
        if process.returncode != 0:
            print(log.decode(errors="replace")[-300:], file=sys.stderr)
            return Result(
                who,
                cap,
                self.size,
                failure="out of memory" if b"Out of Memory" in log else "failed",
            )
        if checked:
            self.checksum = self.checksum or checksum
            if checksum != self.checksum:
                sys.exit(
                    f"{self.workload.title}: the output of {who} at {cap} differs from the first"
                )
        wall_seconds, peak_kib = log.split()[-2:]
        reported = re.search(rb"^seconds (\S+)", log, re.MULTILINE)
        return Result(
            who,
            cap,
            self.size,
            float(reported[1] if reported else wall_seconds),
            int(peak_kib) << 10,
        )

    def ours(
        self, cap: str, who: str = report.OURS, extra_arguments: str = "", *, cold: bool = False
    ) -> Result:
        stats = self.folder / "stats.json"
        source = 'cat "$2" |' if self.workload.is_piped else ""
        arguments = f"{self.workload.arguments} {extra_arguments}"
        command = f'{source} "$EXTDEDUP" --mem "$1" --stats "$TMPDIR/stats.json" {arguments}'
        runs = [self.once(who, command, cap, checked=True)] if who == report.OURS else []
        for _ in range(3):
            (self.folder / "output").unlink(missing_ok=True)
            runs.append(self.once(who, command, cap, cold=cold))
        (self.folder / "output").unlink(missing_ok=True)
        peak = max(run.peak for run in runs)
        if any(run.failure for run in runs) or peak > report.bytes_of(cap):
            sys.exit(f"{self.workload.title}: a run at {cap} failed or passed its cap: {runs}")
        spill = json.loads(stats.read_text())["spill_bytes"]
        return Result(who, cap, self.size, min(run.seconds for run in runs[-3:]), peak, spill)

    def tiny(self) -> Result:
        """The median of many runs without a shell, since one is too short for GNU time."""

        def seconds() -> float:
            began = time.perf_counter()
            subprocess.run([BINARY, *self.files], stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - began

        result = self.ours(self.workload.cap)
        result.seconds = sorted(seconds() for _ in range(101))[50]
        return result

    def peers(self, peers: list[Peer], every_cap: bool) -> list[Result]:
        """A peer that is quick, or anywhere near the fastest, gets two more runs."""
        cap = self.workload.cap
        results = []
        firsts = [self.once(peer.name, peer.command, cap, checked=True) for peer in peers]
        fastest = min((first.seconds for first in firsts if not first.failure), default=0)
        for peer, first in zip(peers, firsts, strict=True):
            repeats = 2 if first.seconds < max(1.5 * fastest, 8) and not first.failure else 0
            runs = [first, *(self.once(peer.name, peer.command, cap) for _ in range(repeats))]
            best = min(runs, key=lambda run: (bool(run.failure), run.seconds))
            best.cap = cap if peer.is_capped else ""
            others = [other for other in CAPS if other != cap and peer.is_capped and every_cap]
            results += [
                best,
                *(self.once(peer.name, peer.command, other, checked=True) for other in others),
            ]
        return results

    def on_disk(self) -> list[Result]:
        cap = self.workload.cap
        reads = [
            self.once(report.ONLY_READING, 'dd if="$2" bs=1M status=none', "", cold=True)
            for _ in range(3)
        ]
        return [
            min(reads, key=lambda read: read.seconds),
            self.ours(cap, report.COLD, cold=True),
            self.ours(cap, report.TO_FILE, '-o "$TMPDIR/output"'),
        ]


def generate(data: Data, folder: Path) -> Path:
    file = folder / data.name
    if not file.exists():
        subprocess.run([BINARY, "generate", "-q", *data.options.split(), "-o", file], check=True)
        if data.rewrite:
            with file.open("rb") as lines:
                file.unlink()
                with file.open("wb") as rewritten:
                    rewritten.writelines(map(data.rewrite, lines))
        os.sync()
    return file


def measure(workload: Workload, folder: Path, every_cap: bool) -> list[Result]:
    for file in folder.iterdir():
        if file.is_file() and file.name not in [data.name for data in workload.data]:
            file.unlink()
    runner = WorkloadRunner(workload, folder)
    if workload.is_tiny:
        return [runner.tiny()]
    for peer in workload.peers:
        if not peer.is_installed():
            print(f"skipped {peer.name}; install it with `{peer.install}`")
    results = [
        runner.ours(cap) for cap in sorted(workload.caps, key=lambda cap: cap != workload.cap)
    ]
    results += runner.peers([peer for peer in workload.peers if peer.is_installed()], every_cap)
    return results + (runner.on_disk() if workload.touches_disk else [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {' '.join(NAMES)}")
    parser.add_argument("--dir", default=ROOT / "target", help="where the data goes; needs 40 GB")
    parser.add_argument(
        "--every-cap", action="store_true", help="run capped peers at all five caps"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(NAMES):
        parser.error(f"no such workload: {' '.join(unknown)}")
    if not Path("/usr/bin/time").exists():
        sys.exit("peak memory is measured with GNU time; install it with `apt-get install time`")
    # Built together, the command would get the features of the tests' dependencies.
    for targets in ["--examples", "--bins"]:
        subprocess.run(["cargo", "build", "--release", targets], cwd=ROOT, check=True)

    for name, measure_suite in SUITES.items():
        if name in arguments.workloads or not arguments.workloads:
            with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
                suite = Suite(Path(folder).resolve())
                measure_suite(suite)
                suite.write(name)

    saved = json.loads(SAVED.read_text()) if arguments.workloads and SAVED.exists() else {}
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        for workload in WORKLOADS:
            if workload.id in arguments.workloads or not arguments.workloads:
                results = measure(workload, Path(folder).resolve(), arguments.every_cap)
                print(workload.title, *results, sep="\n  ", flush=True)
                saved[workload.id] = [asdict(result) for result in results]
                SAVED.write_text(json.dumps(saved))
    if all(workload.id in saved for workload in WORKLOADS):
        report.write(
            {id: [Result(**result) for result in results] for id, results in saved.items()}
        )


if __name__ == "__main__":
    main()
