"""The CPU backend: choose a kernel for each call, and run it on threads."""

import operator
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.base import Neighbors, Shortlists
from softmeans.backends.cpu import threads, tuning
from softmeans.backends.cpu.job import Job
from softmeans.backends.cpu.processor import processor, registers
from softmeans.backends.cpu.shortlists.job import ShortlistJob, takes_shortlists
from softmeans.backends.cpu.shortlists.rounded import RoundedRows, rounding_pays
from softmeans.backends.layout import read_stats
from softmeans.values import INVALID, NOISE, Array, Block, Output, State, Stats

PIECES_AT_ONCE = 64
SKIPPED_ROUNDINGS = 8  # weights left out of a sum may add up to this many rounding errors


class CpuBackend:
    name = "cpu"
    device_index: int | None = None

    def __init__(self, n_threads: int | None = None) -> None:
        self.n_threads = n_threads
        self.counts: Counter[str] = Counter()  # shortcuts taken, which no result would show

    @property
    def xp(self) -> Any:
        return np

    def describe(self) -> dict[str, Any]:
        return {
            "processor": processor(),
            "vector_bits": 8 * registers()[0],
            "threads": self.n_threads or threads.available_cores(),
        }

    def working(self) -> AbstractContextManager[None]:
        return nullcontext()

    def keep(self, block: Block) -> Block:
        return block

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def sweep(self, block: Block, state: State) -> Stats:
        if state.m == 1 and _screens(state):
            return self.listed_sweep(block, state, 1)[0]
        stats, skipped = self._sweep(block, state, skip=True)
        if skipped is None:
            return stats
        rounding = SKIPPED_ROUNDINGS * np.finfo(state.frame.dtype).eps
        if (skipped[:, None] > rounding * stats.mass).any():
            self.counts["repeated_sweeps"] += 1
            return self._sweep(block, state, skip=False)[0]
        return stats

    def labelled_sweep(self, block: Block, state: State) -> tuple[Stats, Array | None]:
        """Return `sweep`'s sums, and `assign`'s labels if they come at no cost and none is −1."""
        if not (state.m == 1 and state.noise == np.inf and _screens(state)):
            return self.sweep(block, state), None
        stats, found = self.listed_sweep(block, state, 1, keep=1)
        return stats, found.centers[:, 0] if found.centers.min(initial=0) >= 0 else None

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        if out is None:
            per_row = () if output in ("labels", "nearest") else (len(state.centers),)
            dtype = np.int32 if output == "labels" else state.frame.dtype
            out = np.empty((len(block), *per_row), dtype)
        if output in ("labels", "nearest") and _screens(state):
            labels, squared = (found[:, 0] for found in self.nearest_centers(block, state, 1))
            if output == "labels" and state.noise < np.finfo(squared.dtype).max.item():
                labels[(squared > state.noise) & (labels != INVALID)] = NOISE
            out[:] = labels if output == "labels" else squared
        else:
            Job(Block(block.rows), state, output, self.n_threads, self.counts).fill(out)
        return out

    def takes_shortlists(self, state: State) -> bool:
        return takes_shortlists(state)

    def nearest_centers(
        self, block: Block, state: State, k: int, among: Shortlists | None = None,
        exact: bool = True,
    ) -> Neighbors:  # fmt: skip
        seen = k if among is None else among
        return ShortlistJob(block, state, seen, k, exact, self.n_threads, self.counts).search()

    def listed_sweep(
        self, block: Block, state: State, among: Shortlists | int, keep: int = 0,
        exact: bool = True,
    ) -> tuple[Stats, Neighbors]:  # fmt: skip
        return ShortlistJob(block, state, among, keep, exact, self.n_threads, self.counts).sweep()

    def rounded(self, block: Block, state: State) -> RoundedRows | None:
        return RoundedRows(block, state, self.n_threads) if rounding_pays(state) else None

    def total[T](self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        size = max(tuning.PIECE_BYTES // row_bytes // 64 * 64, 64)
        if len(block) <= size:
            return task(block)
        step = size * PIECES_AT_ONCE
        rounds = (block.part(start, start + step) for start in range(0, len(block), step))
        return reduce(operator.add, (self._total(task, part, size) for part in rounds))

    def _total[T](self, task: Callable[[Block], T], block: Block, size: int) -> T:
        starts = range(0, len(block), size)
        waiting, results = iter(starts), {}

        def work() -> None:
            for start in waiting:
                results[start] = task(block.part(start, start + size))

        threads.share(work, min(self.n_threads or threads.available_cores(), len(starts)))
        return reduce(operator.add, (results[start] for start in starts))

    def _sweep(self, block: Block, state: State, skip: bool) -> tuple[Stats, Array]:
        """Return the sums, and the mass left out of them if any may have been."""
        job = Job(block, state, "stats", self.n_threads, self.counts, skip)
        total, layout, shape = job.add_up(), job.settings.layout, state.centers.shape
        stats = read_stats(layout, total, shape, mass_start=shape[1], missing=state.missing)
        may_skip = job.settings.sizes.sparse and state.m > 1
        return stats, layout.view(total, "skipped") if may_skip else None


def _screens(state: State) -> bool:
    """This depends on the model alone, so that a row gets the same bits in any block."""
    return tuning.screening_pays(*state.centers.shape) and takes_shortlists(state)
