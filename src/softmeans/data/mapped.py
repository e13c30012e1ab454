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
from softmeans.io.watch import Watch
from softmeans.values import Array

BLOCK_BYTES = 64 << 20


class MappedSource(Source):
    """Views of one mapping: a user's, or ours of the file that `watch` names.

    Of our own mapping, no more than a block stays resident if it exceeds `memory_bytes`.
    """

    worth_caching = False

    def __init__(self, rows: Array, watch: Watch | None = None, memory_bytes: int = 0) -> None:
        self._prefix = f"{watch.name}, " if watch else ""
        self._watch = watch or _watch_mapping(rows)
        # Mapped pages count as a process's own in `top` and in some job schedulers' limits.
        # A user's mapping is left alone, since it may hold changes that are not in the file.
        unmap = watch and rows.nbytes > memory_bytes and hasattr(mmap, "MADV_DONTNEED")
        self._to_unmap = rows if unmap else None
        self.array = as_rows(rows)
        (self.n_rows, self.n_features), self.dtype = self.array.shape, self.array.dtype
        self._step = max(1, BLOCK_BYTES // (self.n_features * self.dtype.itemsize))

    def read(self) -> Blocks:
        starts = range(0, self.n_rows, self._step)
        self.check_unchanged()
        if len(starts) == 1:
            yield self.array
        else:
            with closing(read_ahead(self._page_in(start) for start in starts)) as ready:
                for start, rows in zip(starts, ready, strict=True):
                    self.check_unchanged()
                    yield rows
                    self._unmap(start, start + len(rows))
        self.check_unchanged()

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        found = []
        for group in np.split(indices, np.flatnonzero(np.diff(indices // self._step)) + 1):
            self.check_unchanged()
            found.append(self.array[group])
            self._unmap(0, self.n_rows)
        self.check_unchanged()
        return np.concatenate(found)

    def check_unchanged(self) -> None:
        # Made before every read, since touching a page that was truncated away kills the process.
        if self._watch:
            self._watch.check()

    def locate(self, row: int) -> str:
        return f"{self._prefix}row {row}"

    def _page_in(self, start: int) -> NDArray[Any]:
        """Return a block after touching each page, so that this thread waits for the disk."""
        self.check_unchanged()
        rows = self.array[start : start + self._step]
        steps = (max(1, mmap.PAGESIZE // max(1, abs(stride))) for stride in rows.strides)
        rows[tuple(slice(None, None, step) for step in steps)].copy()
        return rows

    def _unmap(self, start: int, stop: int) -> None:
        """Let go of these rows' pages, which stay in the page cache."""
        rows = self._to_unmap
        if rows is None:
            return
        if not rows.flags.c_contiguous:
            start, stop = 0, len(rows)
        row_bytes, header = rows.nbytes // len(rows), len(rows.base) - rows.nbytes
        first = (header + start * row_bytes) // mmap.PAGESIZE * mmap.PAGESIZE
        rows.base.madvise(mmap.MADV_DONTNEED, first, header + stop * row_bytes - first)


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
