"""Which backend a job gets, and what a user is told when the GPU cannot have it."""

import builtins
import sys
from dataclasses import replace

import numpy as np
import pytest
from cards import CARDS

from softmeans.backends import (
    BackendUnavailable,
    Workload,
    choose_backend,
    cuda,
    dispatch,
    on_device,
    pricing,
)
from softmeans.data import ArraySource
from softmeans.engine.base import backend_for, fit_sweeps
from softmeans.params import Params

SINGLE, DOUBLE = np.dtype("f4"), np.dtype("f8")
SMALL = Workload(150, 3, 8, SINGLE, sweeps=30, uploads=1)
MIDDLING = Workload(10**6, 32, 64, SINGLE, sweeps=30, uploads=1)
LARGE = Workload(10**7, 128, 1024, SINGLE, sweeps=30, uploads=1)


@pytest.fixture(autouse=True)
def avx2(monkeypatch):
    monkeypatch.setattr(pricing, "registers", lambda: (32, 16))


def chosen(request, job, **place):
    return choose_backend(request, 8, job, **place).name


def test_a_small_job_never_looks_for_a_gpu(monkeypatch):
    monkeypatch.setattr(cuda.device, "import_cupy", lambda: pytest.fail("CuPy was imported"))
    assert chosen("auto", SMALL) == chosen("auto", MIDDLING) == chosen("cpu", LARGE) == "cpu"


def test_earlier_calls_do_not_change_the_choice(emulate):
    emulate()
    assert chosen("auto", LARGE) == chosen("cuda", SMALL) == "cuda"
    assert chosen("auto", MIDDLING) == "cpu"


def test_a_call_that_is_on_a_card_already_pays_for_no_start(emulate):
    emulate()
    assert choose_backend("auto", 8, MIDDLING, device=3).device_index == 3
    assert chosen("auto", SMALL, device=3) == "cpu"


@pytest.mark.parametrize(
    ("architecture", "in_float64"), [(75, "cpu"), (89, "cpu"), (80, "cuda"), (90, "cuda")]
)
def test_a_card_is_priced_by_its_own_rates(emulate, architecture, in_float64):
    emulate(replace(CARDS[architecture], memory=80 << 30))
    assert chosen("auto", LARGE) == "cuda"
    assert chosen("auto", replace(LARGE, dtype=DOUBLE)) == in_float64
    assert chosen("auto", replace(LARGE, takes_float32=False)) == in_float64


@pytest.mark.parametrize(
    ("architecture", "teraflops"), [(75, 8.1), (80, 19.5), (89, 15.1), (90, 67)]
)
def test_rates_are_those_of_the_data_sheets(emulate, architecture, teraflops):
    emulate(CARDS[architecture])
    card = cuda.open_device().card
    assert card.operations_per_second(4) == pytest.approx(teraflops * 1e12, rel=0.01)
    assert card.bytes_per_second == pytest.approx(CARDS[architecture].bytes_per_second)


def test_rows_that_would_cross_the_bus_in_every_sweep_are_priced_so(emulate):
    cupy, job = emulate(), Workload(10**8, 16, 16, SINGLE, sweeps=200, uploads=1)
    assert chosen("auto", job) == "cuda"
    assert chosen("auto", replace(job, uploads=200)) == "cpu"
    cupy.used_bytes = cupy.card.memory - job.n_bytes // 2
    assert chosen("auto", job) == "cpu"


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "cpu"), ({"solver": "bezdek"}, "cuda"), ({"tol": 0}, "cuda"), ({"n_init": 9}, "cuda")],
)
def test_a_fit_is_priced_by_the_sweeps_that_it_makes(emulate, options, expected):
    """A sweep takes eight cores 0.4 s, so a default fit ends before CUDA has started."""
    emulate(CARDS[90])
    rows = ArraySource(np.broadcast_to(np.float32(0), (2 * 10**6, 128)))
    params = Params(n_clusters=256, n_threads=8, **options)
    assert backend_for(params, rows, fit_sweeps(params), uploads=1).name == expected


def test_rows_on_a_card_stay_there(emulate):
    assert on_device(emulate().zeros((150, 3)))
    assert chosen("auto", SMALL, device=0, resident=True) == "cuda"
    with pytest.raises(ValueError, match="copy the array to the host"):
        chosen("cpu", SMALL, device=0, resident=True)


class HostTensor:
    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize("value", [None, [[1.0]], "rows.npy", np.zeros(3), HostTensor()])
def test_host_values_are_not_on_a_device(value):
    assert not on_device(value)


def assert_unavailable(reason):
    with pytest.raises(BackendUnavailable, match=reason) as refusal:
        chosen("cuda", SMALL)
    assert chosen("auto", LARGE) == "cpu"
    found = dispatch.describe_backends()
    assert found["cpu"]["available"]
    assert found["cuda"] == {"available": False, "reason": str(refusal.value)}


@pytest.mark.filterwarnings("error")
def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unavailable(r"CuPy is not installed.*\[cuda13\]")


@pytest.mark.filterwarnings("error")
def test_when_cupy_cannot_make_its_cache_folder(monkeypatch):
    usual = builtins.__import__

    def read_only(name, *arguments, **keywords):
        if name == "cupy":
            raise OSError(30, "Read-only file system", "/home/ada/.cupy")
        return usual(name, *arguments, **keywords)

    monkeypatch.setattr(builtins, "__import__", read_only)
    assert_unavailable("Read-only.*CUPY_CACHE_DIR")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("call", "status", "reason"),
    [
        ("getDeviceCount", 35, "driver is missing"),
        ("getDeviceCount", 100, "No NVIDIA GPU"),
        ("getDeviceCount", 3, "after a fork"),
        ("memGetInfo", 2, "has no free memory"),
        ("memGetInfo", 46, "fails"),  # another process has the card to itself
    ],
)
def test_when_cuda_does_not_start(emulate, call, status, reason):
    runtime = emulate().cuda.runtime

    def refuse():
        raise runtime.CUDARuntimeError(status)

    setattr(runtime, call, refuse)
    assert_unavailable(reason)


def test_an_old_card_is_sent_to_cuda_12(emulate):
    runtime = emulate(replace(CARDS[80], name="V100", capability=(7, 0))).cuda.runtime
    assert_unavailable(r"V100 has compute capability 7.0.*\[cuda12\]")
    runtime.runtimeGetVersion = lambda: 12090
    assert chosen("cuda", SMALL) == "cuda"


def test_the_real_cupy_gives_a_device_or_a_reason():
    pytest.importorskip("cupy")
    found = dispatch.describe_backends()["cuda"]
    assert found["device"] if found["available"] else "NVIDIA" in found["reason"]


def test_a_working_gpu_is_described(cuda_backend):
    found = dispatch.describe_backends()["cuda"]
    assert found["available"]
    assert found["device"] == cuda_backend.device.card.name
