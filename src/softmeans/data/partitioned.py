"""A Dask array or dataframe, as lazy pieces of whole rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from softmeans.data.base import Blocks, Source
from softmeans.data.batch import Columns, Layout, read_batch, warn_of_left_out
from softmeans.values import Array

Loaded = tuple[Array, Layout] | None  # None for a partition with no rows


class DaskSource(Source):
    """A block per partition that has rows. `parts` are the blocks, to compute where they live.

    With `keep`, the partitions are loaded once, pass through it, and stay in the workers' memory.
    """

    def __init__(self, data: Any, wanted: Columns, keep: Callable[[Array], Array] | None) -> None:
        chunks, lengths = partitions(data)
        load = dask.delayed(partial(_load, wanted, keep), name="softmeans-load", pure=False)
        parts = [load(chunk, index) for index, chunk in enumerate(chunks)]
        parts = list(dask.persist(*parts)) if keep else parts

        layouts = _describe_all(parts, lengths)
        self._indices = [index for index, length in enumerate(lengths) if length]
        self.parts = [parts[index] for index in self._indices]
        self.lengths = [lengths[index] or 0 for index in self._indices]
        self.starts = np.cumsum([0, *self.lengths])
        self.layout = layouts[0]
        warn_of_left_out(self.layout.where, self.layout.left_out)
        self.n_rows, self.n_features = int(self.starts[-1]), self.layout.n_features
        self.columns, self.sparse_row_bytes = self.layout.columns, self.layout.sparse_row_bytes
        self.dtype = np.result_type(*{layout.dtype for layout in layouts})

    def read(self) -> Blocks:
        """Bring the rows to the client, which neither a fit nor a prediction does."""
        for part, length in zip(self.parts, self.lengths, strict=True):
            yield rows_of_partition(part.compute(), self.layout, length)

    def locate(self, row: int) -> str:
        index = np.searchsorted(self.starts, row, "right") - 1
        return f"row {row} (row {row - self.starts[index]} of partition {self._indices[index]})"


def partitions(data: Any) -> tuple[list[Delayed], list[int | None]]:
    """Return a collection's pieces of whole rows, and their lengths where those are known."""
    if not hasattr(data, "ndim"):
        raise ValueError(f"Dask data must be an array or a dataframe; got a {type(data).__name__}.")
    if data.ndim != 2:
        raise ValueError(
            f"The data must have shape (n_samples, n_features); it has {data.ndim} dimensions. "
            f"For a single feature, use X[:, None] or X.to_frame()."
        )
    if not isinstance(data, da.Array):
        return data.to_delayed(), [None] * data.npartitions
    if data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    return list(data.to_delayed().ravel()), [None if np.isnan(n) else n for n in data.chunks[0]]


def rows_of_partition(loaded: Loaded, first: Layout, n_rows: int) -> Array:
    """Return a partition's rows, with their columns in the order of the first partition's."""
    if loaded is None or len(loaded[0]) != n_rows:
        raise ValueError(
            f"{loaded[1].where if loaded else 'A partition'} no longer has the {n_rows} rows that "
            f"Dask gave for it. Did its file change, or are the array's chunks declared wrongly?"
        )
    return first.align(*loaded)


def _load(wanted: Columns, keep: Callable[[Array], Array] | None, chunk: Any, index: int) -> Loaded:
    loaded = read_batch(chunk, f"Partition {index}", wanted)
    return (keep(loaded[0]), loaded[1]) if loaded and keep else loaded


def _describe_all(parts: list[Delayed], lengths: list[Any]) -> list[Layout]:
    """Fill in the unknown lengths, and return the layout of each partition that was looked at."""
    looked = list(range(len(parts)))
    if None not in lengths:
        looked = [index for index in looked if lengths[index]][:1]
    describe = dask.delayed(_describe, name="softmeans-describe", pure=False)
    found = dask.compute(*(describe(parts[index]) for index in looked))
    layouts = []
    for index, (length, layout) in zip(looked, found, strict=True):
        if lengths[index] is None:
            lengths[index] = length
        if layout:
            layouts.append(layout)
            layouts[0].check(layout)
    if not layouts:
        raise ValueError("The Dask collection has no rows.")
    return layouts


def _describe(loaded: Loaded) -> tuple[int, Layout | None]:
    return (len(loaded[0]), loaded[1]) if loaded else (0, None)
