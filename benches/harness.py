"""What the suites for stores, filters and Python share: timing a command, and a table of targets."""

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
from works import ROOT

RELEASE = ROOT / "target" / "release"
BINARY = Path(os.environ.get("EXTDEDUP", RELEASE / "extdedup"))


@dataclass(frozen=True)
class Lap:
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


class Track:
    """Runs bash commands in a folder. `$X` is extdedup, `$LIBRARY` and `$PEERS` the two drivers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.header = ["work", "extdedup", "against", "result", "target", "met"]
        self.rows: list[str] = []

    def run(self, script: str) -> subprocess.CompletedProcess[str]:
        names = {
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
            env=os.environ | names,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"{script}\n{done.stderr[-1000:]}")
        return done

    def lap(self, who: str, keys: float, script: str, before: str = ":", runs: int = 3) -> Lap:
        """A driver says how long its measured part took. Any other command is timed whole."""
        laps = []
        for _ in range(runs):
            self.run(f"{before}; sync")
            began = time.perf_counter()
            done = self.run(script)
            whole = time.perf_counter() - began
            inner = re.findall(r"^seconds (\S+)", done.stderr, re.MULTILINE)
            peak = int(done.stderr.split()[-1]) << 10
            laps.append(
                Lap(who, min(map(float, inner), default=whole), keys, peak, done.stdout.strip())
            )
        best = min(laps, key=lambda lap: lap.seconds)
        print(who, best, file=sys.stderr, flush=True)
        return Lap(who, best.seconds, keys, max(lap.peak for lap in laps), best.printed)

    def figure(
        self, title: str, ours: str, against: str, result: str, target: str, is_met: bool
    ) -> None:
        self.rows.append(row(title, ours, against, result, target, "yes" if is_met else "**no**"))
        print(self.rows[-1], flush=True)

    def race(self, title: str, ours: Lap, peer: Lap, target: float) -> None:
        ratio = ours.rate() / peer.rate()
        against, result = f"{peer.who}: {peer}", f"{ratio:.1f}× as fast"
        self.figure(title, str(ours), against, result, f"≥ {target:g}×", ratio >= target)

    @contextmanager
    def redis(self, port: int = 0) -> Iterator[None]:
        """A server at the socket `redis.sock` in the folder, and at any port of loopback."""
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
        marker, page = f"<!-- benches/run.py {name} -->\n", ROOT / "docs" / "benchmarks.md"
        before, _, rest = page.read_text().partition(marker)
        table = "\n".join([*header, *self.rows, ""])
        page.write_text(before + marker + table + re.sub(r"\A(\|.*\n)*", "", rest))


def expect(lap: Lap, printed: object) -> Lap:
    if lap.printed != str(printed):
        sys.exit(f"{lap.who} printed {lap.printed!r}, not {printed}")
    return lap
