"""A copy of the rows in int8, on which a start for many clusters takes its steps.

The copy has a byte per value, and the centres are as small, so they stay in the cache. Only rows
that change clusters touch the sums. A step then costs about a tenth of a listed sweep.
"""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.base import Neighbors, Partition, Shortlists
from softmeans.backends.cpu import threads, tuning
from softmeans.backends.cpu.job import as_stored
from softmeans.backends.cpu.plan import TILE, choose_variant
from softmeans.backends.cpu.processor import int8_product, registers
from softmeans.backends.cpu.shortlists import hartigan
from softmeans.backends.cpu.shortlists.hartigan import AT_ONCE, NO_MASS, Clusters, Rounding, Span
from softmeans.backends.cpu.shortlists.job import MOST_INT8_FEATURES, aligned
from softmeans.backends.cpu.shortlists.plan import round_up
from softmeans.backends.shortlists import check_lists
from softmeans.values import Block, State

MOST_SQUARED = 1e37  # of a row's length, so that no distance overflows
MOST_ERROR = 0.01  # what rounding may add to the squared distances, as a share of J
# The centres move after each batch of rows, which about halves the number of steps.
LEAST_BATCH, BATCH_ROWS_PER_CLUSTER = 8192, 16
LEAST_BATCHES = 4  # rows that all move at once overshoot
# Few rows move, and nearly all of those were close to a tie. So most steps visit only such rows.
CLOSE_SHARE, FULL_EVERY = 0.2, 4
TASK_BYTES = 2**19  # of the sums that a thread adds to at once


def rounding_pays(state: State) -> bool:
    wide = tuning.INT8_LEAST_FEATURES <= state.centers.shape[1] <= MOST_INT8_FEATURES
    return wide and int8_product() is not None


class RoundedRows:
    """Serves hard models that take shortlists and have no noise cluster, in this state's frame."""

    def __init__(self, block: Block, state: State, n_threads: int | None) -> None:
        (n, d), frame, self._n_threads = block.rows.shape, state.frame, n_threads
        variant = choose_variant(block.rows.dtype, frame.dtype, state.metric, "fuzzy", False)
        self._unit_rows, self._width = variant.unit_rows, round_up(d, registers()[0])
        self._words, self._terms = _matrix(n, self._width // 4, "i4"), np.empty((3, n), "f4")
        transform = _matrix(2, self._width, frame.dtype)
        transform[:, :d] = frame.origin, frame.scale
        kernel = hartigan.rounder_for(variant.stored, variant.dtype, variant.unit_rows)
        size = max(4 * tuning.LAUNCH_BYTES // (d * frame.dtype.itemsize), TILE)
        for start in range(0, n, size):
            part = slice(start, start + size)
            rows = as_stored(block.rows[part], np.dtype(variant.stored))
            terms = np.empty((3, len(rows)), "f4")
            arguments = Rounding(rows, transform, np.zeros(1, "i8"), self._words[part], terms)
            threads.launch(kernel, arguments, self._threads(len(rows), 16))
            self._terms[:, part] = terms
        self._numbers, self._weights = np.arange(n), np.ones(n, "f4")
        if block.weights is not None:
            self._weights[:] = block.weights * frame.weight_scale
            self._terms[:, self._weights == 0] = 0  # such a row may hold anything

    def settle(
        self, state: State, among: Shortlists, most_steps: int, tol: float, which: Any
    ) -> Partition | None:
        """Take steps on the rows at a slice or at indices, until one lowers J by under `tol` J.

        Return None if the clusters are too tight for int8 to tell their rows apart.
        """
        weights, (squared, _, error) = self._weights[which], self._terms[:, which]
        lengths = float(np.einsum("i,i->", weights, squared, dtype=np.float64))
        errors = float(np.einsum("i,i->", weights, error, dtype=np.float64))
        if not squared.max(initial=0) < MOST_SQUARED:
            return None
        a = self._clusters(state, among, self._numbers[which].copy())
        n, objective = len(weights), np.inf
        everyone = self._numbers[:n]
        most_batch = max(LEAST_BATCH, BATCH_ROWS_PER_CLUSTER * len(a.centers))
        self._move(a, 0, 0)  # rounds the centres
        for step in range(most_steps):
            is_full = step == 0 or step % FULL_EVERY == 1
            if is_full:
                a = a._replace(visits=everyone)
            elif a.visits is everyone:
                close = np.quantile(a.margins[:: n // 1024 + 1], CLOSE_SHARE, method="lower")
                a = a._replace(visits=np.flatnonzero(a.margins <= close))
            # There are no means until every row is in the sums.
            self._step(a, min(most_batch, len(a.visits) // LEAST_BATCHES + 1) if step else n)
            before, objective = objective, lengths + float(a.totals[2].sum())
            if not errors <= MOST_ERROR * objective:
                return None
            if is_full and before - objective <= tol * objective:
                break
        centers = a.centers[:, : state.centers.shape[1]].astype(np.float64)
        near = Neighbors(a.near_centers, a.near_squared)
        return Partition(state.moved(centers), a.totals[0], objective, near)

    def nearest(self, state: State, among: Shortlists, k: int, which: Any) -> NDArray[np.int32]:
        """Return the k nearest of the centres that some rows see, for k from 2 to 8."""
        a = self._clusters(state, among, self._numbers[which].copy(), k)
        a = a._replace(visits=self._numbers[: len(a.members)])
        self._move(a, 0, 0)
        self._choose(a, 0, len(a.members))
        return cast(NDArray[np.int32], a.near_centers)

    def _clusters(
        self, state: State, among: Shortlists, members: NDArray[np.int64], k: int = 2
    ) -> Clusters:
        n, (c, d), width = len(members), state.centers.shape, self._width
        check_lists(among, 0, n, c)
        lists = np.ascontiguousarray(among.centers, "i4")
        groups = np.ascontiguousarray([] if among.groups is None else among.groups, "i4")
        if spare := -lists.shape[1] % AT_ONCE:
            lists = np.pad(lists, ((0, 0), (0, spare)), constant_values=-1)
        centers, center_terms = _matrix(c, width, "f4"), _matrix(c + 1, 4, "f4")
        centers[:, :d], center_terms[c] = state.centers, (np.inf, 0, NO_MASS, 0)
        labels, chosen = np.full((2, round_up(n, TILE)), -1, "i4")
        return Clusters(
            *(self._words, self._terms, self._weights, members, members, lists, groups, None, None),
            *(labels, chosen, np.empty(n, "i4"), np.empty((n, k), "i4"), np.empty((n, k), "f4")),
            *(centers, _matrix(c + 1, width // 4, "i4"), center_terms),
            *(_matrix(c, width, "f8"), np.zeros((3, c)), np.ones(c, "i4")),
        )

    def _step(self, a: Clusters, batch: int) -> None:
        for first in range(0, len(a.visits), batch):
            stop = min(first + batch, len(a.visits))
            self._choose(a, first, stop)
            self._move(a, first, stop)
            span = slice(a.visits[first], a.visits[stop - 1] + 1)
            a.labels[span] = a.chosen[span]

    def _choose(self, a: Clusters, first: int, stop: int) -> None:
        n_threads = self._threads(stop - first, a.lists.shape[1])
        threads.launch(hartigan.chooser(), _on(a, Span(first, stop)), n_threads)

    def _move(self, a: Clusters, first: int, stop: int) -> None:
        c, n_threads = len(a.centers), self._threads(stop - first, AT_ONCE)
        share = min(-(-c // n_threads), max(TASK_BYTES // (8 * self._width), c // 16, 1))
        span = Span(first, stop, share)
        threads.launch(hartigan.mover_for(self._unit_rows), _on(a, span), n_threads)

    def _threads(self, n_rows: int, n_centers: int) -> int:
        work = n_rows * n_centers * (self._width // 4 + 64)
        return threads.worth_waking(work, n_rows // hartigan.ROWS_PER_TASK, self._n_threads)


def _on(arguments: Clusters, span: Span) -> Clusters:
    return arguments._replace(span=np.array(span, "i8"), counter=np.zeros(1, "i8"))


def _matrix(n_rows: int, width: int, dtype: Any) -> NDArray[Any]:
    return aligned(n_rows * width, np.dtype(dtype)).reshape(n_rows, width)
