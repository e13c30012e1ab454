"""Build CUDA text with g++, and launch it as `cupy.RawModule` would, but checking everything."""

import ctypes
import functools
import getpass
import hashlib
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from emulator.arrays import DeviceArray, require_current

HERE = Path(__file__).parent
COMPILER = ("g++", "-std=c++17", "-fPIC", "-shared", "-fno-strict-aliasing", "-fno-gnu-unique")
CHECKED = (
    *(
        "-O1",
        "-g1",
        "-gdwarf-4",
        "-fno-exceptions",
        "-fno-semantic-interposition",
        "-Wl,-Bsymbolic",
    ),
    *("-fsanitize=thread,alignment,bounds", "--param=tsan-instrument-func-entry-exit=0"),
    "-nostdlib",  # leaves the sanitizers' hooks to runtime.cpp
)


class KernelFault(RuntimeError):
    """A kernel did what is undefined on a card."""


class Argument(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("start", "size", "item", "writable")]


class Launch(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.c_void_p) for name in ("call", "values", "arrays")],
        *[
            (name, ctypes.c_size_t)
            for name in ("n_arrays", "grid", "threads", "shared", "backwards")
        ],
        ("fault_at", ctypes.c_void_p),
        ("fault", ctypes.c_char * 160),
    ]


def build(text, flags, libraries=()):
    """Return the path of a shared library, which later runs find by the hash of its inputs."""
    folder = Path(tempfile.gettempdir(), f"softmeans-emulator-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user.")
    path = folder / f"{hashlib.sha256(repr((text, flags, libraries)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            command = [
                *COMPILER,
                *flags,
                "-xc++",
                "-",
                "-xnone",
                *libraries,
                "-o",
                f"{scratch}/out",
            ]
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"g++ failed:\n{done.stderr[:4000]}")
            os.replace(f"{scratch}/out", path)
    return str(path)


@functools.cache
def runtime():
    path = build((HERE / "runtime.cpp").read_text(), ("-O2", "-fno-semantic-interposition"))
    library = ctypes.PyDLL(path)  # keeps the GIL, so that one grid runs at a time
    library.run_grid.restype = ctypes.c_bool
    return path, library


@functools.cache
def load(code):
    names = re.findall(r'extern "C" __global__ void(?: __launch_bounds__\(.*\))?\s+(\w+)\(', code)
    text = "\n".join([(HERE / "cuda.h").read_text(), code, *map("EXPORT_KERNEL({})".format, names)])
    return ctypes.PyDLL(build(text, CHECKED, (runtime()[0], "-lm", "-lc", "-lgcc")))


class RawModule:
    def __init__(self, gpu, *, code, options=()):
        self.gpu, self.library = gpu, load(gpu.rewrite(code))
        gpu.counts["compile"] += 1

    def get_function(self, name):
        return RawKernel(self.gpu, self.library, name)


class RawKernel:
    def __init__(self, gpu, library, name):
        self.gpu, self.library, self.name = gpu, library, name
        self.max_dynamic_shared_size_bytes = 48 << 10
        describe = library[f"{name}_parameters"]
        describe.restype = ctypes.POINTER(ctypes.c_long)
        self.parameters = [
            (chr(code & 255), chr(code >> 8 & 255), code >> 16)
            for code in itertools.takewhile(bool, describe())
        ]

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        limit = min(self.max_dynamic_shared_size_bytes, self.gpu.card.shared_per_block)
        if not 0 < blocks < 2**31 or threads not in range(32, 1025, 32) or shared_mem > limit:
            raise ValueError(f"invalid launch: {blocks} × {threads} threads, {shared_mem} bytes")
        require_current(self.gpu, args)
        self.gpu.cards_used.add(self.gpu.local.index)
        pairs = list(zip(args, self.parameters, strict=True))
        values = [self._value(arg, *parameter) for arg, parameter in pairs]
        arrays = [(arg.host, mode) for arg, (mode, *_) in pairs if isinstance(arg, DeviceArray)]
        self.gpu.counts["launch"] += 1
        self.gpu.current.enqueue(lambda: self._run(blocks, threads, shared_mem, values, arrays))

    def _value(self, arg, mode, kind, size):
        """Return the bytes that CuPy would pass, if they are what the parameter expects."""
        if arg is None and mode != "v":
            return np.zeros(1, np.uintp)
        wanted = np.generic | np.ndarray if mode == "v" else DeviceArray
        if not isinstance(arg, wanted) or arg.itemsize != size or kind not in ("s", arg.dtype.kind):
            raise TypeError(f"{self.name} expects {mode} {kind}{size}; got {arg!r}")
        return np.array(arg).reshape(1) if mode == "v" else np.array([arg.data.ptr], np.uintp)

    def _run(self, blocks, threads, shared, values, arrays):
        spans = [(*byte_bounds(array), array.itemsize, mode == "w") for array, mode in arrays]
        spans = (Argument * len(spans))(*[(low, high - low, *rest) for low, high, *rest in spans])
        pointers = (ctypes.c_void_p * len(values))(*[value.ctypes.data for value in values])
        call = ctypes.cast(self.library[f"{self.name}_call"], ctypes.c_void_p)
        launch = Launch(call, ctypes.addressof(pointers), ctypes.addressof(spans), len(spans))
        launch.grid, launch.threads, launch.shared = blocks, threads, shared
        launch.backwards = self.gpu.backwards
        if not runtime()[1].run_grid(ctypes.byref(launch)):
            raise KernelFault(
                f"{self.name}: {launch.fault.decode()}{self._locate(launch.fault_at)}"
            )

    def _locate(self, address):
        if not address:
            return ""
        info = (ctypes.c_size_t * 4)()  # Dl_info; the second field is the library's base address
        ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
        command = ["addr2line", "-is", "-e", self.library._name, hex(address - 1 - info[1])]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return " at " + " in ".join(line.split()[0] for line in lines)
