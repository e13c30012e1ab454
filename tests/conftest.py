import functools
import shutil
from pathlib import Path

import pytest

from softmeans.backends import BackendUnavailable, cuda
from softmeans.backends.cpu import CpuBackend

REAL_CARD = pytest.param("gpu", marks=pytest.mark.gpu)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real card; select with -m gpu")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets beside the checkout, which may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not here")
    return folder


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few thousand rows span many blocks."""
    monkeypatch.setattr("softmeans.data.mapped.BLOCK_BYTES", 20_000)
    monkeypatch.setattr("softmeans.data.base.BLOCK_BYTES", 20_000)


@functools.cache
def why_no_card():
    try:
        cuda.open_device()
    except BackendUnavailable as error:
        return str(error)
    return None


@pytest.fixture
def emulate(monkeypatch):
    """A function that puts an emulated GPU in CuPy's place for this test, and returns it."""
    if not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs g++")
    from emulator import EmulatedCupy

    why_no_card()  # asked before CuPy is replaced

    def install(*args, **kwargs):
        cupy = EmulatedCupy(*args, **kwargs)
        monkeypatch.setattr(cuda.device, "import_cupy", lambda: cupy)
        return cupy

    return install


def open_gpu(request):
    if request.param == "emulated":
        request.getfixturevalue("emulate")()
    elif why_no_card():
        pytest.skip(why_no_card())
    return cuda.CudaBackend(cuda.open_device())


@pytest.fixture(params=["cpu", "emulated", REAL_CARD])
def backend(request):
    return CpuBackend(2) if request.param == "cpu" else open_gpu(request)


@pytest.fixture(params=["emulated", REAL_CARD])
def cuda_backend(request):
    return open_gpu(request)


@pytest.fixture(params=["cpu", "emulated", REAL_CARD])
def backend_name(request):
    """The `backend` parameter of a whole fit: "cpu", or "cuda" on the emulator or a real card."""
    return "cpu" if request.param == "cpu" else open_gpu(request).name
