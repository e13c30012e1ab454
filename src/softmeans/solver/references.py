"""Compare a partition of a small table with partitions of noise that resembles the table.

A few hundred rows are too few to show a gap between clusters that touch, but k-means still leaves
less of their variance than it does of noise's. This is the gap statistic of Tibshirani, Walther and
Hastie (2001), with two kinds of noise.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from softmeans.data.rows import Rows
from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import hard_fit
from softmeans.values import Floats, State

MOST_ROWS = 1024  # more rows would show their gaps
DRAWS = 8  # of each kind of noise
LEAST_SCORE = 4  # standard deviations of the draws


def beats_noise(sample: Sample, blank: State, labels: NDArray[np.int32], rng: Generator) -> bool:
    """Whether these clusters are tighter than those of noise. Rows with a negative label are out.

    Of all single lumps with the rows' covariance, a flat box splits best. Shuffling each column
    keeps the skew and the tails, which k-means takes for clusters too.
    """
    kept = np.flatnonzero((labels >= 0) & (sample.weights > 0))
    names, numbers = np.unique(labels[kept], return_inverse=True)
    if len(names) < 2 or len(kept) > MOST_ROWS or sample.rows.is_sparse:
        return False
    if blank.geometry.normalizes:  # neither kind of noise lies on a sphere
        return False
    weights = sample.weights[kept] / sample.weights[kept].sum()
    masked = np.ma.masked_invalid(blank.frame.inward(sample.rows.select(kept).dense()))
    points = (masked - np.ma.average(masked, axis=0, weights=weights)).filled(0)
    deviations = np.linalg.svd(points * np.sqrt(weights)[:, None], compute_uv=False)

    def left_by_fit(noise: Floats) -> float:
        zeros = np.zeros(noise.shape[1])
        frame = replace(blank.frame, origin=zeros, scale=zeros + 1, weight_scale=1.0)
        state = replace(blank, frame=frame, centers=zeros[None], missing=False, noise=np.inf)
        rows = Sample.of(Rows(noise.astype(frame.dtype)), weights, sample.engine)
        return _left(noise, weights, rows.assign(hard_fit(rows, state, len(names), rng), "labels"))

    own, found = _left(points, weights, numbers), np.empty((DRAWS, 2))
    for draw in found:
        draw[0] = left_by_fit(rng.uniform(-2, 2, (len(kept), len(deviations))) * deviations)
        if draw[0] <= own:
            return False
        draw[1] = left_by_fit(rng.permuted(points, axis=0))
        if draw[1] <= own:
            return False
    return bool((own < found.mean(axis=0) - LEAST_SCORE * found.std(axis=0, ddof=1)).all())


def _left(points: Floats, weights: Floats, labels: NDArray[np.integer]) -> float:
    """Return the share of the variance that lies within the clusters."""
    members = (labels == np.unique(labels)[:, None]) * weights
    points = points - weights @ points
    between = ((members @ points) ** 2).sum(axis=1) / members.sum(axis=1)
    return float(1 - between.sum() / (weights @ (points * points).sum(axis=1)))
