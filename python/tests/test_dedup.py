import os
import pty
import re
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import extdedup
import pytest


def test_a_job_writes_what_the_command_does(command):
    Path("a.csv").write_text("id;mail\n1;A@x\n2;b@x\n3;a@x \n")
    Path("b.csv").write_text("id;mail\n4;c@x\n")
    Path("old.txt").write_text("b@x\n")
    report = extdedup.dedup(
        ["a.csv", Path("b.csv")],
        "out.csv",
        key="mail",
        ignore_case=True,
        trim=True,
        except_="old.txt",
        keep="last",
        mem="16M",
    )
    assert Path("out.csv").read_text() == command(
        "a.csv b.csv -k mail -i --trim --except old.txt --keep last"
    )
    assert (report.read, report.written, report.dropped) == (4, 2, 2)
    assert report.seconds > 0
    assert ";" in report.notes[0]
    assert extdedup.dedup("a.csv", key=[1], mem=2**24, threads=1).written == 3


def test_each_option_of_the_command_is_a_keyword(command):
    flags = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", command("--help"), re.MULTILINE))
    keywords = {name.strip("_").replace("_", "-") for name in extdedup.Options.__annotations__}
    assert flags - {"help", "version", "output", "progress", "quiet"} == keywords
    for name in extdedup.Options.__annotations__:
        with pytest.raises((TypeError, ValueError, OSError)) as refusal:
            extdedup.dedup("absent", **{name: object()})
        assert "unexpected keyword" not in str(refusal.value)
    assert command("--version").split()[1] == extdedup.__version__


def test_a_job_remembers_in_the_store_of_a_seen_set():
    Path("a.txt").write_text("a\nb\n")
    with extdedup.SeenSet("s") as seen:
        seen.add("a")
    assert extdedup.dedup("a.txt", seen="s", ttl=timedelta(hours=1), dry_run=True).written == 1
    assert [extdedup.dedup("a.txt", seen="s").written for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("inputs", "options", "error", "words"),
    [
        ("absent.txt", {}, FileNotFoundError, "absent.txt"),
        ("a.txt", {"mem": "1M"}, ValueError, "16M"),
        ("a.txt", {"order": "up"}, ValueError, "sorted"),
        ("a.txt", {"format": "decimal"}, ValueError, "a.txt:2"),
        ("a.txt", {"colour": "red"}, TypeError, "colour"),
        ("a.txt", {"mem": "16M"}, MemoryError, "a.txt:3"),
        ("a.txt", {"seen": "redis://:secret@127.0.0.1:1?key=k"}, ConnectionError, r"\*\*\*@"),
    ],
)
def test_errors_are_the_usual_ones_and_leave_no_file(inputs, options, error, words):
    Path("a.txt").write_text("1\n-\n" + "x" * 2**21)
    with pytest.raises(error, match=words):
        extdedup.dedup(inputs, "out", **options)
    assert os.listdir() == ["a.txt"]


@pytest.fixture
def open_pipe():
    """An input that has one line and does not end by itself."""
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDWR), "wb", buffering=0) as pipe:
        pipe.write(b"a\n")
        yield pipe


def test_other_threads_run_and_progress_is_told(open_pipe):
    told = []

    def close_once_told():
        while len(told) < 2:
            time.sleep(0.01)
        open_pipe.close()

    threading.Thread(target=close_once_told).start()
    assert extdedup.dedup("pipe", "out", progress=told.append).written == 1
    assert (told[0].phase, told[0].fraction) == ("read", None)


def test_what_a_callback_raises_cancels_the_job(open_pipe):
    with pytest.raises(ZeroDivisionError):
        extdedup.dedup("pipe", "out", progress=lambda _: 1 / 0)
    assert os.listdir() == ["pipe"]


def test_a_terminal_shows_a_bar_and_ctrl_c_cancels(open_pipe):
    ours, theirs = pty.openpty()
    script = "import extdedup; extdedup.dedup('pipe', 'out')"
    process, shown = (
        subprocess.Popen(
            [sys.executable, "-c", script], stderr=theirs, env=os.environ | {"TERM": "xterm"}
        ),
        b"",
    )
    while b"Reading" not in shown:
        shown += os.read(ours, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=30) == -signal.SIGINT
    assert os.listdir() == ["pipe"]
