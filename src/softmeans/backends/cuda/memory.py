"""A backend's memory on the card, which goes back to the driver when the backend goes.

CuPy's default pools keep what they are given, where PyTorch and other processes cannot reach it.
"""

import weakref
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from softmeans.backends.cuda.card import LEAST_WORK_BYTES, WORK_BUFFERS
from softmeans.backends.cuda.device import Device
from softmeans.values import Array


class Memory:
    """Use it inside `with device.active():`."""

    def __init__(self, device: Device) -> None:
        self.device, self._cuda = device, device.xp.cuda
        self._pool = self._cuda.MemoryPool()
        weakref.finalize(self, _empty_pool, device, self._pool).atexit = False
        # A user's pool may have cached the whole card. Only then is the memory borrowed from it.
        self._borrowed = None
        if device.free_bytes() < 8 * WORK_BUFFERS * LEAST_WORK_BYTES:
            self._borrowed = self._cuda.get_allocator()

    def temporaries(self) -> AbstractContextManager[None]:
        """Return the context in which array code reuses its memory from piece to piece."""
        return self._cuda.using_allocator(self._borrowed or self._pool.malloc)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an array that is freed with its last reference."""
        # A pool that is dropped at once keeps nothing, yet obeys CUPY_GPU_MEMORY_LIMIT.
        with self._cuda.using_allocator(self._borrowed or self._cuda.MemoryPool().malloc):
            return self.device.xp.empty(shape, dtype)

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """Return host bytes that copies can use while the host goes on, or else plain ones."""
        try:
            memory = self._cuda.PinnedMemoryPointer(self._cuda.PinnedMemory(size), 0)
        except self._cuda.runtime.CUDARuntimeError:
            return np.empty(size, np.uint8)
        return np.frombuffer(memory, np.uint8, size)

    def release_temporaries(self) -> None:
        self._pool.free_all_blocks()


def _empty_pool(device: Device, pool: Any) -> None:
    with device.active():
        pool.free_all_blocks()
