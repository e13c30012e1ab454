"""What is particular to the CPU: threads, processes, processors, memory and the compile cache."""

import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from backend_cases import assert_matches_oracle, make_case
from data_sets import blobs
from llvmlite import binding

from softmeans import FuzzyCMeans
from softmeans.backends.cpu import CpuBackend, threads
from softmeans.backends.cpu.compiler import jit

TESTS = Path(__file__).parents[2]
ALL_KERNELS = ["cpu/test_shortlists.py", "cpu/test_shortcuts.py", "test_backends.py"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(TESTS.parent / "src")}


def centers_with(n_threads):
    model = FuzzyCMeans(6, n_threads=n_threads, backend="cpu")
    return model.fit(blobs(200_000, 9, 6, 4, dtype="f4")[0]).cluster_centers_.tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_same_bits_from_any_threads_and_after_a_fork():
    found = [centers_with(n) for n in (1, 2, 2, 3)]
    with ThreadPoolExecutor(3) as pool:
        found += pool.map(centers_with, [2, 3, 2])
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found.append(pool.apply_async(centers_with, [2]).get(60))
    assert len(set(found)) == 1


def test_the_length_of_a_launch_changes_no_bit(monkeypatch):
    block, state = make_case((30_000, 5, 4), np.float32, 1.3)
    want = CpuBackend(1).sweep(block, state)
    monkeypatch.setattr("softmeans.backends.cpu.tuning.WORK_PER_LAUNCH", 1)
    for n_threads in 1, 3:
        assert (CpuBackend(n_threads).sweep(block, state).sums == want.sums).all()
        assert_matches_oracle(CpuBackend(n_threads), block, state)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 processors")
@pytest.mark.parametrize(
    ("processor", "chosen"),
    [
        ("haswell", ["test_backends.py::test_euclidean"]),
        ("generic", ["test_backends.py::test_euclidean"]),
        pytest.param("alderlake", ["cpu/test_shortlists.py"], marks=pytest.mark.slow),
        pytest.param("haswell", ALL_KERNELS, marks=pytest.mark.slow),
        pytest.param("generic", ALL_KERNELS, marks=pytest.mark.slow),
    ],
)
def test_narrower_vectors(processor, chosen):
    """AVX2 with int8 products, AVX2 alone, and 16 bytes."""
    needed = {"alderlake": "avxvnni", "haswell": "avx2", "generic": "sse2"}[processor]
    if not binding.get_host_cpu_features().get(needed):
        pytest.skip(f"this processor has no {needed}")
    chosen = [TESTS / "backends" / name for name in chosen]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *chosen, "-k", "cpu"],
        env=ENVIRONMENT | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_an_unknown_metric_is_refused():
    block, state = make_case((5, 3, 2), np.float32, 2)
    fields = [
        "frame",
        "centers",
        "m",
        "softness",
        "noise",
        "missing",
        "rule_name",
        "etas",
        "whiteners",
    ]
    unknown = SimpleNamespace(metric="taxicab", **{name: getattr(state, name) for name in fields})
    with pytest.raises(ValueError, match="no kernel for the metric 'taxicab'"):
        CpuBackend(1).sweep(block, unknown)


@pytest.mark.parametrize(
    ("asked", "cores"), [("", 6), ("2", 2), ("3,2", 3), ("64", 6), ("0", 6), ("many", 6)]
)
def test_omp_num_threads_limits_the_cores(monkeypatch, asked, cores):
    monkeypatch.setattr(threads, "_allowed_cores", lambda process: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.available_cores() == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_affinity_limits_the_cores():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from softmeans.backends.cpu.threads import available_cores
print(available_cores())
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT) == b"1\n"


def add_one(x):
    return x + 1


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", ["empty", "cut", "noise", "folder"])
def test_a_damaged_cache_costs_one_compilation(monkeypatch, tmp_path, pattern, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert jit(add_one)(1) == 2
    (path,) = tmp_path.rglob(pattern)
    if damage == "folder":  # can be neither read nor replaced, even by root
        path.unlink()
        path.mkdir()
    else:
        whole = path.read_bytes()
        path.write_bytes({"empty": b"", "cut": whole[:40], "noise": whole[::-1]}[damage])
    assert jit(add_one)(1) == 2
    later = jit(add_one)
    assert later(1) == 2
    assert later.stats.cache_hits.total() == (damage != "folder")


def test_with_nowhere_to_cache():
    script = """
import numba.core.caching, tempfile
def refuse(*args, **kwargs): raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
from softmeans import FuzzyCMeans
print(FuzzyCMeans(2).fit([[0], [1], [9], [10]]).labels_)
"""
    found = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, text=True)
    assert found == "[0 0 1 1]\n"


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_a_fit():
    script = """
import numpy as np, signal
from softmeans import FuzzyCMeans
signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.random.default_rng(0).random((200_000, 32), "f4")
FuzzyCMeans(256, m=2, init=x[:256], tol=0, max_iter=10**9, backend="cpu", verbose=True).fit(x)
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert "iteration" in child.stderr.readline()
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_fit_holds_no_matrix_and_no_copy(dtype):
    x = blobs(1_500_000, 24, 32, dtype=dtype)[0]
    model = FuzzyCMeans(32, backend="cpu", n_threads=2).fit(x[:100_000])
    tracemalloc.start()
    model.fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.labels_.nbytes + 64e6
