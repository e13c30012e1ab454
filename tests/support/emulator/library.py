"""The part of the `cupy` module that softmeans uses: memory, streams, modules and cuBLAS."""

import collections
import contextlib
import ctypes
import functools
import threading
import weakref
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from emulator.arrays import DeviceArray, checked
from emulator.calls import FUNCTIONS
from emulator.kernels import RawModule
from softmeans.backends.cuda.card import Card

# An H100's shared memory and rates on a small chip, so that short inputs take several steps.
SMALL_CARD = Card("Emulated GPU", (9, 0), 2, 227 << 10, 228 << 10, 16 << 30, 130e9, 3e12, 2)
TF32_MATH = 3
MARGIN = 4096  # around an allocation, so that an overrun cannot land in another argument


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError {status}")
        self.status = status


class Stream:
    """A lazy stream runs nothing until something waits for it, which exposes a missing wait."""

    def __init__(self, gpu, lazy):
        self.gpu, self.lazy, self.queue = gpu, lazy, collections.deque()

    def enqueue(self, work):
        self.queue.append(work)
        if not self.lazy:
            self.drain()

    def drain(self, until=None):
        while self.queue and not (until and until()):
            self.queue.popleft()()

    def synchronize(self):
        self.gpu.counts["synchronize"] += 1
        self.drain()

    def wait_event(self, event):
        self.enqueue(event.reach)


class Event:
    def __init__(self, *, disable_timing):
        self.reach = lambda: None

    def record(self, stream):
        reached = []
        stream.enqueue(lambda: reached.append(True))
        self.reach = lambda: stream.drain(until=lambda: reached)

    def synchronize(self):
        self.reach()


class Cublas:
    CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_DEFAULT_MATH, CUBLAS_POINTER_MODE_HOST = 0, 1, 0, 0

    def __init__(self, gpu):
        self.gpu, self.math, self.pointers = gpu, 0, 0
        self.sgemmStridedBatched = functools.partial(self._gemm, ctypes.c_float)
        self.dgemmStridedBatched = functools.partial(self._gemm, ctypes.c_double)
        self.getMathMode = lambda handle: self.math
        self.getPointerMode = lambda handle: self.pointers
        self.setMathMode = lambda handle, mode: setattr(self, "math", mode)
        self.setPointerMode = lambda handle, mode: setattr(self, "pointers", mode)

    def _gemm(
        self, real, handle, transa, transb, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b,
        beta, c, ldc, stride_c, batches,
    ):  # fmt: skip
        def column_major(address, rows, columns, leading, stride, transposed):
            rows, columns = (columns, rows) if transposed else (rows, columns)
            assert leading >= rows, "CUBLAS_STATUS_INVALID_VALUE"
            first = np.ctypeslib.as_array((real * 1).from_address(address))
            strides = np.array([stride, 1, leading]) * first.itemsize
            stack = as_strided(first, (batches, rows, columns), strides)
            return stack.transpose(0, 2, 1) if transposed else stack

        assert self.math in (0, TF32_MATH) and self.pointers == real.from_address(beta).value == 0
        factor, rounded = real.from_address(alpha).value, self.math and real is ctypes.c_float
        left = column_major(a, m, k, lda, stride_a, transa)
        right = column_major(b, k, n, ldb, stride_b, transb)
        out = column_major(c, m, n, ldc, stride_c, False)
        self.gpu.counts["tf32_gemm" if rounded else "gemm"] += 1

        @np.errstate(all="ignore")
        def multiply():
            operands = map(_as_tf32, (left, right)) if rounded else (left, right)
            np.multiply(np.matmul(*operands), factor, out=out)

        self.gpu.current.enqueue(multiply)


def _as_tf32(values):
    return ((values.view(np.uint32) + np.uint32(1 << 12)) & np.uint32(0xFFFFE000)).view(np.float32)


class MemoryPool:
    """Keeps what arrays give back, until `free_all_blocks` or its own end."""

    def __init__(self, gpu):
        self.gpu, self.idle = gpu, []
        weakref.finalize(self, _give_back, gpu, self.idle)

    def malloc(self, size):
        """Return the function that frees the memory."""
        gpu = self.gpu
        if size in self.idle:
            self.idle.remove(size)
        else:
            if size > gpu.card.memory - gpu.used_bytes:
                self.free_all_blocks()
            if size > min(gpu.largest_allocation, gpu.card.memory - gpu.used_bytes):
                raise MemoryError(f"Out of memory allocating {size} bytes")
            gpu.used_bytes += size
            gpu.counts["allocate"] += 1
        pool = weakref.ref(self)
        return lambda: _give_back(gpu, [size]) if pool() is None else pool().idle.append(size)

    def free_bytes(self):
        return sum(self.idle)

    def free_all_blocks(self):
        _give_back(self.gpu, self.idle)


def _give_back(gpu, sizes):
    gpu.used_bytes -= sum(sizes)
    sizes.clear()


class Device:
    """Makes a card the current one. All emulated cards share one memory and one stream."""

    def __init__(self, gpu, index):
        self.gpu, self.id, self._before = gpu, index, []
        self.attributes = {
            "ClockRate": gpu.card.clock / 1e3,
            "MemoryClockRate": gpu.card.bytes_per_second / 2e3 / 32,
            "GlobalMemoryBusWidth": 256,
            "SingleToDoublePrecisionPerfRatio": gpu.card.float64_slowdown,
        }

    def __enter__(self):
        self._before.append(self.gpu.local.index)
        self.gpu.local.index = self.id

    def __exit__(self, *error):
        self.gpu.local.index = self._before.pop()


class PerThread(threading.local):
    index, allocator = 0, None


class EmulatedCupy:
    """`lazy` names the streams that put off their work: "compute", "copies" or both."""

    __version__ = "emulated"
    ndarray = DeviceArray

    def __init__(self, card=SMALL_CARD, lazy=("compute", "copies")):
        self.card, self.counts = card, collections.Counter()
        self.current = Stream(self, "compute" in lazy)
        self.backwards = False  # run blocks, warps and lanes from last to first
        self.rewrite = lambda code: code  # for planting faults
        self.used_bytes, self.largest_allocation, self.can_pin = 0, card.memory, True
        self._pinned = weakref.WeakValueDictionary()
        self.local, self.default_pool = PerThread(), MemoryPool(self)
        self.cards_used = set()  # by a kernel or an allocation
        self._owners = {}  # a card for each address that was exported
        self.RawModule = functools.partial(RawModule, self)
        self.cuda = SimpleNamespace(
            Device=functools.partial(Device, self),
            MemoryPool=functools.partial(MemoryPool, self),
            get_allocator=lambda: self.local.allocator or self.default_pool.malloc,
            using_allocator=self._using_allocator,
            Stream=lambda non_blocking: Stream(self, "copies" in lazy),
            Event=Event,
            get_current_stream=lambda: self.current,
            PinnedMemory=self._allocate_pinned,
            PinnedMemoryPointer=lambda memory, offset: memory,
            cublas=Cublas(self),
            device=SimpleNamespace(get_cublas_handle=lambda: 1),
            runtime=SimpleNamespace(
                CUDARuntimeError=CUDARuntimeError,
                getDeviceCount=lambda: 4,
                getDevice=lambda: self.local.index,
                runtimeGetVersion=lambda: 13000,
                pointerGetAttributes=lambda at: SimpleNamespace(device=self._owners[at].index),
                getDeviceProperties=self._properties,
                memGetInfo=lambda: (card.memory - self.used_bytes, card.memory),
            ),
        )

    def __getattr__(self, name):
        return checked(self, FUNCTIONS, name, getattr(np, name))

    def empty(self, shape, dtype=float):
        """Fresh memory is NaN, or −1, so that a value that nothing wrote shows."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        free = self.cuda.get_allocator()(size)
        self.cards_used.add(self.local.index)
        memory = np.full(size + 2 * MARGIN, 255, np.uint8)
        weakref.finalize(memory, free)
        start = MARGIN - memory.ctypes.data % 256
        return DeviceArray(self, memory[start : start + size].view(dtype).reshape(shape))

    def zeros(self, shape, dtype=float):
        array = self.empty(shape, dtype)
        array.fill(0)
        return array

    def export(self, array):
        """Return the array as a library with only `__cuda_array_interface__` would give it."""
        self._owners[array.data.ptr] = array
        return SimpleNamespace(__cuda_array_interface__=array.host.__array_interface__)

    def asarray(self, values, dtype=None):
        if hasattr(values, "__cuda_array_interface__"):
            values = self._owners[values.__cuda_array_interface__["data"][0]]
            assert values.index == self.local.index, "a copy to another card"
        if isinstance(values, DeviceArray):
            return values if dtype is None else values.astype(dtype, copy=False)
        values = np.array(values, dtype, order="C")
        array = self.empty(values.shape, values.dtype)
        array.set(values)
        return array

    def asnumpy(self, array):
        return array.get() if isinstance(array, DeviceArray) else np.asarray(array)

    def from_dlpack(self, array):
        assert array.__dlpack_device__()[0] == 2
        if str(getattr(array, "dtype", "")).endswith("bfloat16"):
            raise NotImplementedError("CuPy does not support bfloat16.")
        return array.__dlpack__(stream=self.current)

    def get_default_memory_pool(self):
        return self.default_pool

    def is_pinned(self, array):
        return any(np.may_share_memory(array, memory) for memory in self._pinned.values())

    def pinned_bytes(self):
        return sum(memory.nbytes for memory in self._pinned.values())

    @contextlib.contextmanager
    def _using_allocator(self, allocator):
        before, self.local.allocator = self.local.allocator, allocator
        try:
            yield
        finally:
            self.local.allocator = before

    def _allocate_pinned(self, size):
        if not self.can_pin:
            raise CUDARuntimeError(2)
        self.counts["allocate"] += 1
        memory = np.full(size + 8, 255, np.uint8)  # CuPy rounds sizes up too
        self._pinned[id(memory)] = memory
        return memory

    def _properties(self, index):
        return {
            "name": self.card.name.encode(),
            "major": self.card.capability[0],
            "minor": self.card.capability[1],
            "multiProcessorCount": self.card.multiprocessors,
            "sharedMemPerBlockOptin": self.card.shared_per_block,
            "sharedMemPerMultiprocessor": self.card.shared_per_multiprocessor,
            "totalGlobalMem": self.card.memory,
        }
