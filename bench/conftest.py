"""Equal conditions for every contender, and a record of them in pytest-benchmark's JSON."""

import os
import sys
import time
from importlib import metadata

import psutil
import pytest

from softmeans.benchmark import BLAS_PINS

PINNED = [name for name in BLAS_PINS if os.environ.pop(name, None)]
if PINNED and "numpy" in sys.modules:
    raise pytest.UsageError(f"A plugin loaded NumPy with {' and '.join(PINNED)} set; unset that.")

import settings  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

from softmeans.benchmark.ceilings import blas_kernels  # noqa: E402

# The call limits the libraries that are loaded; the variables limit those that load later.
threadpool_limits(settings.THREADS)
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(settings.THREADS)

LIBRARIES = {"softmeans", "numpy", "numba", "scikit-learn"}
LIBRARIES |= {"faiss-cpu", "superkmeans", "fuzzy-c-means", "scikit-fuzzy"}


def seconds_of_others():
    """The processor time of all but this process and its ended children, and the time of day."""
    machine, ours = psutil.cpu_times(), os.times()
    busy = machine.user + machine.system + sum(getattr(machine, k, 0) for k in ("nice", "steal"))
    return busy - sum(ours[:4]), time.monotonic()


AT_START = seconds_of_others()


def pytest_benchmark_update_json(output_json):
    others, elapsed = (now - then for now, then in zip(seconds_of_others(), AT_START, strict=True))
    installed = {found.name.replace("_", "-"): found.version for found in metadata.distributions()}
    output_json["conditions"] = {
        "rehearsal": settings.SCALE != 1 or bool(settings.SHAPE),
        "threads": settings.THREADS,
        "busy_cores": others / elapsed,
        "blas": blas_kernels(),
        "versions": {name: installed[name] for name in sorted(LIBRARIES & installed.keys())},
    }
