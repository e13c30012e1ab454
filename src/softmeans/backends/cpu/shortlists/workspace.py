"""A thread's tile of rows, each lying along the vectors, and their distances in full precision."""

from typing import Any

import numpy as np

from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.plan import Arguments, Sizes, Variant, padded_width
from softmeans.backends.cpu.workspace import CACHE_LINE, Lines, read_settings
from softmeans.backends.layout import model_layout


class RowWorkspace(Lines):
    """Line a of `listed` and of `pairs` holds each row's a-th centre, and its distance."""

    def __init__(self, e: Emitter, variant: Variant, arguments: Arguments) -> None:
        self.sizes: Any = read_settings(Sizes, arguments.sizes.data)
        super().__init__(e, variant, arguments, self.sizes.n_lines, self.sizes.n_listed)
        self.n_rows, self.n_features = arguments.rows.shape
        self.n_clusters, self.width = self.sizes.n_clusters, padded_width(self.n_features, e.dtype)
        spans = model_layout(self.n_clusters, self.width, whitened=False).spans
        self.origin, self.scale, self.centers = (
            arguments.model.data + spans[name].start for name in ("origin", "scale", "centers")
        )
        self.listed = self.tile(self.sizes.n_listed, np.int32)
        self._own_rows = self.allocate(TILE * self.width)

    def start_tile(self, start: Value, next_start: Value) -> None:
        e, framed = self.e, self.arguments.framed.data
        self.start, self.next_start = start, next_start
        self.count = e.minimum(self.n_rows - start, TILE)
        self.rows = e.choose(self.n_lines > 0, framed + start * self.width, self._own_rows)

    def row(self, i: Value) -> Memory:
        return self.rows + i * self.width

    def load_row(self, i: Value) -> None:
        """Put the tile's row i into the frame's coordinates."""
        e, rows, row, d = self.e, self.arguments.rows, self.row(i), self.n_features
        stored, (row_step, column_step) = rows.data.dtype, rows.strides
        first = rows.data.view(np.uint8) + (self.start + i) * row_step

        def put(j: Value, lanes: int | None) -> None:
            values = (first + j * column_step).view(stored)[0, lanes]
            values = values.to(e.dtype, unsigned=stored.kind == "u")
            row[j] = (values - self.origin[j, lanes]) * self.scale[j, lanes]

        padding = max(e.lanes, 4)
        row[self.width - padding] = e.full(0, padding)
        with e.either(column_step.equals(stored.itemsize) & (d >= e.lanes)) as (whole, singly):
            with whole:
                with e.loop(d - e.lanes, e.lanes) as j:
                    put(j, e.lanes)
                put(d - e.lanes, e.lanes)  # the last vector overlaps the one before
            with singly, e.loop(d) as j:
                put(j, None)
        if self.variant.unit_rows:
            self._normalise(row)

    def prefetch_row(self, i: Value) -> None:
        """Ask for a 64th of the thread's next tile, whether it lies by rows or by columns."""
        e, rows = self.e, self.arguments.rows
        size, (row_step, column_step) = rows.data.dtype.itemsize, rows.strides
        first = rows.data.view(np.uint8) + self.next_start * row_step
        with e.when(column_step.equals(size)), e.loop(self.n_features * size, CACHE_LINE) as at:
            (first + (i * row_step + at)).prefetch()
        with e.when(row_step.equals(size)), e.loop(self.n_features, TILE, start=i) as j:
            for offset in range(0, TILE * size, CACHE_LINE):
                (first + (j * column_step + offset)).prefetch()

    def measure(self, i: Value, centers: Memory, count: Value, squared: Memory) -> None:
        """Write row i's distances to `count` centres: infinity for NaN, and for no centre."""
        e, row = self.e, self.row(i)
        for first, size in e.in_groups(count, 4):
            chosen = [centers[first + k].to(np.int64) for k in range(size)]  # −1 becomes 2³² − 1
            starts = [e.where(c < self.n_clusters, c, 0) * self.width for c in chosen]
            totals = [Variable(e.full(0, e.lanes)) for _ in chosen]
            with e.loop(self.width, e.lanes) as j:
                values = row[j, e.lanes]
                for start, total in zip(starts, totals, strict=True):
                    gap = values - (self.centers + start)[j, e.lanes]
                    total.value = e.fma(gap, gap, total.value)
            for k, (c, total) in enumerate(zip(chosen, totals, strict=True)):
                distance = e.minimum(total.value.sum(), np.inf)
                squared[first + k] = e.where(c < self.n_clusters, distance, np.inf)

    def _normalise(self, row: Memory) -> None:
        """Scale a row to length 1; by its largest value first, so that no square overflows."""
        e = self.e
        largest, squares = Variable(e.full(0, e.lanes)), Variable(e.full(0, e.lanes))
        with e.loop(self.width, e.lanes) as j:
            largest.value = e.maximum(abs(row[j, e.lanes]), largest.value)
        shrink = 1 / largest.value.reduce(e.maximum)
        with e.loop(self.width, e.lanes) as j:
            values = row[j, e.lanes] * shrink
            squares.value = e.fma(values, values, squares.value)
        factor = shrink / e.intrinsic("sqrt", squares.value.sum())
        with e.loop(self.width, e.lanes) as j:
            row[j, e.lanes] *= factor
