"""Pass arrays between NumPy and Arrow through their buffers.

pyarrow's own conversions, of Python scalars too, import pandas where it is installed, which takes
longer than clustering a small file.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Return a 1-D array of numbers or booleans as an Arrow array."""
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Return an Arrow array of numbers or booleans; if it has nulls, as floats with NaN."""
    if pa.types.is_boolean(array.type):
        return np.from_dlpack(array.cast(pa.uint8())).view(bool)
    if array.null_count:
        array = pc.coalesce(array.cast(pa.float64(), safe=False), from_numpy(_NAN)[0])
    return np.from_dlpack(array)


def strings(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def string(text: str) -> pa.Scalar:
    return strings([text])[0]


def characters(cells: pa.Array) -> bytes:
    """Return the UTF-8 bytes of a string array's cells, end to end."""
    if not len(cells):
        return b""
    _, offsets, data = cells.buffers()
    first, last = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return data.slice(first, last - first).to_pybytes()


def spread(cells: pa.Array, count: int) -> pa.Array:
    """Return about `count` cells, evenly spaced."""
    return cells.take(from_numpy(np.arange(0, len(cells), max(1, len(cells) // count))))


_NAN = np.array([np.nan])
