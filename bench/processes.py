"""Run a command, and find how much memory it held."""

import re
import subprocess
import time
from pathlib import Path

import pytest


def peak_memory(command, **options):
    """Run to the end, and return the process's peaks of resident memory in MB.

    `resident` is the kernel's own high-water mark, so no allocation escapes it. `private` leaves
    out mapped files, which the system can drop at any time; it is sampled every 5 ms.
    """
    if not Path("/proc/self/status").exists():
        pytest.skip("memory is read from Linux's /proc")
    peaks = {"VmHWM": 0, "RssAnon": 0}
    # getrusage would not do: there a child's peak starts from the size of its parent.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            for name, kibibytes in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
                peaks[name] = max(peaks[name], int(kibibytes) * 1024 / 1e6)
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"resident": peaks["VmHWM"], "private": peaks["RssAnon"]}
