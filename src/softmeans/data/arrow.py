"""Find the features among Arrow columns, and lay them out as rows of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.values import working_dtype


@dataclass(frozen=True)
class Features:
    names: tuple[str, ...]
    width: int | None  # None for a list column, until a list has been seen
    is_list: bool  # one column holds each row's whole vector
    dtype: np.dtype[Any]  # floating point, so that a null can be NaN
    left_out: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...] | None:
        """A name per feature, if they have names."""
        return None if self.is_list else self.names


def choose_features(schema: pa.Schema, where: str, wanted: Sequence[str] | None) -> Features:
    """Return the wanted columns; or else the one list column; or else all numeric columns."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    fields = [field for field in schema if field.name not in index]
    lists = [field.name for field in fields if _is_vector(field.type)]
    if wanted and len(lists) == 1 and set(wanted).isdisjoint(schema.names):
        wanted = None  # a list's values have no names, so they go by position, as an array's do
    if wanted is None and len(lists) > 1:
        raise ValueError(
            f"{where} has several list columns, {lists}. Choose one, as in "
            f"pyarrow.dataset.dataset(path).scanner(columns={lists[:1]})."
        )
    names = list(wanted or lists or (field.name for field in fields if _is_number(field.type)))
    if not names:
        raise ValueError(f"{where} has no column of numbers; its columns are {schema.names}.")
    is_list = wanted is None and bool(lists)
    types = [_type_of(name, schema, where) for name in names]
    if is_list:
        types = [types[0].value_type]
    for name, kind in zip(names, types, strict=True):
        if not (_is_number(kind) or pa.types.is_null(kind)):
            raise ValueError(f'{where}, column "{name}": expected numbers; found {kind}.')
    chosen = set(names)
    left_out = () if wanted else tuple(field.name for field in fields if field.name not in chosen)
    dtype = np.result_type(*map(_float_for, set(types)))
    return Features(tuple(names), None if is_list else len(names), is_list, dtype, left_out)


def to_rows(
    batch: pa.RecordBatch, features: Features, where: str, first_row: int = 0
) -> NDArray[Any]:
    """Return the (n, D) features of a batch of at least one row."""
    kind = pa.from_numpy_dtype(features.dtype)
    if features.is_list:
        return _vectors(batch.column(features.names[0]), kind, features.width, where, first_row)
    batch = batch.select(features.names)
    if any(found != kind for found in batch.schema.types):
        batch = batch.cast(pa.schema([(name, kind) for name in features.names]), safe=False)
    # Column-major is a plain copy of each column, and kernels read any strides.
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def _vectors(
    column: pa.Array, kind: pa.DataType, width: int | None, where: str, first_row: int
) -> NDArray[Any]:
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    lengths = column.value_lengths().fill_null(0).to_numpy()
    width = width or lengths[0]
    if (wrong := (lengths != width) | (lengths == 0)).any():
        row = int(wrong.argmax())
        found = f"has {lengths[row]} values, after lists of {width}" if lengths[row] else "is empty"
        raise ValueError(
            f"{where}, row {first_row + row}: the list {found}. "
            f"Every row needs a list of the same length; correct or remove this one."
        )
    values = column.flatten().cast(kind, safe=False)
    return values.to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _type_of(name: str, schema: pa.Schema, where: str) -> pa.DataType:
    found = schema.get_all_field_indices(name)
    if not found:
        raise ValueError(f'{where} has no column "{name}"; its columns are {schema.names}.')
    if len(found) > 1:
        raise ValueError(f'{where} has {len(found)} columns named "{name}". Rename them.')
    return _storage(schema.field(found[0]).type)


def _storage(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind) if _is_vector(kind) else kind


def _is_vector(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and _is_number(kind.value_type)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def _float_for(kind: pa.DataType) -> np.dtype[Any]:
    if pa.types.is_null(kind) or pa.types.is_boolean(kind):
        return np.dtype(np.float32)
    if pa.types.is_decimal(kind):
        return np.dtype(np.float64)
    return working_dtype(np.dtype(f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}"))
