import json
import re

import pytest

from softmeans.backends import BackendUnavailable, cuda
from softmeans.benchmark import grid, timing


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Run the command with no clock: our iterations take 2 ms, and scikit-learn's 8."""
    runner = pytest.importorskip("typer.testing").CliRunner()
    from softmeans.cli import app

    def per_iteration(run, more=20, budget=0):
        made = run(2)
        if run(4) == made:
            raise timing.Unmeasurable
        return {2: 0.002, 3: 0.008}[made]  # scikit-learn's labelling counts as an iteration

    monkeypatch.setattr(grid, "seconds_per_iteration", per_iteration)
    monkeypatch.chdir(tmp_path)
    return lambda line: runner.invoke(app, ["bench", *line.split()], catch_exceptions=False)


@pytest.fixture
def no_gpu(monkeypatch):
    def refuse():
        raise BackendUnavailable("CuPy is not installed.")

    monkeypatch.setattr(cuda.device, "import_cupy", refuse)


def test_without_a_gpu_it_reports_the_cpu_and_says_why(bench, no_gpu, tmp_path):
    printed = bench("-n 1k,200 -c 3 -d 5 --out b.json --plot b.png").stdout
    assert "CuPy is not installed." in printed
    assert re.search(r"1,000 +3 +125.0 +500.0", printed)
    report = json.loads((tmp_path / "b.json").read_text())
    assert [(cell["n"], cell["d"], cell["c"]) for cell in report["cells"]] == [
        (200, 5, 3),
        (1000, 5, 3),
    ]
    assert report["gpu_wins_from"] is None
    assert (tmp_path / "b.png").read_bytes().startswith(b"\x89PNG")


def test_scikit_learn_gets_no_figure_where_it_converges_at_once(bench, no_gpu):
    assert re.search(r"3 +3 +- +500.0", bench("-n 3 -c 3").stdout)


def test_with_a_gpu_it_compares_the_two(bench, emulate, tmp_path):
    emulate()
    assert "GPU wins" in bench("-n 40 -c 8 -d 3 --out b.json --plot b.svg").stdout
    (cell,) = json.loads((tmp_path / "b.json").read_text())["cells"]
    assert cell["speedup"] == 1
    assert cell["fit_speedup"] == cell["cpu"]["fit_ms"] / cell["cuda"]["fit_with_upload_ms"]
    assert cell["cuda"]["share_of_ceiling"] == pytest.approx(cell["cuda"]["floor_ms"] / 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-n 1,000", "whole numbers"),
        ("-c 0", "whole numbers"),
        ("-n 10 -c 11", "11 clusters need as many rows"),
        ("-m 0.5", "m must be"),
        ("--backend cuda", "CuPy is not installed"),
        ("--out absent/b.json", "does not exist"),
        ("--plot b.txt", "end the name with"),
    ],
)
def test_a_mistake_is_refused_before_any_timing(bench, no_gpu, monkeypatch, line, message):
    monkeypatch.delattr(grid, "cpu_ceilings")
    outcome = bench(line)
    assert outcome.exit_code
    assert message in outcome.stderr
