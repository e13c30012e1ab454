"""The pixels of a raster, a window at a time."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data import base
from softmeans.data.ahead import read_ahead
from softmeans.io.images.geotiff import TILE_STEP
from softmeans.io.images.grid import Window
from softmeans.io.images.raster import Raster


def window_shape(raster: Raster, pixel_bytes: int) -> tuple[int, int]:
    """Return a window that takes about a block of memory and is made of the file's own blocks."""
    pixels, (_, width) = base.BLOCK_BYTES // pixel_bytes, raster.grid.shape
    rows, columns = raster.block_shape
    if columns >= width or rows % TILE_STEP or columns % TILE_STEP:  # in strips
        fitting = max(1, pixels // width)
        return fitting // rows * rows or fitting, width
    across = min(max(1, pixels // (rows * columns)), -(-width // columns))
    return rows * max(1, pixels // (rows * columns * across)), columns * across


def windows_of(shape: tuple[int, int], step: tuple[int, int]) -> list[Window]:
    rows, columns = (
        [slice(start, min(start + size, length)) for start in range(0, length, size)]
        for length, size in zip(shape, step, strict=True)
    )
    return [(down, across) for down in rows for across in columns]


def read_each[T](windows: Sequence[Window], read: Callable[[Window], T]) -> Generator[T]:
    """Yield read(window) for each window, while a thread reads the next."""
    return read_ahead(read(window) for window in windows)


class RasterSource(base.Source):
    """The rows that `rows_in` makes of each window, `n_rows` in all."""

    def __init__(
        self,
        windows: Sequence[Window],
        rows_in: Callable[[Window], NDArray[Any]],
        shape: tuple[int, int],
        dtype: np.dtype[Any],
    ) -> None:
        self._windows, self._rows_in = windows, rows_in
        (self.n_rows, self.n_features), self.dtype = shape, dtype

    def read(self) -> base.Blocks:
        with closing(read_each(self._windows, self._rows_in)) as blocks:
            yield from filter(len, blocks)
