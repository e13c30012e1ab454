"""One pass of the tile kernel over a block, cut into launches of whole chunks."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu import threads, tuning
from softmeans.backends.cpu.compiler import Kernel
from softmeans.backends.cpu.kernel import kernel_for
from softmeans.backends.cpu.plan import (
    COUNTERS,
    Sizes,
    choose_variant,
    chunk_layout,
    plan_reals,
    plan_sizes,
)
from softmeans.backends.layout import Layout, Model
from softmeans.values import Block, Floats, State

_NONE32, _NONE64 = np.empty(0, np.float32), np.empty(0, np.float64)


class Job:
    """With `skip`, a sweep may leave out weights that are too small to count."""

    def __init__(
        self, block: Block, state: State, output: str, n_threads: int | None,
        counts: Counter[str], skip: bool = False,
    ) -> None:  # fmt: skip
        frame, (c, d) = state.frame, check_shape(block, state)
        self.block, self.n_rows, self.counts = block, len(block.rows), counts
        self.settings = settings = _settings(
            block.rows.dtype, frame.dtype, state.metric, state.rule_name, state.missing, output,
            c, d, state.m, state.noise, frame.unit, frame.weight_scale, skip, state.softness,
        )  # fmt: skip
        self.model = Model.of(state).packed(frame.dtype)

        chunk_rows, stored = settings.sizes.chunk_rows, settings.stored
        n_chunks = -(-self.n_rows // chunk_rows)
        self.n_threads, self.launch_rows = 1, chunk_rows
        if n_chunks <= 1:
            return
        self.n_threads = threads.worth_waking(self.n_rows * settings.row_work, n_chunks, n_threads)
        chunk_bytes = 8 * settings.layout.size if output == "stats" else 1
        if stored.itemsize != block.rows.itemsize or not block.rows.dtype.isnative:
            chunk_bytes += chunk_rows * d * stored.itemsize
        per_thread = min(
            tuning.WORK_PER_LAUNCH // (chunk_rows * settings.row_work),
            tuning.LAUNCH_BYTES // chunk_bytes // self.n_threads,
        )
        self.launch_rows = max(int(per_thread), 1) * self.n_threads * chunk_rows

    def fill(self, out: NDArray[Any]) -> None:
        """Write a result per row."""
        for start in range(0, self.n_rows, self.launch_rows):
            self._launch(start, out[start : start + self.launch_rows])

    def add_up(self) -> Floats:
        """Return the sum of the chunks' sums."""
        size, chunk_rows = self.settings.layout.size, self.settings.sizes.chunk_rows
        if 0 < self.n_rows <= chunk_rows:
            total = np.empty(size)
            self._launch(0, total)
            return total
        n_chunks = -(-self.n_rows // chunk_rows)
        total, chunks = (
            np.zeros(size),
            np.empty((min(n_chunks, self.launch_rows // chunk_rows), size)),
        )
        for first in range(0, n_chunks, len(chunks) or 1):
            own = chunks[: n_chunks - first]
            self._launch(first * chunk_rows, own)
            # Strictly in order, so that the launches' lengths change no bit.
            own[0] += total
            np.add.reduce(own, axis=0, out=total)
        return total

    def _launch(self, start: int, out: NDArray[Any]) -> None:
        block, settings = self.block, self.settings
        if self.n_rows > self.launch_rows:
            block = block.part(start, start + self.launch_rows)
        counters = np.zeros(len(COUNTERS), np.int64)
        rows = as_stored(block.rows, settings.stored)
        weights32, weights64 = weights_by_dtype(block)
        sizes, reals, out = settings.packed_sizes, settings.packed_reals, out.ravel().view(np.uint8)
        arguments = rows, weights32, weights64, self.model, sizes, reals, counters, out
        threads.launch(settings.kernel, arguments, self.n_threads)
        if settings.sizes.sparse or settings.sizes.first_depth:
            for name, count in zip(COUNTERS[1:], counters.tolist()[1:], strict=True):
                self.counts[name] += count


def check_shape(block: Block, state: State) -> tuple[int, int]:
    """Return C and D. Kernels check no bounds."""
    c, d = state.centers.shape
    if block.rows.shape[1] != d:
        raise ValueError(f"The rows have {block.rows.shape[1]} features, the centres {d}.")
    return c, d


def as_stored(rows: NDArray[Any], stored: np.dtype[Any]) -> NDArray[Any]:
    if rows.dtype == stored:
        return rows
    return rows.view(np.uint8) if rows.dtype.kind == "b" else rows.astype(stored)


def weights_by_dtype(block: Block) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows' float32 and float64 weights, so that one kernel serves both, or neither."""
    weights = block.weights
    if weights is None:
        return _NONE32, _NONE64
    if weights.dtype == np.float32:
        return np.ascontiguousarray(weights), _NONE64
    return _NONE32, np.ascontiguousarray(weights, np.float64)


class _Settings(NamedTuple):
    kernel: Kernel
    stored: np.dtype[Any]  # what the kernel reads
    sizes: Sizes
    layout: Layout  # of a chunk's sums
    packed_sizes: NDArray[np.int64]
    packed_reals: NDArray[np.float64]
    row_work: int


@lru_cache(maxsize=256)
def _settings(
    stored: np.dtype[Any], dtype: np.dtype[Any], metric: str, rule: str, missing: bool, output: str,
    c: int, d: int, m: float, noise: float, unit: float, weight_scale: float, skip: bool,
    softness: float,
) -> _Settings:  # fmt: skip
    variant = choose_variant(stored, dtype, metric, rule, missing)
    sizes = plan_sizes(variant, output, d, c, m, skip)
    reals = plan_reals(dtype, c, m, noise, unit, weight_scale, skip, softness)
    return _Settings(
        kernel_for(variant),
        np.dtype(variant.stored),
        sizes,
        chunk_layout(variant, c, d),
        np.array(sizes, np.int64),
        np.array(reals, np.float64),
        row_work=(c + 4) * (d + 4) * (d if variant.whitened else 1),
    )
