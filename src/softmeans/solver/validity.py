"""Indices of how good a fuzzy partition is, from one pass and a sample."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from softmeans.backends import Backend
from softmeans.data.rows import HOST, Rows
from softmeans.engine import Engine
from softmeans.models.base import for_centers, hardened, unshaped, with_rule
from softmeans.solver import passes
from softmeans.solver.predict import state_for
from softmeans.solver.sampling import Sample, uniform_sample
from softmeans.solver.survey import Survey
from softmeans.values import Array, Block, Floats, Result, State

SILHOUETTE_ROWS = 2048
SILHOUETTE_PANEL = 256  # rows whose distances to the whole sample are held at once
PANEL_VALUES = 2**21  # of those rows, which are made dense


def validity(result: Result, engine: Engine) -> dict[str, float]:
    """Return the indices of a model on some rows. Those that need two clusters are NaN for one."""
    state, survey = state_for(result, engine)
    return indices(engine, state, silhouette_sample(engine, survey, len(state.centers)))


def silhouette_sample(engine: Engine, survey: Survey, n_clusters: int) -> Sample:
    """Return the rows whose silhouettes are measured; they do not depend on the fit's seed."""
    return uniform_sample(engine, survey, max(SILHOUETTE_ROWS, 8 * n_clusters), 0)


def indices(engine: Engine, state: State, sample: Sample) -> dict[str, float]:
    """Return the six indices by name: the silhouette on `sample`, the others on all rows."""
    if state.rule.starts_from is not None:  # the indices need memberships that sum to 1
        state = with_rule(state, state.rule.partition)
    count, frame = len(state.centers), state.frame
    whole = hardened(_plain(state)).selected([0])
    sums, stats, whole_stats = engine.total(partial(_index_sums, state, whole))
    weight, squares, entropy = sums
    coefficient = float(squares / weight)

    mean = frame.outward(whole.geometry.update(whole, whole_stats)[0].centers)
    from_mean = HOST.assign(Block(mean), for_centers(state), "squared")[0]
    between = float(stats.mass.mean(axis=1) @ from_mean)
    separation = passes.separation(state) * float(weight) * frame.weight_scale
    several = count > 1
    return {
        "partition_coefficient": coefficient,
        "partition_entropy": float(entropy / weight) + 0.0,
        "modified_partition_coefficient": (
            1 - count / (count - 1) * (1 - coefficient) if several else math.nan
        ),
        "xie_beni": (stats.objective / separation if separation else math.inf)
        if several
        else math.nan,
        "fukuyama_sugeno": frame.objective_in_units(stats.objective - between),
        "fuzzy_silhouette": _silhouette(sample, state) if several else math.nan,
    }


def _plain(state: State) -> State:
    """The model's metric between two rows: clusters' shapes and noise play no part."""
    return replace(unshaped(state), noise=np.inf)


def _index_sums(state: State, whole: State, backend: Backend, block: Block) -> Array:
    """Return three sums in an object array, which adds them each to each."""
    xp = backend.xp

    def of_piece(piece: Block) -> Floats:
        u = backend.assign(piece, state, "memberships")
        if state.noise < np.inf:
            u = xp.concatenate([u, xp.maximum(1 - u.sum(axis=1, keepdims=True), 0)], axis=1)
        weights = piece.weights
        if state.missing:
            empty = Rows(piece.rows, backend).missing().all(axis=1)
            weights = ~empty * (1.0 if weights is None else weights)
        weighted = u if weights is None else xp.nan_to_num(u * weights.astype(np.float64)[:, None])
        squares = xp.nansum(weighted * u) if weights is not None else (u * u).sum()
        logs = xp.log(xp.fmax(u, 1e-30))
        logs *= weighted
        weight = len(piece) if weights is None else weights.sum(dtype=np.float64)
        return np.array([float(weight), float(squares), -float(logs.sum())])

    sums = backend.total(of_piece, block, 16 * len(state.centers))
    return np.array([sums, backend.sweep(block, state), backend.sweep(block, whole)], object)


def _silhouette(sample: Sample, state: State) -> float:
    """Campello and Hruschka (2006): each row's silhouette, weighted by how clear its cluster is."""
    labels, count = sample.assign(state, "labels"), len(state.centers)
    weights = sample.weights / sample.weights.max()
    everything, weights = weights.sum(), weights * (labels >= 0)
    second, first = np.sort(sample.assign(state, "memberships"), axis=1)[:, -2:].T
    clarity = (first - second) * weights
    sizes = np.bincount(labels.clip(0), weights, count)
    if np.count_nonzero(sizes) < 2 or not clarity.any():
        return 0.0

    totals, plain = np.zeros((len(labels), count)), _plain(state)
    plain = replace(plain, frame=replace(plain.frame, unit=1.0))
    panel_rows = min(SILHOUETTE_PANEL, max(PANEL_VALUES // state.centers.shape[1], count))
    for cluster in np.flatnonzero(sizes):
        members = np.flatnonzero(labels == cluster)
        for panel in np.array_split(members, -(-len(members) // panel_rows)):
            others = plain.moved(sample.as_centers(plain, panel, fill=state.centers[cluster]))
            distances = sample.assign(others, "distances")
            distances[panel, np.arange(len(panel))] = 0  # even where a value was filled in
            totals[:, cluster] += np.einsum(
                "ij,j->i", distances, weights[panel].astype(distances.dtype)
            )

    own = np.arange(len(labels)), labels.clip(0)
    # The weight of the other rows in a row's cluster. A row of weight w counts as w rows, and a
    # sampled row stands for others too, so only the least weight is left out.
    mates = sizes[own[1]] - weights[weights > 0].min()
    inside = totals[own] / np.maximum(mates, 1e-300)
    means = np.divide(totals, sizes, out=np.full_like(totals, np.inf), where=sizes > 0)
    means[own] = np.inf
    outside = means.min(axis=1)
    widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    # Noise counts as 0, or leaving out whole clusters would score best.
    kept = weights.sum() / everything
    return float(kept * (np.where(mates > 0, widths, 0) @ clarity) / clarity.sum())
