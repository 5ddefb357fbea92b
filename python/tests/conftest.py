import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """Runs the command that the wheel has installed, and returns its output."""

    def run(arguments, text=""):
        program = Path(sys.executable).with_name("extdedup")
        done = subprocess.run(
            [program, *arguments.split()], input=text, text=True, capture_output=True, check=True
        )
        return done.stdout

    return run
