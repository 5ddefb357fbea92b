import inspect
import os
import pickle
import pty
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import extdedup
import pytest
from extdedup._native import keyword_argument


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
        with pytest.raises((TypeError, ValueError, OSError)) as raised:
            extdedup.dedup("absent", **{name: object()})
        assert "unexpected keyword" not in str(raised.value)
    assert command("--version").split()[1] == extdedup.__version__


def library_source(path):
    return (Path(__file__).parents[2] / "src" / path).read_text()


def test_each_field_of_the_librarys_options_has_a_keyword():
    struct = re.search(
        r"pub struct Options \{(.*?)\n\}", library_source("plan/options.rs"), re.DOTALL
    )
    fields = re.findall(r"pub (\w+): (.*),", struct[1])
    assert ("no_header", "bool") in fields
    hints = extdedup.Options.__annotations__
    for field, rust_type in fields:
        keyword, _, value = keyword_argument(field, None).partition("=")
        assert keyword in hints
        assert (hints[keyword] is bool) == (value == "True")
        assert rust_type != "bool" or value == "True"


def test_each_option_that_a_message_can_name_is_a_keyword():
    keywords = {
        *extdedup.Options.__annotations__,
        *inspect.signature(extdedup.dedup).parameters,
        *inspect.signature(extdedup.BloomFilter.create).parameters,
    }
    fields = re.findall(r'OptionName::new\("(\w+)"', library_source("error/option_name.rs"))
    assert "no_header" in fields
    assert {keyword_argument(field, None).partition("=")[0] for field in fields} <= keywords


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("no_header", None, "no_header=True"),
        ("keys", None, "key"),
        ("except", None, "except_"),
        ("quote", "none", 'quote="none"'),
        ("quote", "'\"'", "quote='\"'"),
        ("delimiter", "';'", 'delimiter=";"'),
        ("threads", "2", "threads=2"),
        ("occurring", "once", "singletons=True"),
    ],
)
def test_options_are_spelled_as_keyword_arguments(field, value, expected):
    assert keyword_argument(field, value) == expected


def test_an_input_error_has_a_kind():
    Path("a.txt").write_text("1\nx\n")
    with pytest.raises(ValueError) as raised:
        extdedup.dedup("a.txt", format="decimal")
    assert raised.value.kind == pickle.loads(pickle.dumps(raised.value)).kind == "malformed"


@pytest.mark.parametrize(
    ("keyword", "value", "error"),
    [
        ("mem", "much", ValueError),
        ("trim", "yes", TypeError),
        ("threads", 0, ValueError),
        ("format", 5, TypeError),
        ("format", "xml", ValueError),
        ("delimiter", "none", ValueError),
        ("key", b"id", TypeError),
    ],
)
def test_a_bad_value_names_its_keyword(keyword, value, error):
    with pytest.raises(error) as raised:
        extdedup.dedup("absent", raw=True, **{keyword: value}, url=True)
    assert raised.value.__notes__ == [f"while taking the option {keyword}"]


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
        ("a.txt", {"order": "up"}, ValueError, '"up" is neither "sorted" nor "input"'),
        ("a.txt", {"format": "decimal"}, ValueError, "a.txt:2"),
        ("a.txt", {"colour": "red"}, TypeError, "colour"),
        ("a.txt", {"keys": "1"}, TypeError, "unexpected keyword"),
        ("a.txt", {"recall": "add"}, TypeError, "unexpected keyword"),
        ("a.txt", {"repeated": True, "singletons": True}, ValueError, "not both"),
        ("a.txt", {"mem": "16M"}, MemoryError, r'a.txt:3.* needs mem="\d+M"'),
    ],
)
def test_errors_are_the_usual_ones_and_leave_no_file(inputs, options, error, words):
    Path("a.txt").write_text("1\n-\n" + "x" * 2**21)
    with pytest.raises(error, match=words):
        extdedup.dedup(inputs, "out", **options)
    assert os.listdir() == ["a.txt"]


def test_a_refused_connection_hides_the_password_and_leaves_no_file():
    Path("a.txt").write_text("1\n")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"redis://:secret@127.0.0.1:{not_listening.getsockname()[1]}?key=k"
        with pytest.raises(ConnectionError, match=r"\*\*\*@"):
            extdedup.dedup("a.txt", "out", seen=address)
    assert os.listdir() == ["a.txt"]


@pytest.fixture
def open_pipe():
    """An input that has one line and does not end by itself."""
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDWR), "wb", buffering=0) as pipe:
        pipe.write(b"a\n")
        yield pipe


def test_other_threads_run_and_progress_is_reported(open_pipe):
    reports = []

    def close_after_two_reports():
        while len(reports) < 2:
            time.sleep(0.01)
        open_pipe.close()

    threading.Thread(target=close_after_two_reports).start()
    assert extdedup.dedup("pipe", "out", progress=reports.append).written == 1
    assert (reports[0].phase, reports[0].fraction) == ("read", None)


def test_an_exception_from_a_callback_cancels_the_job(open_pipe):
    with pytest.raises(ZeroDivisionError):
        extdedup.dedup("pipe", "out", progress=lambda _: 1 / 0)
    assert os.listdir() == ["pipe"]


def test_a_terminal_shows_a_bar_and_ctrl_c_cancels(open_pipe):
    controller, terminal = pty.openpty()
    script = "import extdedup; extdedup.dedup('pipe', 'out')"
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen([sys.executable, "-c", script], stderr=terminal, env=environment)
    shown = b""
    while b"Reading" not in shown:
        shown += os.read(controller, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=30) == -signal.SIGINT
    assert os.listdir() == ["pipe"]
