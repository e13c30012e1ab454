"""One file of a data set that is split over many, and its simplest kind."""

from collections.abc import Generator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from softmeans.data.batch import Layout
from softmeans.data.stream import block_rows
from softmeans.data.watch import Watch
from softmeans.io.npy import map_npy


class Shard(Protocol):
    """Holds no file open between calls, since a folder may have thousands."""

    watch: Watch
    n_rows: int
    layout: Layout  # only if it has rows

    def read(self, common: Layout) -> Generator[NDArray[Any], None, None]:
        """Yield all rows, with the order of columns and the dtype of the whole data set."""

    def take(self, common: Layout, indices: NDArray[np.int64]) -> NDArray[Any]:
        """Return the rows at these ascending indices."""


class NpyShard:
    """Copies blocks out of a file. `positions` picks columns; by default all are read."""

    def __init__(self, path: Path, positions: list[int] | None = None) -> None:
        self.watch = Watch(path)
        rows = map_npy(path)
        self.n_rows, width = rows.shape
        if positions and not 0 <= min(positions) <= max(positions) < width:
            raise ValueError(f"{path} has columns 0 to {width - 1}; asked for {positions}.")
        self._positions = None if positions == list(range(width)) else positions
        self._step = block_rows(width, rows.dtype)
        self.layout = Layout(str(path), len(positions) if positions else width, rows.dtype)

    @property
    def is_whole(self) -> bool:
        return not self._positions

    def read(self, common: Layout) -> Generator[NDArray[Any], None, None]:
        for start in range(0, self.n_rows, self._step):
            yield self._copy(slice(start, start + self._step), common)

    def take(self, common: Layout, indices: NDArray[np.int64]) -> NDArray[Any]:
        groups = np.split(indices, np.flatnonzero(np.diff(indices // self._step)) + 1)
        return np.concatenate([self._copy(group, common) for group in groups])

    def _copy(self, which: slice | NDArray[np.int64], common: Layout) -> NDArray[Any]:
        with self.watch.mapped():
            rows = map_npy(self.watch.path)[which]
            return np.array(rows[:, self._positions or slice(None)], common.dtype, order="C")
