import signal
import subprocess
import sys

import pytest

# The signal comes when the file has been written under its hidden name, and not yet renamed.
SIGNALLED = """
import os, signal, sys
from softmeans import cli
from softmeans.io.atomic import atomic_write

number, path, inherited = int(sys.argv[1]), sys.argv[2], getattr(signal, sys.argv[3])
signal.signal(number, inherited)

def write(prog_name):
    with atomic_write(path) as hidden:
        hidden.write_text("whole")
        signal.raise_signal(number)

cli.app = write
cli.main()
"""


@pytest.mark.parametrize(
    ("number", "inherited", "status", "left"),
    [
        (signal.SIGHUP, "SIG_DFL", 129, []),
        (signal.SIGTERM, "SIG_DFL", 143, []),
        (signal.SIGHUP, "SIG_IGN", 0, ["out.txt"]),  # as under nohup
    ],
)
def test_a_signal_leaves_no_hidden_file(number, inherited, status, left, tmp_path):
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), tmp_path / "out.txt", inherited]
    assert subprocess.run(command).returncode == status
    assert [path.name for path in tmp_path.iterdir()] == left
