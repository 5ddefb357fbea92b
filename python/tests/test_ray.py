"""A real cluster of three nodes on this machine. Run it through `python/tests/offline`."""

import array
import gzip
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import extdedup
import pytest

INTERFACES = [name for _, name in socket.if_nameindex()]
if INTERFACES != ["lo"] or "RAY_USAGE_STATS_ENABLED" not in os.environ:
    pytest.skip("Ray is only started by python/tests/offline", allow_module_level=True)

import extdedup.ray
import ray
from ray.cluster_utils import Cluster
from ray.experimental import get_object_locations

NODE = {"num_cpus": 1, "memory": 2 << 30, "object_store_memory": 100 << 20}


@pytest.fixture(scope="module")
def cluster():
    quick_to_notice = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    cluster = Cluster(
        initialize_head=True,
        head_node_args=NODE
        | {
            "num_cpus": 0,
            "memory": 8 << 30,
            "include_dashboard": False,
            "_system_config": quick_to_notice,
        },
    )
    for _ in range(2):
        cluster.add_node(**NODE)
    ray.init(address=cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def parts():
    return [path.read_bytes() for path in sorted(Path("out").glob("part-*"))]


def check_like_one_machine(inputs, **options):
    actual = extdedup.ray.dedup(inputs, "out", mem="32M", **options)
    expected = extdedup.dedup(inputs, "one", **options)
    assert b"".join(parts()) == Path("one").read_bytes()
    assert (actual.read, actual.written, actual.keyless) == (
        expected.read,
        expected.written,
        expected.keyless,
    )
    listed = json.loads(Path("out/_manifest.json").read_text())["parts"]
    assert [part["bytes"] for part in listed] == list(map(len, parts()))
    assert len(listed) > 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.u32", {}),
        ("a.i64", {"except_": "b.i64", "intersect": "c.i64"}),
        ("a.u64", {"order": "input", "repeated": True}),
        ("a.txt", {"keep": "last", "count": True, "except_": ["b.txt"]}),
        ("a.txt", {"order": "sorted", "url": True, "singletons": True}),
        ("a.csv", {"key": "url", "order": "sorted", "count": True, "intersect": "b.csv"}),
        ("a.jsonl", {"key": "id"}),
    ],
)
def test_the_parts_are_what_one_machine_writes(cluster, command, name, options):
    for file, count in zip("abc", [150_000, 9000, 90_000], strict=True):
        command(f"generate --count {count} --distinct 100k -o {file}{Path(name).suffix}")
    check_like_one_machine(name, **options)


@pytest.mark.parametrize("order", ["input", "sorted"])
def test_files_as_people_save_them(cluster, order):
    pick = random.Random(1).choice
    rows = "".join(
        f'{pick(["", pick(range(9000))])};"two\r\nlines; ""{row}"""\r\n' for row in range(30_000)
    )
    Path("empty.csv").write_text("")
    Path("a.csv").write_text("\ufeffExport\r\nid;note\r\n" + rows, newline="")
    Path("b.csv.gz").write_bytes(gzip.compress(("id;note\n9001;last\n" + rows[:-2]).encode()))
    check_like_one_machine(["empty.csv", "a.csv", "b.csv.gz"], key="id", keep="last", order=order)
    Path("ids.txt").write_text(
        "# IDs\n" + "".join(f" {pick(range(10**5))}\r\n\n" for _ in range(60_000)), newline=""
    )
    check_like_one_machine("ids.txt", format="decimal", order=order)


def test_skewed_keys_give_balanced_parts(cluster):
    Path("a.txt").write_text(
        "".join(f"hot\nhot\n{'prefix ' * 9}{number**2}\nhot\n" for number in range(20_000))
    )
    Path("a.u64").write_bytes(
        b"".join(
            (number**3 if number % 4 == 0 else 7).to_bytes(8, "little") for number in range(200_000)
        )
    )
    for name in ["a.txt", "a.u64"]:
        check_like_one_machine(name, order="sorted")
        assert max(map(len, parts())) < 1.4 * min(map(len, parts()))


def test_refusals_come_before_any_change(cluster):
    Path("a.json").write_text("[1]")
    Path("a.txt").write_text("1\n" * 100_000 + "x\n")
    for inputs, options, words in [
        ("a.json", {}, "convert it to .jsonl"),
        ("a.txt", {"seen": "s"}, "one machine"),
        ("/dev/null", {}, "plain file"),
        ("a.txt", {"format": "decimal", "output_format": "npy"}, "npy"),
    ]:
        with pytest.raises(ValueError, match=words):
            extdedup.ray.dedup(inputs, "out", **options)
    with pytest.raises(FileExistsError, match="no part of a result"):
        extdedup.ray.dedup("a.txt", ".")
    assert sorted(os.listdir()) == ["a.json", "a.txt"]
    extdedup.ray.dedup("a.txt", "out")
    earlier = sorted(os.listdir("out"))
    with pytest.raises(ValueError, match=r'a.txt:\d+ \(lines count from byte \d+\): "x"'):
        extdedup.ray.dedup("a.txt", "out", format="decimal")
    assert (sorted(os.listdir("out")), b"".join(parts())) == (earlier, b"1\nx\n")


def test_the_memory_of_a_node_without_cpus_does_not_count(cluster):
    Path("a.txt").write_text("1\n")
    with pytest.raises(ValueError, match="needs 4,096M .* with a CPU has 2,048M; lower mem"):
        extdedup.ray.dedup("a.txt", "out", mem="4G")
    assert os.listdir() == ["a.txt"]


def test_more_messages_than_the_driver_can_hold_are_refused(cluster, monkeypatch):
    Path("a.txt").write_text("1\n")
    monkeypatch.setattr(extdedup.ray, "_DRIVER_SHARE", 1 / 8192)
    with pytest.raises(
        MemoryError, match="messages need 2M .* driver, which may use 1M; raise mem"
    ):
        extdedup.ray.dedup(["a.txt"] * 50, "out")
    assert os.listdir() == ["a.txt"]


@pytest.mark.parametrize(("budget", "are_inlined"), [(1 << 30, True), (1 << 16, False)])
def test_small_messages_stay_out_of_the_driver_if_they_could_fill_it(
    cluster, command, monkeypatch, budget, are_inlined
):
    command("generate --count 10k -o a.txt")
    wait = extdedup.ray._wait
    messages = []

    def wait_and_locate(tasks, on_done):
        reports = wait(tasks, on_done)
        sent = [message for results in tasks for message in results[:-1]]
        messages.extend(get_object_locations(sent).values())
        return reports

    monkeypatch.setattr(extdedup.ray, "_wait", wait_and_locate)
    monkeypatch.setattr(extdedup.ray, "_INLINED_BYTES", budget)
    check_like_one_machine("a.txt")
    in_driver = sum(message["object_size"] for message in messages if not message["node_ids"])
    assert (in_driver > 1 << 16) == are_inlined


def test_the_command(cluster):
    Path("a.txt").write_text("b 1\nB 2\na 3\n")
    program = Path(sys.executable).with_name("extdedup-ray")
    subprocess.run(
        [program, "a.txt", "-o", "out", "-k", "1", "-ic"],
        env=os.environ | {"RAY_ADDRESS": cluster.address},
        check=True,
    )
    assert b"".join(parts()) == b"      2 b 1\n      1 a 3\n"


def test_the_command_names_flags_in_an_error_from_a_task(cluster):
    Path("a.txt").write_text("a\n" + "x" * 2**23)
    program = Path(sys.executable).with_name("extdedup-ray")
    failed = subprocess.run(
        [program, "a.txt", "-o", "out", "--mem", "32M"],
        env=os.environ | {"RAY_ADDRESS": cluster.address},
        capture_output=True,
        text=True,
        check=False,
    )
    assert re.search(r"extdedup-ray: .* needs --mem \d+M", failed.stderr), failed.stderr


def busy_workers(node):
    """The children of this node's raylet that are running one of our tasks."""
    raylet = node.all_processes["raylet"][0].process.pid
    children = [
        pid
        for file in Path(f"/proc/{raylet}/task").glob("*/children")
        for pid in file.read_text().split()
    ]
    return [
        int(pid)
        for pid in children
        if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::_task")
    ]


def test_a_lost_worker_and_a_lost_node_cost_only_retries(cluster, command):
    command("generate --count 1500k -o a.txt")
    killed = []
    fractions = []

    def kill_worker_then_node(now):
        fractions.append(now.fraction)
        node = min(cluster.worker_nodes, key=lambda node: node.node_id)
        deadline = time.monotonic() + 0.5
        while not killed and time.monotonic() < deadline:
            for worker in busy_workers(node)[:1]:
                os.kill(worker, signal.SIGKILL)
                killed.append("worker")
        if now.phase == "Reduce" and "node" not in killed:
            cluster.remove_node(node, allow_graceful=False)
            killed.append("node")

    extdedup.ray.dedup("a.txt", "out", mem="32M", order="sorted", progress=kill_worker_then_node)
    assert killed == ["worker", "node"]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert b"".join(parts()).decode() == command("a.txt --order sorted")
    assert len(os.listdir("out")) == len(parts()) + 1


def test_a_message_is_small_beside_the_cap_even_if_the_input_is_in_order():
    Path("rising.u64").write_bytes(array.array("Q", range(2_000_000)).tobytes())
    files = [str(Path("rising.u64").absolute())]
    options = {"mem": "32M"}
    sizes = []
    split, mem = extdedup._native.Split.of(files, options, 2)
    many, _ = extdedup._native.Split.of(files * 100, options, 8)
    for plan, inputs in [(split, files), (many, files * 100)]:
        plan.run((inputs, "out", options), 1, 0, iter([]), lambda sent: sizes.append(len(sent)))
    assert mem / 32 < max(sizes) <= mem / 16 + 8
