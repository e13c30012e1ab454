"""Profiles: d = |z − v|², where z is the row less its mean, over its standard deviation.

As in Mfuzz, the deviation divides by one less than the number of values present, and centres are
plain means of z. Between two complete rows, d = 2 (D − 1) (1 − Pearson's r).
"""

from typing import TYPE_CHECKING

import numpy as np

from softmeans.models.euclidean import Euclidean
from softmeans.values import Array, Floats

if TYPE_CHECKING:
    from softmeans.data.rows import Rows

PROFILE_DECIMALS = 6  # rows that agree this far, once standardised, have one profile
GAP_SLACK = 0.25  # gaps let a mean of standardised rows be a little off centre, or too wide


class Correlation(Euclidean):
    kernel = "correlation"
    title = "The correlation metric"
    between_centers = "euclidean"
    shift_invariant = False
    normalizes = True
    compares = "the shapes of rows"
    distinct_rows = "distinct profiles"
    undefined_because = "The correlation metric needs values that differ, but {row} is constant."

    def prepare(self, rows: Floats) -> Floats:
        # Mapping to [0, 1] first keeps the squares in range, and a constant row exactly 0.
        rows = rows - np.fmin.reduce(rows, axis=1, keepdims=True)
        rows /= np.fmax(np.fmax.reduce(rows, axis=1, keepdims=True), 1e-300)
        counts = (~np.isnan(rows)).sum(axis=1, keepdims=True)
        rows -= np.nansum(rows, axis=1, keepdims=True) / np.maximum(counts, 1)
        squares = np.nansum(rows * rows, axis=1, keepdims=True)
        return rows * np.sqrt(np.maximum(counts - 1, 0) / np.maximum(squares, 1e-290))

    def adopt(self, points: Floats) -> Floats:
        """Keep what could be a fitted centre, and standardise any other point as a row."""
        with np.errstate(over="ignore"):
            means, widths = points.mean(axis=1), points.std(axis=1, ddof=1)
        fitted = (np.abs(means) <= GAP_SLACK * widths) & (widths <= 1 + GAP_SLACK)
        return np.where(fitted[:, None], points, self.prepare(points))

    def canonical(self, points: Floats) -> Floats:
        return np.round(self.prepare(points), PROFILE_DECIMALS)

    def undefined(self, rows: "Rows") -> Array | None:
        return rows.constant()
