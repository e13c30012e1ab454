import json
import os
import subprocess
import sys

import numpy as np
import pytest
import report
from processes import peak_memory


def test_contenders_take_turns_and_their_figures_reach_the_report(tmp_path):
    pytest.importorskip("pytest_benchmark")
    pytest.importorskip("skfuzzy")
    chosen = "(tiny and iris) or (sources and npy)"
    command = [sys.executable, "-m", "pytest", report.ROOT / "bench", "-k", chosen]
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    rehearsal = {"SOFTMEANS_BENCH_SCALE": "0.001", "SOFTMEANS_BENCH_TURNS": "1"}

    done = subprocess.run(
        command, cwd=tmp_path, env=inherited | rehearsal, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = (json.loads(path.read_text()) for path in tmp_path.glob(".benchmarks/*/*.json"))
    order = [(b["extra_info"]["contender"], b["extra_info"]["turn"]) for b in run["benchmarks"]]
    assert order[:3] == [("softmeans", 0), ("scikit-fuzzy", 0), ("softmeans", 1)]
    assert {benchmark["options"]["timer"] for benchmark in run["benchmarks"]} == {"perf_counter"}
    assert run["conditions"]["rehearsal"]
    suites = report.load([run])
    assert set(suites["tiny"]["iris"]) == {"softmeans", "scikit-fuzzy"}
    assert set(suites["sources"]["2 GB .npy"]) == {"a sweep", "baseline"}


def test_the_peak_has_memory_that_python_never_sees_and_none_of_the_parents():
    code = """
import mmap, time
with mmap.mmap(-1, 80_000_000) as pages:
    for start in range(0, len(pages), 4096):
        pages[start] = 1
time.sleep(0.5)
"""
    held_by_the_parent = np.ones(200_000_000, np.uint8)
    peak = peak_memory([sys.executable, "-c", code])["resident"]
    assert 80 < peak < held_by_the_parent.nbytes / 1e6


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(subprocess.CalledProcessError):
        peak_memory([sys.executable, "-c", "raise SystemExit(3)"])
