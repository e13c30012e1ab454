"""Tell clusters from the pieces that k-means cuts out of rows with no structure.

The yardstick is a cloud: round Gaussian noise with as many rows and columns. Everything is read
from one hard fit and its sample, so nothing here costs another fit.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.solver import passes, shortlists
from softmeans.solver.sampling import Sample
from softmeans.values import Block, Floats, State

HALVES_APART = 2 * math.sqrt(2 / math.pi)  # the means of a Gaussian's halves, in σ
# Of the contrast between two pieces of a cloud. It is 1 for halves, and more for smaller pieces.
MOST_CLOUD_CONTRAST = 1.6
HALVES_CONTRAST = 1.2  # the most for halves
CLOUD_SLACK = 1.1  # flat clouds have halves 9% farther apart than Gaussian ones
SMALL = 0.1  # a negligible cluster has less than this share of an average one's weight,
FEW_SHARE, FEW_ROWS = 0.01, 4  # and less than this share of all or fewer than these rows


@dataclass(frozen=True, eq=False)
class Partition:
    """A hard fit's clusters, as a sample shows them."""

    state: State
    sizes: Floats  # (C,) rows of the sample, at least 1
    shares: Floats  # (C,) of the weight
    spreads: Floats  # (C,) mean squared distances

    @classmethod
    def of(cls, sample: Sample, hard: State) -> "Partition":
        (labels, squared), count = _nearest(sample, hard), len(hard.centers)
        kept = (labels >= 0) & (sample.weights > 0)
        labels, weights = labels[kept], sample.weights[kept] / sample.weights.sum()
        shares = np.bincount(labels, weights, count).astype(np.float64) + 1e-300
        costs = np.bincount(labels, weights * squared[kept], count)
        sizes = np.maximum(np.bincount(labels, minlength=count), 1.0)
        return cls(hard, sizes, shares, costs / shares)

    @cached_property
    def n_columns(self) -> int:
        """The columns that vary."""
        return int(np.count_nonzero(np.ptp(self.state.centers, axis=0))) or 1

    @property
    def least_contrast(self) -> float:
        """The least distance between two centres, over that between a cloud's halves."""
        return float(self._neighbors[0].min())

    @property
    def least_exponent(self) -> float:
        """About the 1 / (m − 1) below which two clusters would merge even if they were alone.

        Two centres s apart, among rows at a squared distance d from their midpoint, pull away
        from each other only while m / (m − 1) × s² / 2d exceeds 1.
        """
        return float(self._neighbors[1].max())

    def pull(self, m: float) -> float:
        """Return the greatest weight of other clusters' rows in a centre, over that of its own.

        A row is taken to be at its cluster's mean squared distance, plus that between the centres.
        """
        own, others = np.empty(len(self.sizes)), np.zeros(len(self.sizes))
        for some, squared in panels(self.state):
            spreads = self.spreads[some, None]
            odds = (spreads / (spreads + squared + 1e-300)) ** (1 / (m - 1))
            own[some] = self.shares[some] / (1 + odds.sum(axis=1)) ** m
            others += own[some] @ odds**m
        return float((others / own).max())

    def clouds(self, most_contrast: float = MOST_CLOUD_CONTRAST) -> NDArray[np.intp]:
        """Return a number per cluster, which is the same for the pieces of one cloud.

        If some close clusters are no cloud, the data is a continuum, and all numbers differ.
        """
        apart = np.arange(len(self.sizes))
        if self.least_contrast > most_contrast or self.state.geometry.arrays:
            return apart
        groups = linked(self.state, lambda *panel: self._contrasts(*panel) <= most_contrast)
        shared = np.flatnonzero(np.bincount(groups) > 1)
        return groups if all(self.is_cloud(groups == group) for group in shared) else apart

    def is_cloud(self, members: NDArray[np.bool_]) -> bool:
        """Whether none of these centres is farther out than a piece of a cloud can be.

        The mean of n of a cloud's rows is at most σ √(D / n) from its middle by chance, plus the
        mean of that share of a Gaussian's tail if the rows are picked from one side.
        """
        centers, sizes = self.state.centers[members], self.sizes[members]
        shares = self.shares[members] / self.shares[members].sum()
        offsets = self.state.geometry.squared_distance(centers, shares @ centers)
        variance = shares @ (self.spreads[members] + offsets) / self.n_columns
        variance *= sizes.sum() / (sizes.sum() - 1)  # Bessel's; it counts where D far exceeds n
        normal, tails = NormalDist(), shares.clip(1e-12, 1 - 1e-12)
        picked = np.array([normal.pdf(normal.inv_cdf(share)) / share for share in tails])
        chance = np.sqrt(self.n_columns * (1 / sizes - 1 / sizes.sum()))
        return bool((offsets <= variance * (CLOUD_SLACK * picked + chance) ** 2).all())

    def joined(self, groups: NDArray[np.intp]) -> "Partition":
        """Return the partition with one cluster for each group of these."""
        groups, geometry = np.unique(groups, return_inverse=True)[1], self.state.geometry
        sizes, shares = np.bincount(groups, self.sizes), np.bincount(groups, self.shares)
        sums = np.zeros((len(shares), self.state.centers.shape[1]))
        np.add.at(sums, groups, self.shares[:, None] * self.state.centers)
        centers = geometry.normalize(sums / shares[:, None])
        offsets = geometry.squared_distance(self.state.centers, centers[groups])
        spreads = np.bincount(groups, self.shares * (self.spreads + offsets)) / shares
        return Partition(replace(self.state, centers=centers, n_fixed=0), sizes, shares, spreads)

    @cached_property
    def _neighbors(self) -> Floats:
        """(2, C): each cluster's least contrast with another, and the exponent that it needs."""
        found = np.empty((2, len(self.sizes)))
        for some, squared in panels(self.state):
            found[0, some] = self._contrasts(some, squared).min(axis=1)
            found[1, some] = (2 * self._pooled(some) / (squared + 1e-300)).max(axis=1) - 0.5
        return found

    def _pooled(self, some: slice) -> Floats:
        costs = self.shares * self.spreads
        return (costs[some, None] + costs) / (self.shares[some, None] + self.shares)

    def _contrasts(self, some: slice, squared: Floats) -> Floats:
        chance = np.sqrt(self.n_columns * (1 / self.sizes[some, None] + 1 / self.sizes))
        deviations = np.sqrt(self._pooled(some) / self.n_columns) + 1e-150
        return np.sqrt(squared) / (deviations * (HALVES_APART + chance))


def _nearest(sample: Sample, hard: State) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows' labels and squared distances, from one pass where a second would be dear."""
    listed = shortlists.save_time(*hard.centers.shape) and shortlists.available(sample.engine, hard)
    if not listed or hard.noise < np.inf:
        return sample.assign(hard, "labels"), sample.assign(hard, "nearest")

    def task(backend: Backend, block: Block) -> tuple[NDArray[Any], NDArray[Any]]:
        centers, squared = shortlists.listing(backend).nearest_centers(block, hard, 1)
        return backend.to_host(centers)[:, 0], backend.to_host(squared)[:, 0]

    return sample.engine.total(task)


def panels(state: State) -> Iterator[tuple[slice, Floats]]:
    """Yield some centres and their squared distances to all; a centre's own is infinite."""
    for some in passes.panels(state):
        yield some, passes.center_distances(state, some).astype(np.float64)


def linked(state: State, links: Callable[[slice, Floats], NDArray[np.bool_]]) -> NDArray[np.intp]:
    """Return a number per centre, the same for those that a chain of `links` in `panels` joins."""
    groups = np.arange(len(state.centers))
    for some, squared in panels(state):
        found = links(some, squared)
        for row in np.flatnonzero(found.any(axis=1)):
            joining = np.zeros(len(groups), bool)
            joining[groups[found[row]]] = True
            groups[joining[groups]] = groups[some.start + row]
    return groups


def cloud_exponent(n_rows: float, n_columns: int) -> float:
    """Return the 1 / (m − 1) up to which all centres stay in the middle of a cloud.

    They do while m / (m − 1) × 2λ < 1, where λ is the share of the rows' variance along their
    first principal axis. For noise λ is (1 + √(D / N))² / D, the edge of the Marchenko-Pastur law.
    """
    return n_columns / (2 * (1 + math.sqrt(n_columns / n_rows)) ** 2) - 1


def negligible(weights: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.bool_]:
    """Flag the clusters that are too small to say anything about the rest of the data."""
    shares = weights / weights.sum()
    small = (shares < SMALL / len(shares)) & (shares < FEW_SHARE)
    # Σ share² is the share of an average row's cluster, which more lone rows do not lower.
    return small | ((sizes < FEW_ROWS) & (shares < SMALL * (shares @ shares)))
