"""One step: each cluster takes the candidate j with the least Σ_k w_k u_k^m r(k, j)."""

from dataclasses import dataclass

import numpy as np

from softmeans.data.dissimilarities import Dissimilarities, Given, Indices
from softmeans.models.fuzzy import memberships
from softmeans.solver.medoids.start import LEAST_GAIN, SAME
from softmeans.values import Floats

MOST_EXACT_ROWS = 5000  # beyond it, measuring every pair in each step takes too long
FINALISTS = 8
FIRST_REFERENCES, NARROWING = 32, 4


@dataclass(frozen=True, eq=False)
class Step:
    """The step on these rows at this m."""

    among: Dissimilarities
    weights: Floats
    m: float
    seed: int

    def __call__(self, medoids: Indices) -> tuple[Indices, float]:
        """Return the next medoids, and J at these."""
        rows = np.flatnonzero(self.weights)
        exact = isinstance(self.among, Given) or len(rows) <= MOST_EXACT_ROWS
        candidates = np.union1d(rows if exact else self._finalists(rows, medoids), medoids)
        places = candidates.searchsorted(medoids)
        costs = np.zeros((len(medoids), len(candidates)))
        for run, tile in self.among.tiles(rows, candidates):
            shares = memberships(tile[:, places], self.m) ** self.m
            costs += (shares.T * self.weights[rows[run]]) @ tile
        present = costs[np.arange(len(medoids)), places]

        moved = medoids.copy()
        for i, (line, cost) in enumerate(zip(costs, present, strict=True)):
            better = np.flatnonzero(line < cost * (1 - LEAST_GAIN))
            ranked = candidates[better[line[better].argsort(kind="stable")]]
            moved[i] = next((j for j in ranked if self._is_free(j, moved, i)), moved[i])
        return moved, float(present.sum())

    def _is_free(self, row: np.intp, medoids: Indices, own: int) -> bool:
        """Whether no other cluster has this row or its like, from which it would never part."""
        found = self.among.between(np.array([row]), np.append(medoids, row))[0]
        return bool((np.delete(found[:-1], own) > found[-1] + SAME * found.max()).all())

    def _finalists(self, rows: Indices, medoids: Indices) -> Indices:
        """Return the few members of each cluster that are likeliest to be its medoid.

        This is correlated sequential halving (Baharav and Tse 2019): all candidates are measured
        against the same few rows, and the better ones against ever more.
        """
        rng, m = np.random.default_rng(self.seed), self.m
        labels, row_costs = np.empty(len(rows), np.intp), np.empty(len(rows))
        for run, tile in self.among.tiles(rows, medoids):
            labels[run] = tile.argmin(axis=1)
            row_costs[run] = (memberships(tile, m) ** m * tile).sum(axis=1)
        finalists = []
        for i in range(len(medoids)):
            shares = 1.0 * (labels == i)
            if m > 1:  # u^(m−1) is a row's cost over r, so no N × C matrix is needed
                column = self.among.between(rows, medoids[i : i + 1])[:, 0]
                shares = np.divide(row_costs, column, out=shares, where=column > 0) ** (m / (m - 1))
            bounds = np.cumsum(shares * self.weights[rows])
            left, count = rows[labels == i], FIRST_REFERENCES
            while len(left) > FINALISTS:
                # Evenly spaced draws err less than independent ones.
                drawn = bounds.searchsorted((np.arange(count) + rng.random()) / count * bounds[-1])
                references, repeats = np.unique(rows[drawn], return_counts=True)
                costs = self._costs(references, repeats, left)
                left = left[costs.argsort(kind="stable")[: max(len(left) // NARROWING, FINALISTS)]]
                count *= NARROWING
            finalists.append(left)
        return np.concatenate(finalists)

    def _costs(self, references: Indices, repeats: Indices, candidates: Indices) -> Floats:
        costs = np.zeros(len(candidates))
        for start in range(0, len(candidates), MOST_EXACT_ROWS):
            some = slice(start, start + MOST_EXACT_ROWS)
            for run, tile in self.among.tiles(references, candidates[some]):
                costs[some] += repeats[run] @ tile
        return costs
