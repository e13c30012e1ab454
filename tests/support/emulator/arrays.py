"""Arrays that keep to the card as CuPy's do: no implicit conversion, no mixing with NumPy's."""

from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from emulator.calls import FUNCTIONS, METHODS, require_known

_VIEWS = {"reshape", "transpose", "view", "squeeze", "swapaxes"}
_FACTS = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"}


def unwrap(value, allow_host=False):
    if isinstance(value, DeviceArray):
        return value.host
    if isinstance(value, np.ndarray) and not allow_host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (tuple, list):
        return type(value)(unwrap(item, allow_host) for item in value)
    return value


def wrap(gpu, value, index=None):
    """Like CuPy's, a reduction's result is an array of no dimensions and stays on the card."""
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(gpu, np.asarray(value), index)
    if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        return tuple(wrap(gpu, item) for item in value)
    return value


def require_current(gpu, values):
    if any(isinstance(value, DeviceArray) and value.index != gpu.local.index for value in values):
        raise ValueError("The device where the array resides is different from the current one.")


def compute(gpu, function, *args, **kwargs):
    """Do with NumPy what CuPy would do in order on the current stream, and without warnings."""
    require_current(gpu, args)
    gpu.current.drain()
    gpu.cuda.get_allocator()(512)()  # the result takes memory from the current pool
    with np.errstate(all="ignore"):
        options = {name: unwrap(value) for name, value in kwargs.items()}
        return wrap(gpu, function(*unwrap(args), **options))


def checked(gpu, known, name, function):
    require_known(known, name)

    def call(*args, **kwargs):
        require_known(known, name, kwargs)
        found = compute(gpu, function, *args, **kwargs)
        if name in ("sum", "nansum") and kwargs.get("axis") == 0 and found.size < 4096:
            gpu.counts["column_reduction"] += 1  # which CuPy gives only a few thread blocks
        return found

    return call


class DeviceArray(NDArrayOperatorsMixin):
    __array_priority__ = 100

    def __init__(self, gpu, host, index=None):
        self.gpu, self.host = gpu, host
        self.index = gpu.local.index if index is None else index

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if method != "__call__" or set(kwargs) - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments to {ufunc.__name__}.{method}: {sorted(kwargs)}")
        return compute(self.gpu, getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return checked(self.gpu, FUNCTIONS, function.__name__, function)(*args, **kwargs)

    def __getattr__(self, name):
        if name in _FACTS:
            return getattr(self.host, name)
        if name.startswith("_") or name in ("ctypes", "host", "gpu", "index"):
            raise AttributeError(name)
        found = getattr(self.host, name)
        if name in _VIEWS:
            return lambda *args, **kwargs: wrap(self.gpu, found(*args, **kwargs), self.index)
        if name == "T":
            return wrap(self.gpu, found, self.index)
        if name in ("sum", "min", "max") and not self.flags.forc:
            self.gpu.counts["strided_reduction"] += 1  # which CuPy leaves to one thread block
        require_current(self.gpu, [self])
        return checked(self.gpu, METHODS, name, found)

    def __repr__(self):
        return f"DeviceArray({self.dtype}, {self.shape})"

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or isinstance(part, slice) for part in parts):
            require_current(self.gpu, [self])
            self.gpu.current.drain()
        return wrap(self.gpu, self.host[unwrap(key, allow_host=True)], self.index)

    def __setitem__(self, key, value):
        if isinstance(value, np.ndarray) and value.ndim:
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        key, value = unwrap((key, value), allow_host=True)
        self.gpu.current.enqueue(lambda: self.host.__setitem__(key, value))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __dlpack_device__(self):
        return 2, self.index

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    @property
    def device(self):
        return self.gpu.cuda.Device(self.index)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def fill(self, value):
        self.gpu.current.enqueue(lambda: self.host.fill(value))

    def set(self, arr, stream=None):
        self._check_twin(arr)
        stream = stream or self.gpu.current
        self.gpu.counts.update(upload=1, uploaded_bytes=arr.nbytes)
        # Pinned memory is read when the copy runs; any other before the call returns.
        source = arr if self.gpu.is_pinned(arr) else arr.copy()
        stream.enqueue(lambda: np.copyto(self.host, source))

    def get(self, *, out=None):
        self.gpu.counts.update(download=1, downloaded_bytes=self.nbytes)
        self.gpu.current.synchronize()
        if out is None:
            return self.host.copy()
        self._check_twin(out)
        np.copyto(out, self.host)
        return out

    def _check_twin(self, array):
        alike = isinstance(array, np.ndarray) and (array.dtype, array.shape) == (
            self.dtype,
            self.shape,
        )
        if not (alike and self.flags.c_contiguous and array.flags.c_contiguous):
            raise TypeError(f"cannot copy between {self!r} and {array!r}")
