"""A hard fit of many clusters: a tree start, mended by swaps that shortlists price.

A swap moves the centre that is missed least into the cluster that gains most from a split.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from softmeans.backends.base import Partition, Shortlists
from softmeans.engine import Engine
from softmeans.solver.loop import negligible_share
from softmeans.solver.partitions import ALL, Labels, Partitioner, Which, among_all
from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import ward
from softmeans.solver.tree import some_rows, tree_start
from softmeans.values import Array, Floats, State

SETTLING_STEPS, SETTLING_TOL = 9, 1e-3
LAST_STEPS = 40
SPLIT_STEPS = 3
GAIN_FACTOR = 2  # a swap tends to gain more than estimated, as the other centres move too
MOST_ROUNDS, MOST_DEPTH, MOST_LISTINGS = 30, 6, 4
# As shares of J: the least that a round must promise, and gain, unless it has a clear swap.
LEAST_SAVING, LEAST_GAIN = 1e-3, 3e-3
# A swap is clear if it gains this many times what it loses, or what is usual for a cluster like it.
CLEAR = 4
NUDGE, PEEL = 0.02, 0.25  # along the line to a row: how far apart the halves start, and where
QUICK_ROWS_PER_CENTER = 128


def hard_fit(sample: Sample, blank: State, count: int, rng: Generator) -> State:
    """Return `count` centres: make rounds of swaps for as long as they lower J by much."""
    rows = Partitioner(sample.engine, blank)
    start = tree_start(sample, rows, blank, count, rng).leaves
    lists = rows.lists(start)
    best = _swapped(sample, rows, _settle(rows, start, lists), lists, rng, only_clear=False)
    return _finished(sample, rows, best.state, rng)


def refined(engine: Engine, rng: Generator, state: State) -> State | None:
    """Carry a sample's hard fit on to all rows in memory, if there can be a rounded copy."""
    rows = Partitioner(engine, state)
    if not rows.is_rounded:
        return None
    return _finished(Sample.whole(engine, on_host=False), rows, state, rng)


def _finished(sample: Sample, rows: Partitioner, state: State, rng: Generator) -> State:
    # Old lists keep a missed cluster's rows scattered. On new ones they gather, and a split shows.
    tol = negligible_share(len(state.centers), int(np.count_nonzero(sample.weights)))
    for _ in range(MOST_LISTINGS):
        lists = rows.lists(state)
        settled = rows.settle(state, Shortlists(lists), LAST_STEPS, tol, near=True)
        best = _swapped(sample, rows, settled, lists, rng, only_clear=True)
        state = best.state
        if best is settled:
            break
    return state


def _swapped(
    sample: Sample, rows: Partitioner, best: Partition, lists: Array, rng: Generator,
    only_clear: bool,
) -> Partition:  # fmt: skip
    """Return the partition after rounds of swaps, up to one that does not pay."""
    most = len(best.mass)
    for number in range(MOST_ROUNDS):
        swaps = _Round(sample, rows, best, most, rng)
        swaps.make(peel=number % 2 == 1 and not only_clear)
        pays = swaps.is_clear or (not only_clear and swaps.saving > LEAST_SAVING * best.objective)
        if pays:
            state = best.state.moved(swaps.centers)
            new = rows.renewed(state, lists, swaps.touched_rows())
            trial = _settle(rows, state, new)
            pays = trial.objective < best.objective * (1 - (0 if swaps.is_clear else LEAST_GAIN))
            if trial.objective < best.objective:
                best, lists = trial, new
            elif swaps.is_clear and swaps.made > 1:
                most, pays = swaps.made // 2, True
        if not pays and (number or only_clear):  # peeling always gets its turn
            break
    return best


def quick_fit(sample: Sample, blank: State, count: int, rng: Generator) -> State:
    """Return `count` centres from the tree, and steps over one set of lists."""
    rows = Partitioner(sample.engine, blank)
    tree = tree_start(sample, rows, blank, count, rng)
    which = some_rows(sample, QUICK_ROWS_PER_CENTER * count, rng)
    among = Shortlists(rows.rough_lists(tree, which))
    return rows.settle(tree.leaves, among, SETTLING_STEPS, SETTLING_TOL, which).state


def _settle(rows: Partitioner, state: State, lists: Array) -> Partition:
    return rows.settle(state, Shortlists(lists), SETTLING_STEPS, SETTLING_TOL, near=True)


class _Round:
    """Swaps that do not disturb each other. A cluster that clearly held several is split again."""

    def __init__(
        self, sample: Sample, rows: Partitioner, at: Partition, most: int, rng: Generator
    ) -> None:
        assert at.near
        self._sample, self._rows, self._state, self._rng = sample, rows, at.state, rng
        self._weights, self._most = sample.weights * at.state.frame.weight_scale, most
        self.centers, count = at.state.centers.copy(), len(at.state.centers)
        self.made, self.saving, self.is_clear = 0, 0.0, False
        self._usual_share: float | None = None

        self._labels = at.near.centers[:, 0].clip(0)  # a row of weight 0 may have no centre
        self._own, other = (np.where(self._weights > 0, d, 0) for d in at.near.squared.T)
        losses = np.bincount(self._labels, self._weights * (other - self._own), count)
        heirs = np.arange(count)  # who takes over some of a centre's rows, and so must stay
        heirs[self._labels] = at.near.centers[:, 1]
        self._losses, self._heirs = losses.clip(0).tolist(), heirs.tolist()
        self._leaving = np.argsort(-losses).tolist()  # the next is the last
        self._moved, self._split, self._staying = set[int](), set[int](), set[int]()

    def make(self, peel: bool) -> None:
        """Try to split every cluster. With `peel`, the first try is to part off its far rows."""
        clusters, labels, own = np.arange(len(self.centers)), self._labels, self._own
        which: Which = ALL
        for _ in range(MOST_DEPTH):
            parts = self._halves(clusters, which, labels, own, peel)
            costs: Array = np.bincount(labels, self._weights[which] * own, len(clusters))
            sizes = np.bincount(labels, self._weights[which] > 0, len(clusters)).clip(1)
            # Even pure noise gains from a split, in proportion to this (Marchenko and Pastur 1967).
            by_chance = costs * (sizes**-0.5 + self.centers.shape[1] ** -0.5) ** 2
            again = self._swap(clusters, parts, by_chance)
            if not again:
                return
            assert parts.near
            places = np.full(2 * len(clusters), -1, np.int32)
            places[list(again)] = np.arange(len(again))
            labels = places[parts.near.centers[:, 0].clip(0)]
            kept = np.flatnonzero((labels >= 0) & (self._weights[which] > 0))
            clusters, labels = np.array(list(again.values())), labels[kept]
            own, peel = parts.near.squared[kept, 0], not peel
            which = among_all(which, kept)

    def touched_rows(self) -> NDArray[np.bool_]:
        """Flag the rows whose centre has moved."""
        touched = np.zeros(len(self.centers), bool)
        touched[list(self._moved | self._split)] = True
        return touched[self._labels]

    def _halves(
        self, clusters: NDArray[np.intp], which: Which, labels: Labels, own: Floats, peel: bool
    ) -> Partition:
        """Cut each cluster across the line to its farthest row, or to one drawn by distance."""
        state, count, centers = self._state, len(clusters), self.centers[clusters]
        keys = own if peel else self._weights[which] * own / self._rng.exponential(size=len(own))
        ends = _greatest(keys, labels, count)
        line = self._sample.as_centers(state, among_all(which, ends))
        line -= centers
        cut, halves = PEEL * peel, np.empty((2, *centers.shape))
        np.multiply.outer([cut - NUDGE, cut + NUDGE], line, out=halves)
        halves += centers
        split = state.moved(state.geometry.normalize(halves.reshape(2 * count, -1)))
        among = Shortlists(np.arange(2 * count, dtype=np.int32).reshape(2, count).T.copy(), labels)
        return self._rows.settle(split, among, SPLIT_STEPS, which=which, near=True)

    def _swap(
        self, clusters: NDArray[np.intp], parts: Partition, by_chance: Floats
    ) -> dict[int, int]:
        """Pair the best splits with the least losses. Return the clear ones' {part: centre}."""
        count, again = len(clusters), dict[int, int]()
        halves, masses = parts.state.centers.reshape(2, count, -1), parts.mass.reshape(2, count)
        gains = ward(masses[0], masses[1], self._state.geometry.squared_distance(*halves))
        left = set[int]()
        if self._usual_share is None:
            self._usual_share = float(np.median(gains / (by_chance + 1e-300)))
        is_two = gains > CLEAR * self._usual_share * by_chance
        for k in np.argsort(-gains).tolist():
            wide, gain = int(clusters[k]), float(gains[k])
            if wide in left:
                continue
            leaving = self._next_to_leave(wide)
            if leaving is None or self.made == self._most:
                break
            if GAIN_FACTOR * gain <= (loss := self._losses[leaving]):
                break
            self.centers[[wide, leaving]] = halves[:, k]
            left.add(leaving)
            self._moved.add(leaving)
            self._split |= {wide, leaving}
            self._staying |= {wide, leaving, self._heirs[leaving]}
            self.made, self.saving = self.made + 1, self.saving + GAIN_FACTOR * gain - loss
            if gain > (loss if is_two[k] else CLEAR * loss) and masses[:, k].all():
                again |= {k: wide, count + k: leaving}
        self.is_clear |= bool(again)
        return again

    def _next_to_leave(self, wide: int) -> int | None:
        while self._leaving:
            center = self._leaving[-1]
            if not (
                center == wide or center in self._staying or self._heirs[center] in self._moved
            ):
                return int(center)
            self._leaving.pop()
        return None


def _greatest(keys: Floats, labels: Labels, count: int) -> NDArray[np.intp]:
    """Return each cluster's row of the greatest key; row 0 if it has none."""
    greatest, rows = np.zeros(count, keys.dtype), np.zeros(count, np.intp)
    np.maximum.at(greatest, labels, keys)
    found = np.flatnonzero(keys == greatest[labels])
    rows[labels[found]] = found
    return rows
