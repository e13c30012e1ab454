"""What the rest of the family needs before it iterates: a noise distance, scales, or shapes."""

from dataclasses import replace
from functools import partial

import numpy as np

from softmeans.backends import Backend
from softmeans.engine import Engine
from softmeans.solver import passes, seeding
from softmeans.solver.loop import Point, iterate, stop_on_centers
from softmeans.solver.sampling import Sample
from softmeans.solver.update import next_state
from softmeans.values import Block, Floats, State

FENCE = 4  # this many interquartile ranges above the third quartile
MOST_WIDTH = 5
LEAST_SCALE = 1e-12  # squared, in the frame: for a cluster whose rows all coincide
SHAPE_STARTS = 3  # of each random kind
ROWS_PER_DIMENSION = 5
SHAPE_TOL, SHAPE_STEPS = 3e-3, 40


def with_noise(sample: Sample, state: State) -> State:
    """Put the noise cluster at a fence well past the widest cluster's distances."""
    state = replace(state, noise=np.inf)
    labels, distances = sample.assign(state, "labels"), np.sqrt(sample.assign(state, "nearest"))
    fences, shares = np.zeros((2, len(state.centers)))
    for cluster in range(len(state.centers)):
        members = (labels == cluster) & (sample.weights > 0)
        if members.any():
            low, high = np.quantile(
                distances[members],
                [0.25, 0.75],
                weights=sample.weights[members],
                method="inverted_cdf",
            )
            fences[cluster] = high + FENCE * (high - low)
            shares[cluster] = sample.weights[members].sum()
    # A small cluster that is far wider than the large ones is itself made of outliers.
    usual = fences[shares >= shares.mean() / 4].max()
    return replace(state, noise=float(fences[fences <= MOST_WIDTH * usual].max() or 1) ** 2)


def with_rough_noise(sample: Sample, blank: State) -> State:
    """A first noise distance, around the median, so that seeding gives no centre to an outlier."""
    if blank.metric == "cosine":
        return replace(blank, noise=2.0)  # a right angle
    return with_noise(sample, blank)


def possibilistic(source: Engine, fuzzy: Point, classic: bool) -> State:
    """Scale each cluster by its mean squared distance under FCM (Krishnapuram and Keller 1993)."""
    costs, masses = source.total(partial(_cluster_costs, fuzzy.state))
    etas = np.maximum(costs / masses, LEAST_SCALE)
    return replace(fuzzy.state, rule="possibilistic" if classic else "damped", etas=etas)


def _cluster_costs(state: State, backend: Backend, block: Block) -> Floats:
    def of_piece(piece: Block) -> Floats:
        pulls = backend.assign(piece, state, "memberships").astype(np.float64) ** state.m
        if state.missing:
            pulls *= 1 - backend.xp.isnan(piece.rows).mean(axis=1, keepdims=True)
        if piece.weights is not None:
            pulls *= piece.weights[:, None]
        costs = pulls * backend.assign(piece, state, "squared")
        return np.array([backend.to_host(backend.xp.nansum(x, axis=0)) for x in (costs, pulls)])

    return backend.total(of_piece, block, 16 * len(state.centers))


def round_shapes(state: State) -> State:
    """Return a Gustafson-Kessel model that measures as the Euclidean one does."""
    count, d = state.centers.shape
    return replace(state, metric="mahalanobis", whiteners=np.tile(np.eye(d), (count, 1, 1)))


def pooled_shapes(sample: Sample, state: State) -> State:
    """Give every cluster the shape of the whole data, which is what a random partition has."""
    whole = round_shapes(replace(state, centers=state.centers[:1], noise=np.inf))
    whiteners = next_state(whole, passes.sweep(sample.source, whole)).whiteners
    assert whiteners is not None
    return replace(state, metric="mahalanobis", whiteners=whiteners.repeat(len(state.centers), 0))


def best_shapes(sample: Sample, start: State, harden: bool, rng: np.random.Generator) -> State:
    """Try random starts beside the k-means one, which cuts long clusters across and stays so.

    With `harden` they are compared, and returned, at m = 1, where no blur can lower J.
    """

    def settle(state: State) -> Point:
        return iterate(sample.source, state, stop_on_centers(SHAPE_TOL), SHAPE_STEPS).point

    points = [settle(round_shapes(replace(start, m=1.0) if harden else start))]
    # With few rows for each dimension, any partition is flat, and has next to no cost.
    if len(sample.rows) >= ROWS_PER_DIMENSION * start.centers.size:
        pooled = pooled_shapes(sample, start)
        for draw in (seeding.random_partition, seeding.random_rows) * SHAPE_STARTS:
            point = settle(draw(sample, pooled, len(start.centers), rng))
            points.append(settle(replace(point.stepped, m=1.0)) if harden else point)
    return min(points, key=lambda point: point.objective).stepped
