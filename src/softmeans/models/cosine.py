"""Directions: d = |x / |x| − v|², with centres of length 1. The sums are those of unit rows."""

from typing import TYPE_CHECKING

import numpy as np

from softmeans.models.base import weighted_means
from softmeans.models.euclidean import Euclidean
from softmeans.values import Array, Floats, State, Stats

if TYPE_CHECKING:
    from softmeans.data.rows import Rows

DIRECTION_DECIMALS = 6  # rows that agree this far, once scaled, have one direction


class Cosine(Euclidean):
    kernel = "cosine"
    title = "The cosine metric"
    takes_missing = shift_invariant = False
    normalizes = True
    first_noise = 2.0  # a right angle
    compares = "directions"
    distinct_rows = "distinct directions"
    undefined_because = "The cosine metric needs a direction, but {row} is all zeros."

    def normalize(self, points: Floats) -> Floats:
        # Dividing by the largest entry first keeps the squares in range. A row of zeros stays.
        points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True), 1e-300)
        return points / np.maximum(np.sqrt((points * points).sum(axis=1, keepdims=True)), 1)

    def canonical(self, points: Floats) -> Floats:
        return np.round(points / np.abs(points).max(axis=1, keepdims=True), DIRECTION_DECIMALS)

    def undefined(self, rows: "Rows") -> Array | None:
        return rows.all_zero()

    def update(self, state: State, stats: Stats) -> tuple[State, bool]:
        means = weighted_means(state, stats)
        has_direction = means.any(axis=1, keepdims=True)
        return state.moved(np.where(has_direction, self.normalize(means), state.centers)), False

    def preconditioner(self, state: State, stats: Stats) -> Floats:
        return np.linalg.norm(stats.sums, axis=1, keepdims=True)
