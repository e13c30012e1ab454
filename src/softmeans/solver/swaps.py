"""Mend a k-means solution: merge two centres that share a cluster, and split one that has two."""

import numpy as np

from softmeans.engine import Engine
from softmeans.solver.frames import rounding_shows, widened
from softmeans.solver.loop import Point, iterate, spread, stop_on_centers
from softmeans.solver.passes import center_distances, unit_length
from softmeans.values import Floats, State

SETTLED, SETTLING_STEPS = 2e-2, 10
SPLIT_STEPS = 3
HOPE = 1.5  # both estimates leave out what the other centres gain by moving
LEAST_GAIN = 1e-3  # of one cluster's cost
PATIENCE = 2  # single swaps that fail in a row
MOST_ROUNDS = 30


def swapped(source: Engine, start: State, rng: np.random.Generator) -> State:
    """Run k-means from `start`, then make rounds of swaps for as long as they lower J."""
    best, count = _settle(source, start), len(start.centers)
    if rounding_shows(best.state, best.stats):  # it would drown what a swap gains
        best = _settle(source, widened(best.state))
    most, failures = count, 0
    for _ in range(MOST_ROUNDS if count > 2 else 0):
        centers, made, promise = _propose(source, best, most, rng)
        if promise < 1 / (2 * HOPE):  # no other random split would come close
            break
        trial = _settle(source, best.state.moved(centers, None)) if made else best
        if trial.objective < best.objective * (1 - LEAST_GAIN / count):
            best, failures = trial, 0
        elif made > 1:
            most = made // 2
        else:
            failures += 1
            if failures == PATIENCE:
                break
    return best.stepped


def _settle(source: Engine, state: State) -> Point:
    return iterate(source, state, stop_on_centers(SETTLED), SETTLING_STEPS).point


def _propose(
    source: Engine, at: Point, most: int, rng: np.random.Generator
) -> tuple[Floats, int, float]:
    """Pair the cheapest merges with the best splits.

    Return the centres, the pairs made, and the best split's gain over the cheapest merge's cost.
    """
    state, mass = at.stepped, at.stats.mass.mean(axis=1)
    halves, gains = _splits(source, at, rng)
    merges = _ward(mass[:, None], mass, center_distances(state))
    partners = merges.argmin(axis=1)
    costs = merges.min(axis=1)
    # A centre can also go by leaving its rows to the noise.
    removals = np.minimum(costs, mass * state.noise) if state.noise < np.inf else costs

    centers, used, made = state.centers.copy(), set[int](), 0
    splitting = np.argsort(-gains).tolist()
    for leaving in np.argsort(removals).tolist():
        partner, merging = int(partners[leaving]), costs[leaving] == removals[leaving]
        pair = {leaving, partner} if merging else {leaving}
        if used & pair:
            continue
        split = next((k for k in splitting if k not in used and k not in pair), None)
        # Only the first swap of a round is a gamble.
        hope = 1 if made else HOPE
        if split is None or made == most or hope * gains[split] <= removals[leaving]:
            break
        if merging:
            share = mass[leaving] / max(mass[leaving] + mass[partner], 1e-300)
            centers[partner] += share * (centers[leaving] - centers[partner])
        centers[[split, leaving]] = halves[:, split]
        used |= pair | {split}
        made += 1
    centers = unit_length(centers) if state.metric == "cosine" else centers
    return centers, made, float(gains.max()) / max(float(removals.min()), 1e-300)


def _splits(source: Engine, at: Point, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Split every cluster at once. Return the (2, C, D) halves and what each split gains."""
    centers = at.stepped.centers
    nudge = rng.standard_normal(centers.shape) * 0.05 * np.sqrt(spread(at.stats) / centers.shape[1])
    state = at.state.moved(np.concatenate([centers + nudge, centers - nudge]), None)
    for _ in range(SPLIT_STEPS):
        point = Point(source, state)
        state = point.stepped
    halves, masses = state.centers.reshape(2, *centers.shape), point.stats.mass.mean(axis=1)
    gaps = np.abs(halves[0] - halves[1])
    squared = gaps.sum(axis=1) ** 2 if state.metric == "manhattan" else (gaps * gaps).sum(axis=1)
    return halves, _ward(masses[: len(centers)], masses[len(centers) :], squared)


def _ward(mass: Floats, other_mass: Floats, squared: Floats) -> Floats:
    """What merging two clusters adds to J (Ward 1963)."""
    return (mass * other_mass / (mass + other_mass + 1e-300) + 1e-300) * squared
