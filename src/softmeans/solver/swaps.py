"""A hard fit of many clusters: a tree start, mended by swaps that shortlists price.

A swap moves the centre that is missed least into the cluster that gains most from a split.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from softmeans.backends.base import Neighbors, Shortlists
from softmeans.solver import passes, shortlists
from softmeans.solver.lbfgs import LBFGS
from softmeans.solver.loop import Point, iterate, stop_on_share
from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import ward
from softmeans.solver.shortlists import Listed
from softmeans.solver.tree import tree_start
from softmeans.values import Floats, State

SETTLED_SHARE, SETTLING_STEPS = 0.05, 6
SPLIT_STEPS = 3
GAIN_FACTOR = 1.5  # a swap tends to gain more than estimated, as the other centres move too
MOST_ROUNDS = 30
LEAST_GAIN = 3e-3  # of J, in a round
CLEAR_GAIN = 4
NUDGE, PEEL = 0.02, 0.25


class _Swaps(NamedTuple):
    state: State
    made: int
    best: float  # what the best of them gains, over what it loses


def hard_fit(sample: Sample, blank: State, count: int, rng: Generator) -> State:
    """Return `count` centres: make rounds of swaps for as long as they lower J by much."""
    listed = Listed(sample.engine, exact=False)
    best, most, idle = _settle(listed, tree_start(sample, blank, count, rng)), count, 0
    near = listed.two_nearest()
    for number in range(MOST_ROUNDS):
        swaps = _propose(sample, best, near, number % 2 == 1, most, rng)
        trial = _settle(listed, swaps.state) if swaps.made else best
        gain = 1 - trial.objective / max(best.objective, 1e-300)
        if trial.objective < best.objective:
            best, near = trial, listed.two_nearest()
        elif swaps.made:
            most = -(-swaps.made // 2)
        idle = 0 if gain > LEAST_GAIN or (gain > 0 and swaps.best > CLEAR_GAIN) else idle + 1
        if idle == 2:
            break
    return best.stepped


def quick_fit(sample: Sample, blank: State, count: int, rng: Generator) -> State:
    """Return `count` centres from the tree alone."""
    return tree_start(sample, blank, count, rng)


def _settle(listed: Listed, state: State) -> Point:
    first = Point(listed.renew, state)
    stop = stop_on_share(SETTLED_SHARE, first)
    return iterate(listed.sweep, first, stop, SETTLING_STEPS, LBFGS()).point


def _propose(
    sample: Sample, at: Point, near: Neighbors, peel: bool, most: int, rng: Generator
) -> _Swaps:
    state, count = at.stepped, len(at.state.centers)
    weights, counted = sample.weights, sample.weights > 0
    first = near.centers[:, 0].clip(0)
    own, other = (np.where(counted, near.squared[:, k], 0) for k in (0, 1))
    losses = np.bincount(first, weights * (other - own), count)
    heirs = np.arange(count)
    heirs[first] = near.centers[:, 1]

    keys = own if peel else weights * own / rng.exponential(size=len(own))
    line = sample.as_centers(state, _greatest(keys, first, count)) - state.centers
    cut = state.centers + PEEL * line if peel else state.centers
    split = state.moved(np.concatenate([cut - NUDGE * line, cut + NUDGE * line]))
    split = split.moved(state.geometry.normalize(split.centers))
    among = Shortlists(np.arange(2 * count, dtype=np.int32).reshape(2, count).T.copy(), first)
    sweep = partial(shortlists.grouped_sweep, sample.engine, among, 1)
    point = Point(sweep, passes.stepped(sweep, split, SPLIT_STEPS - 1))
    halves, masses = point.stepped.centers.reshape(2, count, -1), point.stats.mass.reshape(2, count)
    gains = ward(masses[0], masses[1], state.geometry.squared_distance(halves[0], halves[1]))

    centers, moved, staying, made, best = state.centers.copy(), set(), set(), 0, 0.0
    splitting = iter(np.argsort(-gains).tolist())
    wide = next(splitting)
    for leaving in np.argsort(losses).tolist():
        if leaving in moved or leaving in staying or leaving == wide or heirs[leaving] in moved:
            continue
        if made == most or GAIN_FACTOR * gains[wide] <= losses[leaving]:
            break
        centers[[wide, leaving]] = halves[:, wide]
        best = max(best, gains[wide] / max(losses[leaving], 1e-300))
        moved.add(leaving)
        staying |= {wide, heirs[leaving]}
        made += 1
        wide = next((k for k in splitting if k not in moved), None)
        if wide is None:
            break
    return _Swaps(state.moved(centers), made, best)


def _greatest(keys: Floats, labels: NDArray[np.int32], count: int) -> NDArray[np.intp]:
    """Return each cluster's row of the greatest key; row 0 if it has none."""
    greatest, rows = np.zeros(count, keys.dtype), np.zeros(count, np.intp)
    np.maximum.at(greatest, labels, keys)
    found = np.flatnonzero(keys == greatest[labels])
    rows[labels[found]] = found
    return rows
