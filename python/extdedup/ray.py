"""The same job on a Ray cluster: `dedup`, or the command `extdedup-ray`."""

import argparse
import dataclasses
import itertools
import json
import os
import pickle
import queue
import re
import secrets
import shutil
import sys
import tempfile
import time
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Unpack

import ray
from ray.exceptions import GetTimeoutError
from ray.experimental import get_object_locations

from . import Options, Progress, Report, _native
from ._files import sync_path
from ._handle import StrPath

__all__ = ["dedup", "main"]

MANIFEST = "_manifest.json"
_OURS = re.compile(rf"part-\d{{5,}}|{MANIFEST}|\.extdedup-\w+")

# Together, how long a task waits for lost messages to be sent again: a quarter of an hour.
_PATIENCE, _RETRIES = 3, 300

# The driver owns every result of a task until the job ends, so that a lost one can be made again.
# Each costs it a reference and, if Ray inlines it, its bytes too.
_REFERENCE_BYTES = 3 << 10
# Ray's default for `max_direct_call_object_size`, the size below which it inlines a result.
_DEFAULT_INLINE_LIMIT = 100 << 10
# Leaves the tasks' reports inlined.
_MIN_INLINE_LIMIT = 1 << 10
_INLINED_BYTES = 1 << 30
# Of its node's memory.
_DRIVER_SHARE = 0.5

_Job = tuple[list[str], str, Mapping[str, object]]


def _fetch(message: Any) -> Any:
    """Gives up on a message that was lost with its node: its sender needs our place to run again."""
    while True:
        try:
            return ray.get(message, timeout=_PATIENCE)
        except GetTimeoutError:
            if not get_object_locations([message]).get(message, {}).get("node_ids"):
                raise


def _results(
    plan: bytes, whole: _Job, output: str, stage: int, number: int, inbox: list[Any]
) -> Iterator[object]:
    """Yields each message as it is finished, so that Ray has it and we do not, and then the report."""
    messages: queue.Queue[bytes | None] = queue.Queue(1)
    files, _, keywords = whole
    job = files, output, keywords

    def run() -> tuple[str, list[str]]:
        try:
            return _native.Split(plan).run(job, stage, number, map(_fetch, inbox), messages.put)
        finally:
            messages.put(None)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        remaining = iter(messages.get, None)
        try:
            # Ray hands such a buffer to its reader without a copy.
            yield from (pickle.PickleBuffer(message) for message in remaining)
        finally:
            for _ in remaining:
                pass
        yield running.result()


def _task(*arguments: Any) -> Iterator[object]:
    """Ray retries no exception from within a generator, so the inbox is read before there is one."""
    results = _results(*arguments)
    return (result for result in itertools.chain(iter([next(results)]), results))


def _paths(paths: Any) -> list[str]:
    """Other machines have other working directories."""
    many = [] if paths is None else [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.path.abspath(path) for path in many]


def _earlier_result(folder: Path) -> list[Path]:
    """Its manifest comes first. Any other file there is an error."""
    files = sorted(folder.iterdir(), key=lambda file: file.name != MANIFEST)
    for file in files:
        if not _OURS.fullmatch(file.name) or (file.is_dir() and file.name[0] != "."):
            raise FileExistsError(
                f"{folder} holds {file.name!r}, which is no part of a result; name another folder"
            )
    return files


@contextmanager
def _staging(folder: Path, inputs: list[str]) -> Iterator[Path]:
    """A hidden folder for the parts, which replace an earlier result if the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    _earlier_result(folder)
    if any(Path(path).resolve().is_relative_to(folder.resolve()) for path in inputs):
        raise FileExistsError(f"{folder} holds an input; name another folder")
    staging = folder / f".extdedup-{secrets.token_hex(8)}"
    staging.mkdir()
    try:
        yield staging
        for file in _earlier_result(folder):
            if not file.is_dir():
                file.unlink()
            elif file != staging:
                shutil.rmtree(file)
        for part in staging.glob("part-*"):
            part.rename(folder / part.name)
        # The manifest must not reach the disk before the names that it lists.
        sync_path(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_manifest(folder: Path, parts: list[Path], report: Report) -> None:
    listed = [{"name": part.name, "bytes": part.stat().st_size} for part in parts]
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".extdedup-", delete=False) as file:
        json.dump({"parts": listed, "report": dataclasses.asdict(report)}, file, indent=2)
        file.flush()
        os.fchmod(file.fileno(), parts[0].stat().st_mode)
        os.fsync(file.fileno())
    os.replace(file.name, folder / MANIFEST)


def _show(now: Progress) -> None:
    print(
        f"\r{now.phase:12} {now.fraction:4.0%} {now.seconds:6.0f} s",
        end="\n" * (now.fraction == 1),
        file=sys.stderr,
    )


def _wait(tasks: list[list[Any]], tell: Callable[[int], object]) -> list[tuple[str, list[str]]]:
    """Returns the tasks' reports. A failure, or Ctrl-C, cancels those that are left."""
    left = [results[-1] for results in tasks]
    try:
        while left:
            done, left = ray.wait(left, num_returns=len(left), timeout=0.2)
            ray.get(done)
            tell(len(tasks) - len(left))
    except BaseException as error:
        for task in left:
            ray.cancel(task, force=True)
        cause = getattr(error, "cause", None)
        if isinstance(cause, ValueError | OSError | MemoryError):
            raise cause from None
        raise
    return ray.get([results[-1] for results in tasks])


def _task_options(split: _native.Split, mem: int) -> dict[str, Any]:
    """Refuses a job whose tasks fit no node, or whose messages do not fit the driver."""
    nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    resources = {node["NodeID"]: node["Resources"] for node in nodes}
    sizes = [node.get("memory", 0) for node in resources.values() if node.get("CPU", 0) >= 1]
    if not sizes:
        raise ValueError("no node of the cluster has a CPU for a task; start a worker node")
    if max(sizes) < mem:
        raise ValueError(
            f"a task needs {_megabytes(mem)} of memory, and the largest node with a CPU has "
            f"{_megabytes(max(sizes))}; lower mem"
        )
    # A node that is to run no tasks may have been started with no memory for them.
    driver_node = resources.get(ray.get_runtime_context().get_node_id(), {})
    memory = driver_node.get("memory") or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    results = sum(tasks * (messages + 1) for _, tasks, messages in split.stages())
    inline_limit = _inline_limit(results, int(memory * _DRIVER_SHARE))
    if inline_limit >= _DEFAULT_INLINE_LIMIT:
        return {"memory": mem}
    # Workers read this when they start, so setting it costs a new set of them.
    variables = {"RAY_max_direct_call_object_size": str(inline_limit)}
    return {"memory": mem, "runtime_env": {"env_vars": variables}}


def _inline_limit(results: int, driver_memory: int) -> int:
    """The size up to which all results may be inlined."""
    needed = results * (_REFERENCE_BYTES + _MIN_INLINE_LIMIT)
    if needed > driver_memory:
        raise MemoryError(
            f"the job's {results:,} messages need {_megabytes(needed)} of memory on the driver, "
            f"which may use {_megabytes(driver_memory)}; raise mem or join small files, which "
            "gives fewer messages, or run the driver on a node with more memory"
        )
    spare = min(driver_memory - results * _REFERENCE_BYTES, _INLINED_BYTES)
    return max(spare // results, _MIN_INLINE_LIMIT)


def _megabytes(size: float) -> str:
    return f"{size / (1 << 20):,.0f}M"


def _run_stages(
    split: _native.Split, whole: _Job, options: dict[str, Any], tell: Callable[[Progress], object]
) -> list[list[Report]]:
    """Returns the reports of each stage's tasks."""
    began, (files, folder, _) = time.monotonic(), whole
    stages, size = split.stages(), sum(map(os.path.getsize, files))
    width = max(5, len(str(stages[-1][1] - 1)))
    parts = [Path(folder) / f"part-{number:0{width}}" for number in range(stages[-1][1])]
    # Ray's annotations lack the list of exceptions that its manual describes.
    retries: dict[str, Any] = {"max_retries": _RETRIES, "retry_exceptions": [GetTimeoutError]}
    remote = ray.remote(**retries, **options)(_task)
    # The driver keeps each task's arguments, so the list of files must not be copied into them.
    job = ray.put(whole)
    senders: list[list[Any]] = []
    reports: list[list[Report]] = []
    for stage, (name, count, messages) in enumerate(stages):
        plan = ray.put(split.to_bytes())
        task = remote.options(num_returns=messages + 1)
        tasks = []
        for number in range(count):
            output = str(parts[number] if messages == 0 else folder)
            inbox = [sent[number] for sent in senders]
            results: Any = task.remote(plan, job, output, stage, number, inbox)
            tasks.append(results if messages else [results])

        def tell_done(done: int, name: str = name, count: int = count) -> None:
            fraction = (sum(map(len, reports)) + done) / sum(stage[1] for stage in stages)
            tell(Progress(name, size * done // count, fraction, time.monotonic() - began))

        reports.append(
            [
                Report(**json.loads(counts), notes=tuple(notes))
                for counts, notes in _wait(tasks, tell_done)
            ]
        )
        senders = tasks
        if stage == 0:
            split.learn(ray.get(sent[0]) for sent in senders)
            senders = []
    return reports


def dedup(
    inputs: StrPath | Iterable[StrPath],
    output_dir: StrPath,
    *,
    progress: Literal["auto", "always", "never"] | Callable[[Progress], object] = "auto",
    quiet: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Write `part-00000`, … in `output_dir`: together, what `extdedup.dedup` would write.

    All nodes must see the files under the same names, and have this package. `mem` bounds what
    each task adds to its worker. `_manifest.json` is written last, and says that the parts are
    complete. An earlier result in the folder is replaced on success; any other file there is an error.

    Unless Ray has been started, it joins the cluster that `RAY_ADDRESS` names, or this machine's.
    `progress` is as for `extdedup.dedup`, and its `fraction` is of the whole job.
    """
    began, folder, files = time.monotonic(), Path(output_dir).absolute(), _paths(inputs)
    sides = {name: _paths(options.get(name)) for name in ("except_", "intersect")}
    keywords = (
        {"mem": "1G"}
        | {name: value for name, value in options.items() if value is not None}
        | sides
    )
    if options.get("no_output"):
        raise ValueError("on many machines there is always an output")
    if not ray.is_initialized():
        ray.init(address="auto")
    split, mem = _native.Split.of(files, keywords, int(ray.cluster_resources().get("CPU", 1)))
    task_options = _task_options(split, mem)

    is_shown = not quiet and (progress == "always" or (progress == "auto" and sys.stderr.isatty()))
    tell = progress if callable(progress) else _show if is_shown else lambda _: None
    with _staging(folder, [*files, *sides["except_"], *sides["intersect"]]) as staging:
        reports = _run_stages(split, (files, str(staging), keywords), task_options, tell)
    parts = sorted(folder.glob("part-*"))

    every, read, written = (
        [report for stage in reports for report in stage],
        sum(report.read for report in reports[1]),
        sum(report.written for report in reports[-1]),
    )
    report = Report(
        read=read,
        written=written,
        dropped=read - written,
        rejected=0,
        keyless=sum(report.keyless for report in reports[1]),
        peak_rss_bytes=max(report.peak_rss_bytes for report in every),
        spill_bytes=sum(report.spill_bytes for report in every),
        peak_temp_bytes=max(report.peak_temp_bytes for report in every),
        seconds=time.monotonic() - began,
        strategy=f"{len(every)} tasks on Ray, into {len(parts)} parts",
        notes=reports[1][0].notes[:1],
    )
    _write_manifest(folder, parts, report)
    return report


def main() -> None:
    """The command `extdedup-ray`."""
    parser = argparse.ArgumentParser(
        "extdedup-ray",
        description="extdedup on the Ray cluster at RAY_ADDRESS; see extdedup --help for the options",
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("-o", "--output-dir", required=True, metavar="DIR")
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("--progress", choices=["auto", "always", "never"], default="auto")
    short = {
        "mem": "S",
        "temp_dir": "T",
        "delimiter": "t",
        "zero_terminated": "z",
        "key": "k",
        "ignore_case": "i",
        "repeated": "d",
        "count": "c",
    }
    names = "format output_format big_endian encoding raw no_header other_key trim url keyless order keep singletons except_ intersect"
    for name in [*short, *names.split()]:
        hint = typing.get_type_hints(Options)[name]
        flags = [f"-{short[name]}"] if name in short else []
        action = "store_true" if hint is bool else "append" if "Iterable" in str(hint) else "store"
        parser.add_argument(
            *flags, "--" + name.strip("_").replace("_", "-"), dest=name, action=action
        )
    arguments = vars(parser.parse_args())
    if arguments["delimiter"] == "\\t":
        arguments["delimiter"] = "\t"
    try:
        report = dedup(**arguments)
    except (ValueError, OSError, MemoryError) as error:
        sys.exit(f"extdedup-ray: {error}")
    if not arguments["quiet"]:
        print(
            f"{report.read:,} read, {report.written:,} written; {report.seconds:.1f} s, {report.strategy}",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
