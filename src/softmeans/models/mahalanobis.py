"""Gustafson and Kessel's clusters, each with its own shape of one volume: d = |W (x − v)|².

W is the cluster's lower triangular whitener. A move holds the centre's shift as the cluster
measures it, W Δv, and then the lower triangle of W₂W₁⁻¹ with its diagonal as logarithms. So a sum
of moves keeps each cluster's volume, and nothing depends on the columns' units.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from softmeans.models.base import weighted_means
from softmeans.models.euclidean import Euclidean
from softmeans.values import Floats, State, Stats

FLAT = 1e-12  # a direction with less of the clusters' common variance than this has none
MOST_ELONGATION = 1e6  # of one cluster's variances, against the clusters' common shape
MOST_RESHAPING = 1.0  # in one move: a shear of 45°, or a stretch by e


class Mahalanobis(Euclidean):
    kernel = "mahalanobis"
    title = "Gustafson-Kessel"
    arrays: ClassVar[Mapping[str, int]] = {"whiteners": 2}
    without_arrays = "euclidean"
    takes_missing = False
    takes_float32 = False  # inverting a covariance squares its rounding errors

    def start(self, state: State) -> State:
        count, d = state.centers.shape
        round_shapes = np.tile(np.eye(d), (count, 1, 1))
        return replace(state, geometry=self).moved(state.centers, whiteners=round_shapes)

    def update(self, state: State, stats: Stats) -> tuple[State, bool]:
        centers = weighted_means(state, stats)
        whiteners, bounded = _whiteners(self.covariances(state, stats), stats.mass[:, 0], centers)
        return state.moved(centers, whiteners=whiteners), bounded

    def arrays_settled(self, before: State, after: State, tol: float) -> bool:
        stretch = np.linalg.norm(_reshaping(before, after), axis=2) - 1
        return bool(np.abs(stretch).max() <= max(10 * tol, 1e-7))

    def covariances(self, state: State, stats: Stats) -> Floats:
        # The sweep's scatter is around the present centres; move it to the next ones.
        assert stats.scatter is not None
        mass = np.maximum(stats.mass, np.finfo(float).tiny)
        shift = np.where(stats.mass > 0, stats.sums / mass - state.centers, 0)
        shift[: state.n_fixed] = 0
        spread = stats.scatter / mass[:, :, None] - shift[:, :, None] * shift[:, None, :]
        return (spread + spread.transpose(0, 2, 1)) / 2

    def move_between(self, here: State, there: State) -> Floats:
        shift = np.einsum("cij,cj->ci", here.arrays["whiteners"], there.centers - here.centers)
        rows, columns = np.tril_indices(shift.shape[1])
        reshaping = _reshaping(here, there)[:, rows, columns]
        reshaping[:, rows == columns] = np.log(np.abs(reshaping[:, rows == columns]))
        return np.hstack([shift, reshaping])

    def apply_move(self, state: State, move: Floats, share: float) -> State:
        d, whiteners = state.centers.shape[1], state.arrays["whiteners"]
        move = move * self.safe_share(state, move, share)
        rows, columns = np.tril_indices(d)
        reshaping = np.zeros_like(whiteners)
        reshaping[:, rows, columns] = np.where(rows == columns, np.exp(move[:, d:]), move[:, d:])
        shift = np.linalg.solve(whiteners, move[:, :d, None])[:, :, 0]
        return state.moved(state.centers + shift, whiteners=reshaping @ whiteners)

    def safe_share(self, state: State, move: Floats, share: float) -> float:
        """Return `share`, or less if that much of the move would reshape a cluster too far."""
        d = state.centers.shape[1]
        return min(share, MOST_RESHAPING / (np.abs(move[:, d:]).max() + 1e-300))

    def preconditioner(self, state: State, stats: Stats) -> Floats:
        assert stats.scatter is not None
        d, whiteners = state.centers.shape[1], state.arrays["whiteners"]
        costs = np.einsum("cij,cij->c", whiteners @ stats.scatter, whiteners)
        rows, columns = np.tril_indices(d)
        return np.hstack([stats.mass.repeat(d, 1), np.outer(costs / d, 1 + (rows == columns))])


def _reshaping(before: State, after: State) -> Floats:
    return after.arrays["whiteners"] @ np.linalg.inv(before.arrays["whiteners"])


def _whiteners(spreads: Floats, mass: Floats, centers: Floats) -> tuple[Floats, bool]:
    """Return lower triangular W with WᵀW = det(F)^(1/D) F⁻¹ for each covariance F, and
    whether a bound was met.

    Eigenvalues are bounded below, as by Babuška, van der Veen and Kaymak (2002), but relative to
    the clusters' pooled covariance, so that the columns' units do not matter. A direction in which
    no cluster varies, such as a constant or repeated column, is left out of D and the determinant.
    """
    pooled = np.tensordot(mass / mass.sum(), spreads, 1)
    rounding = 1e-8 * np.abs(centers).max(axis=0)
    deviations = np.maximum(np.sqrt(np.abs(pooled.diagonal())), rounding)
    deviations[deviations == 0] = 1
    variances, axes = np.linalg.eigh(pooled / np.outer(deviations, deviations))
    varies = variances > FLAT
    basis = axes / deviations[:, None] / np.sqrt(np.maximum(variances, FLAT))
    span, flat = basis[:, varies], basis[:, ~varies]

    own, own_axes = np.linalg.eigh(span.T @ spreads @ span)
    least = np.maximum(own[:, -1:], FLAT) / MOST_ELONGATION
    own, bounded = np.maximum(own, least), bool((own < least).any())
    log_pooled = 2 * np.log(np.linalg.svd(axes[:, varies] * deviations[:, None], compute_uv=False))
    log_volumes = np.log(own).sum(axis=1) + log_pooled.sum() + np.log(variances[varies]).sum()
    sizes = np.exp(log_volumes / max(varies.sum(), 1))[:, None]
    stretched = span @ own_axes * np.sqrt(sizes / own)[:, None, :]
    across = np.broadcast_to(flat * np.sqrt(sizes.mean()), (len(spreads), *flat.shape))
    maps = np.concatenate([stretched, across], axis=2).transpose(0, 2, 1)
    return lower_triangular(maps), bounded


def lower_triangular(maps: Floats) -> Floats:
    """Return the lower triangular W with WᵀW = MᵀM, for each of (C, D, D) matrices M."""
    upper = np.asarray(np.linalg.qr(maps[:, :, ::-1], mode="r"))
    upper *= np.sign(upper.diagonal(axis1=1, axis2=2))[:, :, None]  # makes W unique
    return np.ascontiguousarray(upper[:, ::-1, ::-1])
