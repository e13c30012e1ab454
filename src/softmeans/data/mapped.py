"""A memmap or a .npy file: the page cache is the only copy of the rows."""

import mmap
import os
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import on_device
from softmeans.data.ahead import read_ahead
from softmeans.data.array import as_rows, as_weights, backend_for
from softmeans.data.base import Source
from softmeans.data.watch import Watch
from softmeans.params import Params
from softmeans.values import Array, Block

BLOCK_BYTES = 64 << 20


class MappedSource(Source):
    """Views of one mapping: a user's, or ours of the file that `watch` names."""

    def __init__(
        self, rows: Array, weights: Array, params: Params, passes: int, watch: Watch | None = None
    ) -> None:
        self._prefix = f"{watch.name}, " if watch else ""
        self._watch = watch or _watch_mapping(rows)
        # Mapped pages count as a process's own in `top` and in some job schedulers' limits.
        # A user's mapping is left alone, since it may hold changes that are not in the file.
        unmap = watch and rows.nbytes > params.memory_bytes and hasattr(mmap, "MADV_DONTNEED")
        self._to_unmap = rows if unmap else None
        rows = as_rows(rows)
        self.n_features, self.dtype = rows.shape[1], rows.dtype
        self._step = max(1, BLOCK_BYTES // (self.n_features * self.dtype.itemsize))
        self.weighted = weights is not None
        self.backend = backend_for(params, rows.shape, passes, rows)
        self.block = Block(rows, as_weights(weights, len(rows), self.backend))
        if passes > 1 and self.backend.xp is not np:
            with self._guard():
                self.block = self.backend.keep(self.block)

    def blocks(self) -> Generator[Block, None, None]:
        step = self._step
        with self._guard() as check:
            if on_device(self.block.rows) or len(self.block) <= step:
                yield self.block
                return
            parts = (self.block.part(at, at + step) for at in range(0, len(self.block), step))
            with closing(read_ahead(_page_in(part) for part in parts)) as ready:
                for part in ready:
                    check()
                    yield part
                    self._unmap(part.offset, part.offset + len(part))

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        found = []
        with self._guard() as check:
            for group in np.split(indices, np.flatnonzero(np.diff(indices // self._step)) + 1):
                check()
                found.append(self.backend.to_host(self.block.rows[group]))
                self._unmap(0, len(self.block))
        return np.concatenate(found)

    def locate(self, row: int) -> str:
        return f"{self._prefix}row {row}"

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

    def _guard(self) -> AbstractContextManager[Callable[[], None]]:
        return self._watch.mapped() if self._watch else nullcontext(lambda: None)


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


def _page_in(block: Block) -> Block:
    """Read one value from each page, so that this thread does the waiting for the disk."""
    steps = (max(1, mmap.PAGESIZE // max(1, abs(stride))) for stride in block.rows.strides)
    block.rows[tuple(slice(None, None, step) for step in steps)].copy()
    return block
