"""A hard fit of a sample that misses no cluster: greedy k-means++, mended by swaps.

A swap merges two centres that share a cluster, and splits a centre that has two. A jump
moves the freed centre to a small, distant cluster instead.
"""

import math
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from softmeans.engine import Engine
from softmeans.solver.jumps import best_jump
from softmeans.solver.loop import Point, iterate, stop_on_centers
from softmeans.solver.passes import center_distances, panels, stepped, sweep
from softmeans.solver.reductions import greatest, least
from softmeans.solver.sampling import Sample
from softmeans.values import Floats, State

SETTLING_TOL, SETTLING_STEPS = 2e-2, 10
SPLIT_STEPS = 3
GAIN_FACTOR = 1.5  # a swap tends to gain more than estimated, as the other centres move too
LEAST_GAIN = 1e-3  # of one cluster's cost
MOST_FAILURES = 2  # single swaps that fail in a row
MOST_SWAP_ROUNDS = 30

NOISE_TRIALS = 24


def hard_fit(
    sample: Sample, blank: State, count: int, rng: Generator, enough: float = 0.0
) -> State:
    """Return `count` centres: seed, iterate, and make rounds of swaps while they lower J.

    A round that lowers it by less than the share `enough` is the last.
    """
    engine = sample.engine
    best = _settle(engine, greedy_centers(sample, blank, count, rng))
    if best.needs_float64():  # rounding would drown what a swap gains
        best = _settle(engine, best.state.widened())
    most_swaps, failures = count, 0
    for _ in range(MOST_SWAP_ROUNDS if count > 2 else 0):
        centers, made, gain_over_cost = _propose_swaps(engine, best, most_swaps, rng)
        if gain_over_cost < 1 / (2 * GAIN_FACTOR):  # no other random split would come close
            break
        trial = _settle(engine, best.state.moved(centers)) if made else best
        if trial.objective < best.objective * (1 - LEAST_GAIN / count):
            if trial.objective > best.objective * (1 - enough):
                return trial.stepped
            best, failures = trial, 0
        elif made > 1:
            most_swaps = made // 2
        else:
            failures += 1
            if failures == MOST_FAILURES:
                break
    for _ in range(count if count > 1 and blank.noise == np.inf else 0):
        trial = _after_jump(sample, best)
        if not trial.objective < best.objective * (1 - LEAST_GAIN / count):
            break
        best = trial
    return best.stepped


def greedy_centers(sample: Sample, state: State, count: int, rng: Generator) -> State:
    """k-means++ (Arthur and Vassilvitskii 2007), keeping the best of a few draws at each step."""
    centers = np.empty((count, state.centers.shape[1]))
    # A row of weight 0 is unchecked, and its distances may be NaN.
    nearest = np.where(sample.weights > 0, state.noise, 0.0)
    odds, trials = sample.weights, 2 + int(math.log(count))
    for k in range(count):
        candidates = _choose(odds, trials, rng)
        # Capped distances no longer single out a missed cluster, so try many rows of the noise.
        if state.noise < np.inf and (in_noise := odds * (nearest >= state.noise)).any():
            candidates = np.append(candidates, _choose(in_noise, NOISE_TRIALS, rng))
        centers[k], nearest = _best_addition(sample, state, nearest, candidates)
        odds = nearest * sample.weights
    return state.moved(centers)


def _choose(odds: Floats, count: int, rng: Generator) -> NDArray[np.intp]:
    bounds = odds.cumsum()
    return bounds[:-1].searchsorted(rng.random(count) * bounds[-1])


def _best_addition(
    sample: Sample, state: State, nearest: Floats, candidates: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Return the candidate row that lowers the cost most, and the distances with it added."""
    centers = sample.as_centers(state, candidates)
    closer = sample.assign(state.moved(centers), "squared").T.astype(np.float64, order="C")
    np.fmin(closer, nearest, out=closer)
    best = np.einsum("ki,i->k", closer, sample.weights).argmin()
    return centers[best], closer[best]


def _settle(engine: Engine, state: State) -> Point:
    return iterate(engine, state, stop_on_centers(SETTLING_TOL), SETTLING_STEPS).point


def _propose_swaps(
    engine: Engine, at: Point, most: int, rng: Generator
) -> tuple[Floats, int, float]:
    """Pair the cheapest merges with the best splits.

    Return the centres, the swaps made, and the best split's gain over the cheapest merge's cost.
    """
    state, mass = at.stepped, _masses(at)
    halves, gains = _splits(engine, at, rng)
    partners, costs = _merges(state, mass)
    # A centre can also go by leaving its rows to the noise.
    removals = np.minimum(costs, mass * state.noise) if state.noise < np.inf else costs

    centers, used, made = state.centers.copy(), set[int](), 0
    splitting = (-gains).argsort().tolist()
    for leaving in removals.argsort().tolist():
        partner, merging = int(partners[leaving]), costs[leaving] == removals[leaving]
        pair = {leaving, partner} if merging else {leaving}
        if used & pair:
            continue
        split = next((k for k in splitting if k not in used and k not in pair), None)
        factor = 1 if made else GAIN_FACTOR  # only a round's first swap may be a gamble
        if split is None or made == most or factor * gains[split] <= removals[leaving]:
            break
        if merging:
            _merge(centers, mass, leaving, partner)
        centers[[split, leaving]] = halves[:, split]
        used |= pair | {split}
        made += 1
    gain_over_cost = greatest(gains) / max(least(removals), 1e-300)
    return state.geometry.normalize(centers), made, gain_over_cost


def _after_jump(sample: Sample, at: Point) -> Point:
    """Make the cheapest merge, and move the freed centre to far rows, if that may lower J."""
    state, mass = at.stepped, _masses(at)
    partners, costs = _merges(state, mass)
    leaving = int(costs.argmin())
    least_gain = costs[leaving] / GAIN_FACTOR
    place = best_jump(sample, state, least_gain) if least_gain < at.objective else None
    if place is None:
        return at
    centers = state.centers.copy()
    _merge(centers, mass, leaving, int(partners[leaving]))
    centers[leaving] = place
    return _settle(sample.engine, state.moved(state.geometry.normalize(centers)))


def _merges(state: State, mass: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Return the partner with which each cluster merges most cheaply, and what that adds to J."""
    partners, costs = np.empty(len(mass), np.intp), np.empty(len(mass))
    for panel in panels(state):
        merges = ward(mass[panel, None], mass, center_distances(state, panel))
        partners[panel], costs[panel] = merges.argmin(axis=1), merges.min(axis=1)
    return partners, costs


def _merge(centers: Floats, mass: Floats, leaving: int, partner: int) -> None:
    share = mass[leaving] / max(mass[leaving] + mass[partner], 1e-300)
    centers[partner] += share * (centers[leaving] - centers[partner])


def _splits(engine: Engine, at: Point, rng: Generator) -> tuple[Floats, Floats]:
    """Split every cluster at once. Return the (2, C, D) halves and what each split gains."""
    centers = at.stepped.centers
    nudge = rng.standard_normal(centers.shape) * 0.05 * math.sqrt(at.spread / centers.shape[1])
    state = at.state.moved(np.concatenate([centers + nudge, centers - nudge]))
    point = Point(engine, stepped(partial(sweep, engine), state, SPLIT_STEPS - 1))
    halves, masses = point.stepped.centers.reshape(2, *centers.shape), _masses(point)
    squared = state.geometry.squared_distance(halves[0], halves[1])
    return halves, ward(masses[: len(centers)], masses[len(centers) :], squared)


def _masses(point: Point) -> Floats:
    mass = point.stats.mass
    return mass.mean(axis=1) if point.state.missing else mass[:, 0]


def ward(mass: Floats, other_mass: Floats, squared: Floats) -> Floats:
    """What merging two clusters adds to J (Ward 1963)."""
    return (mass * other_mass / (mass + other_mass + 1e-300) + 1e-300) * squared
