"""Choose the backend for a job. A job that the CPU finishes quickly never imports CuPy."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from softmeans.backends import cuda, pricing
from softmeans.backends.base import Backend, BackendUnavailable
from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cpu.threads import available_cores
from softmeans.backends.pricing import Workload
from softmeans.values import Array

_DLPACK_GPU = (2, 13)  # kDLCUDA, kDLCUDAManaged

adopt, device_index = cuda.adopt, cuda.device.index_of


def on_device(array: object) -> bool:
    """Whether this is an array in a GPU's memory. Imports no GPU library."""
    if isinstance(array, np.ndarray):
        return False
    if not hasattr(type(array), "__dlpack_device__"):
        # Looked up so that no attribute of a frame or of a lazy collection is computed.
        return hasattr(type(array), "__cuda_array_interface__") or (
            "__cuda_array_interface__" in getattr(array, "__dict__", ())
        )
    try:
        return array.__dlpack_device__()[0] in _DLPACK_GPU  # type: ignore[attr-defined]
    except (BufferError, TypeError, ValueError):  # what DLPack cannot describe goes through NumPy
        return False


def from_device(value: Any) -> Any:
    """Return a GPU array as a NumPy array, and anything else as it is."""
    return adopt(value).get() if on_device(value) else value


def device_of(array: Array) -> AbstractContextManager[Any]:
    """Return the context for array code: CuPy computes on its current GPU, not on the array's."""
    return array.device if on_device(array) else nullcontext()


def choose_backend(
    request: str,
    n_threads: int | None,
    job: Workload,
    device: int | None = None,
    resident: bool = False,
) -> Backend:
    """Return the backend for a job.

    `device` is a GPU that this call works on already, and `resident` says that the rows are there.
    Otherwise CUDA's start is always charged, so earlier calls do not change the choice.
    """
    if request == "cpu" and resident:
        raise ValueError(
            'backend="cpu" cannot read an array on a GPU. Use backend="auto", or copy the array '
            "to the host first."
        )
    if request == "cuda" or resident:
        return cuda.CudaBackend(cuda.open_device(device))
    gpu = None if request == "cpu" else _faster_gpu(job, n_threads, device)
    return gpu or CpuBackend(n_threads)


def describe_backends() -> dict[str, dict[str, Any]]:
    """Return, for each backend, `available` and then either its details or a `reason`."""
    try:
        backend = cuda.CudaBackend(cuda.open_device())
        backend.sweep(*cuda.selfcheck.plain_problem())
        gpu = backend.describe()
    except (BackendUnavailable, MemoryError) as error:
        gpu = {"reason": " ".join([str(error), *getattr(error, "__notes__", ())])}
    return {
        "cpu": {"available": True, **CpuBackend(None).describe()},
        "cuda": {"available": "reason" not in gpu, **gpu},
    }


def _faster_gpu(job: Workload, n_threads: int | None, index: int | None) -> Backend | None:
    started = index is not None
    least = pricing.gpu_seconds(job, pricing.BEST_CARD, started)
    if pricing.cpu_seconds(job, 1) <= least:  # small jobs do not even count the cores
        return None
    on_cpu = pricing.cpu_seconds(job, n_threads or available_cores())
    try:
        if on_cpu <= least:
            return None
        device = cuda.open_device(index)
        if on_cpu <= pricing.gpu_seconds(job, device.card, started):
            return None
        backend = cuda.CudaBackend(device)
    except BackendUnavailable:
        return None
    if not backend.has_room_for(job.n_bytes):
        job = replace(job, uploads=max(job.uploads, job.sweeps))
    return backend if pricing.gpu_seconds(job, device.card, started) < on_cpu else None
