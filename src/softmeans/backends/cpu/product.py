"""Σ_i a[p, i] b[q, i] over the rows of two tiles, added up from tile to tile.

Lines of `a` are transposed a register's worth at a time, so that p runs along the vectors. Lines
that do not fill a register stay as they are, with a sum per lane. Nothing is lost to padding.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from softmeans.backends.cpu.emitter import Memory, Operand, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.tiles import untile
from softmeans.backends.cpu.workspace import CACHE_LINE, PADDING, Workspace


class Product:
    """`slots` running products of `n_across` by `n_other` lines; `whole` are transposed.

    Of a `symmetric` product, the panels above the diagonal are not computed but mirrored.
    """

    def __init__(
        self,
        w: Workspace,
        n_across: Value,
        n_other: Value,
        whole: Value,
        slots: Operand = 1,
        symmetric: bool = False,
    ) -> None:
        self.e = e = w.e
        self.n_across, self.n_other, self.whole = n_across, n_other, whole
        self.n_by_lane = e.maximum(n_across - whole, 0)
        self.lane_start = whole * (n_other + PADDING)
        self.slot_size = self.lane_start + self.n_by_lane * n_other * e.lanes
        self.slots, self.symmetric = slots, symmetric
        self.sums = w.allocate(self.slot_size * slots)
        self.panel = w.allocate(TILE * e.strip)

    def clear(self) -> None:
        self.sums.clear(self.slot_size * self.slots)

    def add(self, a: Memory, b: Memory, slot: Operand = 0) -> None:
        e, sums = self.e, self.sums + self.slot_size * slot
        for first, vectors in self._panels(a):
            size = 8 if vectors == 1 else e.group if vectors == 4 else 4
            lanes = vectors * e.lanes
            with e.loop(self.n_other, size, start=first if self.symmetric else 0) as q:
                totals = [Variable(e.full(0, lanes)) for _ in range(size)]
                if vectors == 4:  # so many sums may not fit in the cache
                    for k, at in product(
                        range(size), range(0, lanes, CACHE_LINE // e.dtype.itemsize)
                    ):
                        (sums + ((q + k) * self.whole + first + at)).prefetch()
                with e.loop(TILE, 2) as pair:
                    for i in pair, pair + 1:
                        row = self.panel[i * lanes, lanes]
                        for k, total in enumerate(totals):
                            total.value = e.fma(row, b[(q + k) * TILE + i], total.value)
                for k, total in enumerate(totals):
                    sums[(q + k) * self.whole + first, lanes] += total.value
        self._add_by_lane(a + self.whole * TILE, b, sums + self.lane_start)

    def add_listed(self, a: Memory, b: Memory, listed: Memory, count: Value) -> None:
        """Add only the `count` entries of b whose offsets are listed. All of `a` is transposed."""
        e = self.e
        for first, vectors in self._panels(a):
            lanes = vectors * e.lanes
            with e.loop(count) as k:
                offset = listed[k]
                row = self.panel[(offset & (TILE - 1)) * lanes, lanes]
                at = offset // TILE * self.whole + first
                self.sums[at] = e.fma(row, b[offset], self.sums[at, lanes])

    def flush(self, out: Memory, p_step: Operand, q_step: Operand, slot: Operand = 0) -> None:
        """Write the sums to float64 out[p * p_step + q * q_step]."""
        e, sums = self.e, self.sums + self.slot_size * slot
        by_lane = sums + self.lane_start
        with e.loop(self.n_other) as q:
            line = out + q * q_step
            with e.loop(e.minimum(self.whole, self.n_across)) as p:
                at = q * self.whole + p
                at = e.where(q < p, p * self.whole + q, at) if self.symmetric else at
                line[p * p_step] = sums[at].to(np.float64)
            with e.loop(self.n_by_lane) as p:
                lanes = by_lane[(p * self.n_other + q) * e.lanes, e.lanes]
                line[(self.whole + p) * p_step] = lanes.sum().to(np.float64)

    def _panels(self, a: Memory) -> Iterator[tuple[Value, int]]:
        """Emit loops that fill `panel` with four, two or one vectors per row, from a first line."""
        e, first = self.e, Variable(self.e.index(0))
        for vectors in 4, 2, 1:
            lanes = vectors * e.lanes
            with e.repeat(lambda lanes=lanes: first.value + lanes <= self.whole):  # type: ignore[misc]
                with e.loop(lanes, e.lanes) as p:
                    untile(e, a + (first.value + p) * TILE, self.panel + p, lanes)
                yield first.value, vectors
                first.value += lanes

    def _add_by_lane(self, a: Memory, b: Memory, sums: Memory) -> None:
        e = self.e
        for first, size in e.in_groups(self.n_by_lane, e.group):
            with e.loop(TILE, e.strip) as i:
                held = [a[(first + k) * TILE + i, e.strip].split(e.lanes) for k in range(size)]
                with e.loop(self.n_other) as q:
                    others = b[q * TILE + i, e.strip].split(e.lanes)
                    for k, parts in enumerate(held):
                        at = ((first + k) * self.n_other + q) * e.lanes
                        total = sums[at, e.lanes]
                        for part, other in zip(parts, others, strict=True):
                            total = e.fma(part, other, total)
                        sums[at] = total
