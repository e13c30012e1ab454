"""The model file's section for `partial_fit`'s summary.

Its arrays are far larger than the model's, so they are their little-endian bytes in base64.
"""

import base64
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.csr import Csr
from softmeans.values import Summary, working_dtype

NUMBERS = ("mean_cost", "recent_weight", "surprise")


def plain_summary(summary: Summary) -> dict[str, Any]:
    """Return a summary as JSON's types, with its numbers left to the caller."""
    parts = summary.parts
    dtype = np.result_type(*{working_dtype(part.dtype) for part in parts}).newbyteorder("<")
    found = {name: getattr(summary, name) for name in NUMBERS}
    found |= {"dtype": dtype.name, "weights": _text([summary.weights], "<f8")}
    if not isinstance(parts[0], Csr):
        return found | {"values": _text(parts, dtype)}
    return found | {
        "values": _text([part.data[part.span] for part in parts], dtype),
        "columns": _text([part.indices[part.span] for part in parts], "<i8"),
        "lengths": _text([np.diff(part.indptr) for part in parts], "<i8"),
    }


def read_summary(document: dict[str, Any], n_clusters: int, n_features: int) -> Summary:
    """Return a file's summary, or raise ValueError, KeyError or TypeError."""
    saved = document["summary"]
    values = _array(saved["values"], {"float32": "<f4", "float64": "<f8"}[saved["dtype"]])
    weights, numbers = _array(saved["weights"], "<f8"), [float(saved[name]) for name in NUMBERS]
    sound = len(weights) and np.isfinite(weights).all() and weights.min() >= 0
    sound = sound and not np.isinf(values).any() and not any(map(math.isnan, numbers))
    rows: Any = None
    if sound and "columns" in saved:
        rows = _sparse(values, _array(saved["columns"], "<i8"), saved["lengths"], n_features)
    elif sound and len(values) == len(weights) * n_features:
        rows = values.reshape(len(weights), n_features)
    if rows is None or len(rows) != len(weights):
        raise ValueError('"summary" holds an impossible value')
    return Summary((rows,), weights, *numbers)


def _sparse(values: NDArray[Any], columns: NDArray[Any], lengths: str, width: int) -> Csr:
    from scipy.sparse import csr_array

    indptr = np.append(0, _array(lengths, "<i8").cumsum())
    rows = csr_array((values, columns, indptr), shape=(len(indptr) - 1, width))
    rows.check_format(full_check=True)  # kernels check no bounds
    return Csr.of(rows)


def _text(arrays: Any, dtype: Any) -> str:
    return base64.b64encode(b"".join(np.asarray(a, dtype).tobytes() for a in arrays)).decode()


def _array(text: str, dtype: str) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype).astype(dtype[1:])
