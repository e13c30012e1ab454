"""Estimate a smooth gain field together with the classes.

A pixel at p in class k is g(p) times the class's centre, as in Pham and Prince (1999), and log g is
a polynomial. Starting from the shading between nearby pixels and a fuzzy fit, the classes and the
field are updated in turn on a sample. Meanwhile each class has its own spread and size, as in Van
Leemput et al. (1999): under equal spreads the field takes up anatomy, such as the change from white
matter to the cortex around it.
"""

from dataclasses import replace
from functools import reduce
from itertools import product
from operator import imul
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from softmeans import solver
from softmeans.engine import open_engine
from softmeans.io.images.base import Channels, Mask
from softmeans.params import Params
from softmeans.segmentation.classes import Request, fit_classes
from softmeans.segmentation.pixels import Positions, sample_positions
from softmeans.segmentation.spatial import denoised
from softmeans.values import Floats, Result

SAMPLE_PIXELS, CURVATURE_PIXELS = 20_000, 4096
DEGREES = {2: 6, 3: 5}  # of the polynomial, by the number of axes
ROUGHNESS_PENALTY = 2.5e-3
MOST_CLASSES = 12  # more would follow the field instead of showing it
LEAST_SPREAD = 0.01  # of a class, as a share of all pixels'
OVERSTEP = 1.5  # these steps fall short, always in much the same direction
LONGEST_STEP = 0.5  # in log g, at any pixel
MOST_STEPS, TOLERANCE = 100, 2e-4
GAIN_STEPS = 20
PAIRS, LEAST_PAIRS = 8192, 256
PAIR_DISTANCE = 0.02  # along each axis, as a share of the pixels' extent
PAIR_STEPS, PAIR_PENALTY, EDGE_SPREADS = 8, 10, 4
FLAT_SPREAD = 0.06  # within pairs, as a share of their level; a page has 0.04 and a brain 0.11


class _Polynomials:
    """Products of Legendre polynomials, over the box that holds some pixels."""

    def __init__(self, shape: tuple[int, ...], where: Positions) -> None:
        self._degree = degree = DEGREES[len(shape)]
        self._axes = []  # each is (length, degree + 1)
        for length, taken in zip(shape, where, strict=True):
            place = 2 * (np.arange(length) - taken.min()) / max(np.ptp(taken), 1) - 1
            self._axes.append(legvander(place, degree))
        orders = product(range(degree + 1), repeat=len(shape))
        self._orders = np.array([order for order in orders if 0 < sum(order) <= degree])
        # The eigenvalues of Legendre's equation, which measure a term's squared slope.
        self.roughness = (self._orders * (self._orders + 1)).sum(axis=1) / 2

    def at(self, where: Positions) -> Floats:
        """Return every term at these pixels, (terms, n)."""
        factors = zip(self._axes, self._orders.T, where, strict=True)
        return reduce(imul, (axis.T.take(taken, axis=1)[orders] for axis, orders, taken in factors))

    def everywhere(self, coefficients: Floats, fortran: bool) -> NDArray[np.float32]:
        """Return a sum of terms over the whole image, an axis at a time."""
        table = np.zeros((self._degree + 1,) * len(self._axes), np.float32)
        table[tuple(self._orders.T)] = coefficients
        table, axes = (table.T, self._axes[::-1]) if fortran else (table, self._axes)
        for axis in axes:
            table = np.tensordot(table, axis.astype(np.float32), (0, 1))
        return table.T if fortran else table


def gain_field(
    values: NDArray[Any], trusted: Mask, channels: Channels, request: Request
) -> NDArray[np.float32]:
    """Return the field in the shape of `values`; colours share one, and each scan has its own.

    Its geometric mean is 1; or with a model, whatever brings the image to the model's centres.
    """
    where = sample_positions(trusted, SAMPLE_PIXELS)
    paired, partners = _pairs(trusted, where)
    both = tuple(map(np.concatenate, zip(where, partners, strict=True)))
    rows, beside = np.split(denoised(values, trusted, both), [len(where[0])])
    polynomials = _Polynomials(trusted.shape, where)
    terms = polynomials.at(where)
    changes = polynomials.at(partners) - terms[:, paired]
    means = terms.mean(axis=1)
    terms -= means[:, None]

    shared = channels != "scans"
    ends = [part.sum(axis=1)[None] if shared else part.T for part in (rows[paired], beside)]
    shaded = [
        _shading(here, there, changes, polynomials.roughness)
        for here, there in zip(*ends, strict=True)
    ]
    start, prior = np.stack(shaded, axis=1)
    shares = _first_memberships(rows / np.exp(start @ terms).T, channels, request)
    # Wide classes with faint borders look like shading too, and are less distinct without it.
    if (unshaded := _first_memberships(rows, channels, request)).sum() > shares.sum():
        start, prior, shares = 0 * start, 0 * prior, unshaded
    coefficients, informed = _fit_field(rows.T.copy(), shares, terms, polynomials, start, prior)
    logs = coefficients @ terms
    gains = np.ones(len(logs))
    if request.model is not None:
        gains = _gains_to_match(request.model, rows / np.exp(logs.T), shared)

    fortran = bool(np.isfortran(trusted))
    field = np.empty((*trusted.shape, len(logs)), np.float32, "F" if fortran else "C")
    for number, plane in enumerate(np.moveaxis(field, -1, 0)):
        log = polynomials.everywhere(coefficients[number], fortran)
        log -= float(coefficients[number] @ means)
        # A polynomial runs wild away from the pixels that fixed it.
        known = logs[number, informed[number]]
        np.clip(log, np.float32(known.min()), np.float32(known.max()), out=log)
        np.exp(log, out=plane)
        plane *= np.float32(gains[number])
    return field


def _pairs(trusted: Mask, where: Positions) -> tuple[NDArray[np.intp], Positions]:
    """Return the numbers of some of these pixels, and for each a trusted pixel nearby."""
    rng, count = np.random.default_rng(0), len(where[0])
    chosen = rng.permutation(count)[:PAIRS]
    near = []
    for axis, length in zip(where, trusted.shape, strict=True):
        reach = max(1, round(PAIR_DISTANCE * np.ptp(axis)))
        near.append((axis[chosen] + rng.choice([-reach, reach], len(chosen))).clip(0, length - 1))
    kept = trusted[tuple(near)]
    return chosen[kept], tuple(axis[kept] for axis in near)


def _shading(
    here: Floats, there: Floats, changes: Floats, roughness: Floats
) -> tuple[Floats, Floats]:
    """Return the coefficients of a log g that explains the small differences within pairs.

    Large ones are edges, and get no weight (Tukey's biweight). This needs no classes, which under
    strong light and shade would start as regions and hold the field to them. The second result is
    what to keep of it: all if the image is flat between its edges, and none if it is textured.
    """
    levels, differences = (here + there) / 2, there - here
    coefficients, lit = np.zeros(len(changes)), levels != 0
    if lit.sum() < LEAST_PAIRS:
        return coefficients, coefficients
    differences, level = differences[lit], abs(levels[lit])
    slopes = changes.compress(lit, axis=1) * levels[lit]
    least = LEAST_SPREAD * level.std() + 1e-9 * level.max()
    for _ in range(PAIR_STEPS):
        residuals = differences - coefficients @ slopes
        # A normal's σ from a low quantile, since most pairs may lie across an edge.
        spread = max(np.quantile(np.abs(residuals), 0.3) / 0.385, least)
        roots = np.maximum(1 - (residuals / (EDGE_SPREADS * spread)) ** 2, 0)  # of the weights
        weighted = slopes * roots
        curvature = weighted @ weighted.T + np.diag(PAIR_PENALTY * (spread * roughness) ** 2)
        coefficients = np.linalg.solve(curvature, weighted @ (roots * differences))
    return coefficients, coefficients / (1 + (spread / level.mean() / FLAT_SPREAD) ** 8)


def _first_memberships(rows: Floats, channels: Channels, request: Request) -> Floats:
    """Return (C, n) weights from a fuzzy fit. Their sum grows as the classes get more distinct."""
    distinct = len(np.unique(rows.sum(axis=1)))
    count: Any = min(request.n_classes, MOST_CLASSES, distinct) if request.n_classes else "auto"
    plain = replace(request, params=Params(count, m=2, backend="cpu", n_threads=1))
    params = plain.params_for(rows, channels)
    engine = open_engine(rows, None, params)
    result = fit_classes(engine, params, channels, None)
    return solver.predict_all(result, engine, "memberships").T ** 2


def _fit_field(
    pixels: Floats,
    shares: Floats,
    terms: Floats,
    polynomials: _Polynomials,
    start: Floats,
    prior: Floats,
) -> tuple[Floats, Mask]:
    """Return the coefficients of each log g, and (fields, n) flags of the pixels that bear on it.

    `pixels` is (channels, n), and `shares` is (C, n). Roughness is that of log g − `prior`.
    """
    coefficients, shared = start.copy(), len(start) == 1
    penalty = ROUGHNESS_PENALTY * polynomials.roughness
    sizes = np.abs(pixels).max(axis=1, keepdims=True)
    pixels = pixels / np.where(sizes > 0, sizes, 1)
    corrected = pixels * np.exp(-coefficients @ terms)
    least_variance = LEAST_SPREAD**2 * pixels.var(axis=1) + 1e-12
    some = np.random.default_rng(0).permutation(terms.shape[1])[:CURVATURE_PIXELS]
    few_terms = terms[:, some]
    for _ in range(MOST_STEPS):
        shares, typical, variances = _update_classes(corrected, shares, least_variance)
        centers = typical @ corrected.T / (typical.sum(axis=1, keepdims=True) + 1e-12)

        # A Gauss-Newton step on Σ typical · (corrected pixel − centre)² / spread. Dividing by the
        # variance would leave the field to the narrowest class alone.
        slopes = centers / np.sqrt(variances)
        weights = (slopes * centers).T @ typical
        residuals = (slopes.T @ typical) * corrected - weights
        if shared:
            weights, residuals = (part.sum(axis=0, keepdims=True) for part in (weights, residuals))
        moved = 0.0
        for field, expected, weight, residual in zip(
            coefficients, prior, weights, residuals, strict=True
        ):
            total = weight.sum() or 1.0
            slope = terms @ residual / total - penalty * (field - expected)
            # A few pixels give the direction, and all of them the length.
            curvature = few_terms * weight[some] @ few_terms.T / (weight[some].sum() or 1)
            step = np.linalg.solve(curvature + np.diag(penalty), slope)
            change = step @ terms
            square = weight @ change**2 / total
            if square > 0:
                length = OVERSTEP * (step @ slope) / (square + penalty @ step**2)
                length = min(length, LONGEST_STEP / np.abs(change).max())
                field += length * step
                moved = max(moved, length**2 * square)
        corrected = pixels * np.exp(-coefficients @ terms)
        if moved < TOLERANCE**2:
            break
    return coefficients, weights >= 0.01 * weights.mean(axis=1, keepdims=True)


def _update_classes(
    pixels: Floats, shares: Floats, least_variance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Take an EM step for normal classes with independent channels.

    Return the new shares; the same, reduced for pixels far from the class, which are mixtures of
    two; and the variances, (C, channels).
    """
    mass, squares = shares.sum(axis=1, keepdims=True) + 1e-12, pixels**2
    centers = shares @ pixels.T / mass
    variances = np.maximum(shares @ squares.T / mass - centers**2, least_variance)
    distances = (0.5 / variances) @ squares - (centers / variances) @ pixels  # half of z²
    distances += 0.5 * (centers**2 / variances).sum(axis=1, keepdims=True)
    logs = np.log(mass) - 0.5 * np.log(variances).sum(axis=1, keepdims=True) - distances
    logs -= logs.max(axis=0)
    shares = np.exp(np.maximum(logs, -50, out=logs), out=logs)
    shares /= shares.sum(axis=0)
    return shares, shares / (1 + distances / len(pixels)), variances


def _gains_to_match(model: Result, rows: Floats, shared: bool) -> Floats:
    """Return each field's constant factor that brings the rows nearest to a model's centres."""

    def ratio(found: Floats, wanted: Floats) -> Floats:
        found, wanted = (np.array([part.sum()]) if shared else part for part in (found, wanted))
        return np.divide(found, wanted, out=np.ones_like(found), where=found * wanted > 0)

    centers, mass = model.centers, model.mass.mean(axis=1)
    gains = ratio(np.abs(rows).mean(axis=0), mass @ np.abs(centers) / mass.sum())
    for _ in range(GAIN_STEPS):
        engine = open_engine(rows / gains, None, model.params, sweeps=1)
        memberships = solver.predict_all(model, engine, "memberships")
        weights = model.state.rule.weights(memberships, model.state)
        gains = ratio(((weights @ centers) * rows).sum(axis=0), weights.sum(axis=0) @ centers**2)
    return gains
