"""Gath and Geva's clusters, each with its own covariance F and prior P: d = (x − v)ᵀ F⁻¹ (x − v).

The kernels add a cluster's offset, ln det(2π F) − 2 ln(C P), to d before the entropy rule, so that
J is −2 × the log-likelihood in the input's units. A move is that of `Mahalanobis`, in which the
volume is now free, and then the change in ln P.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from softmeans.models.base import weighted_means
from softmeans.models.mahalanobis import Mahalanobis, lower_triangular
from softmeans.values import Floats, State, Stats

LEAST_VARIANCE = 1e-6  # of a cluster in any direction, as a share of the columns' pooled ones
LEAST_POOLED = 1e-8  # as a share of the whole data's variance: for a column that is a label
FIRST_WIDTH = 1e-6  # in the frame: so narrow that the first sweep gives each centre its own rows
LEAST_PRIOR = 1e-12  # of a fixed cluster, which is never moved to find rows
PRIOR_TOL = 10  # times `tol`, as for the shapes


class Gaussian(Mahalanobis):
    title = "Gath-Geva"
    arrays: ClassVar[Mapping[str, int]] = {"whiteners": 2, "offsets": 0}

    def start(self, state: State) -> State:
        count, d = state.centers.shape
        # These distances count standard deviations, whatever the input's units.
        state = replace(state, geometry=self, frame=replace(state.frame, unit=1.0))
        narrow = np.tile(np.eye(d) / FIRST_WIDTH, (count, 1, 1))
        return _with_priors(state.moved(state.centers, whiteners=narrow), np.zeros(count))

    def best_start(self, fits: Sequence[tuple[State, Stats]], rows: Floats) -> int:
        """Discount the likelihood that a cluster gains by lying flat on a few rows or one value.

        Each is rated as if widened by the columns' rounding and by one row of the pooled shape.
        A random start must also win by more than chance: by BIC's price of one cluster.
        """
        (n, d), ratings = rows.shape, []
        rounding = np.diag([_resolution(column) ** 2 / 12 for column in rows.T])
        for state, stats in fits:
            total, whiteners = stats.mass.sum(), state.arrays["whiteners"]
            priors = stats.mass[:, 0] / total
            pooled = np.tensordot(priors, self.covariances(state, stats), 1)
            added = rounding + pooled / np.maximum(n * priors, 1)[:, None, None]
            widened = np.eye(d) + whiteners @ added @ whiteners.swapaxes(1, 2)
            ratings.append(n * (stats.objective / total + priors @ np.linalg.slogdet(widened)[1]))
        ratings[0] -= (d + 1) * (d + 2) / 2 * np.log(n)
        return int(np.argmin(ratings))

    def update(self, state: State, stats: Stats) -> tuple[State, bool]:
        centers, spreads = weighted_means(state, stats), self.covariances(state, stats)
        priors = stats.mass[:, 0] / stats.mass.sum()
        pooled = np.tensordot(priors, spreads, 1)
        # A cluster with no rows is about to be moved, and needs a fair chance where it lands.
        spreads[priors == 0] = pooled
        log_priors = np.log(np.where(priors > 0, priors, 1 / len(priors)))
        log_priors[: state.n_fixed] = np.log(np.maximum(priors[: state.n_fixed], LEAST_PRIOR))

        least = np.sqrt(_least_variances(np.abs(pooled.diagonal()), centers, priors))
        variances, axes = np.linalg.eigh(spreads / np.outer(least, least))
        maps = axes / least[:, None] / np.sqrt(np.maximum(variances, 1))[:, None, :]
        moved = state.moved(centers, whiteners=lower_triangular(maps.transpose(0, 2, 1)))
        return _with_priors(moved, log_priors), bool((variances < 1).any())

    def arrays_settled(self, before: State, after: State, tol: float) -> bool:
        change = np.abs(priors_of(after) - priors_of(before)).max()
        return super().arrays_settled(before, after, tol) and change <= max(PRIOR_TOL * tol, 1e-7)

    def spread(self, state: State, stats: Stats) -> float:
        assert stats.scatter is not None
        return float(np.einsum("cjj->", stats.scatter)) / max(float(stats.mass.sum()), 1e-300)

    def move_between(self, here: State, there: State) -> Floats:
        change = _log_priors(there) - _log_priors(here)
        return np.column_stack([super().move_between(here, there), change])

    def apply_move(self, state: State, move: Floats, share: float) -> State:
        share = self.safe_share(state, move, share)
        moved = super().apply_move(state, move[:, :-1], share)
        return _with_priors(moved, _log_priors(state) + share * move[:, -1])

    def preconditioner(self, state: State, stats: Stats) -> Floats:
        d = state.centers.shape[1]
        rows, columns = np.tril_indices(d)
        return stats.mass * np.concatenate([np.ones(d), 1 + (rows == columns), [1]])


def priors_of(state: State) -> Floats:
    """Return the clusters' (C,) priors."""
    return np.exp(_log_priors(state))


def log_volumes(state: State) -> Floats:
    """Return each cluster's ln √det F, (C,), in the input's units."""
    diagonals = state.arrays["whiteners"].diagonal(axis1=1, axis2=2)
    return -np.log(diagonals).sum(axis=1) - np.log(state.frame.scale).sum()


def _offsets_at_equal_priors(state: State) -> Floats:
    return 2 * log_volumes(state) + state.centers.shape[1] * np.log(2 * np.pi)


def _log_priors(state: State) -> Floats:
    doubled = _offsets_at_equal_priors(state) - state.arrays["offsets"]
    return doubled / 2 - np.log(len(doubled))


def _with_priors(state: State, log_priors: Floats) -> State:
    """Set the offsets from the whiteners and from priors, which are rescaled to sum to 1."""
    log_shares = log_priors - np.logaddexp.reduce(log_priors) + np.log(len(log_priors))
    return state.moved(state.centers, offsets=_offsets_at_equal_priors(state) - 2 * log_shares)


def _resolution(column: Floats) -> float:
    """Return the usual gap between a column's distinct values, or 0 if it has only one."""
    gaps = np.diff(np.unique(column))
    return float(np.median(gaps)) if len(gaps) else 0.0


def _least_variances(pooled: Floats, centers: Floats, priors: Floats) -> Floats:
    """Return a (D,) floor, without which a cluster on a line has an infinite likelihood."""
    between = priors @ (centers - priors @ centers) ** 2
    rounding = (1e-8 * np.abs(centers).max(axis=0)) ** 2
    usual = np.maximum(pooled, np.maximum(LEAST_POOLED * between, rounding))
    return LEAST_VARIANCE * np.where(usual > 1e-200, usual, 1)
