"""The CPU backend for a source of sparse rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu import threads, tuning
from softmeans.backends.cpu.backend import CpuBackend
from softmeans.backends.cpu.job import check_shape, weights_by_dtype
from softmeans.backends.cpu.plan import TILE, choose_variant, plan_reals, plan_sizes
from softmeans.backends.cpu.processor import registers
from softmeans.backends.cpu.sparse import sums
from softmeans.backends.cpu.sparse.centers import CenterTable, aligned_empty
from softmeans.backends.cpu.sparse.kernel import FACTS, Arguments, kernel_for
from softmeans.backends.csr import SPARSE_METRICS, Csr
from softmeans.backends.layout import Model
from softmeans.values import NOISE, Array, Block, Output, State, Stats

LOOKUP_WORK = 4  # a centre's value that is looked up, in the units of `tuning.WORK_PER_THREAD`
_NO_FACTS, _NO_LABELS, _NO_OUT = np.empty((0, 0)), np.empty(0, np.int32), np.empty(0, np.uint8)


class SparseCpuBackend(CpuBackend):
    """Takes blocks whose rows are `Csr`, and dense ones too.

    Under the cosine metric an empty row has no weight, the label NOISE and memberships of 0. It is
    at right angles to every centre.
    """

    # While `total` runs, its pieces share the tables of the last few states.
    _tables: list[tuple[State, CenterTable]] | None = None

    def takes_shortlists(self, state: State) -> bool:
        return False

    def sweep(self, block: Block, state: State) -> Stats:
        if not isinstance(block.rows, Csr):
            return super().sweep(block, state)
        frame, stats = state.frame, self._add_up(*_with_one_scale(block, state), state)
        if frame.origin.any():
            stats = replace(stats, sums=stats.sums - stats.mass * (frame.origin * frame.scale))
        if state.missing:
            stats = replace(stats, mass=stats.mass.repeat(len(frame.origin), axis=1))
        return stats

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        if not isinstance(block.rows, Csr):
            return super().assign(block, state, output, out)
        if out is None:
            per_row = () if output in ("labels", "nearest") else (len(state.centers),)
            dtype = np.int32 if output == "labels" else state.frame.dtype
            out = np.empty((len(block), *per_row), dtype)
        self._fill(*_with_one_scale(Block(block.rows), state), state, output, out)
        if state.metric == "cosine" and output in ("labels", "memberships"):
            out[block.rows.empty_rows()] = NOISE if output == "labels" else 0
        return out

    def total[T](self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        self._tables = []
        try:
            return super().total(task, block, row_bytes)
        finally:
            self._tables = None

    def _table(self, state: State) -> CenterTable:
        recent = self._tables
        table = next((table for known, table in recent or () if known is state), None)
        if table is None:
            lanes = registers()[0] // state.frame.dtype.itemsize
            table = CenterTable.of(state, max(lanes, sums.LINE))
            if recent is not None:
                recent[:] = *recent[-1:], (state, table)
        return table

    def _add_up(self, block: Block, scale: float, state: State) -> Stats:
        """Return the sums of the rows times `scale`, with no origin subtracted."""
        job = _Job(block, scale, state, self._table(state), "stats", self.n_threads)
        return job.hard_sums() if state.m == 1 and state.rule_name == "fuzzy" else job.soft_sums()

    def _fill(self, block: Block, scale: float, state: State, output: Output, out: Array) -> None:
        job = _Job(block, scale, state, self._table(state), output, self.n_threads)
        for start, part in job.parts(tuning.WORK_PER_LAUNCH * job.n_threads / job.row_work):
            job.launch(part, out=out[start : start + len(part)])


def _with_one_scale(block: Block, state: State) -> tuple[Block, float]:
    """Return rows that the kernels can take, and the number that they multiply every column by."""
    check_shape(block, state)
    if state.metric not in SPARSE_METRICS:
        raise ValueError(f"There is no sparse kernel for the metric {state.metric!r}.")
    rows, scale = block.rows, state.frame.scale
    if scale.min() == scale.max():
        return block, float(scale[0])
    indices = rows.indices[rows.span]
    data = rows.data[rows.span] * scale[indices]
    return replace(block, rows=Csr(data, indices, rows.indptr - rows.indptr[0], len(scale))), 1.0


class _Job:
    def __init__(
        self, block: Block, scale: float, state: State, table: CenterTable, output: str,
        n_threads: int | None,
    ) -> None:  # fmt: skip
        frame, rows, (c, d) = state.frame, block.rows, state.centers.shape
        self.block, self.shape, self.table = block, (c, d), table
        variant = choose_variant(rows.dtype, frame.dtype, state.metric, state.rule_name, False)
        self.kernel = kernel_for(variant, rows.indices.dtype.name)
        sizes = plan_sizes(variant, output, d, c, state.m, False)
        reals = plan_reals(
            frame.dtype, c, state.m, state.noise, frame.unit, frame.weight_scale, False,
            state.softness,
        )  # fmt: skip
        self.model = (
            *(np.array([scale]), *table, Model.of(state).etas.astype(frame.dtype)),
            *(np.array(sizes, np.int64), np.array(reals, np.float64)),
        )
        self.row_work = LOOKUP_WORK * (c + 4) * (rows.nnz / max(len(rows), 1) + 4)
        self.n_threads = threads.worth_waking(
            len(rows) * self.row_work, len(rows) // TILE, n_threads
        )

    def parts(self, n_rows: float) -> Iterator[tuple[int, Block]]:
        step = max(int(n_rows) // TILE, 1) * TILE
        for start in range(0, len(self.block), step):
            yield start, self.block.part(start, start + step)

    def launch(
        self, part: Block, facts: Array = _NO_FACTS, labels: Array = _NO_LABELS,
        out: NDArray[Any] = _NO_OUT,
    ) -> None:  # fmt: skip
        rows, counter = part.rows, np.zeros(1, np.int64)
        given = rows.data, rows.indices, rows.indptr, *weights_by_dtype(part), *self.model
        arguments = Arguments._make((*given, counter, facts, labels, out.ravel().view(np.uint8)))
        threads.launch(self.kernel, arguments, self.n_threads)

    def hard_sums(self) -> Stats:
        table, mass, objective = np.zeros(self.shape), np.zeros(self.shape[0]), 0.0
        for _, part in self.parts(tuning.LAUNCH_BYTES / 32):
            facts, labels = np.empty((len(FACTS), len(part))), np.empty(len(part), np.int32)
            self.launch(part, facts, labels)
            factors, weights, costs = facts
            sums.add_labelled(part.rows, factors, weights, labels, table, self.n_threads)
            mass += np.bincount(labels[labels >= 0], weights[labels >= 0], len(mass))
            objective += float(costs.sum())
        return Stats(table, mass[:, None], objective)

    def soft_sums(self) -> Stats:
        (c, d), centers, objective = self.shape, self.table.values, 0.0
        table, weights = aligned_empty((d + 1, centers.shape[1]), np.float64), None
        table.fill(0)
        for _, part in self.parts(tuning.LAUNCH_BYTES / (centers[0].nbytes + 32)):
            if weights is None:  # the kernel writes whole tiles
                weights = aligned_empty((len(part) + TILE, centers.shape[1]), centers.dtype)
            facts = np.empty((len(FACTS), len(part)))
            self.launch(part, facts, out=weights)
            factors, _, costs = facts
            sums.add_weighted(part.rows, factors, weights, table, self.n_threads)
            objective += float(costs.sum())
        return read_sums(table, c, objective)


def read_sums(table: Array, n_centers: int, objective: float) -> Stats:
    """Return the `Stats` of (D + 1, padded C) sums, whose last line holds the masses."""
    by_center = np.empty((n_centers, len(table) - 1))
    for start in range(0, by_center.shape[1], 256):  # in blocks that stay in the cache
        by_center[:, start : start + 256] = table[:-1][start : start + 256, :n_centers].T
    return Stats(by_center, table[-1, :n_centers, None].copy(), objective)
