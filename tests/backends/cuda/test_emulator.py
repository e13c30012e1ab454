"""Plant faults in the kernels and the launch code, and see the emulator catch each."""

import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from backend_cases import assert_matches_oracle, make_case
from cuda_cases import long_job, steer
from emulator import KernelFault, library

from softmeans.backends import cuda

KERNELS = Path(__file__).parents[3] / "kernels"
BARRIERS = [
    (family, barrier)
    for family, name in [("lanes", "rows.cu"), ("tiles", "tiles.cu"), ("panels", "panels.cu")]
    for barrier in re.findall(r"__sync\w+\(\);.*", (KERNELS / name).read_text())
]


@pytest.fixture(autouse=True)
def no_self_check(monkeypatch):
    """It would meet each fault first, and report it as its own."""
    monkeypatch.setattr(cuda.selfcheck, "find_fault", lambda *arguments: None)


@pytest.fixture
def sweep_with(emulate, monkeypatch):
    def sweep(family, right, wrong, **model):
        steer(monkeypatch, family, short_waves=True)
        emulate().rewrite = lambda code: code.replace(right, wrong)
        block, state = make_case(long_job(family), np.float32, 2, **model)
        backend = cuda.CudaBackend(cuda.open_device())
        backend.sweep(backend.keep(block), state)

    return sweep


@pytest.mark.parametrize(("family", "barrier"), BARRIERS)
def test_every_barrier_is_missed(sweep_with, family, barrier):
    with pytest.raises(KernelFault, match=r"(race in|unwritten) \w+ memory.* at \w+\.cuh?:\d+"):
        sweep_with(family, barrier, ";", metric="cosine")


@pytest.mark.parametrize(
    ("family", "right", "wrong", "fault"),
    [
        ("thread", "first + r, job.n_rows - 1", "first + r, job.n_rows", "read out of bounds"),
        ("thread", "blockIdx.x * SLOT;", "blockIdx.x * (SLOT + 1);", "out of bounds"),
        ("thread", "blockIdx.x * SLOT;", "0;", "race in global memory"),
        ("thread", "window.first * D + i)", "window.first * D + i + 1)", "misaligned"),
        (
            "lanes",
            "if (!next.window.count) continue;",
            "if (!next.window.count) return;",
            "divergent",
        ),
        ("tiles", "tile.row(own_row())[f] = 0;", ";", "unwritten shared memory"),
    ],
)
def test_other_faults_are_caught(sweep_with, family, right, wrong, fault):
    with pytest.raises(KernelFault, match=fault):
        sweep_with(family, right, wrong)


@pytest.mark.parametrize(
    ("lazy", "owner", "wait"),
    [
        ("copies", library.Stream, "wait_event"),
        ("compute", library.Stream, "wait_event"),
        ("copies", library.Event, "synchronize"),
    ],
)
def test_a_missing_wait_between_streams_shows(emulate, monkeypatch, lazy, owner, wait):
    steer(monkeypatch, "lanes", short_waves=True)
    emulate(lazy=(lazy, "compute") if owner is library.Event else (lazy,))
    monkeypatch.setattr(owner, wait, lambda *arguments: None)
    backend = cuda.CudaBackend(cuda.open_device())
    with pytest.raises(AssertionError):
        assert_matches_oracle(backend, *make_case(long_job("lanes"), np.float32, 2))


def test_arguments_are_checked(emulate):
    cupy = emulate()
    code = 'extern "C" __global__ void set(int value, float* out) { out[threadIdx.x] = value; }'
    kernel, out = cupy.RawModule(code=code).get_function("set"), cupy.empty(32, "f4")
    for wrong in (
        (3, out),
        (np.int64(3), out),
        (np.int32(3), out.get()),
        (np.int32(3), out.view("i4")),
    ):
        with pytest.raises(TypeError):
            kernel((1,), (32,), wrong)
    with pytest.raises(ValueError, match="invalid launch"):
        kernel((1,), (32,), (np.int32(3), out), shared_mem=50_000)
    kernel((1,), (32,), (np.int32(3), out))
    assert out.get().tolist() == [3] * 32


def test_arrays_keep_to_the_card(emulate):
    cupy = emulate()
    array, host = cupy.asarray(np.arange(3.0)), np.arange(3.0)
    for misuse in (
        lambda: np.asarray(array),
        lambda: array + host,
        lambda: host * array,
        lambda: host[array > 0],
        lambda: cupy.sum(host),
        lambda: cupy.concatenate([array, host]),
        lambda: array.sum(where=array > 0),
    ):
        with pytest.raises(TypeError):
            misuse()
    assert float((array * np.float32(2))[np.array([1, 2])].sum()) == 6


def test_cupy_has_every_name_that_is_emulated(emulate):
    real = pytest.importorskip("cupy")

    def assert_has_names(stand_in, module):
        for name, value in vars(stand_in).items():
            assert name == "cublas" or hasattr(module, name), name  # it loads NVIDIA's library
            if isinstance(value, SimpleNamespace):
                assert_has_names(value, getattr(module, name))

    assert_has_names(emulate().cuda, real.cuda)
    source = Path(cuda.__file__).parents[2]
    used = {
        name
        for path in source.rglob("*.py")
        for name in re.findall(r"\bxp\.(\w+)", path.read_text())
    }
    assert {name for name in used if not hasattr(real, name)} == set()


def test_calls_that_were_not_read_against_cupy_are_refused(emulate):
    cupy = emulate()
    array = cupy.zeros((4, 2))
    with pytest.raises(AttributeError, match="einsum"):
        cupy.einsum("ij,ij->", array, array)
    with pytest.raises(TypeError, match="mode"):
        array.take(cupy.arange(2), mode="clip")
    with pytest.raises(TypeError, match="initial"):
        array.max(initial=0)


def test_cupy_has_every_call_that_the_emulator_allows():
    cupy = pytest.importorskip("cupy")
    from emulator.calls import FUNCTIONS, METHODS

    for owner, known in (cupy, FUNCTIONS), (cupy.ndarray, METHODS):
        for name, keywords in known.items():
            found = getattr(owner, name)
            if keywords and inspect.isfunction(found):
                assert keywords <= set(inspect.signature(found).parameters), name
            elif keywords:  # Cython puts the signature on the docstring's first line
                assert keywords <= set(re.findall(r"(\w+)=", found.__doc__.splitlines()[0])), name
