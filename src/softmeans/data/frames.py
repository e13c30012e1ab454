"""The rows of a frame or an Arrow batch."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from softmeans.io import arrow


def read_frame(
    frame: Any, where: str, wanted: Sequence[str] | None
) -> tuple[NDArray[Any], tuple[str, ...] | None, tuple[str, ...]]:
    """Return (n, D) rows, their columns' names if they have any, and the names left out.

    The rows hold the wanted columns; or else the one list column; or else all numeric columns.
    """
    try:
        table = pa.table(frame)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{where}: cannot read the columns: {error}") from None
    schema, index = table.schema, arrow.index_columns(table.schema)
    fields = [field for field in schema if field.name not in index]
    lists = [field.name for field in fields if arrow.is_vector(field.type)]
    if len(fields) > 1:
        lists = [name for name in lists if not arrow.varies_in_length(table[name])]
    if wanted and len(lists) == 1 and set(wanted).isdisjoint(schema.names):
        wanted = None  # a list's values have no names, so they go by position, as an array's do
    if wanted is None and len(lists) > 1:
        raise ValueError(f"{where} has several list columns, {lists}. Pass only one of them.")
    names = tuple(wanted or lists or (f.name for f in fields if arrow.is_number(f.type)))
    if not names:
        raise ValueError(f"{where} has no column of numbers; its columns are {schema.names}.")
    is_list = wanted is None and bool(lists)
    dtype = arrow.float_dtype([_type_of(name, schema, where, is_list) for name in names])

    if is_list:
        width = arrow.list_length(column := table[names[0]])
        rows = arrow.rows_of_lists(column, width, dtype, lambda row: f"{where}, row {row}")
    else:
        rows = arrow.rows_of_columns(table.select(names), dtype)
    chosen = set(names)
    left_out = () if wanted else tuple(field.name for field in fields if field.name not in chosen)
    return rows, None if is_list else names, left_out


def with_odd_columns_as_text(frame: Any) -> Any:
    """Spell out a pandas frame's columns of intervals or of mixed types, which Arrow cannot."""
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        return frame
    odd = [name for name, column in frame.items() if column.dtype.kind == "O" and _is_odd(column)]
    return frame.astype(dict.fromkeys(odd, "string")) if odd else frame


def _is_odd(column: Any) -> bool:
    try:
        kind = pa.array(column).type
    except pa.ArrowException:
        return True
    return isinstance(getattr(kind, "value_type", kind), pa.BaseExtensionType)


def _type_of(name: str, schema: pa.Schema, where: str, is_list: bool) -> pa.DataType:
    found = schema.get_all_field_indices(name)
    if not found:
        raise ValueError(f'{where} has no column "{name}"; its columns are {schema.names}.')
    if len(found) > 1:
        raise ValueError(f'{where} has {len(found)} columns named "{name}". Rename them.')
    kind = schema.field(found[0]).type
    if not (is_list or arrow.is_number(kind) or pa.types.is_null(kind)):
        raise ValueError(f'{where}, column "{name}": expected numbers; found {kind}.')
    return kind
