"""Whether rows thin out between clusters, as they do not where k-means cuts through one lump."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from softmeans.data.rows import Rows
from softmeans.solver import passes
from softmeans.solver.sampling import Sample
from softmeans.solver.structure import negligible
from softmeans.values import Floats, State

GAP_SCORE = 3  # standard errors
OWN_GAP_SCORE = 2.5  # the same, in each cluster alone
CHANCE_GAP = 0.7  # the same, that k-means finds at each boundary by moving it to where rows are few
MOSTLY_DISTINCT = 0.9
LEAST_LEVELS = 5  # a column with fewer values is not a rounded measure but a category
# Rescaling and rounding again, as in an image's contrast stretch, leaves some levels full and their
# neighbours empty. In a column of many levels, a blur of this many steps evens out that comb.
FINE_LEVELS, COMB_STEPS = 24, 1.5
VALLEY_SCORE = 4  # standard errors, of the lower of its two sides
VALLEY_BINS = 6  # from one centre to the next
ROWS_PER_COLUMN = 30  # in a cluster; with fewer, each row's pull on its centre makes a valley


class Gaps(NamedTuple):
    """Whether rows thin out towards the boundaries between clusters."""

    overall: bool
    everywhere: bool  # around each cluster that is not negligible


def find_gaps(sample: Sample, hard: State, n_rows: int) -> Gaps:
    """Look for gaps between the clusters of the `n_rows` that a sample stands for.

    Where k-means cuts through one lump, no band of a cluster has more rows than that along its
    boundary. So count the rows in that band, as wide as half the median depth, and in the next.
    """
    labels = sample.assign(hard, "labels")
    kept = np.flatnonzero((labels >= 0) & (sample.weights > 0))
    labels, weights, count = labels[kept], sample.weights[kept], len(hard.centers)
    own, other = _two_nearest(sample, hard)[kept].T
    sizes, masses = np.bincount(labels, minlength=count), np.bincount(labels, weights, count)
    # A row draws its centre towards itself, which in many dimensions would look like a gap.
    depths = other - own * (sizes / np.maximum(sizes - 1, 1))[labels] ** 2

    bands = []
    for cluster in np.flatnonzero(~negligible(masses, masses / masses.sum() * n_rows)):
        depth, weight = depths[labels == cluster], weights[labels == cluster]
        if len(depth) > 1:
            median = np.quantile(depth, 0.5, weights=weight, method="inverted_cdf")
            weight = _as_equal_rows(weight)
            outer = weight[depth < max(median, 0) / 2].sum()
            bands.append((outer, weight[depth <= median].sum() - outer))
    if len(bands) < 2:
        return Gaps(False, False)
    # A cut through a lump's tail leaves one side thin, so the gap must show without that side.
    outer, inner = np.array(bands).T
    others = np.arange(len(bands)) != (inner - outer).argmax()
    least = GAP_SCORE + CHANCE_GAP * (math.sqrt(len(bands) - 1) - 1)
    clear = _excess(outer, inner) > least and _excess(outer[others], inner[others]) > 1
    overall = clear or bool(inner.any() and not outer.any())
    return Gaps(overall, overall and min(map(_excess, outer, inner)) > OWN_GAP_SCORE)


def has_valley(sample: Sample, hard: State) -> bool:
    """Whether the rows have two peaks along the line from some centre to its nearest neighbour.

    Between clusters of unequal widths the valley is not at the boundary, where `find_gaps` looks.
    """
    count, d = hard.centers.shape
    too_few = len(sample.rows) < ROWS_PER_COLUMN * count * d
    if too_few or sample.rows.is_sparse or hard.geometry.normalizes:  # a circle's shadow has peaks
        return False
    points = hard.frame.inward(sample.rows.dense())
    kept = np.isfinite(points).all(axis=1) & (sample.weights > 0)
    if not kept.any():
        return False
    points, weights = points[kept], _as_equal_rows(sample.weights[kept])
    neighbors = hard.centers[passes.center_distances(hard).argmin(axis=1)]
    for center, line in zip(hard.centers, neighbors - hard.centers, strict=True):
        places = (points - center) @ line / (line @ line + 1e-300)
        bins = np.histogram(places, 2 * VALLEY_BINS, (-0.5, 1.5), weights=weights)[0]
        peaks = np.minimum(np.maximum.accumulate(bins), np.maximum.accumulate(bins[::-1])[::-1])
        if max(map(_excess, bins, peaks)) > VALLEY_SCORE:
            return True
    return False


def unrounded(sample: Sample, rng: Generator) -> Sample:
    """If many rows repeat, spread each column over its steps, which would pass for gaps."""
    if sample.rows.is_sparse or len(set(sample.rows.keys())) > MOSTLY_DISTINCT * len(sample.rows):
        return sample
    values = sample.rows.dense().astype(np.float64)
    for column in values.T:
        levels = np.unique(column[~np.isnan(column)])
        if len(levels) >= FINE_LEVELS:
            column += np.median(np.diff(levels)) * rng.normal(0, COMB_STEPS, len(column))
        elif len(levels) >= LEAST_LEVELS:
            column += np.diff(levels).min() * rng.uniform(-0.5, 0.5, len(column))
    return Sample.of(Rows(values), sample.weights, sample.engine)


def _two_nearest(sample: Sample, state: State) -> Floats:
    """Return each row's two least squared distances, (n, 2), with no n × C array."""
    height, found = max(passes.PANEL_VALUES // len(state.centers), 64), []
    for first in range(0, len(sample.rows), height):
        some = slice(first, first + height)
        part = Sample.of(sample.rows.select(some), sample.weights[some], sample.engine)
        squared = part.assign(state, "squared")
        found.append(np.partition(squared, 1, axis=1)[:, :2].copy())
    return np.concatenate(found)


def _as_equal_rows(weights: Floats) -> Floats:
    """Scale weights so that a sum of some of them varies as a count of rows would."""
    weights = weights / weights.max()
    return weights * weights.sum() / (weights @ weights)


def _excess(outer: Floats, inner: Floats) -> float:
    """Return how many standard errors more rows the inner bands have."""
    return (inner.sum() - outer.sum()) / math.sqrt(max(inner.sum() + outer.sum(), 1))
