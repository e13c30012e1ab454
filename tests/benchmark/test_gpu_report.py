import json
import os
import shutil
import subprocess
import sys

import gpu_baselines
import gpu_report
import numpy as np
import oracle
import pytest


def library_for(name):
    if name == "numpy":
        return gpu_baselines.Library(np, np.asarray, np.asarray, lambda: None)
    pytest.importorskip("torch")
    return gpu_baselines.torch_library("cpu")


@pytest.mark.parametrize(
    "name", ["numpy", "torch", pytest.param("torch.compile", marks=pytest.mark.slow)]
)
def test_baselines_match_the_oracle(name):
    library = library_for(name)
    rows = np.random.default_rng(0).normal(size=(500, 5)).astype(np.float32)
    step = gpu_baselines.compiled_step() if name == "torch.compile" else gpu_baselines.step
    run = gpu_baselines.FuzzyRun(library, library.upload(rows), library.upload(rows[:4]), step)
    assert run(3) == 3
    expected = oracle.iterate(rows, rows[:4], 2, 3)
    np.testing.assert_allclose(library.download(run.centers), expected, atol=1e-4)


def run_report(folder, *options, **environment):
    command = [sys.executable, gpu_report.__file__, *options]
    environment = os.environ | {"OUT": str(folder), **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "stages", [["sweeps", "calls"], pytest.param(list(gpu_report.BUDGETS), marks=pytest.mark.slow)]
)
def test_a_rehearsal_runs_and_cannot_pass_for_a_result(tmp_path, stages):
    if not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs g++")
    if "baselines" in stages:
        pytest.importorskip("torch")
    finished = run_report(tmp_path, "--rehearse", "--commit", "abc", "--only", *stages)
    assert finished.returncode == 0, (tmp_path / "rehearsal.log").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"rehearsal.json", "rehearsal.log"}
    written = json.loads((tmp_path / "rehearsal.json").read_text())
    assert set(written) == {"rehearsal", "emulated"}
    assert written["emulated"]["commit"] == "abc"
    assert [row["ms"] > 0 < row["floor_ms"] for row in written["emulated"]["timings"]] == [True] * 2
    for row in written["emulated"]["timings"]:
        fit = row["calls"]["fit"]
        assert 0 < fit["device_ms"] < fit["ms"]


def test_without_a_card_there_is_no_report(tmp_path):
    finished = run_report(tmp_path, CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 1
    assert "No report" in finished.stderr
    assert not list(tmp_path.glob("*.json"))


STAGES = """
import json, sys, time
def tell(**found):
    with open(sys.argv[2], "a") as file:
        print(json.dumps(found), file=file)
match sys.argv[1]:
    case "device":
        tell(device="Some Card 80GB")
    case "sweeps":
        tell(shape=[9, 3, 2], ms=2.0, floor_ms=1.0)
        time.sleep(60)
    case "tests":
        tell(tests={"passed": ["a"]})
        tell(tests={%r: ["b"]})
    case "baselines":
        tell(shape=[9, 3, 2], baselines={"cupy": 30.0})
        sys.exit("out of memory")
    case "compiled":
        tell(shape=[9, 3, 2], baselines={"torch.compile": 8.0})
"""


@pytest.mark.parametrize("second_test", ["passed", "failed"])
def test_a_stage_that_hangs_or_fails_loses_nothing(tmp_path, monkeypatch, second_test):
    (tmp_path / "stages.py").write_text(STAGES % second_test)
    monkeypatch.setattr(gpu_report, "STAGE_SCRIPT", tmp_path / "stages.py")
    monkeypatch.setattr(gpu_report, "BUDGETS", dict.fromkeys(gpu_report.BUDGETS, 30))
    gpu_report.BUDGETS.update(device=2, tests=2, sweeps=0.5)
    monkeypatch.setattr(gpu_report, "sanitizer_command", lambda tool: None)
    monkeypatch.setattr(sys, "argv", ["gpu_report.py"])
    monkeypatch.setenv("OUT", str(tmp_path))

    with pytest.raises(SystemExit) as ending:
        gpu_report.main()

    assert ending.value.code
    report = json.loads((tmp_path / "gpu-some-card-80gb.json").read_text())
    assert report["tests_passed"] == (second_test == "passed")
    baselines = {"cupy": 30, "torch.compile": 8}
    assert report["timings"] == [
        {"n": 9, "d": 3, "c": 2, "ms": 2, "floor_ms": 1, "baselines": baselines}
    ]
    outcomes = {name: stage["outcome"] for name, stage in report["stages"].items()}
    troubles = {"sweeps": "out of time", "baselines": "failed"}
    troubles |= dict.fromkeys(gpu_report.SANITIZERS, "unavailable")
    assert outcomes == dict.fromkeys(gpu_report.BUDGETS, "ok") | troubles


@pytest.mark.parametrize(
    ("ending", "printed", "verdict"),
    [
        ("ok", "========= ERROR SUMMARY: 0 errors", "ok"),
        ("failed", "========= ERROR SUMMARY: 3 errors", "failed"),
        ("ok", "========= RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)", "failed"),
        ("failed", "Traceback\n========= ERROR SUMMARY: 0 errors", "failed"),
        ("ok", "", "failed"),
        ("out of time", "", "out of time"),
        ("failed", "========= Error: Device not supported.", "unavailable"),
    ],
)
def test_only_a_clean_summary_passes_the_sanitizer(ending, printed, verdict):
    assert gpu_report.sanitizer_verdict(ending, printed)["outcome"] == verdict
