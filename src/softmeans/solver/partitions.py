"""Steps of k-means in which each row sees only a few centres: all that a start for many needs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.base import Neighbors, Partition, ShortlistBackend, Shortlists
from softmeans.backends.dispatch import from_device
from softmeans.engine import Engine
from softmeans.solver import passes
from softmeans.solver.shortlists import HARD_LENGTH, listing
from softmeans.values import Array, Block, State

Which = slice | NDArray[np.intp]  # `ALL`, or some rows' numbers in rising order
ALL = slice(None)
Labels = NDArray[np.int32]
# A centre has DEGREE × √C neighbours, which help if they are this many times fewer than C.
DEGREE, LEAST_SAVING = 2, 4
MOST_RELISTED = 1 / 3  # of the rows; with more, copying them out saves too little


class Tree(NamedTuple):
    """Centres in two levels."""

    top: State
    leaves: State
    branches: Labels  # a list of leaves for each centre of `top`


class Partitioner:
    """An engine's rows in memory. The steps run on a rounded copy if the backend can make one."""

    def __init__(self, engine: Engine, blank: State) -> None:
        self._engine = engine
        rounds = getattr(engine.backend, "rounded", None)
        self._rounded: Any = None if rounds is None else rounds(engine.block, blank)

    @property
    def is_rounded(self) -> bool:
        return self._rounded is not None

    def settle(
        self, state: State, among: Shortlists, most_steps: int, tol: float = 0.0,
        which: Which = ALL, near: bool = False,
    ) -> Partition:  # fmt: skip
        """Take steps on some rows, until one lowers J by under `tol` J. `among` is for those."""
        if self._rounded is not None:
            found: Partition | None = self._rounded.settle(state, among, most_steps, tol, which)
            if found is not None:
                return found
            self._rounded = None

        def steps(backend: Backend, block: Block) -> Partition:
            seen = among._replace(centers=_usable(among.centers, backend))
            some = _selected(block, which, backend)
            return _lloyd(listing(backend), some, state, seen, most_steps, tol, near)

        return self._engine.total(steps)

    def lists(self, state: State, which: Which = ALL) -> Array:
        """Return the nearest centres of each of some rows."""
        length = min(HARD_LENGTH, len(state.centers))

        def task(backend: Backend, block: Block) -> Array:
            some = _selected(block, which, backend)
            return listing(backend).nearest_centers(some, state, length, exact=False).centers

        return self._engine.total(task)

    def rough_lists(self, tree: Tree, which: Which) -> Array:
        """As `lists`, but a row need only see the neighbours of the leaf that the tree leads it to.

        On wide rows that misses too many near centres to price swaps by.
        """
        count = len(tree.leaves.centers)
        degree = -(-DEGREE * math.isqrt(count) // HARD_LENGTH) * HARD_LENGTH
        if self._rounded is None or LEAST_SAVING * degree > count:
            return self.lists(tree.leaves, which)
        labels = np.zeros(len(self._engine.block), np.int32)[which]
        for state, seen in (tree.top, every_center(tree.top)), (tree.leaves, tree.branches):
            found = self._rounded.nearest(state, Shortlists(seen, labels), 2, which)
            labels = found[:, 0].clip(0)  # a group may have no leaves
        among = Shortlists(passes.neighbors(tree.leaves, degree).centers, labels)
        return self._rounded.nearest(tree.leaves, among, HARD_LENGTH, which)

    def renewed(self, state: State, old: Array, stale: NDArray[Any]) -> Array:
        """Return lists for all rows. Those not flagged `stale` may keep their `old` ones."""
        if not isinstance(old, np.ndarray) or stale.mean() > MOST_RELISTED:
            return self.lists(state)
        lists, indices = old.copy(), np.flatnonzero(stale)
        lists[indices] = self.lists(state, indices)
        return lists


def every_center(state: State) -> Labels:
    """Return the list of one group that sees all centres."""
    return np.arange(len(state.centers), dtype=np.int32)[None]


def among_all(which: Which, places: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the numbers of the rows at these places in a selection."""
    return places if isinstance(which, slice) else which[places]


def _usable(lists: Array, backend: Backend) -> Array:
    return from_device(lists) if backend.xp is np else lists  # it may have taken over from a GPU


def _selected(block: Block, which: Which, backend: Backend) -> Block:
    if which is ALL:
        return block
    with backend.working():
        weights = None if block.weights is None else block.weights[which].copy()
        return Block(block.rows[which], weights)


def _lloyd(
    backend: ShortlistBackend, block: Block, state: State, among: Shortlists, most_steps: int,
    tol: float, near: bool,
) -> Partition:  # fmt: skip
    objective = np.inf
    for _ in range(most_steps):
        stats, two = backend.listed_sweep(block, state, among, keep=2 * near)
        before, objective = objective, stats.objective
        state = state.geometry.update(state, stats)[0]
        if before - objective <= tol * objective:
            break
    found = Neighbors(*map(backend.to_host, two)) if near else None
    return Partition(state, stats.mass[:, 0], objective, found)
