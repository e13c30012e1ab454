"""Add weighted rows to their centres' sums.

Threads share out the centres, not the rows. So there is one table of sums however many threads
there are, and each centre gets its rows in the same order.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Value, Variable
from softmeans.backends.cpu.listing import set_bits
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.workspace import Scratch, read_settings

LONGEST_RUN = 256  # rows added in the working precision before the sum moves to float64


class SumSizes(NamedTuple):
    n_tiles: int
    n_lines: int
    width: int
    segment_tiles: int  # sorted by centre together
    task_clusters: int  # centres that a thread takes at once


class SumArguments(NamedTuple):
    framed: Any  # these three as in `plan.Arguments`
    pair_centers: Any
    pair_weights: Any
    sizes: Any
    counter: Any  # the next task
    table: Any  # of `table_layout`


@cache
def adder_for(dtype: str) -> Kernel:
    kinds = SumArguments(
        given(dtype), given("i4"), given(dtype), given("i8"), written("i8"), written("f8", 2)
    )
    return compile_kernel(("adder", dtype), dtype, kinds, lambda *given: _Adder(*given).emit())


class _Adder(Scratch):
    """Centres are numbered from the task's first, `low`."""

    def __init__(self, e: Emitter, arguments: SumArguments) -> None:
        super().__init__(e)
        self.arguments, self.sizes = arguments, read_settings(SumSizes, arguments.sizes.data)
        n_clusters = self.sizes.task_clusters
        self.starts, self.ends = (self.allocate(n_clusters, np.int64) for _ in range(2))
        self.masses, self.cutoffs = self.allocate(n_clusters, np.float64), self.allocate(n_clusters)
        room = self.sizes.segment_tiles * self.sizes.n_lines * TILE
        self.rows, self.weights = self.allocate(room, np.int32), self.allocate(room)

    def emit(self) -> Value:
        e, sizes, counter = self.e, self.sizes, self.arguments.counter.data
        n_clusters, table_width = self.arguments.table.shape
        with self.running():
            low = Variable(counter.fetch_add(sizes.task_clusters))
            with e.repeat(lambda: low.value < n_clusters):
                self.low = low.value
                self.count = e.minimum(n_clusters - self.low, sizes.task_clusters)
                with e.loop(sizes.n_tiles, sizes.segment_tiles) as first:
                    self._sort(first, e.minimum(first + sizes.segment_tiles, sizes.n_tiles))
                    with e.loop(self.count) as c:
                        self._add(c, (self.low + c) * table_width)
                low.value = counter.fetch_add(sizes.task_clusters)
        return self.failed

    def _pairs(self, first: Value, end: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Emit a loop over the row, centre and weight of the task's pairs in these tiles."""
        e, n_lines = self.e, self.sizes.n_lines
        centers, weights = self.arguments.pair_centers.data, self.arguments.pair_weights.data
        low, high = self.low.to(np.int32), (self.low + self.count).to(np.int32)
        with e.loop(end, start=first) as tile, e.loop(n_lines) as line:
            at = (tile * n_lines + line) * TILE
            own = (centers[at, TILE] >= low) & (centers[at, TILE] < high) & (weights[at, TILE] > 0)
            for i in set_bits(e, own.bit_mask()):
                yield tile * TILE + i, centers[at + i].to(np.int64) - self.low, weights[at + i]

    def _sort(self, first: Value, end: Value) -> None:
        """A counting sort by centre. The weights left out add up to a rounding of its mass."""
        e = self.e
        self.ends.clear(self.count)
        self.masses.clear(self.count)
        for _, c, weight in self._pairs(first, end):
            self.ends[c] += 1
            self.masses[c] += weight.to(np.float64)
        start = Variable(e.index(0))
        with e.loop(self.count) as c:
            count = self.ends[c]
            mean = self.masses[c] / e.maximum(count, 1).to(np.float64)
            self.cutoffs[c] = (mean * np.finfo(e.dtype).eps).to(e.dtype)
            self.starts[c] = self.ends[c] = start.value
            start.value += count
        for row, c, weight in self._pairs(first, end):
            at = self.ends[c]
            self.rows[at], self.weights[at] = row.to(np.int32), weight
            self.ends[c] = at + (weight >= self.cutoffs[c]).to(np.int64)

    def _add(self, c: Value, offset: Value) -> None:
        e, width, sums = self.e, self.sizes.width, self.arguments.table.data + offset
        end = self.ends[c]
        with e.loop(end, LONGEST_RUN, start=self.starts[c]) as start:
            for first, size in e.in_groups(width // e.lanes, 8):
                columns = [(first + k) * e.lanes for k in range(size)]
                totals = [Variable(e.full(0, e.lanes)) for _ in columns]
                with e.loop(e.minimum(start + LONGEST_RUN, end), start=start) as a:
                    row = self.arguments.framed.data + self.rows[a].to(np.int64) * width
                    for j, total in zip(columns, totals, strict=True):
                        total.value = e.fma(row[j, e.lanes], self.weights[a], total.value)
                for j, total in zip(columns, totals, strict=True):
                    sums[j, e.lanes] += total.value.to(np.float64)
        with e.when(self.masses[c] > 0):
            sums[width] += self.masses[c]
