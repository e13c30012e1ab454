"""Tables whose numbers need no parsing: .npy and Parquet files, alone or in a folder."""

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.io.npy import map_npy
from softmeans.io.tables.arrays import from_numpy, to_numpy
from softmeans.io.tables.base import (
    BATCH_BYTES,
    Column,
    Reading,
    Table,
    check_width,
    name_columns,
    quoted,
)
from softmeans.io.tables.parsing import ColumnParser, Convention
from softmeans.values import working_dtype


class NpyTable(Table):
    binary = True

    def __init__(self, path: Path, files: list[Path], label: str, reading: Reading) -> None:
        self._files = files
        arrays = [map_npy(file) for file in files]
        width = arrays[0].shape[1]
        check_width(width, label)
        for file, rows in zip(files, arrays, strict=True):
            if rows.shape[1] != width:
                raise ValueError(f"{file} has {rows.shape[1]} columns, but {files[0]} has {width}.")
        self._dtype = np.result_type(*{rows.dtype for rows in arrays})
        super().__init__(path, label, reading, name_columns([""] * width), named=False)

    def numbers(
        self, columns: Sequence[Column], required: Sequence[Column]
    ) -> Iterator[NDArray[Any]]:
        positions = [column.position for column in columns]
        every = positions == list(range(len(self.columns)))
        for rows in self._blocks():
            yield np.array(rows if every else rows[:, positions], working_dtype(self._dtype))

    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        names = [column.name for column in self.columns]
        dtype = working_dtype(self._dtype) if self._dtype.kind == "f" else self._dtype
        for rows in self._blocks():
            by_column = np.ascontiguousarray(rows.T, dtype)
            yield pa.RecordBatch.from_arrays([from_numpy(column) for column in by_column], names)

    def _blocks(self) -> Iterator[NDArray[Any]]:
        step = _batch_rows(len(self.columns))
        for file in self._files:
            for start in range(0, len(map_npy(file)), step):
                # A mapping for each block, so that the pages already read leave this process.
                yield map_npy(file)[start : start + step]


class ParquetTable(Table):
    """A list column counts as a column for each element. Strings are read as text cells are."""

    binary = True

    def __init__(self, path: Path, files: list[Path], label: str, reading: Reading) -> None:
        from softmeans.io import parquet

        self._files = [file for file in files if sum(parquet.describe(file)[1])]
        if not self._files:
            raise ValueError(f"{label} has no rows.")
        self._schema = _common_schema(self._files, [parquet.describe(f)[0] for f in self._files])
        head = next(self._batches(self._schema.names, 300))
        names: list[str] = []
        self._origins: list[tuple[str, int | None]] = []  # each column's field, and index in it
        self._lengths: dict[str, int] = {}
        for name, array in zip(self._schema.names, head.columns, strict=True):
            if length := _vector_length(array):
                check_width(len(names) + length, label)
                self._lengths[name] = length
            names += [f"{name}_{i}" for i in range(length)] or [name]
            self._origins += [(name, i if length else None) for i in range(length or 1)]
        check_width(len(names), label)
        super().__init__(path, label, reading, name_columns(names))

        self._parsers: dict[Column, ColumnParser] = {}
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        for column, (name, element) in zip(self.columns, self._origins, strict=True):
            column.group = None if element is None else name
            kind = self._schema.field(name).type
            if name in index:
                column.holds = "an index"
            elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
                sample = [cell or "" for cell in head.column(name).to_pylist()]
                parser = ColumnParser(column, sample, reading, Convention(), self.locate)
                self._parsers[column] = parser
            elif element is None and not _is_number(kind):
                column.holds = "dates" if pa.types.is_temporal(kind) else "not numbers"

    def stored_fields(self, columns: Sequence[Column]) -> list[str] | None:
        """Return the fields that hold just these columns, as numbers; None if there are none."""
        fields = list(dict.fromkeys(self._origins[column.position][0] for column in columns))
        if any(column in self._parsers for column in columns):
            return None
        if not any(column.group for column in columns):
            return fields
        whole_list = [column for column in self.columns if column.group]
        return [] if len(self._lengths) == 1 and list(columns) == whole_list else None

    def numbers(
        self, columns: Sequence[Column], required: Sequence[Column]
    ) -> Iterator[NDArray[Any]]:
        origins = [self._origins[column.position] for column in columns]
        fields = list(dict.fromkeys(name for name, _ in origins))
        kinds = [_element_type(self._schema.field(name).type) for name in fields]
        narrow = all(kind in (pa.float16(), pa.float32()) for kind in kinds)
        row = 0
        for batch in self._batches(fields, _batch_rows(len(self.columns))):
            lists = {n: self._vectors(batch, n, row) for n in fields if n in self._lengths}
            values = np.empty((len(columns), len(batch)), np.float32 if narrow else np.float64)
            for column, (name, element), out in zip(columns, origins, values, strict=True):
                if element is not None:
                    out[:] = lists[name][:, element]
                elif parser := self._parsers.get(column):
                    cells = batch.column(name).cast(pa.string())
                    out[:] = parser.parse(cells, row, column in required)
                else:
                    out[:] = self._floats(batch.column(name), name)
            row += len(batch)
            yield values.T

    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        yield from self._batches(self._schema.names, _batch_rows(len(self.columns)))

    def _batches(self, fields: list[str], size: int) -> Iterator[pa.RecordBatch]:
        from softmeans.io.parquet import read_batches

        schema = pa.schema([self._schema.field(name) for name in fields])
        for file in self._files:
            for batch in read_batches(file, fields, size):
                batch = batch.select(fields)
                yield batch if batch.schema.equals(schema) else batch.cast(schema)

    def _vectors(self, batch: pa.RecordBatch, name: str, first_row: int) -> NDArray[Any]:
        array, length = _storage(batch.column(name)), self._lengths[name]
        lengths = np.nan_to_num(to_numpy(array.value_lengths()))
        for row in np.flatnonzero(lengths != length)[:1]:
            raise ValueError(
                f"{self.locate(first_row + row)}, column {quoted(name)}: the list has "
                f"{lengths[row]:.0f} values, and others have {length}. Correct or remove the "
                "row, or leave the column out with --exclude."
            )
        return self._floats(array.flatten(), name).reshape(-1, length)

    def _floats(self, array: pa.Array, name: str) -> NDArray[Any]:
        if not (_is_number(array.type) or pa.types.is_boolean(array.type)):
            raise ValueError(f"{self.label}, column {quoted(name)}: {array.type} is not numbers.")
        return to_numpy(array if array.type == pa.float32() else array.cast(pa.float64(), False))


def _common_schema(files: list[Path], schemas: list[pa.Schema]) -> pa.Schema:
    for file, schema in zip(files, schemas, strict=True):
        if len(set(schema.names)) < len(schema.names):
            raise ValueError(f"{file} has several columns of one name. Rename them.")
        if odd := set(schema.names) ^ set(schemas[0].names):
            raise ValueError(f"{file} and {files[0]} differ in the columns {sorted(odd)}.")
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(
            f"The files beside {files[0]} differ in a column's type: {error}"
        ) from None


def _batch_rows(width: int) -> int:
    return max(64, BATCH_BYTES // (8 * width))


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _element_type(kind: pa.DataType) -> pa.DataType:
    kind = getattr(kind, "storage_type", kind)
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return kind.value_type if is_list else kind


def _vector_length(array: pa.Array) -> int:
    """Return the length of a column's lists of numbers, or 0 if it holds something else."""
    array = _storage(array)
    if _element_type(array.type) == array.type or not _is_number(array.type.value_type):
        return 0
    return next((length for length in array.value_lengths().to_pylist() if length), 0)
