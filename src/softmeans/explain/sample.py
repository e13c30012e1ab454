"""Choose rows to draw or resample, in one pass: an even sample, and some of every cluster."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.rows import Rows
from softmeans.explain.assigned import rows_of
from softmeans.solver.predict import predict
from softmeans.streaming import engine_for
from softmeans.values import NOISE, Block, Floats, Result
from softmeans.words import counted

MOST_ROWS = 8000  # more would only cover each other
MOST_VALUES = 4_000_000
ROWS_PER_GROUP = 50
PIECE_ROWS = 1 << 19


@dataclass(frozen=True)
class Drawn:
    """The rows with the `size` lowest random keys, and those with the `floor` lowest in each group.

    A group is a cluster of the last model, its noise, or the rows on which the models differ.
    """

    size: int
    floor: int
    held: Rows
    weights: Floats
    keys: Floats
    groups: NDArray[Any]
    counts: list[NDArray[np.int64]]  # per model, over all rows: noise, then each cluster
    n_different: int

    def __add__(self, other: "Drawn") -> "Drawn":
        both = Drawn(
            self.size,
            self.floor,
            Rows.joined([self.held, other.held]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.groups, other.groups]),
            [ours + theirs for ours, theirs in zip(self.counts, other.counts, strict=True)],
            self.n_different + other.n_different,
        )
        return both.thinned()

    @cached_property
    def rows(self) -> NDArray[Any]:
        return self.held.dense()

    @property
    def n_rows(self) -> int:
        return int(self.counts[0].sum())

    @property
    def is_sample(self) -> bool:
        return len(self.held) < self.n_rows

    @property
    def extent(self) -> str:
        """How many rows are drawn, in words."""
        return f"{len(self.held):,} of " * self.is_sample + counted(self.n_rows, "row")

    @property
    def drawn_counts(self) -> NDArray[Any]:
        """As the last model's `counts`, of the drawn rows alone."""
        return np.bincount(self.groups, minlength=len(self.counts[-1]))

    @property
    def different(self) -> NDArray[np.bool_]:
        return self.groups == len(self.counts[-1])

    def thinned(self) -> "Drawn":
        """Return the rows to keep in the order of their keys, so that no cluster is on top."""
        order = np.argsort(self.keys)
        groups = self.groups[order]
        by_group = np.argsort(groups, kind="stable")
        rank = np.arange(len(order)) - np.searchsorted(groups[by_group], groups[by_group])
        wanted = np.arange(len(order)) < self.size
        wanted[by_group[rank < self.floor]] = True
        kept = order[wanted]
        parts = self.held.select(kept), self.weights[kept], self.keys[kept], self.groups[kept]
        return Drawn(self.size, self.floor, *parts, self.counts, self.n_different)


def draw_rows(
    results: Sequence[Result],
    matches: Sequence[NDArray[Any]] | None,
    X: Any,
    size: int | None = None,
) -> Drawn:
    """Sample X. `matches[i][label]` is the last model's label for model i's, if comparable.

    A row's key depends on its index alone, so the same rows give the same picture from any source.
    """
    n_clusters, n_features = results[-1].state.centers.shape
    size = size or sample_size(n_features)
    floor = int(np.clip(size // n_clusters, 3, ROWS_PER_GROUP))
    engine = engine_for(results[-1], X)
    task = partial(_draw_piece, results, matches, size, floor)
    drawn = reduce(operator.add, engine.each(task, PIECE_ROWS))
    if not len(drawn.held):
        raise ValueError("There is nothing to show: every value of X is missing.")
    return drawn


def sample_size(row_values: int) -> int:
    """Return how many rows to draw, if each holds this many values."""
    return max(min(MOST_VALUES // row_values, MOST_ROWS), 200)


def _draw_piece(
    results: Sequence[Result],
    matches: Sequence[NDArray[Any]] | None,
    size: int,
    floor: int,
    backend: Backend,
    block: Block,
) -> Drawn:
    labels = [backend.to_host(predict(result, block, "labels", backend)) for result in results]
    keys = np.random.Generator(np.random.PCG64(0).advance(block.offset)).random(len(block))
    indices = np.arange(len(block))
    rows = rows_of(block, backend)
    with backend.working():
        empty = rows.all_missing()
        # Of rows with no direction or profile, `predict` has let through those of no weight.
        if (undefined := results[-1].state.geometry.undefined(rows)) is not None:
            empty = undefined if empty is None else empty | undefined
    if empty is not None:  # a row with no values has no place
        indices = np.flatnonzero(~backend.to_host(empty))
        labels, keys = [found[indices] for found in labels], keys[indices]
    counts = [
        np.bincount(found - NOISE, minlength=len(result.state.centers) + 1)
        for result, found in zip(results, labels, strict=True)
    ]

    groups, differing = labels[-1] - NOISE, len(counts[-1])
    for match, found in zip(matches or (), labels[:-1], strict=False):
        groups[match[found] != labels[-1]] = differing
    sizes = np.bincount(groups, minlength=differing + 1)
    # These bounds spare sorting most keys; each is many deviations above what `thinned` needs.
    bounds = np.maximum(1.5 * size / max(len(keys), 1), (2 * floor + 30) / np.maximum(sizes, 1))
    near = np.flatnonzero(keys < bounds[groups])
    kept = indices[near]
    weights = np.ones(len(kept)) if block.weights is None else backend.to_host(block.weights)[kept]
    parts = rows.select(kept).on_host(), weights.astype(np.float64), keys[near], groups[near]
    return Drawn(size, floor, *parts, counts, int(sizes[-1])).thinned()
