"""Ways to find the centres that each row of a tile sees."""

from abc import ABC, abstractmethod

import numpy as np

from softmeans.backends.cpu.emitter import Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.ranking import precedes
from softmeans.backends.cpu.shortlists.workspace import RowWorkspace
from softmeans.values import INVALID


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
        self.centers = w.allocate(TILE * w.sizes.n_listed, np.int32)
        self.counts = w.allocate(TILE, np.int64)
        self.squared = w.allocate(w.sizes.n_listed)

    def find(self, n_sorted: Value) -> None:
        w, e, k = self.w, self.w.e, self.w.sizes.n_listed
        with e.loop(k) as a:
            w.pairs[a * TILE] = e.full(np.inf, TILE)
            w.listed[a * TILE] = e.full(e.index(INVALID).to(np.int32), TILE)
        with e.loop(w.count) as i:
            self._read_list(i)
        with e.loop(w.count) as i:
            w.load_row(i)
            row, centers, count = w.row(i), self.centers + i * k, self.counts[i]
            w.measure(lambda _: row, centers, count, self.squared, w.prefetch_with_row(i))
            with e.loop(count) as a:
                w.listed[a * TILE + i], w.pairs[a * TILE + i] = centers[a], self.squared[a]
        with e.loop(TILE, e.lanes) as i, e.loop(n_sorted) as a:
            self._bring_forward(a, i)

    def _read_list(self, i: Value) -> None:
        """Copy row i's list without its empty entries, which then cost nothing."""
        w, k, count = self.w, self.w.sizes.n_listed, Variable(self.w.e.index(0))
        given = w.arguments.lists.data + self._list_of(w.start + i) * k
        with w.e.loop(k) as a:
            self.centers[i * k + count.value] = center = given[a]
            count.value += w.is_center(center).to(np.int64)
        self.counts[i] = count.value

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
