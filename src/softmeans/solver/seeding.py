"""Start centres from a sample: greedy k-means++ and swaps, random rows, or a partition."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.engine import Engine
from softmeans.solver.passes import as_centers
from softmeans.solver.sampling import Sample
from softmeans.solver.swaps import swapped
from softmeans.solver.update import next_state
from softmeans.values import Block, Floats, State, Stats

NOISE_TRIALS = 24


def greedy_centers(sample: Sample, state: State, count: int, rng: np.random.Generator) -> State:
    """k-means++ (Arthur and Vassilvitskii 2007), keeping the best of a few draws at each step."""
    centers = np.empty((count, sample.rows.shape[1]))
    nearest = np.full(len(sample.rows), state.noise)
    chances, trials = sample.weights, 2 + int(math.log(count))
    for k in range(count):
        candidates = _choose(chances, trials, rng)
        # Capped distances no longer single out a missed cluster, so try many rows of the noise.
        if state.noise < np.inf and (in_noise := chances * (nearest >= state.noise)).any():
            candidates = np.append(candidates, _choose(in_noise, NOISE_TRIALS, rng))
        centers[k], nearest = _best_addition(sample, state, nearest, candidates)
        chances = nearest * sample.weights
    return state.moved(centers, None)


def hard_clusters(sample: Sample, state: State, count: int, rng: np.random.Generator) -> State:
    """Return k-means centres that miss no cluster."""
    return swapped(sample.source, greedy_centers(sample, replace(state, m=1.0), count, rng), rng)


def random_rows(sample: Sample, state: State, count: int, rng: np.random.Generator) -> State:
    """Draw rows by weight, without replacement."""
    with np.errstate(divide="ignore"):
        order = np.argsort(rng.exponential(size=len(sample.rows)) / sample.weights)
    order = order[: np.count_nonzero(sample.weights)]
    return state.moved(as_centers(state, sample.rows[np.resize(order, count)]), state.whiteners)


def random_partition(sample: Sample, state: State, count: int, rng: np.random.Generator) -> State:
    """The textbook's start, on the sample: over many more rows all centres would be the mean."""
    memberships = rng.random((len(sample.rows), count))
    memberships /= memberships.sum(axis=1, keepdims=True)
    return from_memberships(sample.source, state, memberships)


def from_memberships(source: Engine, state: State, memberships: NDArray[Any]) -> State:
    """Return the centres of an (N, C) partition."""
    stats = source.total(partial(_partition_sums, state, memberships))
    if not stats.mass.any(axis=1).all():
        empty = int(stats.mass.any(axis=1).argmin())
        raise ValueError(f"init_memberships gives no row to cluster {empty}; each needs one.")
    blank = replace(state, centers=np.zeros_like(stats.sums))
    if state.metric == "mahalanobis":
        blank = replace(blank, metric="euclidean")
    return state.moved(next_state(blank, stats).centers, state.whiteners)


def _partition_sums(
    state: State, memberships: NDArray[Any], backend: Backend, block: Block
) -> Stats:
    def of_piece(piece: Block) -> Stats:
        pulls = memberships[piece.offset : piece.offset + len(piece)].astype(np.float64) ** state.m
        if piece.weights is not None:
            pulls *= backend.to_host(piece.weights)[:, None]
        rows = backend.to_host(piece.rows)
        mass = pulls.T @ ~np.isnan(rows) if state.missing else pulls.sum(axis=0)[:, None]
        return Stats(np.einsum("ic,ij->cj", pulls, as_centers(state, rows)), mass, 0.0)

    return backend.total(of_piece, block, 8 * (block.rows.shape[1] + memberships.shape[1]))


def _choose(chances: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    bounds = chances.cumsum()
    return bounds.searchsorted(rng.random(count) * bounds[-1]).clip(max=len(bounds) - 1)


def _best_addition(
    sample: Sample, state: State, nearest: Floats, candidates: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Return the candidate row that lowers the cost most, and the distances with it added."""
    centers = as_centers(state, sample.rows[candidates])
    squared = sample.assign(state.moved(centers, None), "squared")
    closer = np.minimum(squared.T, nearest, order="C")
    # A row of weight 0 may have no distance at all: a zero row has no direction.
    closer[:, sample.weights == 0] = 0
    best = np.einsum("ki,i->k", closer, sample.weights).argmin()
    return centers[best], closer[best]
