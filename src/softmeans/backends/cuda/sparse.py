"""The GPU backend for a source of sparse rows: kernels/sparse.cu, a panel of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu.sparse import SparseCpuBackend
from softmeans.backends.cpu.sparse.backend import read_sums
from softmeans.backends.csr import Csr
from softmeans.backends.cuda import arguments, selfcheck
from softmeans.backends.cuda.backend import CudaBackend, variant_of
from softmeans.backends.cuda.device import Device
from softmeans.backends.cuda.families.base import THREADS, WARPS, Plan, Shape, ceil_div
from softmeans.backends.cuda.families.panels import PanelsPlan
from softmeans.backends.cuda.source import Variant, pass_source
from softmeans.values import Array, Block, Frame, Output, State, Stats

SEGMENT = 256  # the most values of a column that one thread adds: a common word is in most rows
CHECKED_FEATURES = 12


class SparsePlan(PanelsPlan):
    """Its packed model has one idle feature, since the centres go up as a `CenterTable`."""

    family, files = "sparse", ("sparse.cu",)

    @classmethod
    def for_model(cls, state: State) -> "SparsePlan":
        return cls.of(Shape(1, len(state.centers), state.frame.dtype.itemsize, state.metric))


class _Panel(NamedTuple):
    """Rows on the card. For a sweep they are there by column too, cut into segments."""

    by_row: tuple[Array, ...]  # data, indices, indptr
    by_column: tuple[Array, ...]  # data, rows, the segments' starts
    first_segments: Array  # (D + 2,); after the features comes a column of ones, for the masses


@dataclass(frozen=True, eq=False)
class _KeptCsr(Csr):
    panels: dict[tuple[int, int], _Panel]  # by their first row and their length


class SparseCudaBackend(SparseCpuBackend):
    """Array code sees rows and results on the host; only `sweep` and `assign` use the card."""

    name = "cuda"

    def __init__(self, device: Device) -> None:
        super().__init__(1)
        self.gpu, self.device, self.device_index = CudaBackend(device), device, device.index

    def describe(self) -> dict[str, Any]:
        return self.device.describe()

    def keep(self, block: Block) -> Block:
        rows = block.rows
        if not isinstance(rows, Csr) or not self.gpu.has_room_for(3 * rows.nbytes):
            return block
        return replace(
            block, rows=_KeptCsr(rows.data, rows.indices, rows.indptr, rows.shape[1], {})
        )

    def _add_up(self, block: Block, scale: float, state: State) -> Stats:
        with self.gpu.working():
            self._check(variant_of(block, state), state, "labels")
            return self._run_sweep(block, scale, state)

    def _fill(self, block: Block, scale: float, state: State, output: Output, out: Array) -> None:
        with self.gpu.working():
            self._check(replace(variant_of(block, state), sweep=False), state, output)
            self._run_assign(block, scale, state, output, out)

    def _run_sweep(self, block: Block, scale: float, state: State) -> Stats:
        xp, step = self.gpu.xp, _Pass(self, scale, state, variant_of(block, state), "labels")
        height, padded = state.centers.shape[1] + 1, step.plan.padded
        sums, costs = xp.zeros((height, padded)), xp.zeros((step.most_blocks, WARPS))
        for part, panel in self._panels(block, step.panel_rows, True):
            weights = None if part.weights is None else xp.asarray(part.weights)
            shares, factors = step.measure(len(part), panel, weights, costs, None)
            n_segments = len(panel.by_column[2]) - 1
            partial_sums = xp.empty((n_segments, padded))
            step.spread("add_segments", partial_sums, *panel.by_column, shares, factors)
            step.spread("add_columns", sums, panel.first_segments, partial_sums)
        return read_sums(sums.get(), len(state.centers), float(costs.get().sum()))

    def _run_assign(
        self, block: Block, scale: float, state: State, output: Output, out: Array
    ) -> Array:
        step = _Pass(self, scale, state, Variant(block.rows.dtype), output)
        for part, panel in self._panels(block, step.panel_rows, False):
            results = self.gpu.xp.empty((len(part), *out.shape[1:]), out.dtype)
            step.measure(len(part), panel, None, None, results)
            results.get(out=out[part.offset - block.offset :][: len(part)])
        return out

    def _panels(self, block: Block, n_rows: int, sweep: bool) -> Iterator[tuple[Block, _Panel]]:
        kept = block.rows.panels if isinstance(block.rows, _KeptCsr) else None
        most_values, indptr = self.gpu.card.work_bytes // 32, block.rows.indptr
        start = 0
        while start < len(block):
            fitting = int(np.searchsorted(indptr, indptr[start] + most_values, "right")) - 1
            part = block.part(start, max(min(start + n_rows, fitting), start + 1))
            key = start, len(part)
            panel = (kept or {}).get(key) or self._upload(part.rows, sweep)
            if kept is not None and sweep and key not in kept:
                if start == 0:  # another number of centres cuts the rows differently
                    kept.clear()
                kept[key] = panel
            yield part, panel
            start += len(part)

    def _upload(self, rows: Csr, by_column: bool) -> _Panel:
        def up(values: Array, dtype: Any = np.int32) -> Array:
            return self.gpu.xp.asarray(np.ascontiguousarray(values, dtype))

        matrix = rows.to_scipy()
        by_row = up(matrix.data, rows.dtype), up(matrix.indices), up(matrix.indptr)
        if not by_column:
            return _Panel(by_row, (), None)
        matrix, n = matrix.tocsc(), len(rows)
        edges = np.append(matrix.indptr, matrix.nnz + n)
        counts = -(-np.diff(edges) // SEGMENT)
        firsts = np.append(0, counts.cumsum())
        starts = np.repeat(edges[:-1] - firsts[:-1] * SEGMENT, counts)
        starts = np.append(starts + np.arange(firsts[-1]) * SEGMENT, edges[-1])
        data, owners = (
            np.append(matrix.data, np.ones(n)),
            np.append(matrix.indices, n + np.arange(n)),
        )
        return _Panel(by_row, (up(data, rows.dtype), up(owners), up(starts)), up(firsts))

    def _check(self, variant: Variant, state: State, output: Output) -> None:
        """Raise unless this kernel, in this mode, agrees with the CPU on a few dense rows."""
        like = replace(state, centers=np.zeros((1, CHECKED_FEATURES)), missing=False)
        runner: Any = _Compressing(self)
        selfcheck.require_sound(runner, SparsePlan.for_model(like), variant, like, output)


class _Compressing:
    """What the self-check asks of a runner: it makes the rows sparse."""

    def __init__(self, backend: SparseCudaBackend) -> None:
        self.backend, self.device, self.card = backend, backend.device, backend.gpu.card

    def sweep(self, plan: Plan, request: Any, block: Block, state: State) -> Stats:
        return self.backend._run_sweep(_compressed(block), state.frame.scale[0], state)

    def assign(self, plan: Plan, output: Output, block: Block, state: State, out: Array) -> Array:
        return self.backend._run_assign(
            _compressed(block), state.frame.scale[0], state, output, out
        )


def _compressed(block: Block) -> Block:
    from scipy import sparse

    return replace(block, rows=Csr.of(sparse.csr_array(block.rows)))


class _Pass:
    """A model on the card, and the kernels that use it."""

    def __init__(
        self,
        backend: SparseCudaBackend,
        scale: float,
        state: State,
        variant: Variant,
        output: Output,
    ) -> None:
        self.xp, self.state, self.output, self.scale = backend.gpu.xp, state, output, scale
        dtype, card = state.frame.dtype, backend.gpu.card
        self.plan = SparsePlan.for_model(state)
        self.kernel = partial(backend.device.kernel, pass_source(self.plan, variant))
        self.most_blocks = 6 * card.multiprocessors
        self.panel_rows = max(card.work_bytes // (self.plan.padded * dtype.itemsize + 16), 1)

        packer, idle = (
            arguments.ModelPacker(self.plan, dtype),
            Frame(np.zeros(1), np.ones(1), dtype),
        )
        packer.pack(replace(state, frame=idle, centers=state.centers[:, :1]))
        table = backend._table(state)
        self.stride = np.int32(table.values.shape[1])
        self.model = tuple(map(self.xp.asarray, (packer.packed, *table)))

    def measure(
        self, n_rows: int, panel: _Panel, weights: Array, costs: Array, results: Array
    ) -> tuple[Array, Array]:
        """Queue a panel's rows. Return their weights in each cluster, and their factors."""
        shares = self.xp.empty((n_rows, self.plan.padded), self.state.frame.dtype)
        factors = self.xp.empty(n_rows, np.float64)
        job = arguments.make_job(shares, self.state, self.plan, 0, self.output)
        outputs = (results, None) if self.output == "labels" else (None, results)
        self.kernel("measure_rows")(
            min(self.most_blocks, ceil_div(n_rows, WARPS)),
            *(job, np.float64(self.scale), self.stride, *panel.by_row, weights, *self.model),
            *(shares, factors, costs, *outputs),
        )
        self._n_rows = np.int32(n_rows)
        return shares, factors

    def spread(self, name: str, table: Array, *inputs: Array) -> None:
        """Queue a kernel that has a thread for each number of a table."""
        sizes = np.int64(table.size), np.int32(self.plan.padded), self._n_rows
        self.kernel(name)(ceil_div(table.size, THREADS), *sizes, *inputs, table)
