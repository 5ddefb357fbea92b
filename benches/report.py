"""Results as the tables and the plot of docs/benchmarks.md."""

import html
from collections.abc import Iterator
from dataclasses import dataclass

from workloads import CAPS, ROOT, WORKLOADS, Workload

OURS = "extdedup"
COLD = "extdedup, cold"
TO_FILE = "extdedup, to a file"
ONLY_READING = "only reading, cold"
MARKER = "<!-- benches/run.py writes all that follows. -->\n"
PLOTTED = {
    "main": "#0072b2",
    "u32": "#56b4e9",
    "u64-uniform": "#009e73",
    "decimal": "#e69f00",
    "urls": "#d55e00",
    "csv": "#cc79a7",
}


@dataclass
class Result:
    who: str
    # Empty if the run had no cap.
    cap: str
    input_bytes: int
    seconds: float = 0
    peak: int = 0
    spill: int | None = None
    failure: str = ""

    def rate(self) -> float:
        return self.input_bytes / self.seconds / 1e9


Results = dict[str, list[Result]]


def bytes_of(cap: str) -> int:
    return int(cap[:-1]) << {"M": 20, "G": 30}[cap[-1]]


def find(results: list[Result], who: str, cap: str) -> Result:
    return next(result for result in results if (result.who, result.cap) == (who, cap))


def fastest_peer(workload: Workload, results: list[Result]) -> Result | None:
    names = [peer.name for peer in workload.peers]
    finished = [
        r for r in results if r.who in names and r.cap in ("", workload.cap) and not r.failure
    ]
    return min(finished, key=lambda result: result.seconds, default=None)


def duration(seconds: float) -> str:
    return (
        f"{seconds * 1000:.1f} ms"
        if seconds < 0.02
        else f"{seconds:.{2 if seconds < 10 else 1}f} s"
    )


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def target_rows(workload: Workload, all_results: Results) -> Iterator[str]:
    results = all_results[workload.id]
    ours = find(results, OURS, workload.cap)

    def line(result: Result, against: str, figure: str, target: str, is_met: bool) -> str:
        title = workload.title + (", cold" if result.who == COLD else "")
        met = "yes" if is_met else "**no**"
        return row(title, result.cap, duration(result.seconds), against, figure, target, met)

    def slowdown_row(result: Result, name: str, other: Result, allowed: float) -> str:
        ratio = result.seconds / other.seconds
        against = f"{name}, {duration(other.seconds)}"
        return line(result, against, f"{ratio:.2f}× the time", f"≤ {allowed:g}×", ratio <= allowed)

    if workload.target and (peer := fastest_peer(workload, results)):
        ratio = peer.seconds / ours.seconds
        against = f"{peer.who}, {duration(peer.seconds)}"
        yield line(
            ours,
            against,
            f"{ratio:.1f}× as fast",
            f"≥ {workload.target:g}×",
            ratio >= workload.target,
        )
    for cap, allowed in workload.slowdowns.items():
        yield slowdown_row(find(results, OURS, cap), f"itself at {workload.cap}", ours, allowed)
    if workload.baseline:
        other, allowed = workload.baseline
        yield slowdown_row(ours, "no option", find(all_results[other], OURS, workload.cap), allowed)
    if workload.id == "main":
        yield slowdown_row(
            find(results, COLD, workload.cap), "only reading", find(results, ONLY_READING, ""), 1.3
        )
    if workload.is_tiny:
        is_met = ours.seconds < 0.005 and ours.peak < 16 << 20
        yield line(ours, "", f"{ours.peak / 2**20:.1f} MiB", "< 5 ms, 16 MiB", is_met)


def detail_rows(workload: Workload, results: list[Result]) -> Iterator[str]:
    ours = find(results, OURS, workload.cap)
    in_order = sorted(
        results, key=lambda result: bytes_of(result.cap) if result.who == OURS else 1 << 40
    )
    for index, result in enumerate(in_order):
        start = [f"**{workload.title}**" if index == 0 else "", result.who, result.cap or "none"]
        if result.failure:
            yield row(*start, result.failure, "", "", "", "")
            continue
        spill = "" if result.spill is None else f"{result.spill >> 20:,}"
        figures = [f"{result.rate():.2f}", f"{result.peak / 2**20:,.1f}", spill]
        yield row(
            *start, duration(result.seconds), *figures, f"{result.seconds / ours.seconds:.2f}"
        )


def plot(all_results: Results) -> str:
    """Throughput against cap, with each workload's fastest peer beyond the last cap."""
    workloads = [workload for workload in WORKLOADS if workload.id in PLOTTED]
    max_rate = (
        int(
            max(
                r.rate()
                for workload in workloads
                for r in all_results[workload.id]
                if r.who == OURS
            )
        )
        + 1
    )

    def x(column: int) -> int:
        return 80 + 100 * column

    def y(rate: float) -> float:
        return round(340 - 290 * rate / max_rate, 1)

    def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    parts = [
        '<rect width="840" height="400" fill="white"/>',
        text(20, 28, "GB of input a second", "start"),
    ]
    for rate in range(max_rate + 1):
        parts += [
            f'<path d="M55 {y(rate)}H605" stroke="#ddd"/>',
            text(45, y(rate) + 5, str(rate), "end"),
        ]
    parts += [text(x(column), 362, name) for column, name in enumerate([*CAPS, "fastest peer"])]
    parts.append(text(x(2), 386, "--mem"))
    for index, workload in enumerate(workloads):
        colour = PLOTTED[workload.id]
        results = all_results[workload.id]
        points = [
            (x(column), y(find(results, OURS, cap).rate())) for column, cap in enumerate(CAPS)
        ]
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        if peer := fastest_peer(workload, results):
            points.append((x(len(CAPS)) + 8 * index - 20, y(peer.rate())))
        points.append((635, 60 + 26 * index))
        parts += [
            f'<circle cx="{across}" cy="{down}" r="4" fill="{colour}"/>' for across, down in points
        ]
        parts.append(text(648, 65 + 26 * index, workload.title, "start"))
    style = 'viewBox="0 0 840 400" font-family="sans-serif" font-size="14" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', *parts, "</svg>\n"])


def write(all_results: Results) -> None:
    lines = [
        "\n## Targets\n",
        row("work", "cap", "time", "against", "result", "target", "met"),
        row(*["---"] * 7),
        *(line for workload in WORKLOADS for line in target_rows(workload, all_results)),
        "\n## Every run\n",
        "The ratio is a row's time over ours at the cap of the target.\n",
        row("work", "program", "cap", "time", "GB/s", "peak MiB", "spill MiB", "ratio"),
        row(*["---"] * 3, *["--:"] * 5),
        *(
            line
            for workload in WORKLOADS
            for line in detail_rows(workload, all_results[workload.id])
        ),
    ]
    page = ROOT / "docs" / "benchmarks.md"
    page.write_text(page.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n")
    (ROOT / "docs" / "throughput.svg").write_text(plot(all_results))
