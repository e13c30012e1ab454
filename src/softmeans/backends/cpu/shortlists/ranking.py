"""Collect candidate centres, and keep each row's nearest ones in order, with no branches."""

from collections.abc import Iterator

import numpy as np

from softmeans.backends.cpu.emitter import Value, Variable
from softmeans.backends.cpu.shortlists.plan import round_up
from softmeans.backends.cpu.workspace import Scratch
from softmeans.values import INVALID

AT_ONCE = 256  # candidates


def precedes(squared: Value, center: Value, other_squared: Value, other_center: Value) -> Value:
    """Whether a centre is nearer than another, or as near and has the lower number."""
    return (squared < other_squared) | (squared.equals(other_squared) & (center < other_center))


class Candidates:
    """A queue of (row, centre) pairs, held as masks with a bit for each of 64 centres."""

    def __init__(self, scratch: Scratch, most_masks: Value) -> None:
        self.e = e = scratch.e
        self._masks, self._rows, self._firsts = (
            scratch.allocate(most_masks + 1, np.int64) for _ in range(3)
        )
        self._n_masks, self.count = Variable(e.index(0)), Variable(e.index(0))
        self.rows, self.centers = scratch.allocate(AT_ONCE, "i8"), scratch.allocate(AT_ONCE, "i4")
        self.squared = scratch.allocate(AT_ONCE)

    def mark(self, row: Value, first_center: Value, chosen: Value) -> None:
        mask, at = chosen.bit_mask(), self._n_masks.value
        self._masks[at], self._rows[at], self._firsts[at] = mask, row, first_center
        self._n_masks.value += (~mask.equals(0)).to(np.int64)  # an empty mask is overwritten
        self.count.value += self.e.intrinsic("ctpop", mask)

    def take(self) -> Iterator[Value]:
        """Emit a loop that empties the queue into `rows` and `centers`, and gives their number."""
        e, at = self.e, Variable(self.e.index(0))
        with e.repeat(lambda: self.count.value > 0):
            count = e.minimum(self.count.value, AT_ONCE)
            with e.loop(count) as a:
                mask = self._masks[at.value]
                lowest = e.intrinsic("ctpop", (mask - 1) & ~mask)
                self.rows[a] = self._rows[at.value]
                self.centers[a] = (self._firsts[at.value] + lowest).to(np.int32)
                self._masks[at.value] = rest = mask & (mask - 1)
                at.value += rest.equals(0).to(np.int64)
            self.count.value -= count
            yield count
        self._n_masks.value = e.index(0)

    def interleaved(self, count: Value) -> Iterator[Value]:
        """Emit a loop over the pairs taken that keeps a row's apart, as each waits for the last."""
        step = (count + 7) // 8
        with self.e.loop(step) as first, self.e.loop(count, step, first) as a:
            yield a


class Ranking:
    """For each of some rows, the k nearest of the centres inserted, nearest first."""

    def __init__(self, scratch: Scratch, n_rows: int, k: Value) -> None:
        self.e, self._length = scratch.e, round_up(k, scratch.e.lanes)
        self._squared = scratch.allocate(n_rows * self._length)
        self._centers = scratch.allocate(n_rows * self._length, np.int32)

    def entry(self, row: Value, place: Value) -> tuple[Value, Value]:
        at = row * self._length + place
        return self._squared[at], self._centers[at]

    def clear(self, row: Value) -> None:
        e, start = self.e, row * self._length
        with e.loop(start + self._length, e.lanes, start) as at:
            self._squared[at] = e.full(np.inf, e.lanes)
            self._centers[at] = e.zeros(np.int32) + INVALID

    def insert(self, row: Value, squared: Value, center: Value) -> None:
        """Each place keeps its entry, takes the new one, or takes the one from the place before."""
        e, start, new = self.e, row * self._length, (squared, center)
        earlier = Variable(e.full(-np.inf, e.lanes)), Variable(e.zeros(np.int32))
        with e.loop(start + self._length, e.lanes, start) as at:
            old = self._squared[at, e.lanes], self._centers[at, e.lanes]
            shift = range(e.lanes - 1, 2 * e.lanes - 1)
            before = [last.value.pick(shift, own) for last, own in zip(earlier, old, strict=True)]
            stays, takes_new = precedes(*old, *new), precedes(before[0], before[1], *new)
            for k, line in enumerate((self._squared, self._centers)):
                line[at] = e.where(stays, old[k], e.where(takes_new, new[k], before[k]))
                earlier[k].value = old[k]
