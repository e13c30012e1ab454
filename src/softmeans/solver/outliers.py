"""The automatic noise distance: a fence beyond the rows of the widest real cluster.

Seeding needs a noise distance, and the distance needs clusters. Seeding with one that is too long
gives centres to outliers, and with one that is too short leaves wide clusters in the noise. So
each fit proposes other distances, and the fit that describes the rows most briefly is kept.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import hard_fit
from softmeans.solver.structure import panels
from softmeans.values import Floats, State

MOST_FITS = 6
ALIKE = 3  # squared distances within this factor give the same seeding
SHORTER = 4  # a fence may be this much too far out, if it is around several clusters
FENCE = 4  # noise begins this many interquartile ranges above the third quartile
CORE = 4  # the quartiles are those of the rows within this many median distances
MOST_OUTLIERS = 0.25  # as a share of the weight
MOST_WIDTH = 3  # of a cluster that reaches another's centre, against the usual width
LEAST_SHARE = 0.005  # of the weight, for a wider cluster
LEAST_ROWS = 5


def hard_fit_with_noise(sample: Sample, blank: State, count: int, rng: Generator) -> State:
    """As `hard_fit`, and choose the noise distance too."""
    # A first distance, around the median, keeps the seeding from giving outliers a centre.
    noise: float | None = blank.geometry.first_noise or _fenced(sample, blank).noise
    tried, best, least = list[float](), blank, np.inf
    while noise is not None and len(tried) < MOST_FITS:
        tried.append(noise)
        hard = _fenced(sample, hard_fit(sample, replace(blank, noise=noise), count, rng))
        if (length := _description_length(sample, hard)) < least:
            best, least = hard, length
        proposals = [best.noise, best.noise / SHORTER**2, *_past_the_noise(sample, best)]
        untried = (p for p in proposals if all(max(p / t, t / p) > ALIKE for t in tried))
        noise = next(untried, None)
    return best


def _fenced(sample: Sample, state: State) -> State:
    """Put the noise cluster at a fence well past the widest cluster's distances."""
    state = replace(state, noise=np.inf)
    labels, distances = sample.assign(state, "labels"), np.sqrt(sample.assign(state, "nearest"))
    fences, shares = np.zeros((2, len(state.centers)))
    for cluster in range(len(state.centers)):
        members = (labels == cluster) & (sample.weights > 0)
        if members.any():
            own, weights = distances[members], sample.weights[members]
            core = own <= (CORE * _quantile(own, weights, 0.5) or np.inf)
            low, high = _quantile(own[core], weights[core], [0.25, 0.75])
            fences[cluster], shares[cluster] = high + FENCE * (high - low), weights.sum()
    usual = _quantile(fences, shares, 1 - MOST_OUTLIERS)
    # Scattered rows lie all around the other clusters, and a wide cluster lies beside them.
    nearest_other = np.concatenate([squared.min(axis=1) for _, squared in panels(state)])
    apart = (fences**2 < nearest_other) & (shares >= LEAST_SHARE * shares.sum())
    widest = fences[apart | (fences <= MOST_WIDTH * usual)].max()
    return replace(state, noise=float(widest or 1) ** 2)


def _past_the_noise(sample: Sample, state: State) -> list[float]:
    """Return a distance at which a cluster in the noise would get a centre, if one may be there."""
    squared = sample.assign(state, "nearest")
    outside = (squared >= state.noise) & (sample.weights > 0)
    if sample.weights[outside].sum() < LEAST_SHARE * sample.weights.sum():
        return []
    return [4 * float(_quantile(squared[outside], sample.weights[outside], 0.5))]


def _description_length(sample: Sample, state: State) -> float:
    """Return the mean cost of naming a row's cluster, and then its place, up to a constant.

    A place at distance r takes D ln r. Unlike J, this compares fits at different noise distances.
    """
    counted = sample.weights > 0
    weights = sample.weights[counted] / sample.weights.sum()
    # Or a centre on one row, if that is far enough, would outweigh any cluster.
    labels = sample.assign(state, "labels")[counted]
    sizes = np.bincount(labels[labels >= 0], minlength=len(state.centers))
    state = state.selected(sizes >= min(LEAST_ROWS, sizes.max() / 10))
    squared = sample.assign(state, "nearest")[counted].astype(np.float64)
    squared += 1e-3 * _quantile(squared, weights, 0.5) + 1e-30  # a row on a centre is no bargain
    labels = sample.assign(state, "labels")[counted].clip(-1) + 1
    shares = np.bincount(labels, weights)
    return float(weights @ (state.centers.shape[1] / 2 * np.log(squared) - np.log(shares[labels])))


def _quantile(values: Floats, weights: Floats, share: float | list[float]) -> Any:
    return np.quantile(values, share, weights=weights, method="inverted_cdf")
