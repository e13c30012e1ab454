"""A memmap or a .npy file: the page cache is the only copy of the rows."""

import mmap
import os
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data.ahead import read_ahead
from softmeans.data.array import as_rows
from softmeans.data.base import Blocks, Source
from softmeans.io.npy import map_npy
from softmeans.io.watch import Watch
from softmeans.values import Array

BLOCK_BYTES = 64 << 20


class MappedSource(Source):
    """Views of one mapping: a user's, or ours of the file that `watch` names.

    Of our own mapping, only a few blocks stay resident if it exceeds `memory_bytes`.
    """

    def __init__(self, rows: Array, watch: Watch | None = None, memory_bytes: int = 0) -> None:
        self._prefix = f"{watch.name}, " if watch else ""
        self._watch = watch or _watch_mapping(rows)
        # Mapped pages count as a process's own in `top` and in some job schedulers' limits, so
        # a large file is mapped anew for each block. A user's mapping may hold unsaved changes.
        self._remapped = watch.path if watch and rows.nbytes > memory_bytes else None
        self.array = as_rows(rows)
        (self.n_rows, self.n_features), self.dtype = self.array.shape, self.array.dtype
        self._step = max(1, BLOCK_BYTES // (self.n_features * self.dtype.itemsize))

    def read(self) -> Blocks:
        starts = range(0, self.n_rows, self._step)
        if len(starts) == 1:
            yield self._mapping()
        else:
            blocks = (_page_in(self._mapping()[start : start + self._step]) for start in starts)
            with closing(read_ahead(blocks)) as ready:
                for rows in ready:
                    self.check_unchanged()
                    yield rows
        self.check_unchanged()

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        groups = np.split(indices, np.flatnonzero(np.diff(indices // self._step)) + 1)
        return np.concatenate([self._mapping()[group] for group in groups])

    def check_unchanged(self) -> None:
        # Made before every read, since touching a page that was truncated away kills the process.
        if self._watch:
            self._watch.check()

    def locate(self, row: int) -> str:
        return f"{self._prefix}row {row}"

    def _mapping(self) -> NDArray[Any]:
        self.check_unchanged()
        return np.asarray(map_npy(self._remapped)) if self._remapped else self.array


def _page_in(rows: NDArray[Any]) -> NDArray[Any]:
    """Read one value from each page, so that this thread does the waiting for the disk."""
    steps = (max(1, mmap.PAGESIZE // max(1, abs(stride))) for stride in rows.strides)
    rows[tuple(slice(None, None, step) for step in steps)].copy()
    return rows


def mapping_of(array: Any) -> np.memmap[Any, Any] | None:
    """Return the memmap that an array is a view of, if any."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def _watch_mapping(rows: Array) -> Watch | None:
    whole = mapping_of(rows)
    if whole is None or whole.filename is None or not os.path.isfile(whole.filename):
        return None
    mapping: Any = whole.base
    if mapping.size() < whole.offset + whole.nbytes:
        raise ValueError(f"{whole.filename} was truncated after it was mapped. Map it again.")
    return Watch(whole.filename)
