"""The first medoids: rough ones from all rows, then a hard fit of a sample by swaps."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from softmeans.data.dissimilarities import Dissimilarities, Given, Indices
from softmeans.solver.survey import TooFewRows
from softmeans.values import Floats

SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER = 1024, 4
SAME = 1e-12  # of the largest dissimilarity: rows closer than this differ only by rounding
LEAST_GAIN = 1e-12  # of J


class Seeded(NamedTuple):
    """A weighted sample with all its dissimilarities, and its hard medoids."""

    rows: Indices  # (S,), among all rows
    weights: Floats
    among: Given  # (S, S)
    medoids: Indices  # (C,), among the sample's rows


def seeded(among: Dissimilarities, weights: Floats, count: int, rng: Generator) -> Seeded:
    """Return a sample and the k-medoids fit of it."""
    rough, odds = _rough_medoids(among, weights, count, rng)
    size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * count)
    if np.count_nonzero(weights) > size:
        draws = rng.multinomial(size, odds)
        draws[rough] = np.maximum(draws[rough], 1)
        weights = weights * draws / (size * np.maximum(odds, 1e-300))
    rows = np.flatnonzero(weights)
    matrix = among.between(rows, rows)
    medoids = _swapped(matrix, weights[rows], rows.searchsorted(rough))
    return Seeded(rows, weights[rows], Given(matrix), medoids)


def _rough_medoids(
    among: Dissimilarities, weights: Floats, count: int, rng: Generator
) -> tuple[Indices, Floats]:
    """Draw medoids as k-means++ does. Also return odds that favour far rows and small clusters."""
    rows, medoids = np.arange(among.n_rows), np.empty(count, np.intp)
    nearest, labels, odds = np.full(len(rows), np.inf), np.zeros(len(rows), np.intp), weights
    for i in range(count):
        if not odds.any():
            raise TooFewRows(i, count, "rows that this metric tells apart")
        medoids[i] = rng.choice(len(rows), p=odds / odds.sum())
        column = among.between(rows, medoids[i : i + 1])[:, 0]
        column[column <= column[medoids[i]] + SAME * column.max()] = 0
        labels[column < nearest] = i
        odds = weights * np.minimum(nearest, column, out=nearest)
    masses = np.maximum(np.bincount(labels, weights), 1e-300)
    parts = weights, odds, weights / masses[labels]
    odds = np.sum([part / part.sum() for part in parts if part.any()], axis=0)
    return medoids, odds / odds.sum()


def _swapped(matrix: Floats, weights: Floats, medoids: Indices) -> Indices:
    """Swap medoids for other rows until no swap lowers Σ w r, as in PAM.

    As in FasterPAM (Schubert and Rousseeuw 2021), a row's two least dissimilarities price a
    candidate against all medoids at once, and a swap is made as soon as it is found.
    """
    from scipy import sparse

    size, count = len(matrix), len(medoids)
    width = int(np.clip(size // (4 * count), 16, 128))
    start, tried, changed = 0, 0, True
    while tried < size:
        if changed:
            to_medoids = np.column_stack([matrix[:, medoids], np.full(size, np.inf)])
            first, second = np.partition(to_medoids, 1, axis=1)[:, :2].T[:, :, None]
            places = to_medoids.argmin(axis=1), np.arange(size)
            members = sparse.csr_array((weights, places), (count, size))
            least_gain = LEAST_GAIN * float(weights @ first[:, 0])
        panel = matrix[:, start : start + width]
        added = np.minimum(panel, first)
        changes = weights @ (added - first) + members @ (np.minimum(panel, second) - added)
        leaving, joining = np.unravel_index(changes.argmin(), changes.shape)
        changed = changes[leaving, joining] < -least_gain
        if changed:
            medoids[leaving] = start + joining
        tried = 0 if changed else tried + panel.shape[1]
        start = (start + panel.shape[1]) % size
    return medoids
