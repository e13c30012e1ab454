"""Tell whether two centres have come too close, without measuring every pair at every step.

That costs C² × D, which on sparse rows is more than a sweep. By the triangle inequality, a pair's
distance shrinks by no more than the two have moved, so few pairs are ever in doubt.
"""

from collections.abc import Callable

import numpy as np

from softmeans.solver import passes
from softmeans.values import Floats, State

MOST_CENTERS = 2048  # it holds a bound for each pair
PAIR_COST = 8  # of measuring one pair alone, over its share of measuring all


def watcher(state: State, sparse: bool) -> Callable[[State, float], bool]:
    """Return a test, for one run, of whether two centres are within a squared distance."""
    if sparse and len(state.centers) <= MOST_CENTERS:
        return Spacing().is_below
    return lambda state, least: passes.separation(state) < least


class Spacing:
    """Follows the centres of one run, under a geometry in which √d is a metric."""

    _centers: Floats | None = None
    _bounds: Floats  # (C, C): at most each pair's distance, at `_centers`

    def is_below(self, state: State, least: float) -> bool:
        """Whether the squared distance between some two centres is below `least`."""
        centers, measure = state.centers, state.geometry.squared_distance
        before, self._centers = self._centers, centers
        if before is not None:
            moves = np.sqrt([measure(a, b) for a, b in zip(centers, before, strict=True)])
            self._bounds -= moves[:, None] + moves
            pairs = np.argwhere(np.triu(self._bounds < np.sqrt(least), 1))
            if PAIR_COST * len(pairs) < self._bounds.size:
                for i, j in pairs:
                    self._bounds[i, j] = np.sqrt(measure(centers[i], centers[j]))
                return bool((self._bounds[*pairs.T] < np.sqrt(least)).any())
        squared = passes.center_distances(state)
        self._bounds = np.sqrt(squared, dtype=np.float64)
        return bool(squared.min() < least)
