"""Write labels and memberships, after the input's own columns, a batch of rows at a time."""

import gzip
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from softmeans.io.atomic import StrPath, atomic_write
from softmeans.io.tables.arrays import characters, from_numpy, string, strings
from softmeans.io.tables.sheet import SheetWriter

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx", ".npy")
PLAIN = {b"softmeans": b"digits"}  # a field's metadata: its text cells are all bare numbers

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*([+-]?[$€£¥]?[\d.,]+( \d{3}[\d.,]*)*([eE][+-]?\d+)?\s?[%$€£¥]?|-+)\s*$"
_ROW_GROUP_BYTES = 64 << 20
_BATCH_CELLS = 1 << 20


def output_format(path: StrPath) -> str:
    """Return which of SUFFIXES a path ends with."""
    for suffix in SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"Cannot tell which format to write from the name {path}. "
        f"End it with one of {', '.join(SUFFIXES)}."
    )


class PredictionWriter:
    """Appends rows to a file. `write_predictions` makes one."""

    def __init__(self, file: BinaryIO, suffix: str) -> None:
        self._file, self._suffix = file, suffix
        self._parquet: Any = None
        self._sheet = SheetWriter(file) if suffix == ".xlsx" else None
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._npy_row: NDArray[Any] | None = None
        self.n_rows = 0

    def write(
        self,
        labels: NDArray[Any],
        memberships: NDArray[Any],
        columns: pa.RecordBatch | None = None,
        clusters: NDArray[Any] | None = None,
    ) -> None:
        """Append (n,) labels and (n, C) memberships. A .npy file takes the memberships alone.

        With `clusters`, (n, k), the memberships are each row's k largest, in those clusters.
        """
        if self._suffix == ".npy":
            self._write_npy(memberships)
            return
        step = max(1, _BATCH_CELLS // memberships.shape[1])
        for start in range(0, max(len(labels), 1), step):
            parts = labels, memberships, columns, clusters
            self._write_batch(_batch(*(p if p is None else p[start : start + step] for p in parts)))

    def write_cores(self, cores: list[list[tuple]]) -> None:
        """Append each cluster's (name, membership) pairs, as a table of three columns."""
        members = [member for core in cores for member in core]
        clusters = np.repeat(np.arange(len(cores)), [len(core) for core in cores])
        names = strings("" if name is None else str(name) for name, _ in members)
        memberships = np.array([membership for _, membership in members], np.float64)
        arrays = [from_numpy(clusters), names, from_numpy(memberships)]
        self._write_batch(pa.RecordBatch.from_arrays(arrays, ["cluster", "name", "membership"]))

    def _write_batch(self, batch: pa.RecordBatch) -> None:
        if self._sheet is not None:
            self._sheet.write(batch)
        elif self._suffix == ".parquet":
            self._pending.append(batch)
            self._pending_bytes += batch.nbytes
            if self._pending_bytes >= _ROW_GROUP_BYTES:
                self._write_row_group()
        else:
            self._write_text(batch)
        self.n_rows += len(batch)

    def finish(self) -> None:
        if self._pending:
            self._write_row_group()
        if self._npy_row is not None:
            self._file.seek(0)
            self._file.write(_npy_header(self._npy_row, self.n_rows))

    def close(self) -> None:
        if self._parquet is not None:
            self._parquet.close()
        if self._sheet is not None:
            self._sheet.close()

    def _write_npy(self, memberships: NDArray[Any]) -> None:
        if self._npy_row is None:
            self._npy_row = np.empty(memberships.shape[1], memberships.dtype)
            self._file.write(_npy_header(self._npy_row, 0))
        self._file.write(np.ascontiguousarray(memberships, self._npy_row.dtype).data)
        self.n_rows += len(memberships)

    def _write_row_group(self) -> None:
        import pyarrow.parquet as pq

        table = pa.Table.from_batches(self._pending)
        if self._parquet is None:
            # A dictionary of fractions never pays, and takes a third of the time.
            repeating = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
            self._parquet = pq.ParquetWriter(self._file, table.schema, use_dictionary=repeating)
        self._parquet.write_table(table)
        self._pending, self._pending_bytes = [], 0

    def _write_text(self, batch: pa.RecordBatch) -> None:
        delimiter = "\t" if ".tsv" in self._suffix else ","
        if self._file.tell() == 0:
            names = _escape(strings(batch.schema.names), delimiter).to_pylist()
            self._file.write((delimiter.join(names) + "\n").encode())
        cells = [
            _as_text(column, field, delimiter)
            for column, field in zip(batch.columns, batch.schema, strict=True)
        ]
        # pyarrow's CSV writer quotes every string, which would make text of the input's numbers.
        cells[-1] = pc.binary_join_element_wise(cells[-1], string(""), string("\n"))
        lines = pc.binary_join_element_wise(*cells, string(delimiter), null_handling="replace")
        self._file.write(characters(lines))


@contextmanager
def write_predictions(path: StrPath, inputs: Iterable[StrPath] = ()) -> Iterator[PredictionWriter]:
    """Yield a writer for the format that `path` names. The file appears only once it is whole."""
    suffix = output_format(path)
    with atomic_write(path, inputs) as temporary, ExitStack() as stack:
        file: BinaryIO = stack.enter_context(temporary.open("wb"))
        if suffix.endswith(".gz"):
            file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)))
        writer = PredictionWriter(file, suffix)
        stack.callback(writer.close)
        yield writer
        writer.finish()


def _batch(labels: Any, memberships: Any, columns: Any, clusters: Any) -> pa.RecordBatch:
    added = {"cluster": from_numpy(labels)}
    for i, column in enumerate(memberships.T):
        if clusters is None:
            added[f"membership_{i}"] = from_numpy(column)
        else:
            added[f"top{i + 1}_cluster"] = from_numpy(clusters[:, i])
            added[f"top{i + 1}_membership"] = from_numpy(column)
    fields, arrays = [], []
    if columns is not None:
        taken = {*added, *columns.schema.names}
        for field in columns.schema:
            name = field.name
            if name in added:
                while name in taken:
                    name = f"input_{name}"
            fields.append(field.with_name(name))
        arrays = columns.columns
    fields += [pa.field(name, array.type) for name, array in added.items()]
    return pa.RecordBatch.from_arrays([*arrays, *added.values()], schema=pa.schema(fields))


def _as_text(column: pa.Array, field: pa.Field, delimiter: str) -> pa.Array:
    try:
        cells = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
        values = column.to_pylist()
        cells = strings("" if value is None else json.dumps(value, default=str) for value in values)
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    return cells if is_number or field.metadata == PLAIN else _escape(cells, delimiter)


def _escape(cells: pa.Array, delimiter: str) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run, and quote what needs it."""
    text = characters(cells)
    if any(mark in text for mark in b"=+-@\t\r"):
        risky = pc.match_substring_regex(cells, _FORMULA)
        if risky.true_count:
            risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
            marked = pc.binary_join_element_wise(string("'"), cells, string(""))
            cells = pc.if_else(risky, marked, cells)
    # A spreadsheet in another locale splits at semicolons or tabs, which could bare a formula.
    special = delimiter + ';\t"\r\n'
    if any(mark in text for mark in special.encode()):
        quote, doubled = string('"'), pc.replace_substring(cells, '"', '""')
        quoted = pc.binary_join_element_wise(quote, doubled, quote, string(""))
        cells = pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)
    return cells


def _npy_header(row: NDArray[Any], n_rows: int) -> bytes:
    """NumPy pads a header so that the row count can grow in place."""
    header = io.BytesIO()
    fields = {"descr": row.dtype.str, "fortran_order": False, "shape": (n_rows, len(row))}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()
