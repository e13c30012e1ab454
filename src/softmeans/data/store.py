"""Arrays that are read by slicing: HDF5, Zarr, netCDF, xarray, and a backed AnnData's X."""

from typing import Any

import numpy as np

from softmeans.backends import on_device
from softmeans.data import base
from softmeans.data.ahead import read_ahead
from softmeans.data.array import as_rows
from softmeans.data.base import Blocks, Source, sparse_row_bytes
from softmeans.data.sparse import is_sparse
from softmeans.values import Array

PROBE_ROWS = 1024  # enough to show the size of a sparse row
BLOCKS_IN_HAND = 4  # one being computed, the next, and the store's own copies while it decodes
LEAST_BLOCK_BYTES = 1 << 20
_IN_MEMORY_MARKS = ("__dlpack__", "columns", "iloc", "cast")


def is_store(data: Any) -> bool:
    """Whether `data` has a shape and slices, and is no array, tensor or frame in memory."""
    kind = type(data)
    if not hasattr(kind, "__getitem__") or any(hasattr(kind, mark) for mark in _IN_MEMORY_MARKS):
        return False
    return not (is_sparse(data) or on_device(data)) and len(getattr(data, "shape", ())) >= 2


class StoreSource(Source):
    """Slices of whole chunks, each read while the one before it is computed."""

    def __init__(self, store: Any, memory_bytes: int) -> None:
        self._store, shape = store, tuple(store.shape)
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                "The data must have shape (n_samples, n_features), with at least one of each; "
                f"got {shape}."
            )
        self.n_rows, self.n_features = map(int, shape)
        first = self._slice(0, 1)
        if is_sparse(first):
            self.sparse_row_bytes = sparse_row_bytes(self._slice(0, PROBE_ROWS))
        self.dtype = first.dtype
        self._step = self._block_rows(memory_bytes)

    def read(self) -> Blocks:
        starts = range(0, self.n_rows, self._step)
        return read_ahead(self._slice(start, start + self._step) for start in starts)

    def _slice(self, start: int, stop: int) -> Array:
        stop = min(stop, self.n_rows)
        rows = as_rows(self._store[start:stop], start)
        if rows.shape != (stop - start, self.n_features):
            raise ValueError(
                f"Rows {start} to {stop - 1} of an array of shape {(self.n_rows, self.n_features)} "
                f"came with shape {rows.shape}. Do not resize it while it is being read."
            )
        return rows

    def _block_rows(self, memory_bytes: int) -> int:
        size = min(base.BLOCK_BYTES, max(memory_bytes // BLOCKS_IN_HAND, LEAST_BLOCK_BYTES))
        n_rows = max(1, size // self.row_bytes)
        # A chunk that two blocks share is decoded twice. Dask gives each chunk's length.
        chunks = getattr(self._store, "chunks", None)
        chunk_rows = int(np.max(chunks[0])) if isinstance(chunks, tuple) else 1
        if 2 * chunk_rows * self.row_bytes > memory_bytes and chunk_rows > n_rows:
            return -(-chunk_rows // -(-chunk_rows // n_rows))  # equal parts of a chunk
        return max(n_rows // chunk_rows, 1) * chunk_rows
