"""Times commands and writes a table, for the suites of stores, filters, Python and Ray."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from report import duration, row
from workloads import ROOT

RELEASE = ROOT / "target" / "release"
BINARY = Path(os.environ.get("EXTDEDUP", RELEASE / "extdedup"))


@dataclass(frozen=True)
class Timing:
    """The best of a few runs."""

    who: str
    seconds: float
    keys: float
    peak: int
    printed: str

    def rate(self) -> float:
        return self.keys / self.seconds

    def __str__(self) -> str:
        rate = self.rate()
        shown = f"{rate / 1e6:.3g}M" if rate >= 1e6 else f"{round(rate, -2):,.0f}"
        return f"{duration(self.seconds)}, {shown} keys/s"


class Suite:
    """Times bash commands in a folder, and collects the rows of one table.

    In a command, `$X` is extdedup, `$LIBRARY` runs library.rs, and `$PEERS` runs set_peers.py.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = ["work", "extdedup", "against", "result", "target", "met"]
        self.rows: list[str] = []

    def run(self, script: str) -> subprocess.CompletedProcess[str]:
        variables = {
            "X": str(BINARY),
            "LIBRARY": str(RELEASE / "examples" / "library"),
            "PEERS": f"{sys.executable} {ROOT / 'benches' / 'set_peers.py'}",
            "BENCHES": str(ROOT / "benches"),
            "TMPDIR": str(self.folder),
        }
        command = ["/usr/bin/time", "-f", "%M", "bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"{script}\n{done.stderr[-1000:]}")
        return done

    def best_of(
        self, who: str, keys: float, script: str, before: str = ":", runs: int = 3
    ) -> Timing:
        """A command that prints `seconds N` has timed itself. Any other is timed from outside."""
        timings = []
        for _ in range(runs):
            self.run(f"{before}; sync")
            began = time.perf_counter()
            done = self.run(script)
            wall_seconds = time.perf_counter() - began
            reported = re.findall(r"^seconds (\S+)", done.stderr, re.MULTILINE)
            peak = int(done.stderr.split()[-1]) << 10
            timings.append(
                Timing(
                    who,
                    min(map(float, reported), default=wall_seconds),
                    keys,
                    peak,
                    done.stdout.strip(),
                )
            )
        best = min(timings, key=lambda timing: timing.seconds)
        print(who, best, file=sys.stderr, flush=True)
        return Timing(who, best.seconds, keys, max(timing.peak for timing in timings), best.printed)

    def add_row(
        self, title: str, ours: str, against: str, result: str, target: str, is_met: bool
    ) -> None:
        self.rows.append(row(title, ours, against, result, target, "yes" if is_met else "**no**"))
        print(self.rows[-1], flush=True)

    def compare(self, title: str, ours: Timing, peer: Timing, target: float) -> None:
        ratio = ours.rate() / peer.rate()
        against = f"{peer.who}: {peer}"
        result = f"{ratio:.1f}× as fast"
        self.add_row(title, str(ours), against, result, f"≥ {target:g}×", ratio >= target)

    @contextmanager
    def redis(self, port: int = 0) -> Iterator[None]:
        """A server on the socket `redis.sock` in the folder, and on loopback if `port` is set."""
        socket = self.folder / "redis.sock"
        command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--save",
            "",
            "--unixsocket",
            str(socket),
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                while not socket.exists() and server.poll() is None:
                    time.sleep(0.05)
                yield
            finally:
                server.terminate()

    def write(self, name: str) -> None:
        """Replaces the table after the suite's marker in docs/benchmarks.md."""
        header = [row(*self.header), row(*["---"] * len(self.header))]
        marker = f"<!-- benches/run.py {name} -->\n"
        page = ROOT / "docs" / "benchmarks.md"
        before, _, rest = page.read_text().partition(marker)
        table = "\n".join([*header, *self.rows, ""])
        page.write_text(before + marker + table + re.sub(r"\A(\|.*\n)*", "", rest))


def expect(timing: Timing, printed: object) -> Timing:
    if timing.printed != str(printed):
        sys.exit(f"{timing.who} printed {timing.printed!r}, not {printed}")
    return timing
