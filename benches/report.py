"""Results as the tables and the plot of docs/benchmarks.md."""

import html
from collections.abc import Iterator
from dataclasses import dataclass

from works import CAPS, ROOT, WORKS, Work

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
    # Empty if there was none.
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


def fastest_peer(work: Work, results: list[Result]) -> Result | None:
    names = [peer.name for peer in work.peers]
    finished = [r for r in results if r.who in names and r.cap in ("", work.cap) and not r.failure]
    return min(finished, key=lambda result: result.seconds, default=None)


def duration(seconds: float) -> str:
    return (
        f"{seconds * 1000:.1f} ms"
        if seconds < 0.02
        else f"{seconds:.{2 if seconds < 10 else 1}f} s"
    )


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def target_rows(work: Work, everything: Results) -> Iterator[str]:
    results = everything[work.id]
    ours = find(results, OURS, work.cap)

    def line(result: Result, against: str, figure: str, target: str, is_met: bool) -> str:
        title = work.title + (", cold" if result.who == COLD else "")
        verdict = "yes" if is_met else "**no**"
        return row(title, result.cap, duration(result.seconds), against, figure, target, verdict)

    def slower(result: Result, name: str, other: Result, allowed: float) -> str:
        ratio = result.seconds / other.seconds
        against = f"{name}, {duration(other.seconds)}"
        return line(result, against, f"{ratio:.2f}× the time", f"≤ {allowed:g}×", ratio <= allowed)

    if work.target and (peer := fastest_peer(work, results)):
        ratio, against = peer.seconds / ours.seconds, f"{peer.who}, {duration(peer.seconds)}"
        yield line(
            ours, against, f"{ratio:.1f}× as fast", f"≥ {work.target:g}×", ratio >= work.target
        )
    for cap, allowed in work.slowdowns.items():
        yield slower(find(results, OURS, cap), f"itself at {work.cap}", ours, allowed)
    if work.baseline:
        other, allowed = work.baseline
        yield slower(ours, "no option", find(everything[other], OURS, work.cap), allowed)
    if work.id == "main":
        yield slower(
            find(results, COLD, work.cap), "only reading", find(results, ONLY_READING, ""), 1.3
        )
    if work.is_tiny:
        is_met = ours.seconds < 0.005 and ours.peak < 16 << 20
        yield line(ours, "", f"{ours.peak / 2**20:.1f} MiB", "< 5 ms, 16 MiB", is_met)


def detail_rows(work: Work, results: list[Result]) -> Iterator[str]:
    ours = find(results, OURS, work.cap)
    in_order = sorted(
        results, key=lambda result: bytes_of(result.cap) if result.who == OURS else 1 << 40
    )
    for index, result in enumerate(in_order):
        start = [f"**{work.title}**" if index == 0 else "", result.who, result.cap or "none"]
        if result.failure:
            yield row(*start, result.failure, "", "", "", "")
            continue
        spill = "" if result.spill is None else f"{result.spill >> 20:,}"
        figures = [f"{result.rate():.2f}", f"{result.peak / 2**20:,.1f}", spill]
        yield row(
            *start, duration(result.seconds), *figures, f"{result.seconds / ours.seconds:.2f}"
        )


def plot(everything: Results) -> str:
    """Throughput against cap, with each work's fastest peer beyond the last cap."""
    works = [work for work in WORKS if work.id in PLOTTED]
    top = int(max(r.rate() for work in works for r in everything[work.id] if r.who == OURS)) + 1

    def x(column: int) -> int:
        return 80 + 100 * column

    def y(rate: float) -> float:
        return round(340 - 290 * rate / top, 1)

    def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    parts = [
        '<rect width="840" height="400" fill="white"/>',
        text(20, 28, "GB of input a second", "start"),
    ]
    for rate in range(top + 1):
        parts += [
            f'<path d="M55 {y(rate)}H605" stroke="#ddd"/>',
            text(45, y(rate) + 5, str(rate), "end"),
        ]
    parts += [text(x(column), 362, name) for column, name in enumerate([*CAPS, "fastest peer"])]
    parts.append(text(x(2), 386, "--mem"))
    for index, work in enumerate(works):
        colour, results = PLOTTED[work.id], everything[work.id]
        points = [
            (x(column), y(find(results, OURS, cap).rate())) for column, cap in enumerate(CAPS)
        ]
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        if peer := fastest_peer(work, results):
            points.append((x(len(CAPS)) + 8 * index - 20, y(peer.rate())))
        points.append((635, 60 + 26 * index))
        parts += [
            f'<circle cx="{across}" cy="{down}" r="4" fill="{colour}"/>' for across, down in points
        ]
        parts.append(text(648, 65 + 26 * index, work.title, "start"))
    style = 'viewBox="0 0 840 400" font-family="sans-serif" font-size="14" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', *parts, "</svg>\n"])


def write(everything: Results) -> None:
    lines = [
        "\n## Targets\n",
        row("work", "cap", "time", "against", "result", "target", "met"),
        row(*["---"] * 7),
        *(line for work in WORKS for line in target_rows(work, everything)),
        "\n## Every run\n",
        "The ratio is a row's time over ours at the cap of the target.\n",
        row("work", "program", "cap", "time", "GB/s", "peak MiB", "spill MiB", "ratio"),
        row(*["---"] * 3, *["--:"] * 5),
        *(line for work in WORKS for line in detail_rows(work, everything[work.id])),
    ]
    page = ROOT / "docs" / "benchmarks.md"
    page.write_text(page.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n")
    (ROOT / "docs" / "throughput.svg").write_text(plot(everything))
