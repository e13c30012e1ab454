"""A start for many clusters at the cost of √C of them: fit √C groups, then split all at once."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from softmeans.backends.base import Partition, Shortlists
from softmeans.solver.partitions import ALL, Partitioner, Tree, Which, among_all, every_center
from softmeans.solver.sampling import Sample
from softmeans.values import Floats, State

STEPS = 4  # at each level
ROWS_PER_GROUP, ROWS_PER_CENTER = 192, 48  # that the two levels sweep


def tree_start(sample: Sample, rows: Partitioner, blank: State, count: int, rng: Generator) -> Tree:
    """Return `count` centres of a hard model, after a fixed number of passes."""
    n_groups, n_rows = math.isqrt(count), len(sample.rows)

    def on_groups(state: State, which: Which, steps: int) -> Partition:
        one_group = np.zeros(len(sample.weights[which]), np.int32)
        everywhere = Shortlists(every_center(state), one_group)
        return rows.settle(state, everywhere, steps, which=which, near=steps == 1)

    odds = sample.weights / sample.weights.sum()
    top = blank.moved(sample.as_centers(blank, rng.choice(n_rows, n_groups, p=odds)))
    top = on_groups(top, some_rows(sample, ROWS_PER_GROUP * n_groups, rng), STEPS).state

    which = some_rows(sample, ROWS_PER_CENTER * count, rng)
    weights, found = sample.weights[which], on_groups(top, which, 1).near
    assert found
    groups = found.centers[:, 0].clip(0)  # a row of weight 0 may have no centre
    seeds = _deal(groups, weights, np.where(weights > 0, found.squared[:, 0], 0), count, rng)
    among = Shortlists(_lists_of_groups(groups[seeds], n_groups), groups)
    leaves = blank.moved(sample.as_centers(blank, among_all(which, seeds)))
    return Tree(top, rows.settle(leaves, among, STEPS, which=which).state, among.centers)


def some_rows(sample: Sample, count: int, rng: Generator) -> Which:
    """Return `count` rows of positive weight, or all rows if that would save under half.

    One is drawn from each run of rows, as a fixed stride could match a period in their order.
    """
    counted = np.flatnonzero(sample.weights)
    if len(counted) < 2 * count:
        return ALL
    edges = np.arange(count + 1) * len(counted) // count
    return counted[rng.integers(edges[:-1], edges[1:])]


def _deal(
    groups: NDArray[np.int32], weights: Floats, squared: Floats, count: int, rng: Generator
) -> NDArray[np.intp]:
    """Draw `count` rows by weight, group after group. A group's share is its mass × its radius."""
    claims = np.sqrt(np.bincount(groups, weights) * np.bincount(groups, weights * squared))
    waits = rng.exponential(size=len(groups)) * weights.max()
    order = np.argsort(2 * groups + waits / (waits + weights))  # by group, and then as drawn
    groups, sizes = groups[order], np.bincount(groups)
    ranks = np.arange(len(order)) - (sizes.cumsum() - sizes)[groups]
    # Sainte-Laguë's apportionment, after one for each group. No group gets more than its rows.
    priorities = np.where(ranks == 0, np.inf, claims[groups] / (ranks + 0.5))
    priorities[weights[order] == 0] = -1
    return np.resize(order[np.sort(np.argsort(-priorities)[:count])], count)


def _lists_of_groups(owners: NDArray[np.int32], n_groups: int) -> NDArray[np.int32]:
    """Return each group's centres, given each centre's group in rising order."""
    sizes = np.bincount(owners, minlength=n_groups)
    places = np.arange(sizes.max())
    lists = (sizes.cumsum() - sizes)[:, None] + places
    return np.where(places < sizes[:, None], lists, -1).astype(np.int32)
