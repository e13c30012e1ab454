"""Choose the backend for a job. A job that the CPU finishes quickly never imports CuPy."""

import os
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from softmeans.backends.base import Backend, BackendUnavailable
from softmeans.backends.cpu import CpuBackend
from softmeans.values import Array

_DLPACK_GPU = (2, 13)  # kDLCUDA, kDLCUDAManaged

# Rough costs, in seconds. `softmeans bench` measures where the GPU starts to win on a machine.
_PER_OPERATION = 1 / 60e9  # on one core, at 4 operations per row, centre and feature
_PER_UPLOADED_VALUE = 4 / 8e9
_PER_GPU_PASS = 2e-4
_FIRST_USE, _LATER_USE = 2.0, 0.02  # importing CuPy and starting CUDA; setting up buffers

_started = False


def on_device(array: object) -> bool:
    """Whether this is an array in a GPU's memory. Imports no GPU library."""
    if isinstance(array, np.ndarray) or not hasattr(type(array), "__dlpack_device__"):
        return False
    try:
        return array.__dlpack_device__()[0] in _DLPACK_GPU  # type: ignore[attr-defined]
    except (BufferError, TypeError, ValueError):  # what DLPack cannot describe goes through NumPy
        return False


def device_of(array: Array) -> AbstractContextManager[Any]:
    """Return the context for array code: CuPy computes on its current GPU, not on the array's."""
    return array.device if on_device(array) else nullcontext()


def adopt(array: object) -> Array:
    """Return a CuPy, PyTorch or JAX array on a GPU as a CuPy array, without a copy."""
    from softmeans.backends import cuda

    return cuda.adopt(array)


def choose_backend(
    request: str,
    n_threads: int | None,
    shape: tuple[int, int, int],
    passes: int,
    rows: Array = None,
) -> Backend:
    """Return the backend for about `passes` passes of shape (N, D, C), over `rows` if known."""
    resident = on_device(rows)
    if request == "cpu" and resident:
        raise ValueError(
            'backend="cpu" cannot read an array on a GPU. Use backend="auto", or copy the array '
            "to the host first."
        )
    required = request == "cuda" or resident
    uploads = passes if rows is None else 1
    if request == "cpu" or not (required or _gpu_gains(shape, passes, uploads, n_threads)):
        return CpuBackend(n_threads)
    try:
        backend, fault = _open_gpu(rows.__dlpack_device__()[1] if resident else None, shape)
    except BackendUnavailable:
        if required:
            raise
        return CpuBackend(n_threads)
    if fault is None:
        return backend
    if required:
        raise BackendUnavailable(fault)
    warnings.warn(f"{fault} Using the CPU instead.", RuntimeWarning, stacklevel=2)
    return CpuBackend(n_threads)


def describe_backends() -> dict[str, dict[str, Any]]:
    """Return, for each backend, `available` and then either its details or a `reason`."""
    try:
        backend, fault = _open_gpu(None, (0, 3, 8))
        gpu = backend.describe() if fault is None else {"reason": fault}
    except BackendUnavailable as error:
        gpu = {"reason": str(error)}
    return {
        "cpu": {"available": True, **CpuBackend(None).describe()},
        "cuda": {"available": "reason" not in gpu, **gpu},
    }


def _gpu_gains(
    shape: tuple[int, int, int], passes: int, uploads: int, n_threads: int | None
) -> bool:
    n, d, c = map(float, shape)
    one_core = passes * n * c * (4 * d + 16) * _PER_OPERATION
    start = _LATER_USE if _started else _FIRST_USE
    gpu = start + uploads * n * d * _PER_UPLOADED_VALUE + passes * _PER_GPU_PASS
    return one_core > gpu and one_core > gpu * (n_threads or os.cpu_count() or 1)


def _open_gpu(index: int | None, shape: tuple[int, int, int]) -> tuple[Any, str | None]:
    """Return a backend on a GPU, and what its self-check found wrong, if anything."""
    global _started
    from softmeans.backends import cuda
    from softmeans.backends.cuda.selfcheck import find_fault

    device = cuda.open_device(index)
    _started = True
    return cuda.CudaBackend(device), find_fault(device, *shape[1:])
