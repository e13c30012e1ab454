"""Which backend a job gets, and what a user is told when the GPU cannot have it."""

import sys

import numpy as np
import pytest

from softmeans.backends import BackendUnavailable, choose_backend, cuda, dispatch, on_device

SMALL, LARGE = (150, 3, 8), (10**9, 3, 8)


def choose(request, shape, rows=None):
    return choose_backend(request, 2, shape, 30, np.empty((0, 3)) if rows is None else rows).name


def test_a_small_job_never_looks_for_a_gpu(monkeypatch):
    monkeypatch.setattr(cuda.device, "import_cupy", lambda: pytest.fail("CuPy was imported"))
    assert choose("auto", SMALL) == choose("cpu", LARGE) == "cpu"


def test_auto_takes_the_gpu_when_the_job_gains(emulate):
    emulate()
    middling = 10**6, 3, 8
    assert choose("auto", middling) == "cpu"
    assert choose("auto", LARGE) == "cuda"
    assert choose("auto", middling) == "cuda"  # now that CUDA has started
    assert choose("auto", SMALL) == "cpu"
    assert choose("cuda", SMALL) == "cuda"


def test_rows_on_a_card_stay_there(emulate):
    rows = emulate().zeros((150, 3))
    assert on_device(rows)
    assert choose("auto", SMALL, rows) == "cuda"
    with pytest.raises(ValueError, match="copy the array to the host"):
        choose("cpu", SMALL, rows)


class HostTensor:
    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize("value", [None, [[1.0]], "rows.npy", np.zeros(3), HostTensor()])
def test_host_values_are_not_on_a_device(value):
    assert not on_device(value)


def assert_unavailable(reason):
    with pytest.raises(BackendUnavailable, match=reason):
        choose("cuda", SMALL)
    assert choose("auto", LARGE) == "cpu"
    found = dispatch.describe_backends()
    assert found["cpu"]["available"]
    assert found["cuda"].keys() == {"available", "reason"}
    assert not found["cuda"]["available"]


@pytest.mark.filterwarnings("error")
def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unavailable(r"CuPy is not installed.*\[cuda13\]")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("status", "reason"), [(35, "driver is missing"), (100, "No NVIDIA GPU"), (3, "after a fork")]
)
def test_when_cuda_does_not_start(emulate, status, reason):
    runtime = emulate().cuda.runtime

    def refuse():
        raise runtime.CUDARuntimeError(status)

    runtime.getDeviceCount = refuse
    assert_unavailable(reason)


def test_the_real_cupy_gives_a_device_or_a_reason():
    pytest.importorskip("cupy")
    found = dispatch.describe_backends()["cuda"]
    assert found["device"] if found["available"] else "NVIDIA" in found["reason"]


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("ratio * ratio}", "ratio}", "disagree with the CPU in their sums"),
        ("value * scale}", "not_a_number()}", "disagree with the CPU in their memberships"),
        ("struct Job {", "struct Job", "do not run"),
    ],
)
def test_kernels_that_fail_the_self_check_are_not_used(emulate, right, wrong, reason):
    cupy = emulate()
    cupy.rewrite = lambda code: code.replace(right, wrong)
    with pytest.warns(RuntimeWarning, match=f"(?s){reason}.*Using the CPU"):
        assert choose("auto", LARGE) == "cpu"
    for request, rows in ("cuda", None), ("auto", cupy.zeros((150, 3))):
        with pytest.raises(BackendUnavailable, match=reason):
            choose(request, SMALL, rows)
    assert reason in dispatch.describe_backends()["cuda"]["reason"]


def test_the_self_check_runs_once(emulate):
    cupy = emulate()
    choose("cuda", SMALL)
    assert cupy.counts.pop("launch")
    choose("cuda", (1000, 3, 7))
    assert not cupy.counts["launch"]


def test_a_working_gpu_is_described(cuda_backend):
    found = dispatch.describe_backends()["cuda"]
    assert found["available"]
    assert found["device"] == cuda_backend.device.card.name
