"""A table in Parquet files."""

import shlex
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.io import arrow
from softmeans.io.parquet import describe, read_batches
from softmeans.io.tables.base import Column, Reading, name_columns, quoted
from softmeans.io.tables.folders import Constants
from softmeans.io.tables.parsing import ColumnParser, Convention
from softmeans.io.tables.stored import Batches, StoredTable
from softmeans.io.watch import Watch

ToRows = Callable[[pa.RecordBatch, int], NDArray[Any]]

_HEAD_ROWS = 300  # enough to show what a column of strings holds
_CLUSTERED = ("lists of numbers", "numbers", "strings")


class ParquetTable(StoredTable):
    """A list field counts as a column for each element. Strings are read as text cells are.

    Files may differ in the order and types of their fields, and in fields that are not clustered.
    A file's `constants` are more fields, such as those by which its folder is partitioned.
    """

    def __init__(
        self, files: list[Watch], label: str, reading: Reading, constants: Sequence[Constants] = ()
    ) -> None:
        self._schemas: list[tuple[Watch, pa.Schema]] = []  # the first file of each distinct schema
        self._group_starts = []
        self._constants: dict[Watch, Constants] = {}
        lengths = []
        for file, given in zip(files, constants or [{}] * len(files), strict=True):
            schema, group_rows = describe(file.path)
            lengths.append(sum(group_rows))
            if lengths[-1]:
                self._constants[file] = {n: v for n, v in given.items() if n not in schema.names}
                for name, value in self._constants[file].items():
                    schema = schema.append(pa.field(name, value.type))
                self._group_starts.append(np.cumsum([0, *group_rows]))
                if not any(schema.equals(seen) for _, seen in self._schemas):
                    self._schemas.append((file, schema))
        super().__init__(files, lengths, label, reading)

        self._fields = self._find_fields()
        heads = self._read_heads()
        self._widths = {
            name: arrow.list_length(head)
            for name, head in heads.items()
            if arrow.is_vector(head.type)
        }
        varying = {name for name in self._widths if arrow.varies_in_length(heads[name])}
        self._origins = [  # each column's field, and its index if that is a list
            (name, element)
            for name in self._fields
            for element in range(self._widths.get(name, 0)) or (None,)
        ]
        self.columns = name_columns([n if i is None else f"{n}_{i}" for n, i in self._origins])
        self._parsers: dict[Column, ColumnParser] = {}
        index = {
            name for _, schema in self._schemas for name in map(str, arrow.index_columns(schema))
        }
        for column, (name, element) in zip(self.columns, self._origins, strict=True):
            content = self._fields[name][1]
            if element is not None:
                column.group = name
            elif name.strip():
                column.name = name  # untidied, as a frame read from this file has it
            if name in index:
                column.holds = "an index"
            elif name in varying and len(self._fields) > 1:
                column.holds = "lists of varying length"
            elif content == "strings":
                sample = [cell or "" for cell in heads[name].to_pylist()]
                parser = ColumnParser(column, sample, reading, Convention(), self.locate)
                self._parsers[column] = parser
            elif element is None and content not in ("numbers", "nulls"):
                column.holds = "dates" if content == "dates" else "not numbers"

    def dtype(self, columns: Sequence[Column]) -> np.dtype[Any]:
        names = self._usable_fields(columns)
        return arrow.float_dtype(s.field(name).type for _, s in self._schemas for name in names)

    def is_ready(self, columns: Sequence[Column]) -> bool:
        return super().is_ready(columns) and self._parsers.keys().isdisjoint(columns)

    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        try:
            schema = pa.unify_schemas([s for _, s in self._schemas], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(
                f"The files in {self.label} differ in a column's type: {error}"
            ) from None
        schema = pa.schema(field.with_nullable(True) for field in schema)
        for index in range(len(self.files)):
            for _, batch in self._batches(index, schema.names, self._batch_rows()):
                held = dict(zip(batch.schema.names, batch.columns, strict=True))
                arrays = [held.get(name, pa.nulls(len(batch))) for name in schema.names]
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def rows(self, columns: list[Column], size: int, required: Sequence[Column]) -> Batches:
        names, to_rows = self._converter(columns, set(required))
        for index, start in enumerate(self._starts[:-1]):
            for row, batch in self._batches(index, names, size):
                yield to_rows(batch, start + row)

    def _take(self, index: int, columns: list[Column], size: int, rows: NDArray[Any]) -> Batches:
        names, to_rows = self._converter(columns, set(columns))
        for group in np.unique(np.searchsorted(self._group_starts[index], rows, "right") - 1):
            for row, batch in self._batches(index, names, size, int(group)):
                first, last = np.searchsorted(rows, [row, row + len(batch)])
                yield to_rows(batch, self._starts[index] + row)[rows[first:last] - row]

    def _batches(
        self, index: int, names: list[str], size: int, group: int | None = None
    ) -> Generator[tuple[int, pa.RecordBatch], None, None]:
        """Yield the batches of a file, or of one of its row groups, each after its first row."""
        file, starts = self.files[index], self._group_starts[index]
        row, end = (0, starts[-1]) if group is None else starts[group : group + 2]
        groups = None if group is None else [group]
        with file.reading():
            for batch in filter(len, read_batches(file.path, names, size, groups)):
                file.check()
                for name, value in self._constants[file].items():
                    if name in names:
                        batch = batch.append_column(name, pa.repeat(value, len(batch)))
                yield row, batch
                row += len(batch)
        if row != end:
            raise ValueError(
                f"{file.name} is damaged: it ends early, at row {row}. Write it again."
            )

    def _converter(self, columns: list[Column], required: set[Column]) -> tuple[list[str], ToRows]:
        """Return the fields to read, and what makes rows of a batch of them and its first row."""
        names, dtype = self._usable_fields(columns), self.dtype(columns)

        def lists(name: str, batch: pa.RecordBatch, first: int) -> NDArray[Any]:
            def locate(row: int) -> str:
                return f"{self.locate(first + row)}, column {quoted(name)}"

            way = f", or leave the column out with --exclude {shlex.quote(name)}"
            return arrow.rows_of_lists(batch[name], self._widths[name], dtype, locate, way)

        def mixed(batch: pa.RecordBatch, first: int) -> NDArray[Any]:
            elements = {name: lists(name, batch, first) for name in names if name in self._widths}
            arrays = []
            for column in columns:
                name, element = self._origins[column.position]
                cells = batch[name] if element is None else elements[name][:, element]
                if parser := self._parsers.get(column):
                    cells = parser.parse(batch[name].cast(pa.string()), first, column in required)
                arrays.append(cells)
            return arrow.rows_of_columns(pa.record_batch(arrays, [""] * len(arrays)), dtype)

        if self.is_one_list(columns):
            return names, partial(lists, names[0])
        if any(column.group or column in self._parsers for column in columns):
            return names, mixed
        return names, lambda batch, _: arrow.rows_of_columns(batch.select(names), dtype)

    def _find_fields(self) -> dict[str, tuple[Watch, str]]:
        """Return what each field holds, and a file in which it does.

        Where files disagree, numbers prevail, so that the files without them are refused.
        """
        rank = {content: place for place, content in enumerate(_CLUSTERED)}
        fields: dict[str, tuple[Watch, str]] = {}
        for file, schema in self._schemas:
            if len(set(schema.names)) < len(schema.names):
                raise ValueError(f"{file.name} has several columns of one name. Rename them.")
            for field in schema:
                content = _content(field.type)
                _, known = fields.setdefault(field.name, (file, content))
                if known == "nulls" or rank.get(content, len(rank)) < rank.get(known, len(rank)):
                    fields[field.name] = file, content
        return fields

    def _read_heads(self) -> dict[str, pa.Array]:
        """Return the first cells of the fields that hold strings or lists."""
        heads: dict[str, pa.Array] = {}
        for file, _ in self._schemas:
            kinds = (file, "strings"), (file, "lists of numbers")
            names = [name for name, kind in self._fields.items() if kind in kinds]
            if own := [name for name in names if name not in self._constants[file]]:
                with closing(read_batches(file.path, own, _HEAD_ROWS)) as batches:
                    batch = next(batches)
                heads |= {name: batch[name] for name in own}
            for name in set(names) - set(own):
                values = [given[name] for given in self._constants.values() if name in given]
                heads[name] = pa.array([value.cast(pa.string()) for value in values[:_HEAD_ROWS]])
        return heads

    def _usable_fields(self, columns: Sequence[Column]) -> list[str]:
        """Return the fields behind these columns, or refuse one that some file lacks."""
        names = list(dict.fromkeys(self._origins[column.position][0] for column in columns))
        for name in names:
            holder, content = self._fields[name]
            if content not in (*_CLUSTERED, "nulls") or self._widths.get(name) == 0:
                raise ValueError(f"{self.label}, column {quoted(name)} does not hold numbers.")
            allowed = (content,) if name in self._widths else (content, "nulls")
            for file, schema in self._schemas:
                at = schema.get_field_index(name)
                if at < 0 or _content(schema.field(at).type) not in allowed:
                    raise ValueError(
                        f"{file.name} lacks the {content} that {holder.name} has in column "
                        f"{quoted(name)}. All files need the same columns."
                    )
        return names


def _content(kind: pa.DataType) -> str:
    if arrow.is_number(kind):
        return "numbers"
    if arrow.is_vector(kind):
        return "lists of numbers"
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return "strings"
    return "nulls" if pa.types.is_null(kind) else "dates" if pa.types.is_temporal(kind) else "other"
