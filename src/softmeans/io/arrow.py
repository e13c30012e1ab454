"""Which Arrow columns hold numbers, and how they become rows. Serves files and frames alike."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from softmeans.values import working_dtype


def is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def is_vector(kind: pa.DataType) -> bool:
    """Whether each cell is a list of numbers, such as an embedding."""
    kind = getattr(kind, "storage_type", kind)
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and is_number(kind.value_type)


def index_columns(schema: pa.Schema) -> list[Any]:
    """Return the names of the columns that pandas wrote as a frame's index."""
    return (schema.pandas_metadata or {}).get("index_columns", [])


def float_dtype(kinds: Iterable[pa.DataType]) -> np.dtype[Any]:
    """Return the dtype for columns of these types: floating point, so that a null can be NaN."""
    return np.result_type(*{_float_for(kind) for kind in kinds})


def list_length(column: pa.Array) -> int:
    """Return the length of a column's first list that is not empty, or 0."""
    return int(next(filter(None, _lengths(column)), 0))


def varies_in_length(column: pa.Array) -> bool:
    """Whether a column's first lists differ in length more often than a damaged embedding's do."""
    lengths = _lengths(column[:300].drop_null())
    return bool(len(lengths) - np.bincount(lengths, minlength=1).max() > max(1, len(lengths) / 10))


def rows_of_columns(table: pa.Table | pa.RecordBatch, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return D columns of numbers as (n, D) rows."""
    kind = pa.from_numpy_dtype(dtype)
    if any(found != kind for found in table.schema.types):
        table = table.cast(pa.schema([(name, kind) for name in table.schema.names]), safe=False)
    batch = table.combine_chunks().to_batches()[0] if isinstance(table, pa.Table) else table
    # Column-major is a plain copy of each column, and kernels read any strides.
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def rows_of_lists(
    column: pa.Array, width: int, dtype: np.dtype[Any], locate: Callable[[int], str], way: str = ""
) -> NDArray[Any]:
    """Return a column of lists as (n, width) rows. `locate` names a row of the column.

    An error ends with `way`, which is another way out.
    """
    lengths = _lengths(column)
    for row in np.flatnonzero((lengths != width) | (lengths == 0))[:1]:
        found = f"has {lengths[row]} values, and others have {width}" if width else "is empty"
        raise ValueError(
            f"{locate(row)}: the list {found}. "
            f"Every row needs a list of the same length; correct or remove this one{way}."
        )
    values = pc.list_flatten(_storage(column)).cast(pa.from_numpy_dtype(dtype), False)
    return values.to_numpy(zero_copy_only=False).reshape(len(column), width)


def _lengths(column: pa.Array) -> NDArray[Any]:
    return pc.list_value_length(_storage(column)).fill_null(0).to_numpy()


def _storage(column: pa.Array) -> pa.Array:
    return column.cast(getattr(column.type, "storage_type", column.type))


def _float_for(kind: pa.DataType) -> np.dtype[Any]:
    if is_vector(kind):
        kind = getattr(kind, "storage_type", kind).value_type
    if pa.types.is_null(kind) or pa.types.is_boolean(kind):
        return np.dtype(np.float32)
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        letter = "f" if pa.types.is_floating(kind) else "i"
        return working_dtype(np.dtype(f"{letter}{kind.byte_width}"))
    return np.dtype(np.float64)
