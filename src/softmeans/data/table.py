"""A table in a file or a folder, read by the same code and rules as on the command line."""

import os
import weakref
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data.ahead import read_ahead
from softmeans.data.base import Blocks, Source, block_rows
from softmeans.data.batch import Columns, warn_of_left_out
from softmeans.data.mapped import MappedSource
from softmeans.io.atomic import StrPath
from softmeans.io.npy import map_npy
from softmeans.io.tables import loading
from softmeans.io.tables.base import Column, Reading, Table
from softmeans.io.tables.opening import STANDARD_INPUT, open_table
from softmeans.io.tables.spool import Spool
from softmeans.io.tables.stored import NpyTable, StoredTable


class StoredSource(Source):
    """Parquet or .npy files in turn, each block read while the one before it is computed."""

    def __init__(self, table: StoredTable, columns: list[Column]) -> None:
        self._table, self._columns = table, columns
        self.n_rows, self.n_features, self.dtype = table.n_rows, len(columns), table.dtype(columns)
        self.columns = table.feature_names(columns)
        # Rows of a .npy file come off the disk whole, however few of their columns are used.
        width = len(table.columns if isinstance(table, NpyTable) else columns)
        self._size = block_rows(width, self.dtype)

    def read(self) -> Blocks:
        return read_ahead(self._table.rows(self._columns, self._size, self._columns))

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        return self._table.take(self._columns, self._size, indices)

    def locate(self, row: int) -> str:
        return self._table.locate(row)


class SpooledSource(Source):
    """Numbers that were parsed once, from text or a workbook."""

    worth_caching = False

    def __init__(self, table: Table, columns: list[Column], spool: Spool) -> None:
        self._table, self._spool = table, spool
        self.n_rows, self.n_features, self.dtype = spool.n_rows, spool.width, spool.dtype
        self.columns = table.feature_names(columns)

    def read(self) -> Blocks:
        yield from self._spool.blocks(block_rows(self.n_features, self.dtype))

    def locate(self, row: int) -> str:
        return self._table.locate(row)


def table_source(
    table: Table, columns: list[Column], spool: Spool | None, memory_bytes: int, cleanup: ExitStack
) -> Source:
    """Return a source for these columns, whose numbers `spool` may hold already."""
    if spool is None and isinstance(table, StoredTable) and table.is_ready(columns):
        if isinstance(table, NpyTable) and len(table.files) == 1 and columns == table.columns:
            return MappedSource(map_npy(table.files[0].path), table.files[0], memory_bytes)
        return StoredSource(table, columns)
    spool = spool or loading.spooled(table, columns)
    cleanup.callback(spool.close)
    return SpooledSource(table, columns, spool)


def open_path(path: StrPath, wanted: Columns, memory_bytes: int) -> Source:
    """Return a source for a model's `wanted` columns; by default, for those that hold measures."""
    name, spool = os.path.expanduser(path), None
    with ExitStack() as cleanup:
        table = open_table(f"./{name}" if name == STANDARD_INPUT else name, Reading(), cleanup)
        if wanted:
            columns = loading.matching_columns(table, wanted, len(wanted))
        elif isinstance(table, NpyTable):
            columns = table.columns  # as for the array that numpy.load gives
        else:
            if isinstance(table, StoredTable):
                columns, left_out = loading.choose_unread(table)
            else:
                numbers = loading.load_chosen(table)
                columns, left_out, spool = numbers.columns, numbers.left_out, numbers.spool
            warn_of_left_out(name, tuple(n for n, why in left_out.items() if why != "an index"))
        source = table_source(table, columns, spool, memory_bytes, cleanup)
        weakref.finalize(source, cleanup.pop_all().close)
    return source
