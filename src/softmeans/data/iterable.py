"""Batches from a user's pipeline."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import from_device
from softmeans.data import base
from softmeans.data.base import Blocks, Source, block_rows
from softmeans.data.batch import Columns, Layout, read_batch, warn_of_left_out
from softmeans.data.rows import Rows
from softmeans.data.sparse import is_sparse

_ASSUMED_BLOCKS = 100  # in a stream of unknown length, when choosing a backend
_WAY_OUT = (
    "Pass a list, or an object whose __iter__ starts again from the first batch; "
    "or, to see each batch only once, call partial_fit on each."
)


class IterableSource(Source):
    """Batches of any size, copied into blocks of one size.

    So a pipeline may reuse its buffer, and how it cuts its batches changes no bit of a result.
    It runs in the caller's thread, to which it may be tied, as a database connection is.
    """

    counted = False

    def __init__(self, batches: Any, wanted: Columns, repeated: bool) -> None:
        if repeated and (isinstance(batches, Iterator) or hasattr(batches, "read_next_batch")):
            raise ValueError(
                f"A fit passes over the data several times, but a {type(batches).__name__} "
                f"can be read only once. {_WAY_OUT}"
            )
        self._batches, self._wanted = batches, wanted
        self._layout: Layout | None = None
        blocks = self._in_blocks(self._arrays())
        first = next(blocks, None)
        if first is None or self._layout is None:
            raise ValueError("The batches hold no rows.")
        self._started: Iterable[NDArray[Any]] | None = chain([first], blocks)
        self.n_features, self.columns = self._layout.n_features, self._layout.columns
        self.dtype = self._layout.dtype
        self.sparse_row_bytes = self._layout.sparse_row_bytes
        full = first.nbytes + self.row_bytes > base.BLOCK_BYTES
        self.n_rows = len(first) * (_ASSUMED_BLOCKS if full else 1)
        warn_of_left_out(self._layout.where, self._layout.left_out)

    def read(self) -> Blocks:
        blocks, self._started = self._started or self._in_blocks(self._arrays()), None
        n_rows = 0
        for rows in blocks:
            self.dtype = np.result_type(self.dtype, rows.dtype)
            n_rows += len(rows)
            yield rows
        if self.counted and n_rows != self.n_rows:
            raise ValueError(
                f"The batches held {self.n_rows} rows in one pass and {n_rows} in the next, "
                f"but a fit needs the same rows each time. {_WAY_OUT}"
            )
        self.n_rows, self.counted = n_rows, True

    def _arrays(self) -> Iterator[NDArray[Any]]:
        data = self._batches
        if hasattr(data, "to_batches"):  # a pyarrow Dataset or Scanner
            data = data.to_batches()
        elif hasattr(data, "collect_batches"):  # a polars LazyFrame, whose query runs again
            data = data.collect_batches()
        for index, batch in enumerate(data):
            if found := read_batch(batch, f"Batch {index}", self._wanted):
                rows, layout = found
                self._layout = self._layout or layout
                yield from_device(self._layout.align(rows, layout))

    def _in_blocks(self, arrays: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        block, filled = None, 0
        for rows in arrays:
            if is_sparse(rows):  # then all are
                yield from _in_sparse_blocks(chain([rows], arrays))
                return
            assert self._layout is not None
            size = block_rows(self._layout.n_features, self._layout.dtype)
            while len(rows):
                if block is None:
                    block, filled = np.empty((size, rows.shape[1]), rows.dtype), 0
                elif (dtype := np.result_type(block.dtype, rows.dtype)) != block.dtype:
                    block, narrow = np.empty(block.shape, dtype), block
                    block[:filled] = narrow[:filled]
                part, rows = rows[: size - filled], rows[size - filled :]
                block[filled : filled + len(part)] = part
                filled += len(part)
                if filled == size:
                    yield block
                    block = None
        if block is not None:
            yield block[:filled]


def _in_sparse_blocks(batches: Iterator[Any]) -> Iterator[Any]:
    """End each block with the row that fills it."""
    parts: list[Rows] = []
    room = base.BLOCK_BYTES
    for rows in batches:
        while len(rows):
            value_bytes = rows.data.itemsize + rows.indices.itemsize
            sizes = np.cumsum(np.diff(rows.indptr) * value_bytes + 8)
            count = min(int(np.searchsorted(sizes, room)) + 1, len(rows))
            parts.append(Rows(rows[:count]).on_host(copy=True))
            rows, room = rows[count:], room - int(sizes[count - 1])
            if room <= 0:
                yield Rows.joined(parts).values
                parts, room = [], base.BLOCK_BYTES
    if parts:
        yield Rows.joined(parts).values
