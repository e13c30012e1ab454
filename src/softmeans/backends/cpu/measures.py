"""Ways to find the squared distances from a tile of rows to every centre."""

from abc import ABC, abstractmethod

import numpy as np

from softmeans.backends.cpu import tiles
from softmeans.backends.cpu.emitter import Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.workspace import Workspace


class Measure(ABC):
    """Emits the code that loads a tile, and fills `Workspace.pairs` and `Workspace.nearest`.

    A row with no finite distance has a `nearest` of infinity.
    """

    def __init__(self, w: Workspace) -> None:
        self.w = w

    def start_chunk(self) -> None:  # noqa: B027
        """Forget what earlier chunks showed, since threads take them in no fixed order."""

    def has_waiting_rows(self) -> Value:
        """Whether rows of this chunk were put off, and need a tile of their own."""
        return self.w.e.index(0) > 0

    def next_tile(self, start: Value, count: Value) -> Value | int:
        """Measure `count` rows from `start`. Return how far `start` moves on."""
        tiles.load(self.w, start, count)
        self.measure()
        return TILE

    @abstractmethod
    def measure(self) -> None:
        """Measure the tile in `Workspace.columns`."""

    def record(self, first: Value, i: Value, distances: list[Value]) -> None:
        """Keep the distances of the strip at row i to the centres from `first` on."""
        w = self.w
        nearest = w.nearest[i, w.e.strip]
        for k, distance in enumerate(distances):
            w.pairs[(first + k) * TILE + i] = distance
            nearest = w.e.minimum(distance, nearest)
        w.nearest[i] = nearest


class Differences(Measure):
    """Sums of squared or absolute differences, which cannot cancel as dot products can.

    On processors with separate adders the subtraction runs beside the multiply-add, at no cost.
    """

    def measure(self) -> None:
        self.add_features(self.w.e.index(0), self.w.n_features)

    def add_features(self, low: Value, high: Value) -> None:
        """Measure over features low to high − 1, going on from the sums in `pairs` if low > 0."""
        w, e = self.w, self.w.e
        w.nearest[0] = e.full(np.inf, TILE)
        for first, size in e.in_groups(w.n_clusters, e.group):
            centers = [w.centers + (first + k) * w.n_features for k in range(size)]
            with e.loop(TILE, e.strip) as i:
                totals = [Variable(e.full(0, e.strip)) for _ in centers]
                with e.when(low > 0):
                    for k, total in enumerate(totals):
                        total.value = w.pairs[(first + k) * TILE + i, e.strip]
                with e.loop(high, start=low) as j:
                    values = w.columns[j * TILE + i, e.strip]
                    for center, total in zip(centers, totals, strict=True):
                        gap = values - center[j]
                        if w.variant.missing:
                            present = w.columns[(w.n_features + j) * TILE + i, e.strip]
                            gap = e.where(present > 0, gap, 0)
                        total.value = self._add_term(gap, total.value)
                sums = [total.value for total in totals]
                if w.variant.missing:
                    stretch = 1 / e.maximum(w.present[i, e.strip], np.finfo(e.dtype).eps)
                    sums = [total * stretch for total in sums]
                if w.variant.norm == 1:
                    sums = [total * total for total in sums]
                self.record(first, i, sums)

    def _add_term(self, gap: Value, total: Value) -> Value:
        w = self.w
        if w.variant.norm == 1:
            return w.e.fma(abs(gap), w.reals.one, total)  # leaves the adders to the differences
        return w.e.fma(gap, gap, total)


class Whitened(Measure):
    """|W (x − v)|², with a lower triangular W for each centre."""

    def measure(self) -> None:
        w, e, d = self.w, self.w.e, self.w.n_features
        w.nearest[0] = e.full(np.inf, TILE)
        with e.loop(w.n_clusters) as c:
            subtract_center(w, c)
            with e.loop(TILE, e.strip) as i:
                distance = Variable(e.full(0, e.strip))
                for first, size in e.in_groups(d, e.group):
                    axes = [w.whiteners + (c * d + first + k) * d for k in range(size)]
                    lengths = [Variable(e.full(0, e.strip)) for _ in axes]
                    with e.loop(first + size) as j:  # the rest of a triangular row is zero
                        gap = w.gaps[j * TILE + i, e.strip]
                        for axis, length in zip(axes, lengths, strict=True):
                            length.value = e.fma(gap, axis[j], length.value)
                    for length in lengths:
                        distance.value = e.fma(length.value, length.value, distance.value)
                self.record(c, i, [distance.value])


def subtract_center(w: Workspace, c: Value) -> None:
    """Fill `gaps` with the rows minus centre c."""
    with w.e.loop(w.n_features) as j:
        w.gaps[j * TILE] = w.columns[j * TILE, TILE] - w.centers[c * w.n_features + j]
