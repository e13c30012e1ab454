"""Slow, obvious float64 versions of the algorithms. Nothing here imports softmeans."""

from types import SimpleNamespace

import numpy as np


def unit_rows(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def standard_rows(x):
    """As Mfuzz's `standardise`: by the mean and the sample deviation of the values present."""
    z = np.full_like(x, np.nan)
    for row, out in zip(x, z, strict=True):
        if len(known := row[~np.isnan(row)]):
            out[:] = (row - known.mean()) / known.std(ddof=1)
    return z


def prepared(x, metric):
    return {"cosine": unit_rows, "correlation": standard_rows}.get(metric, np.asarray)(x)


def squared_distances(x, centers, metric="euclidean", whiteners=None):
    """(n, C); NaN is missing, by the partial distances of Hathaway and Bezdek (2001)."""
    x = prepared(x, metric)
    present = (~np.isnan(x)).sum(axis=1)
    stretch = x.shape[1] / np.maximum(present, 1)
    columns = []
    for i, center in enumerate(centers):
        gap = x - center
        if metric == "mahalanobis":
            gap = gap @ whiteners[i].T
        if metric == "manhattan":
            columns.append((stretch * np.nansum(np.abs(gap), axis=1)) ** 2)
        else:
            columns.append(stretch * np.nansum(gap**2, axis=1))
    return np.stack(columns, axis=1)


def memberships(d, m):
    """Bezdek's u_ik = 1 / Σ_j (d_ik / d_jk)^(1/(m−1)), with his rule for rows on a centre."""
    if m == 1:
        return np.eye(d.shape[1])[d.argmin(axis=1)]
    with np.errstate(all="ignore"):
        u = np.stack([1 / ((di[:, None] / d) ** (1 / (m - 1))).sum(axis=1) for di in d.T], axis=1)
    touching = (d == 0).any(axis=1)
    u[touching] = (d[touching] == 0) / (d[touching] == 0).sum(axis=1, keepdims=True)
    return u


def softmax(scores):
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def polynomial_memberships(d, beta):
    """Klawonn and Höppner (2003): drop the farthest cluster until no membership is negative."""
    u = memberships(d, 2)
    for row, out in zip(d, u, strict=True):
        order = np.argsort(row)
        for count in range(len(row) if row.all() else 0, 0, -1):
            near = row[order[:count]]
            shares = ((1 + (count - 1) * beta) / (near * (1 / near).sum()) - beta) / (1 - beta)
            if shares[-1] >= 0:
                out[order] = np.pad(shares, (0, len(row) - count))
                break
    return u


def one_pass(
    x, centers, m, weights=None, metric="euclidean", rule="fuzzy", noise=np.inf, etas=None,
    whiteners=None, softness=None, offsets=None,
):  # fmt: skip
    """Everything that one pass over the rows can give."""
    x, centers = np.asarray(x, float), np.asarray(centers, float)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    d = squared_distances(x, centers, metric, whiteners)
    labels = (d if etas is None else d / etas).argmin(axis=1)
    if rule == "possibilistic":  # Krishnapuram and Keller (1993)
        with np.errstate(over="ignore"):
            u = 1 / (1 + (d / etas) ** (1 / (m - 1)))
        rule_weight, cost = u**m, u**m * d + etas * (1 - u) ** m
    elif rule == "damped":
        fuzzy, u = memberships(d, m) ** m, 1 / (1 + d / etas)
        rule_weight, cost = fuzzy * u**2, fuzzy * (u**2 * d + etas * (1 - u) ** 2)
    elif rule == "entropy":
        shifted = d if offsets is None else d + offsets
        rule_weight = u = softmax(-shifted / softness)
        labels = shifted.argmin(axis=1)
        cost = u * shifted + softness * u * np.log(np.maximum(u * len(centers), 1e-300))
    elif rule == "polynomial":
        u = polynomial_memberships(d, softness)
        rule_weight = (1 - softness) / (1 + softness) * u**2 + 2 * softness / (1 + softness) * u
        cost = rule_weight * d
    elif np.isfinite(noise):  # Davé (1991)
        with_noise = np.column_stack([d, np.full(len(d), noise)])
        u = memberships(with_noise, m)
        cost = u**m * with_noise
        u, labels = u[:, :-1], np.where(noise < d.min(axis=1), -1, labels)
        rule_weight = u**m
    else:
        u = memberships(d, m)
        rule_weight, cost = u**m, u**m * d
    x = prepared(x, metric)
    present, a = ~np.isnan(x), rule_weight * weights[:, None]
    scatter = None
    if metric == "mahalanobis":
        scatter = np.stack([(x - v).T * p @ (x - v) for v, p in zip(centers, a.T, strict=True)])
    return SimpleNamespace(
        squared=d,
        memberships=u,
        labels=labels,
        sums=a.T @ np.where(present, x, 0),
        absolute_sums=a.T @ np.where(present, np.abs(x), 0),
        mass=a.T @ present,
        objective=weights * present.mean(axis=1) @ cost.sum(axis=1),
        scatter=scatter,
    )


def step(x, centers, m, **model):
    """Bezdek's next centres."""
    found = one_pass(x, centers, m, **model)
    moved = found.sums / found.mass
    return unit_rows(moved) if model.get("metric") == "cosine" else moved


def iterate(x, centers, m, n_steps, **model):
    for _ in range(n_steps):
        centers = step(x, centers, m, **model)
    return centers
