"""A thread's tile of rows, each lying along the vectors, and their distances in full precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.loading import load_row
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
        frame = self.origin, self.scale, self.variant.unit_rows
        load_row(self.e, self.arguments.rows, self.start + i, *frame, self.row(i))

    def prefetch_in_steps(self, n_steps: Value) -> Callable[[], None]:
        """Return what to call `n_steps` times, to fetch the thread's next tile bit by bit.

        Memory then works while the processor does; asking for it all at once would stall both.
        """
        e, rows = self.e, self.arguments.rows
        step = (rows.strides[0] * TILE + (n_steps - 1)) // n_steps
        packed = rows.strides[0].equals(self.n_features * rows.data.dtype.itemsize)
        in_steps, at = packed & (step <= CACHE_LINE), Variable(self.next_start * rows.strides[0])
        with e.when(~in_steps), e.loop(TILE) as i:
            ahead = self.prefetch_with_row(i)
            with e.loop(self.n_features, CACHE_LINE // ahead.dtype.itemsize) as j:
                (ahead + j).prefetch()
        step = e.where(in_steps, step, 0)

        def prefetch() -> None:
            (rows.data.view(np.uint8) + at.value).prefetch()
            at.value += step

        return prefetch

    def prefetch_with_row(self, i: Value) -> Memory:
        """Return the next tile's row i, to prefetch. If rows lie by columns, prefetch a 64th."""
        e, rows = self.e, self.arguments.rows
        size, (row_step, column_step) = rows.data.dtype.itemsize, rows.strides
        first = rows.data.view(np.uint8) + self.next_start * row_step
        with e.when(row_step.equals(size)), e.loop(self.n_features, TILE, start=i) as j:
            for offset in range(0, TILE * size, CACHE_LINE):
                (first + (j * column_step + offset)).prefetch()
        return (first + i * row_step).view(rows.data.dtype)

    def is_center(self, number: Value) -> Value:
        return number.to(np.int64) < self.n_clusters  # −1 is widened to 2³² − 1

    def measure(
        self, row_of: Callable[[Value], Memory], centers: Memory, count: Value, squared: Memory,
        ahead: Memory | None = None,
    ) -> None:  # fmt: skip
        """Write the distances of `count` pairs, with infinity for NaN and for no centre."""
        e, first = self.e, Variable(self.e.index(0))
        for size in 2 * e.group, e.group, *[2] * (e.group > 2), 1:
            with e.repeat(lambda size=size: first.value + size <= count):  # type: ignore[misc]
                places = [first.value + k for k in range(size)]
                numbers = (centers[a].to(np.int64) for a in places)
                chosen = [
                    self.centers + e.minimum(c, self.n_clusters - 1) * self.width for c in numbers
                ]
                rows, totals = (
                    list(map(row_of, places)),
                    [Variable(e.full(0, e.lanes)) for _ in places],
                )
                with e.loop(self.width, e.lanes) as j:
                    if ahead:
                        (ahead + j).prefetch()
                    for row, center, total in zip(rows, chosen, totals, strict=True):
                        gap = row[j, e.lanes] - center[j, e.lanes]
                        total.value = e.fma(gap, gap, total.value)
                found = e.minimum(e.sums([total.value for total in totals]), np.inf)
                squared[first.value] = e.where(
                    self.is_center(centers[first.value, size]), found, np.inf
                )
                first.value += size
