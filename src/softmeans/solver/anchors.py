"""Seed a fit whose first centres are fixed."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from softmeans.solver import seeding
from softmeans.solver.loop import Point, iterate, stop_on_centers
from softmeans.solver.sampling import Sample
from softmeans.values import Floats, State

TOL, STEPS = 2e-2, 20
LEAST_SHARE = 0.1  # of an average cluster's mass: a fixed centre with less has found no cluster


def pinned(state: State, fixed: Floats) -> State:
    """Return the model with these (k, D) centres in place of its first k, to stay there."""
    centers = np.vstack([fixed, state.centers[len(fixed) :]])
    return replace(state, centers=centers, n_fixed=len(fixed))


def hard_fit_around(sample: Sample, free: State, fixed: Floats, rng: Generator) -> State:
    """Return a hard fit with the `fixed` centres first, given one in which all centres are `free`.

    A fixed centre in a cluster replaces that cluster's centre. One that is far from all rows
    replaces none, and the rows must make do with fewer centres. Both are tried.
    """
    count, k = len(free.centers), len(fixed)
    best = _settle(sample, free, fixed, count)
    masses = best.stats.mass.mean(axis=1)
    useful = int(np.count_nonzero(masses[:k] > LEAST_SHARE * masses.mean()))
    for replaced in sorted({0, useful} - {k}) if count > k else ():
        fewer = seeding.hard_fit(sample, free.selected([0]), count - k + replaced, rng)
        best = min(best, _settle(sample, fewer, fixed, count), key=lambda point: point.objective)
    return best.stepped


def _settle(sample: Sample, free: State, fixed: Floats, count: int) -> Point:
    """Add the fixed centres, drop the free ones that they match best to leave `count`, and fit."""
    from scipy.optimize import linear_sum_assignment

    squared = np.array([free.geometry.squared_distance(free.centers, one) for one in fixed])
    own, matched = linear_sum_assignment(squared)
    dropped = matched[np.argsort(squared[own, matched])][: len(free.centers) + len(fixed) - count]
    centers = np.vstack([fixed, np.delete(free.centers, dropped, axis=0)])
    state = pinned(free.moved(centers), fixed)
    return iterate(sample.engine, state, stop_on_centers(TOL), STEPS).point
