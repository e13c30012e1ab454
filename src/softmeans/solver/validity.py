"""Indices of how good a fuzzy partition is, from one pass and a sample."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.rows import HOST, Rows
from softmeans.engine import Engine
from softmeans.models.base import for_centers, hardened, unshaped, with_rule
from softmeans.solver import passes
from softmeans.solver.predict import state_for
from softmeans.solver.sampling import Sample, uniform_sample
from softmeans.solver.survey import Survey
from softmeans.values import Array, Block, Floats, Result, State

SILHOUETTE_ROWS = 2048  # whose silhouettes are measured
ROWS_PER_CLUSTER = 8  # at least, that they are measured against
PANEL_VALUES = 2**20  # distances between rows that are held at once
LEAST_PANEL = 64  # rows; fewer would spend the time reading the sample


def validity(result: Result, engine: Engine) -> dict[str, float]:
    """Return the indices of a model on some rows. Those that need two clusters are NaN for one."""
    state, survey = state_for(result, engine)
    return indices(engine, state, silhouette_sample(engine, survey, len(state.centers)))


def silhouette_sample(engine: Engine, survey: Survey, n_clusters: int) -> Sample:
    """Return the rows among which silhouettes are measured, whatever the fit's seed."""
    return uniform_sample(engine, survey, max(SILHOUETTE_ROWS, ROWS_PER_CLUSTER * n_clusters), 0)


def indices(engine: Engine, state: State, sample: Sample) -> dict[str, float]:
    """Return the six indices by name: the silhouette on `sample`, the others on all rows."""
    if state.rule.starts_from is not None:  # the indices need memberships that sum to 1
        state = with_rule(state, state.rule.partition)
    count, frame = len(state.centers), state.frame
    whole = hardened(_plain(state)).selected([0])
    sums, stats, whole_stats = engine.total(partial(_index_sums, state, whole))
    weight, squares, surprisal = sums
    coefficient = float(squares / weight)

    mean = frame.outward(whole.geometry.update(whole, whole_stats)[0].centers)
    from_mean = HOST.assign(Block(mean), for_centers(state), "squared")[0]
    between = float(stats.mass.mean(axis=1) @ from_mean)
    separation = passes.separation(state) * float(weight) * frame.weight_scale
    within = passes.compactness(engine, state) if state.rule.adds_penalty else stats.objective
    several = count > 1
    return {
        "partition_coefficient": coefficient,
        "partition_entropy": float(surprisal / weight) + 0.0,
        "modified_partition_coefficient": (
            1 - count / (count - 1) * (1 - coefficient) if several else math.nan
        ),
        "xie_beni": (within / separation if separation else math.inf) if several else math.nan,
        "fukuyama_sugeno": frame.objective_in_units(within - between),
        "fuzzy_silhouette": _fuzzy_silhouette(sample, state) if several else math.nan,
    }


def _plain(state: State) -> State:
    """The model's metric between two rows: clusters' shapes and noise play no part."""
    return replace(unshaped(state), noise=np.inf)


def _index_sums(state: State, whole: State, backend: Backend, block: Block) -> Array:
    """Return three sums in an object array, which adds them each to each."""
    xp, is_hard = backend.xp, state.m == 1 and state.noise == np.inf

    def of_piece(piece: Block) -> Floats:
        # A hard row's memberships are one 1, whichever centre has it, and zeros that add nothing.
        u = backend.assign(piece, whole if is_hard else state, "memberships")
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

    sums = backend.total(of_piece, block, 16 * (1 if is_hard else len(state.centers)))
    return np.array([sums, backend.sweep(block, state), backend.sweep(block, whole)], object)


def _fuzzy_silhouette(sample: Sample, state: State) -> float:
    """Campello and Hruschka (2006): each row's silhouette, weighted by how clear its cluster is."""
    labels = sample.assign(state, "labels")
    measured, widths = silhouettes(sample, state, labels)
    clarity = []
    for panel in np.array_split(measured, len(measured) * len(state.centers) // PANEL_VALUES + 1):
        part = Sample.of(sample.rows.select(panel), sample.weights[panel], sample.engine)
        u = part.assign(state, "memberships")
        second, first = np.partition(u, -2, axis=1)[:, -2:].T
        clarity.append((first - second) * sample.weights[panel] / sample.weights.max())
    weights = np.concatenate(clarity)
    # Noise counts as 0, or leaving out whole clusters would score best.
    kept = np.average(labels >= 0, weights=sample.weights)
    return float(kept * np.average(widths, weights=weights)) if weights.any() else 0.0


def silhouettes(
    sample: Sample, state: State, labels: NDArray[np.int32]
) -> tuple[NDArray[np.intp], Floats]:
    """Return the indices of some rows, and their silhouettes. Rows with a negative label are out.

    A silhouette is (b − a) / max(a, b), where a is the mean distance to the other rows of the
    same cluster, and b the least such mean for another cluster (Rousseeuw 1987).
    """
    from scipy.sparse import csr_array

    members, count = np.flatnonzero((labels >= 0) & (sample.weights > 0)), len(state.centers)
    weights = sample.weights[members] / sample.weights.max()
    sizes = np.bincount(labels[members], weights, count)
    measured = members[:: max(len(members) // SILHOUETTE_ROWS, 1)]
    widths = np.zeros(len(measured))
    if np.count_nonzero(sizes) < 2:
        return measured, widths

    plain = _plain(state)
    plain = replace(plain, frame=replace(plain.frame, unit=1.0))
    entries = weights.astype(state.frame.dtype), (labels[members], members)
    clusters = csr_array(entries, shape=(count, len(labels)))
    # A panel's rows are made dense, which a wide model's centres already are.
    height = max(PANEL_VALUES // len(labels), LEAST_PANEL)
    height = min(height, max(PANEL_VALUES // state.centers.shape[1], count))
    for first in range(0, len(measured), height):
        panel = measured[first : first + height]
        own = labels[panel], np.arange(len(panel))
        points = sample.as_centers(plain, panel, fill=state.centers[own[0]])
        distances = sample.assign(plain.moved(points), "distances")
        distances[panel, own[1]] = 0  # even where a value was filled in
        totals = clusters @ distances
        # The weight of the other rows in a row's cluster. A row of weight w counts as w rows, and
        # a sampled row stands for others too, so only the least weight is left out.
        mates = sizes[own[0]] - weights.min()
        inside = totals[own] / np.maximum(mates, 1e-300)
        totals[own], totals[sizes == 0] = np.inf, np.inf
        outside = (totals / np.maximum(sizes, 1e-300)[:, None]).min(axis=0)
        width = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
        widths[first : first + height] = np.where(mates > 0, width, 0)
    return measured, widths
