"""The passes that the loop makes over a source."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu import CpuBackend
from softmeans.engine import Engine
from softmeans.solver.distinct import TooFewRows
from softmeans.values import Block, Floats, State, Stats

HOST = CpuBackend(1)  # for the few distances among centres
GLANCE = 16


def sweep(source: Engine, state: State) -> Stats:
    return source.total(partial(_sweep, state))


def _sweep(state: State, backend: Backend, block: Block) -> Stats:
    return backend.sweep(block, state)


def memberships_agree(source: Engine, before: State, after: State, tol: float) -> bool:
    """Whether the change's Frobenius norm is below `tol`, a row counting by its weight."""
    return tol > 0 and source.total(partial(_squared_change, before, after, tol**2)) < tol**2


def _squared_change(
    before: State, after: State, enough: float, backend: Backend, block: Block
) -> float:
    """Until the last few iterations, the first few rows alone change by `enough`."""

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
    if len(block) >= GLANCE * 1024:
        change = backend.total(of_piece, block.part(0, len(block) // GLANCE), row_bytes)
        if change >= enough:
            return change
    return backend.total(of_piece, block, row_bytes)


def as_centers(state: State, rows: NDArray[Any], fill: Floats | float = 0.0) -> Floats:
    """Return rows as centres in the frame, with `fill` for missing values."""
    centers = state.frame.inward(rows)
    if state.metric == "cosine":
        return unit_length(centers)
    return np.where(np.isnan(centers), fill, centers) if state.missing else centers


def unit_length(points: Floats) -> Floats:
    """Return each row at length 1; a row of zeros stays."""
    points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True), 1e-300)
    return points / np.maximum(np.sqrt((points * points).sum(axis=1, keepdims=True)), 1)


def separation(state: State) -> float:
    """Return the least squared distance between two centres."""
    return float(center_distances(state).min())


def center_distances(state: State) -> Floats:
    """Return the (C, C) squared distances in the model's metric, with an infinite diagonal."""
    if state.metric != "mahalanobis" and state.centers.size * len(state.centers) < 20_000:
        gaps = np.abs(state.centers[:, None] - state.centers)
        squared = (
            gaps.sum(axis=2) ** 2 if state.metric == "manhattan" else (gaps * gaps).sum(axis=2)
        )
    else:
        d = state.centers.shape[1]
        plain = replace(state, frame=replace(state.frame, origin=np.zeros(d), scale=np.ones(d)))
        squared = HOST.assign(Block(state.centers.astype(state.frame.dtype)), plain, "squared")
    squared.flat[:: len(squared) + 1] = np.inf
    return squared


@dataclass(frozen=True)
class _Farthest:
    """At most `count` rows, farthest first, no two at the same distance and so none repeated."""

    count: int
    distances: Floats
    rows: NDArray[Any]

    def __add__(self, other: "_Farthest") -> "_Farthest":
        distances = np.concatenate([self.distances, other.distances])
        chosen = np.unique(distances, return_index=True)[1][::-1][: self.count]
        rows = np.concatenate([self.rows, other.rows])
        return _Farthest(self.count, distances[chosen], rows[chosen])


def relocate(source: Engine, state: State, lost: NDArray[np.bool_]) -> State:
    """Move the `lost` centres, or as many as can be, onto the rows farthest from any centre."""
    farthest = source.total(partial(_farthest, state, int(lost.sum())))
    rounding = (8 * np.finfo(state.frame.dtype).eps) ** 2 if state.metric == "cosine" else 0
    rows = farthest.rows[farthest.distances > rounding]
    if not len(rows):
        raise TooFewRows(int((~lost).sum()), len(lost), "rows that this metric tells apart")
    centers = state.centers.copy()
    centers[np.flatnonzero(lost)[: len(rows)]] = as_centers(state, rows)
    return replace(state, centers=centers)


def _farthest(state: State, count: int, backend: Backend, block: Block) -> _Farthest:
    def of_piece(piece: Block) -> _Farthest:
        nearest = backend.assign(piece, state, "nearest")
        if piece.weights is not None:
            nearest = backend.xp.where(piece.weights > 0, nearest, 0)
        distances, first = np.unique(backend.to_host(nearest), return_index=True)
        rows = backend.to_host(piece.rows[first[::-1][:count].copy()])
        return _Farthest(count, distances[::-1][:count], rows)

    return backend.total(of_piece, block, 32)
