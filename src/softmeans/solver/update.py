"""How a pass's sums become the next model: Bezdek's step, and Gustafson and Kessel's."""

import numpy as np

from softmeans.solver.passes import unit_length
from softmeans.values import Floats, State, Stats

FLAT = 1e-12  # a direction with less of the clusters' common variance than this has none
MOST_ELONGATION = 1e6  # of one cluster's variances, against the clusters' common shape


def next_state(state: State, stats: Stats) -> State:
    return step_from(state, stats)[0]


def step_from(state: State, stats: Stats) -> tuple[State, bool]:
    """Return the next model, and whether the bound on elongation held a shape back.

    A centre with no mass stays; a coordinate that none of its rows has is the column's mean.
    """
    if stats.mass.all():
        centers = stats.sums / stats.mass
    else:
        centers = np.divide(stats.sums, stats.mass, out=state.centers.copy(), where=stats.mass > 0)
        columns = stats.mass.sum(axis=0)
        unknown = (stats.mass == 0) & stats.mass.any(axis=1, keepdims=True) & (columns > 0)
        centers = np.where(unknown, stats.sums.sum(axis=0) / np.maximum(columns, 1e-300), centers)
    if state.metric == "cosine":
        centers = np.where(centers.any(axis=1, keepdims=True), unit_length(centers), state.centers)
    if state.metric != "mahalanobis":
        return state.moved(centers, state.whiteners), False
    whiteners, bounded = _whiteners(covariances(state, stats), stats.mass[:, 0], centers)
    return state.moved(centers, whiteners), bounded


def covariances(state: State, stats: Stats) -> Floats:
    """Return the fuzzy covariances around the next centres."""
    assert stats.scatter is not None
    mass = np.maximum(stats.mass, np.finfo(float).tiny)
    shift = np.where(stats.mass > 0, stats.sums / mass - state.centers, 0)
    spread = stats.scatter / mass[:, :, None] - shift[:, :, None] * shift[:, None, :]
    return (spread + spread.transpose(0, 2, 1)) / 2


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
    upper = np.asarray(np.linalg.qr(maps[:, :, ::-1], mode="r"))
    upper *= np.sign(upper.diagonal(axis1=1, axis2=2))[:, :, None]  # makes W unique
    return np.ascontiguousarray(upper[:, ::-1, ::-1]), bounded
