"""The CPU backend: cut a block into launches, run them on threads, and add up in order."""

import operator
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu import threads
from softmeans.backends.cpu.kernel import kernel_for
from softmeans.backends.cpu.plan import (
    SPARSE_BELOW_M,
    Reals,
    Sizes,
    Variant,
    plan_sizes,
    processor,
    registers,
)
from softmeans.values import Array, Block, Output, State, Stats

T = TypeVar("T")

# Work is counted in rows × features × centres, plus a fixed share per pair and per value.
WORK_PER_THREAD = 4e6  # about 0.1 ms, what waking a thread costs
WORK_PER_LAUNCH = 4e9  # per thread: about 0.1 s, after which Python sees Ctrl-C
LAUNCH_BYTES = 8 * 2**20  # of the chunks' sums, or of converted rows
PIECE_BYTES = 2**20  # keeps array code within the second-level cache
PIECES_AT_ONCE = 64
SKIPPED_ROUNDINGS = 8  # pulls left out of a sum may add up to this many of its rounding errors

_NONE32, _NONE64 = np.empty(0, np.float32), np.empty(0, np.float64)


class CpuBackend:
    name = "cpu"

    def __init__(self, n_threads: int | None = None) -> None:
        self.n_threads = n_threads

    @property
    def xp(self) -> Any:
        return np

    def describe(self) -> dict[str, Any]:
        return {
            "processor": processor(),
            "vector_bits": 8 * registers()[0],
            "threads": self.n_threads or threads.available_cores(),
        }

    def keep(self, block: Block) -> Block:
        return block

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def sweep(self, block: Block, state: State) -> Stats:
        stats, skipped = self._sweep(block, state, skip=True)
        rounding = SKIPPED_ROUNDINGS * np.finfo(state.frame.dtype).eps
        if skipped is not None and (skipped[:, None] > rounding * stats.mass).any():
            return self._sweep(block, state, skip=False)[0]
        return stats

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        if out is None:
            per_row = () if output in ("labels", "nearest") else (len(state.centers),)
            dtype = np.int32 if output == "labels" else state.frame.dtype
            out = np.empty((len(block), *per_row), dtype)
        job = _Job(Block(block.rows), state, output, self.n_threads)
        for start in range(0, len(block), job.launch_rows):
            job.launch(start, out[start : start + job.launch_rows])
        return out

    def total(self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        size = max(PIECE_BYTES // row_bytes // 64 * 64, 64)
        if len(block) <= size:
            return task(block)
        step = size * PIECES_AT_ONCE
        rounds = (block.part(start, start + step) for start in range(0, len(block), step))
        return reduce(operator.add, (self._total(task, part, size) for part in rounds))

    def _total(self, task: Callable[[Block], T], block: Block, size: int) -> T:
        starts = range(0, len(block), size)
        waiting, results = iter(starts), {}

        def work() -> None:
            for start in waiting:
                results[start] = task(block.part(start, start + size))

        threads.share(work, min(self.n_threads or threads.available_cores(), len(starts)))
        return reduce(operator.add, (results[start] for start in starts))

    def _sweep(self, block: Block, state: State, skip: bool) -> tuple[Stats, Array]:
        """Return the sums, and the mass left out of them if any may have been."""
        job = _Job(block, state, "stats", self.n_threads, skip)
        sizes, total = job.sizes, None
        for start in range(0, len(block), job.launch_rows):
            n_chunks = -(-min(job.launch_rows, len(block) - start) // sizes.chunk_rows)
            chunks = np.empty((n_chunks, sizes.stats_size))
            job.launch(start, chunks)
            # Strictly in order, so that the launches' lengths change no bit.
            if total is not None:
                chunks[0] += total
            total = chunks[0] if n_chunks == 1 else np.add.reduce(chunks, axis=0)
        if total is None:
            total = np.zeros(sizes.stats_size)

        c, d = state.centers.shape
        end = c * d * (2 if state.missing else 1)
        sums = total[:end].reshape(c, -1) if sizes.features_across else total[:end].reshape(-1, c).T
        mass = sums[:, d:] if state.missing else total[end : end + c, None]
        scatter = None if state.whiteners is None else total[end + 2 * c + 1 :].reshape(c, d, d)
        stats = Stats(np.ascontiguousarray(sums[:, :d]), mass, float(total[end + 2 * c]), scatter)
        return stats, total[end + c : end + 2 * c] if sizes.sparse and state.m > 1 else None


class _Job:
    """One pass over a block, in launches of whole chunks."""

    def __init__(
        self, block: Block, state: State, output: str, n_threads: int | None, skip: bool = False
    ) -> None:
        frame, (c, d) = state.frame, state.centers.shape
        if block.rows.shape[1] != d:
            raise ValueError(f"The rows have {block.rows.shape[1]} features, the centres {d}.")
        self.block = block
        self.kernel, self.stored, self.sizes, packed_sizes, reals = _settings(
            block.rows.dtype, frame.dtype, state.metric, state.rule_name, state.missing, output,
            c, d, state.m, state.noise, frame.unit, frame.weight_scale, skip,
        )  # fmt: skip
        self.model = (
            frame.origin,
            frame.scale,
            np.ascontiguousarray(state.centers, np.float64),
            _NONE64 if state.etas is None else state.etas,
            _NONE64 if state.whiteners is None else state.whiteners.ravel(),
            packed_sizes,
            reals,
        )

        row_work = (c + 4) * (d + 4) * (1 if state.whiteners is None else d)
        chunk_rows = self.sizes.chunk_rows
        useful = min(-(-len(block) // chunk_rows), int(len(block) * row_work / WORK_PER_THREAD))
        self.n_threads = min(useful, n_threads or threads.available_cores()) if useful > 1 else 1
        chunk_bytes = 8 * self.sizes.stats_size if output == "stats" else 1
        if self.stored.itemsize != block.rows.itemsize or not block.rows.dtype.isnative:
            chunk_bytes += chunk_rows * d * self.stored.itemsize
        per_thread = min(
            WORK_PER_LAUNCH // (chunk_rows * row_work),
            LAUNCH_BYTES // chunk_bytes // self.n_threads,
        )
        self.launch_rows = max(int(per_thread), 1) * self.n_threads * chunk_rows

    def launch(self, start: int, out: NDArray[Any]) -> None:
        block = self.block
        if len(block) > self.launch_rows:
            block = block.part(start, start + self.launch_rows)
        rows, given = block.rows, block.weights
        if rows.dtype != self.stored:
            rows = rows.view(np.uint8) if rows.dtype.kind == "b" else rows.astype(self.stored)
        weights = (
            given if given is not None and given.itemsize == 4 else _NONE32,
            given if given is not None and given.itemsize == 8 else _NONE64,
        )
        arguments = (rows, *weights, *self.model, np.zeros(1, np.int64), out.ravel().view(np.uint8))

        def work() -> None:
            if self.kernel(*arguments):
                raise MemoryError("There is no memory left for a tile of rows and the centres.")

        threads.share(work, self.n_threads)


class _Settings(NamedTuple):
    kernel: Callable[..., bool]
    stored: np.dtype[Any]  # what the kernel reads
    sizes: Sizes
    packed_sizes: NDArray[np.int64]
    packed_reals: NDArray[np.float64]


@lru_cache(maxsize=256)
def _settings(
    stored: np.dtype[Any], dtype: np.dtype[Any], metric: Any, rule: Any, missing: bool, output: str,
    c: int, d: int, m: float, noise: float, unit: float, weight_scale: float, skip: bool,
) -> _Settings:  # fmt: skip
    if stored.kind == "b":
        stored = np.dtype(np.uint8)
    elif not stored.isnative or stored.char in "eg":
        stored = dtype
    variant = Variant(stored.name, dtype.name, metric, rule, missing)
    sizes, info = plan_sizes(variant, output, d, c, m, skip), np.finfo(dtype)
    negligible = float(info.eps) / (2 * c) if skip and 1 < m < SPARSE_BELOW_M else 0
    reals = Reals(
        m=m,
        exponent=1 / (m - 1) if m > 1 else 0,
        least_ratio=2.0 ** (info.minexp * min(0.47 * (m - 1), 0.94)),
        noise=noise,
        unit=unit,
        weight_scale=weight_scale,
        negligible=negligible,
        reach=negligible ** (1 - m) if negligible else 1,
    )
    packed = np.array(sizes, np.int64), np.array(reals, np.float64)
    return _Settings(kernel_for(variant), stored, sizes, *packed)
