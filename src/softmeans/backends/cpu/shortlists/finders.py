"""Ways to find the centres that each row of a tile sees."""

from abc import ABC, abstractmethod

import numpy as np

from softmeans.backends.cpu.emitter import Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.workspace import RowWorkspace


class Finder(ABC):
    """Emits the code that loads a tile, and fills `listed` and `pairs`."""

    def __init__(self, w: RowWorkspace) -> None:
        self.w = w

    @abstractmethod
    def find(self, n_sorted: Value) -> None:
        """The first `n_sorted` lines must hold the nearest centres, in order."""

    def pays(self) -> Value:
        """False once the thread has given up, and left this tile and the rest to another way."""
        return self.w.e.index(1) > 0

    def measured_pairs(self) -> Value | int:
        return 0


class Listed(Finder):
    """The centres on the row's list, or on its group's."""

    def __init__(self, w: RowWorkspace) -> None:
        super().__init__(w)
        self.squared = w.allocate(w.sizes.n_listed)

    def find(self, n_sorted: Value) -> None:
        w, e, k = self.w, self.w.e, self.w.sizes.n_listed
        with e.loop(w.count) as i:
            w.prefetch_row(i)
            w.load_row(i)
            centers = w.arguments.lists.data + self._list_of(w.start + i) * k
            w.measure(i, centers, k, self.squared)
            with e.loop(k) as a:
                w.listed[a * TILE + i], w.pairs[a * TILE + i] = centers[a], self.squared[a]
        with e.loop(TILE, e.lanes) as i, e.loop(n_sorted) as a:
            self._bring_forward(a, i)

    def _list_of(self, row: Value) -> Value:
        groups = self.w.arguments.groups
        grouped = groups.shape[0] > 0
        # Without groups the load is harmless, as it reads the first list instead.
        at = self.w.e.choose(grouped, groups.data + row, self.w.arguments.lists.data)
        return self.w.e.where(grouped, at[0].to(np.int64), row)

    def _bring_forward(self, a: Value, i: Value) -> None:
        """One step of a selection sort, for a vector of rows. Ties go to the lower centre."""
        w, e = self.w, self.w.e
        least = Variable(w.pairs[a * TILE + i, e.lanes])
        center = Variable(w.listed[a * TILE + i, e.lanes])
        with e.loop(w.sizes.n_listed, start=a + 1) as b:
            at = b * TILE + i
            squared, other = w.pairs[at, e.lanes], w.listed[at, e.lanes]
            swap = precedes(squared, other, least.value, center.value)
            w.pairs[at] = e.where(swap, least.value, squared)
            w.listed[at] = e.where(swap, center.value, other)
            least.value = e.where(swap, squared, least.value)
            center.value = e.where(swap, other, center.value)
        w.pairs[a * TILE + i], w.listed[a * TILE + i] = least.value, center.value


def precedes(squared: Value, center: Value, other_squared: Value, other_center: Value) -> Value:
    """Whether a centre is nearer than another, or as near and has the lower number."""
    return (squared < other_squared) | (squared.equals(other_squared) & (center < other_center))
