"""One GPU, and the only place that imports CuPy."""

import functools
import os
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from softmeans.backends.base import BackendUnavailable
from softmeans.backends.cuda.card import Card
from softmeans.backends.cuda.families.base import THREADS
from softmeans.backends.cuda.source import C_TYPES, OPTIONS
from softmeans.values import Array

OUT_OF_MEMORY, _INSUFFICIENT_DRIVER, _NO_DEVICE = 2, 35, 100  # cudaError_t
_TF32_MATH = 3  # cublasMath_t, which CuPy has no name for
_NO_GPU = "No NVIDIA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
INSTALL = (
    'In the softmeans folder, run: pip install ".[cuda13]" (or ".[cuda12]" if nvidia-smi shows '
    "CUDA 12)."
)


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if absent else f"cannot be imported ({str(error).strip()})"
        raise BackendUnavailable(f"CuPy {cause}. {INSTALL}") from error
    except OSError as error:  # the import makes CuPy's cache folder
        raise BackendUnavailable(
            f"CuPy cannot be imported ({error}). Set CUPY_CACHE_DIR to a folder that you can write."
        ) from error
    return cupy


def open_device(index: int | None = None) -> "Device":
    """Return a GPU, by default CuPy's current one, or raise BackendUnavailable with the reason."""
    cupy = import_cupy()
    runtime = cupy.cuda.runtime
    try:
        if not runtime.getDeviceCount():
            raise BackendUnavailable(_NO_GPU)
        device = _device(cupy, runtime.getDevice() if index is None else index, os.getpid())
    except runtime.CUDARuntimeError as error:
        reasons = {
            _NO_DEVICE: _NO_GPU,
            _INSUFFICIENT_DRIVER: "The NVIDIA driver is missing, or older than this CuPy needs. "
            "Install or update it (in Docker, add --gpus all). If nvidia-smi shows CUDA 12, "
            'uninstall CuPy and run, in the softmeans folder: pip install ".[cuda12]"',
        }
        other = f"CUDA does not start ({error}). It cannot be used after a fork; check nvidia-smi."
        raise BackendUnavailable(reasons.get(error.status, other)) from error
    if device.card.capability < (7, 5) and runtime.runtimeGetVersion() >= 13000:
        raise BackendUnavailable(
            f"{device.card.name} has compute capability {device.describe()['compute_capability']}, "
            "and CUDA 13 compiles only for 7.5 and later. Uninstall cupy-cuda13x and run, in the "
            'softmeans folder: pip install ".[cuda12]"'
        )
    return device


@functools.cache
def _device(cupy: Any, index: int, process: int) -> "Device":
    """A device per process, since a forked child cannot use its parent's."""
    return Device(cupy, index)


def adopt(array: Any) -> Array:
    """Return any library's GPU array as a CuPy array over the same memory.

    DLPack makes CuPy's current stream wait for the work that is queued on the producer's.
    """
    cupy = import_cupy()
    if not hasattr(array, "__dlpack__") and not isinstance(array, cupy.ndarray):
        with cupy.cuda.Device(index_of(array)):  # on any other, CuPy would make a copy
            array = cupy.asarray(array)
    elif not isinstance(array, cupy.ndarray):
        # PyTorch will not export a tensor that tracks gradients.
        try:
            array = cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)
        except NotImplementedError as error:  # bfloat16, unless ml_dtypes is installed
            raise _unsupported(array) from error
    if array.dtype not in C_TYPES:
        raise _unsupported(array)
    return array


def index_of(array: Any) -> int:
    """Return the number of the GPU that holds an array."""
    if hasattr(array, "__dlpack_device__"):
        return int(array.__dlpack_device__()[1])
    runtime, address = import_cupy().cuda.runtime, array.__cuda_array_interface__["data"][0]
    return runtime.pointerGetAttributes(address).device if address else runtime.getDevice()


def _unsupported(array: Any) -> ValueError:
    return ValueError(
        f"GPU arrays of type {array.dtype} are not supported. Convert the array to float32."
    )


class Kernel:
    """A compiled kernel, launched on the current stream with THREADS threads per block."""

    def __init__(self, function: Any, shared_bytes: int) -> None:
        self._function, self._shared_bytes = function, shared_bytes
        if shared_bytes > 48 << 10:
            function.max_dynamic_shared_size_bytes = shared_bytes

    def __call__(self, grid: int, *arguments: Any) -> None:
        self._function((grid,), (THREADS,), arguments, shared_mem=self._shared_bytes)


class Device:
    """Streams, kernels and cuBLAS. Use it inside `with device.active():`.

    Work goes to CuPy's current stream, so it is ordered with the caller's own array code.
    """

    def __init__(self, cupy: Any, index: int) -> None:
        self.xp, self.index = cupy, index
        self.card = _read_card(cupy, index)
        self.checked: dict[Any, str | None] = {}  # what the self-check found wrong with each kernel
        self._modules: dict[str, Any] = {}

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.card.name,
            "index": self.index,
            "compute_capability": "{}.{}".format(*self.card.capability),
            "multiprocessors": self.card.multiprocessors,
            "memory_bytes": self.card.memory,
            "cupy": self.xp.__version__,
        }

    def active(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.index)

    def free_bytes(self) -> int:
        """Return the memory that no process holds. The first call makes CUDA's context."""
        return self.xp.cuda.runtime.memGetInfo()[0]

    def current_stream(self) -> Any:
        return self.xp.cuda.get_current_stream()

    def side_stream(self) -> Any:
        """Return a stream that does not wait for the default one."""
        return self.xp.cuda.Stream(non_blocking=True)

    def event(self) -> Any:
        return self.xp.cuda.Event(disable_timing=True)

    def kernel(self, source: str, name: str, shared_bytes: int = 0) -> Kernel:
        """Compile on first use. CuPy keeps the machine code on disk for later processes."""
        if source not in self._modules:
            self._modules[source] = self.xp.RawModule(code=source, options=OPTIONS)
        return Kernel(self._modules[source].get_function(name), shared_bytes)

    def multiply(
        self, left: Array, right: Array, out: Array, factor: float = 1, exact: bool = True
    ) -> None:
        """out = factor × left @ right for stacks of views with one unit stride, out's the last.

        Unless `exact`, float32 goes to the tensor cores as TF32, which keeps 11 bits.
        `cupy.matmul` would copy such views, and takes TF32 if the user's environment asks for it.
        """
        cublas, size = self.xp.cuda.cublas, out.dtype.itemsize
        handle = self.xp.cuda.device.get_cublas_handle()
        alpha, zero = np.full(1, factor, out.dtype), np.zeros(1, out.dtype)

        def operation(stack: Array) -> int:
            return cublas.CUBLAS_OP_N if stack.strides[2] == size else cublas.CUBLAS_OP_T

        def matrices(stack: Array) -> tuple[int, int, int]:
            return stack.data.ptr, max(stack.strides[1:]) // size, stack.strides[0] // size

        batches, n_rows, n_columns = out.shape
        product = cublas.sgemmStridedBatched if size == 4 else cublas.dgemmStridedBatched
        math, pointers = cublas.getMathMode(handle), cublas.getPointerMode(handle)
        try:
            cublas.setMathMode(handle, cublas.CUBLAS_DEFAULT_MATH if exact else _TF32_MATH)
            cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
            # cuBLAS is column-major, so it is asked for outᵀ = rightᵀ leftᵀ.
            product(
                *(handle, operation(right), operation(left), n_columns, n_rows, left.shape[2]),
                *(alpha.ctypes.data, *matrices(right), *matrices(left)),
                *(zero.ctypes.data, *matrices(out), batches),
            )
        finally:
            cublas.setMathMode(handle, math)
            cublas.setPointerMode(handle, pointers)


def _read_card(cupy: Any, index: int) -> Card:
    found = cupy.cuda.runtime.getDeviceProperties(index)
    attributes = cupy.cuda.Device(index).attributes  # clocks are in kHz, the bus in bits
    return Card(
        found["name"].decode(),
        (found["major"], found["minor"]),
        found["multiProcessorCount"],
        found["sharedMemPerBlockOptin"],
        found["sharedMemPerMultiprocessor"],
        found["totalGlobalMem"],
        1e3 * attributes["ClockRate"],
        2e3 * attributes["MemoryClockRate"] * attributes["GlobalMemoryBusWidth"] / 8,
        attributes["SingleToDoublePrecisionPerfRatio"],
    )
