"""The passes that a fit makes over an engine's rows, and the distances among centres."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.base import Neighbors
from softmeans.data.rows import HOST, Rows
from softmeans.engine import Engine
from softmeans.models.base import for_centers
from softmeans.solver.reductions import least
from softmeans.solver.survey import TooFewRows
from softmeans.values import Array, Block, Floats, State, Stats

HEAD_SHARE = 16  # the change in memberships is first measured on a sixteenth of a block
PANEL_VALUES = 2**18
FOLDED_VALUES = 2**16
FEW_CENTERS, WIDE = 32, 2**14  # columns
MOST_DIRECT_VALUES = 20_000  # of C × C × D; up to it NumPy is faster than calling a kernel


Sweep = Callable[[State], Stats]


def sweep(engine: Engine, state: State) -> Stats:
    """Return a model's sums over all of an engine's rows."""
    return engine.total(partial(_sweep, state))


def _sweep(state: State, backend: Backend, block: Block) -> Stats:
    return backend.sweep(block, state)


def labelling_sweep(engine: Engine, state: State) -> Stats:
    """As `sweep`, on rows in memory. If it finds their labels on the way, the engine keeps them.

    They are numbered as a fit's result will be, since of two centres as near the first wins.
    """
    labelled = getattr(engine.backend, "labelled_sweep", None)
    if labelled is None or state.m > 1:
        return sweep(engine, state)
    order = sorted_order(state)
    stats, labels = labelled(engine.block, state := state.selected(order))
    engine.labelled = None if labels is None else (state, labels)
    back = order.argsort()
    return Stats(stats.sums[back], stats.mass[back], stats.objective)


def known_labels(engine: Engine, state: State) -> Array | None:
    """Take the labels that `labelling_sweep` left, if it was made with this model."""
    if engine.labelled is None:
        return None
    (swept, labels), engine.labelled = engine.labelled, None
    is_same = swept.frame is state.frame and swept.noise == state.noise
    before, now = (each.centers.astype(state.frame.dtype) for each in (swept, state))
    return labels if is_same and np.array_equal(before, now) else None


def sorted_order(state: State) -> NDArray[np.intp]:
    """Return the clusters' numbers by their centres' coordinates, after any fixed ones."""
    # As `lexsort` would, which takes 3 kB per column: these bytes sort as the floats do.
    bits = np.add(state.centers, 0.0, order="C").view(np.int64)
    keys = (bits ^ (bits >> 63 | np.int64(-(2**63)))).astype(">i8").view(f"V{bits[0].nbytes}")
    k, order = state.n_fixed, np.arange(len(keys))
    order[k:] = k + keys.ravel()[k:].argsort(kind="stable")
    return order


def stepped(sweep: Sweep, state: State, count: int) -> State:
    """Return the model after so many of Bezdek's steps. An empty cluster stays where it is."""
    for _ in range(count):
        state = state.geometry.update(state, sweep(state))[0]
    return state


def memberships_agree(engine: Engine, before: State, after: State, tol: float) -> bool:
    """Whether the change's Frobenius norm is below `tol`, a row counting by its weight."""
    return tol > 0 and engine.total(partial(_squared_change, before, after, tol**2)) < tol**2


def _squared_change(
    before: State, after: State, enough: float, backend: Backend, block: Block
) -> float:
    def of_piece(piece: Block) -> float:
        change = backend.assign(piece, after, "memberships")
        change -= backend.assign(piece, before, "memberships")
        if backend.xp is not np:  # CuPy's einsum makes a matrix product of each dot product
            change *= change
            if piece.weights is None:
                return float(change.sum())
            return float(backend.xp.nansum(change * piece.weights[:, None]))
        if piece.weights is None:
            return float(np.einsum("ij,ij->", change, change))
        return float(np.nansum(np.einsum("ij,ij->i", change, change) * piece.weights))

    row_bytes = len(after.centers) * after.frame.dtype.itemsize
    # Until the last few iterations, the first rows alone change by `enough`.
    if len(block) >= HEAD_SHARE * 1024:
        change = backend.total(of_piece, block.part(0, len(block) // HEAD_SHARE), row_bytes)
        if change >= enough:
            return change
    return backend.total(of_piece, block, row_bytes)


def mean_costs(engine: Engine, state: State) -> Floats:
    """Return each cluster's mean squared distance, (C,): Σ w u^m d / Σ w u^m."""
    costs, masses = engine.total(partial(_costs_and_masses, state))
    return costs / masses


def compactness(engine: Engine, state: State) -> float:
    """Return Σ w u^m d, as the frame counts it, with the rule's weights for u^m."""
    costs = engine.total(partial(_costs_and_masses, state))[0]
    return float(costs.sum()) * state.frame.weight_scale


def _costs_and_masses(state: State, backend: Backend, block: Block) -> Floats:
    def of_piece(piece: Block) -> Floats:
        memberships = backend.assign(piece, state, "memberships").astype(np.float64)
        weights = state.rule.weights(memberships, state)
        if state.missing:
            weights *= 1 - Rows(piece.rows, backend).missing().mean(axis=1, keepdims=True)
        if piece.weights is not None:
            weights *= piece.weights[:, None]
        costs = weights * backend.assign(piece, state, "squared")
        return np.array([column_sums(x, backend) for x in (costs, weights)])

    return backend.total(of_piece, block, 16 * len(state.centers))


def column_sums(values: Array, backend: Backend) -> Floats:
    """Return the sum of each column of a contiguous array, NaN aside, on the host."""
    xp, fold = backend.xp, -(-FOLDED_VALUES // values.shape[1])
    if xp is not np and len(values) > fold:
        # CuPy gives a reduction as many threads as it has results, so first make many results.
        whole = len(values) // fold * fold
        folded = xp.nansum(values[:whole].reshape(whole // fold, -1), axis=0).reshape(fold, -1)
        values = xp.concatenate([folded, values[whole:]])
    return np.nansum(backend.to_host(values), axis=0)


def separation(state: State) -> float:
    """Return the least squared distance between two centres."""
    if len(state.centers) ** 2 <= PANEL_VALUES:
        return least(center_distances(state))
    if HOST.takes_shortlists(state):
        return float(neighbors(state, 2).squared[:, 1].min())
    return min(least(center_distances(state, panel)) for panel in panels(state))


def neighbors(state: State, k: int) -> Neighbors:
    """Return each centre's k nearest centres, itself among them, if the model takes shortlists."""
    return HOST.nearest_centers(*_centers_as_rows(state, slice(None)), k)


def panels(state: State) -> list[slice]:
    """Cut the centres into runs whose distances to all centres take little memory."""
    count = len(state.centers)
    size = max(PANEL_VALUES // count, 64)
    return [slice(start, start + size) for start in range(0, count, size)]


def center_distances(state: State, panel: slice = slice(0, None)) -> Floats:
    """Return the squared distances from a run of centres to all; infinity from one to itself."""
    centers = state.centers
    if not state.geometry.arrays and centers.size * len(centers) < MOST_DIRECT_VALUES:
        squared = state.geometry.squared_distance(centers[panel, None], centers)
    elif not state.geometry.arrays and len(centers) <= FEW_CENTERS and centers.shape[1] > WIDE:
        squared = np.zeros((len(centers),) * 2)  # the kernel would hold a whole tile of such rows
        for i, j in combinations(range(len(centers)), 2):
            squared[i, j] = squared[j, i] = state.geometry.squared_distance(centers[i], centers[j])
        squared = squared[panel]
    else:
        squared = HOST.assign(*_centers_as_rows(state, panel), "squared")
    squared.flat[panel.start :: len(centers) + 1] = np.inf
    return squared


def _centers_as_rows(state: State, panel: slice) -> tuple[Block, State]:
    d = state.centers.shape[1]
    frame = replace(state.frame, origin=np.zeros(d), scale=np.ones(d))
    inside = replace(for_centers(state), frame=frame)
    return Block(state.centers[panel].astype(state.frame.dtype)), inside


def relocate(engine: Engine, state: State, lost: NDArray[np.bool_]) -> State:
    """Move the `lost` centres, or as many as can be, onto the rows farthest from any centre."""
    farthest = engine.total(partial(_farthest, state, int(lost.sum())))
    rounding = (8 * np.finfo(state.frame.dtype).eps) ** 2 if state.geometry.normalizes else 0
    points = farthest.points[farthest.distances > rounding]
    if not len(points):
        raise TooFewRows(int((~lost).sum()), len(lost), "rows that this metric tells apart")
    centers = state.centers.copy()
    centers[np.flatnonzero(lost)[: len(points)]] = state.as_centers(points)
    return state.moved(centers)


@dataclass(frozen=True)
class _Farthest:
    """At most `count` rows, farthest first, no two at the same distance and so none repeated."""

    count: int
    distances: Floats
    points: NDArray[Any]

    def __add__(self, other: "_Farthest") -> "_Farthest":
        distances = np.concatenate([self.distances, other.distances])
        chosen = np.unique(distances, return_index=True)[1][::-1][: self.count]
        points = np.concatenate([self.points, other.points])
        return _Farthest(self.count, distances[chosen], points[chosen])


def _farthest(state: State, count: int, backend: Backend, block: Block) -> _Farthest:
    def of_piece(piece: Block) -> _Farthest:
        nearest = backend.assign(piece, state, "nearest")
        if piece.weights is not None:
            nearest = backend.xp.where(piece.weights > 0, nearest, 0)
        distances, first = (
            x[::-1][:count].copy() for x in backend.xp.unique(nearest, return_index=True)
        )
        points = Rows(piece.rows, backend).select(first).dense()
        return _Farthest(count, backend.to_host(distances), points)

    return backend.total(of_piece, block, 32)
