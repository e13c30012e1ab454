"""Whether each cluster is found again when the rows are drawn anew (Hennig 2007)."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans import solver
from softmeans.data.rows import Rows
from softmeans.engine import open_engine
from softmeans.explain.sample import Drawn, draw_rows, sample_size
from softmeans.streaming import engine_for, result_of
from softmeans.values import NOISE, Floats, Result

N_RESAMPLES = 25
ROWS_PER_CLUSTER = 30  # the least that a sample has on average, however many the clusters
STABLE, DISSOLVED = 0.75, 0.5  # Hennig's bounds


def stability(model: Any, X: Any, n_resamples: int = N_RESAMPLES, random_state: Any = 0) -> Floats:
    """Return each cluster's mean Jaccard agreement with its best match in fits to resampled rows.

    Each resample draws rows with replacement, and is fitted afresh with the model's parameters
    and its m. Of many rows, a sample with every cluster in it stands for all.

    Parameters
    ----------
    model : fitted estimator
    X : data of shape (N, D)
        Anything that `predict` takes.
    n_resamples : int, default=25
    random_state : int or NumPy generator, default=0

    Returns
    -------
    array of shape (C,)
        From 0 to 1: 0.75 or more is stable, and below 0.5 the cluster dissolves. NaN for a cluster
        with no rows.
    """
    result = result_of(model)
    if not isinstance(n_resamples, Integral) or n_resamples < 1:
        raise ValueError(f"n_resamples must be an integer ≥ 1; got {n_resamples!r}.")
    count = len(result.state.centers)
    engine, rng = engine_for(result, X), np.random.default_rng(random_state)
    size = max(sample_size(engine.row_bytes // engine.dtype.itemsize), ROWS_PER_CLUSTER * count)
    return _mean_jaccard(result, draw_rows([result], None, engine, size), int(n_resamples), rng)


def _mean_jaccard(
    result: Result, drawn: Drawn, n_resamples: int, rng: np.random.Generator
) -> Floats:
    count, labels = len(result.state.centers), drawn.groups + NOISE
    # A small cluster has more than its share of the sample, and its rows stand for fewer.
    weights = drawn.weights * (drawn.counts[0] / np.maximum(drawn.drawn_counts, 1))[drawn.groups]
    keys = drawn.held.keys(result.state.geometry.canonical)
    places = {key: place for place, key in enumerate(keys)}
    kinds = np.array([places[key] for key in keys])
    init = result.params.init if isinstance(result.params.init, str) else "k-means++"
    params = replace(result.params, init=init, checkpoint=None, verbose=False)
    params = replace(params, m=result.state.m) if params.given_m is None else params
    fixed = params.fixed_centers
    total, seen = np.zeros((2, count))
    for _ in range(n_resamples):
        copies = np.bincount(rng.choice(np.flatnonzero(weights), len(weights)), None, len(weights))
        inside = copies > 0
        rows = _with_every_column(drawn.held.select(np.flatnonzero(inside)), result)
        n_clusters = min(count, len(np.unique(kinds[inside])))
        params = replace(
            params,
            n_clusters=n_clusters,
            fixed_centers=None if fixed is None else fixed[:n_clusters],
            random_state=int(rng.integers(2**31)),
        )
        with warnings.catch_warnings(action="ignore"):  # a poor fit shows as poor agreement
            resampled = open_engine(rows, (copies * weights)[inside], params)
            again = solver.fit(resampled, params)
        theirs = solver.predict_all(again, resampled, "labels")
        best, present = _best_jaccard(labels[inside], theirs, weights[inside], count)
        total += best
        seen += present
    return np.divide(total, seen, out=np.full(count, np.nan), where=seen > 0)


def _with_every_column(rows: Rows, result: Result) -> Any:
    """Return a resample's values, with one made up for each column that has none.

    A fit refuses an empty column. All centres take its only value, so it separates no rows.
    """
    empty = rows.missing().all(axis=0)
    if not empty.any():
        return rows.values
    values = rows.values.copy()
    values[0, empty] = result.centers[0, empty]
    return values


def _best_jaccard(
    ours: NDArray[Any], theirs: NDArray[Any], weights: Floats, count: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each of our clusters' best intersection over union, and whether it has any rows."""
    slots = count + 1
    ours, theirs = ours.astype(np.int64) - NOISE, theirs.astype(np.int64) - NOISE
    our_sizes, their_sizes = (np.bincount(found, weights, slots) for found in (ours, theirs))
    pairs, which = np.unique(ours * slots + theirs, return_inverse=True)
    common, (a, b), best = np.bincount(which, weights), np.divmod(pairs, slots), np.zeros(slots)
    np.maximum.at(best, a, (b > 0) * common / (our_sizes[a] + their_sizes[b] - common))
    return best[1:], our_sizes[1:] > 0
