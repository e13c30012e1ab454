"""Directions: d = |x / |x| − v|², with centres of length 1. The sums are those of unit rows."""

from typing import TYPE_CHECKING

import numpy as np

from softmeans.models.base import weighted_means
from softmeans.models.euclidean import Euclidean
from softmeans.values import Array, Floats, State, Stats

if TYPE_CHECKING:
    from softmeans.data.rows import Rows

DIRECTION_DECIMALS = 6  # rows that agree this far, once scaled, have one direction
SAFE_SQUARE = 1e20  # a squared length within this factor of 1 has lost nothing to the range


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
        squares = np.einsum("ij,ij->i", points, points)[:, None]
        if ((squares > 1 / SAFE_SQUARE) & (squares < SAFE_SQUARE)).all():
            return points / np.sqrt(squares)
        # Dividing by the largest entry first keeps the squares in range. A row of zeros stays.
        points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True), 1e-300)
        return points / np.maximum(np.sqrt((points * points).sum(axis=1, keepdims=True)), 1)

    def canonical(self, points: Floats) -> Floats:
        return np.round(points / np.abs(points).max(axis=1, keepdims=True), DIRECTION_DECIMALS)

    def undefined(self, rows: "Rows") -> Array | None:
        return rows.all_zero()

    def update(self, state: State, stats: Stats) -> tuple[State, bool]:
        means = weighted_means(state, stats)
        centers, no_direction = self.normalize(means), ~means.any(axis=1)
        centers[no_direction] = state.centers[no_direction]
        return state.moved(centers), False

    def preconditioner(self, state: State, stats: Stats) -> Floats:
        return np.sqrt(np.einsum("ij,ij->i", stats.sums, stats.sums))[:, None]
