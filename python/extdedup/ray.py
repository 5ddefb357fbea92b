"""The same job on a Ray cluster: `dedup`, or the command `extdedup-ray`.

1. The driver splits the job into stages of tasks, and checks that they fit the cluster.
2. The first stage samples the keys, from which the driver learns where to cut the output.
3. The other stages shuffle and reduce: task n gets message n of every task of the stage before.
4. The last stage writes the parts into a hidden folder.
5. The driver moves the parts into place, and writes the manifest last.
"""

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
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack

import ray
from ray.exceptions import GetTimeoutError
from ray.experimental import get_object_locations

from . import Options, Progress, Report, _native
from ._dedup import decode_report
from ._files import sync_path
from ._handle import StrPath

__all__ = ["dedup", "main"]

MANIFEST = "_manifest.json"
_RESULT_FILE = re.compile(rf"part-\d{{5,}}|{MANIFEST}|\.extdedup-\w+")

# Their product is how long a task waits for a lost shuffle message: a quarter of an hour.
_FETCH_TIMEOUT_SECONDS = 3
_MAX_RETRIES = 300

# The driver owns every result of a task until the job ends, so that Ray can recompute a lost one.
# A result costs the driver a reference, and also its bytes if Ray inlines it.
_REFERENCE_BYTES = 3 << 10
# Ray's default for `max_direct_call_object_size`, the size below which it inlines a result.
_DEFAULT_INLINE_LIMIT = 100 << 10
# Large enough for a task's report.
_MIN_INLINE_LIMIT = 1 << 10
# The most that all inlined results may take together.
_INLINED_BYTES = 1 << 30
# The share of its node's memory that the driver may use.
_DRIVER_SHARE = 0.5

# The options of `extdedup-ray`, and their short flags.
_SHORT_FLAGS = {
    "mem": "-S",
    "temp_dir": "-T",
    "delimiter": "-t",
    "zero_terminated": "-z",
    "key": "-k",
    "ignore_case": "-i",
    "repeated": "-d",
    "count": "-c",
}
_COMMAND_OPTIONS = [
    *_SHORT_FLAGS,
    "format",
    "output_format",
    "big_endian",
    "encoding",
    "raw",
    "no_header",
    "other_key",
    "trim",
    "url",
    "keyless",
    "order",
    "keep",
    "singletons",
    "except_",
    "intersect",
]


class _Job(NamedTuple):
    inputs: list[str]
    output: str
    options: Mapping[str, object]


def _fetch(message: Any) -> Any:
    """Fails if the message was lost with its node, which frees this CPU for its sender to rerun."""
    while True:
        try:
            return ray.get(message, timeout=_FETCH_TIMEOUT_SECONDS)
        except GetTimeoutError:
            if not get_object_locations([message]).get(message, {}).get("node_ids"):
                raise


def _results(
    plan: bytes, job: _Job, output: str, stage: int, number: int, received: list[Any]
) -> Iterator[object]:
    """Yields each shuffle message as soon as it is ready, to free its memory, and then a report."""
    messages: queue.Queue[bytes | None] = queue.Queue(1)
    task_job = job._replace(output=output)

    def run() -> tuple[str, list[str]]:
        try:
            return _native.Split(plan).run(
                task_job, stage, number, map(_fetch, received), messages.put
            )
        finally:
            messages.put(None)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        remaining = iter(messages.get, None)
        try:
            # Ray hands such a buffer to its reader without a copy.
            yield from (pickle.PickleBuffer(message) for message in remaining)
        finally:
            # The thread cannot end while it is blocked on the queue.
            for _ in remaining:
                pass
        yield running.result()


def _task(*arguments: Any) -> Iterator[object]:
    """Ray retries no exception from within a generator, so messages are fetched before that."""
    results = _results(*arguments)
    return (result for result in itertools.chain(iter([next(results)]), results))


def _absolute_paths(paths: Any) -> list[str]:
    """Other machines have other working directories."""
    if paths is None:
        return []
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    return [os.path.abspath(path) for path in paths]


def _earlier_result(folder: Path) -> list[Path]:
    """The files of an earlier result, with the manifest first. Any other file is an error."""
    files = sorted(folder.iterdir(), key=lambda file: file.name != MANIFEST)
    for file in files:
        if not _RESULT_FILE.fullmatch(file.name) or (file.is_dir() and file.name[0] != "."):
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


def _print_progress(now: Progress) -> None:
    print(
        f"\r{now.phase:12} {now.fraction:4.0%} {now.seconds:6.0f} s",
        end="\n" * (now.fraction == 1),
        file=sys.stderr,
    )


def _wait(tasks: list[list[Any]], on_done: Callable[[int], object]) -> list[tuple[str, list[str]]]:
    """Returns the tasks' reports. A failure, or Ctrl-C, cancels those still running."""
    pending = [results[-1] for results in tasks]
    try:
        while pending:
            done, pending = ray.wait(pending, num_returns=len(pending), timeout=0.2)
            ray.get(done)
            on_done(len(tasks) - len(pending))
    except BaseException as error:
        for task in pending:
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
    # Workers read this when they start, so setting it starts new workers.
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
    split: _native.Split,
    job: _Job,
    options: dict[str, Any],
    on_progress: Callable[[Progress], object],
) -> list[list[Report]]:
    """Returns the reports of each stage's tasks."""
    began = time.monotonic()
    stages = split.stages()
    task_counts = [count for _, count, _ in stages]
    input_bytes = sum(map(os.path.getsize, job.inputs))
    digits = max(5, len(str(task_counts[-1] - 1)))
    # Ray's annotations lack the list of exceptions that its manual describes.
    retries: dict[str, Any] = {"max_retries": _MAX_RETRIES, "retry_exceptions": [GetTimeoutError]}
    remote = ray.remote(**retries, **options)(_task)
    # The driver keeps each task's arguments, so the list of files must not be copied into them.
    shared_job = ray.put(job)

    def report_progress(stage: int, done: int) -> None:
        name, count, _ = stages[stage]
        fraction = (sum(task_counts[:stage]) + done) / sum(task_counts)
        on_progress(Progress(name, input_bytes * done // count, fraction, time.monotonic() - began))

    senders: list[list[Any]] = []
    reports: list[list[Report]] = []
    for stage, (_, count, messages) in enumerate(stages):
        plan = ray.put(split.to_bytes())
        task = remote.options(num_returns=messages + 1)
        tasks = []
        for number in range(count):
            output = job.output if messages else f"{job.output}/part-{number:0{digits}}"
            received = [sent[number] for sent in senders]
            results: Any = task.remote(plan, shared_job, output, stage, number, received)
            tasks.append(results if messages else [results])
        encoded_reports = _wait(tasks, partial(report_progress, stage))
        reports.append([decode_report(encoded) for encoded in encoded_reports])
        if stage == 0:
            split.learn(ray.get(sent[0]) for sent in tasks)
        else:
            senders = tasks
    return reports


def _combine_reports(reports: list[list[Report]], part_count: int, seconds: float) -> Report:
    """The stage after the sampling reads every record, and the last stage writes the output."""
    readers = reports[1]
    tasks = [report for stage in reports for report in stage]
    read = sum(report.read for report in readers)
    written = sum(report.written for report in reports[-1])
    return Report(
        read=read,
        written=written,
        dropped=read - written,
        rejected=0,
        keyless=sum(report.keyless for report in readers),
        peak_rss_bytes=max(report.peak_rss_bytes for report in tasks),
        spill_bytes=sum(report.spill_bytes for report in tasks),
        peak_temp_bytes=max(report.peak_temp_bytes for report in tasks),
        seconds=seconds,
        strategy=f"{len(tasks)} tasks on Ray, into {part_count} parts",
        notes=readers[0].notes[:1],
    )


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
    complete. An earlier result in the folder is replaced on success; any other file there is an
    error.

    Unless Ray has been started, it joins the cluster that `RAY_ADDRESS` names, or this machine's.
    `progress` is as for `extdedup.dedup`, and its `fraction` is of the whole job.
    """
    began = time.monotonic()
    folder = Path(output_dir).absolute()
    files = _absolute_paths(inputs)
    side_files = {name: _absolute_paths(options.get(name)) for name in ("except_", "intersect")}
    given = {name: value for name, value in options.items() if value is not None}
    keywords = {"mem": "1G"} | given | side_files
    if options.get("no_output"):
        raise ValueError("on many machines there is always an output")
    if not ray.is_initialized():
        ray.init(address="auto")
    split, mem = _native.Split.of(files, keywords, int(ray.cluster_resources().get("CPU", 1)))
    task_options = _task_options(split, mem)

    is_shown = not quiet and (progress == "always" or (progress == "auto" and sys.stderr.isatty()))

    def on_progress(now: Progress) -> None:
        if callable(progress):
            progress(now)
        elif is_shown:
            _print_progress(now)

    with _staging(folder, [*files, *side_files["except_"], *side_files["intersect"]]) as staging:
        reports = _run_stages(split, _Job(files, str(staging), keywords), task_options, on_progress)
    parts = sorted(folder.glob("part-*"))
    report = _combine_reports(reports, len(parts), time.monotonic() - began)
    _write_manifest(folder, parts, report)
    return report


def main() -> None:
    """The command `extdedup-ray`."""
    parser = argparse.ArgumentParser(
        "extdedup-ray",
        description="extdedup on the Ray cluster at RAY_ADDRESS; "
        "see extdedup --help for the options",
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("-o", "--output-dir", required=True, metavar="DIR")
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("--progress", choices=["auto", "always", "never"], default="auto")
    hints = typing.get_type_hints(Options)
    for name in _COMMAND_OPTIONS:
        flags = [_SHORT_FLAGS[name]] if name in _SHORT_FLAGS else []
        flags.append("--" + name.strip("_").replace("_", "-"))
        if hints[name] is bool:
            action = "store_true"
        elif "Iterable" in str(hints[name]):
            action = "append"
        else:
            action = "store"
        parser.add_argument(*flags, dest=name, action=action)
    arguments = vars(parser.parse_args())
    try:
        report = dedup(**arguments)
    except (ValueError, OSError, MemoryError) as error:
        # The library's exceptions name options as keywords, and carry a text with flags too.
        sys.exit(f"extdedup-ray: {getattr(error, '_with_flags', error)}")
    if not arguments["quiet"]:
        print(
            f"{report.read:,} read, {report.written:,} written; "
            f"{report.seconds:.1f} s, {report.strategy}",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
