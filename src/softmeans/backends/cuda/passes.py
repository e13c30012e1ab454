"""Launch a pass's kernels. A pass owns its buffers, so running it again allocates nothing."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from softmeans.backends.cuda import arguments
from softmeans.backends.cuda.families.base import (
    THREADS,
    WARPS,
    FusedPlan,
    Launch,
    Plan,
    ceil_div,
    round_up,
)
from softmeans.backends.cuda.memory import Memory
from softmeans.backends.cuda.source import REDUCE_LANES, Variant, pass_source
from softmeans.values import Array, Block, Output, State, Stats


class Pass(ABC):
    """Call `begin`, then `run` on consecutive device blocks, then for a sweep `stats`.

    Every block but the last must be a whole number of waves.
    """

    def __init__(self, memory: Memory, plan: Plan, launch: Launch, variant: Variant) -> None:
        self.memory, self.plan, self.launch, self.variant = memory, plan, launch, variant
        self.device = device = memory.device
        self.n_bytes = 0  # of its buffers on the card
        self.source = pass_source(plan, variant)
        self.dtype = np.dtype(f"f{plan.shape.itemsize}")
        self.model = self._empty(plan.model.size, self.dtype)
        self._packer = arguments.ModelPacker(plan, self.dtype)
        self.partial: Array = None
        if variant.sweep:
            self.total = self._empty(plan.sums.size, np.float64)
            self._host_total = np.empty(plan.sums.size)
            self.partial = self._empty(self._partial_shape(), np.float64)
            self._reducers = {
                self.dtype.itemsize: device.kernel(self.source, "add_products"),
                8: device.kernel(self.source, "add_slots"),
            }
        self._prepare()

    def begin(self, state: State, output: Output = "labels") -> None:
        """Upload the state, and clear the sums."""
        self.state, self.output = state, output
        self._packer.pack(state)
        self.model.set(self._packer.packed)
        if self.variant.sweep:
            self.partial.fill(0)
            self.total.fill(0)

    @abstractmethod
    def run(self, block: Block, out: Array = None) -> None:
        """Queue the work on a block: add to the sums, or fill `out`."""

    def stats(self) -> Stats:
        """Wait for the sums: an iteration's only download, and its only synchronisation."""
        self._add_slots(self.partial, self.total[-self.partial.shape[1] :])
        self.total.get(out=self._host_total)
        return arguments.read_stats(self._host_total, self.plan)

    @abstractmethod
    def _partial_shape(self) -> tuple[int, int]:
        """Return (slots, size); a slot holds the last `size` numbers of the total."""

    @abstractmethod
    def _prepare(self) -> None:
        """Load the family's kernels and allocate its scratch memory."""

    def _empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        array = self.memory.empty(shape, dtype)
        self.n_bytes += array.nbytes
        return array

    def _add_slots(self, slots: Array, total: Array) -> None:
        grid = ceil_div(total.size * REDUCE_LANES, THREADS)
        self._reducers[slots.itemsize](
            grid, slots, np.int32(len(slots)), np.int64(total.size), total
        )

    def _job(self, block: Block) -> Array:
        steps = self.launch.steps
        return arguments.make_job(block.rows, self.state, self.plan, steps, self.output)

    def _results(self, out: Array) -> tuple[Array, Array]:
        """Return the kernels' `labels` and `values`."""
        return (out, None) if self.output == "labels" else (None, out)


class FusedPass(Pass):
    """kernels/rows.cu or kernels/tiles.cu: one launch for a block of any length."""

    plan: FusedPlan

    def _partial_shape(self) -> tuple[int, int]:
        return self.launch.grid * self.plan.splits, self.plan.sums.size

    def _prepare(self) -> None:
        self._fused = self.device.kernel(self.source, "fused", self.plan.shared_bytes)

    def run(self, block: Block, out: Array = None) -> None:
        inputs = self._job(block), block.rows, block.weights, self.model
        self._fused(self.launch.grid, *inputs, self.partial, *self._results(out))


class PanelPass(Pass):
    """kernels/panels.cu, with cuBLAS for the two products."""

    def _partial_shape(self) -> tuple[int, int]:
        return self.launch.grid, WARPS

    def _prepare(self) -> None:
        empty, plan, rows = self._empty, self.plan, self.launch.wave_rows
        self._load, self._measure, self._finish, self._scatter = (
            self.device.kernel(self.source, f"{name}_panel")
            for name in ("load", "measure", "finish", "scatter")
        )
        self._xs = empty((rows, plan.table_width), self.dtype)
        self._xs.fill(0)
        self._ds = empty((rows, plan.padded), self.dtype)
        self._facts = empty(rows, self.dtype)
        if self.variant.sweep:
            batches = rows // self.launch.steps
            self._products = empty((batches, plan.padded, plan.table_width), self.dtype)

    def run(self, block: Block, out: Array = None) -> None:
        for start in range(0, len(block), self.launch.wave_rows):
            stop = start + self.launch.wave_rows
            self._run_panel(block.part(start, stop), None if out is None else out[start:stop])

    def _load_panel(self, block: Block) -> tuple[Array, Array, tuple[Any, ...]]:
        """Return the rows in the frame, room for their distances, and the kernels' `job`."""
        n_padded = round_up(len(block), self.launch.steps)
        xs, job = self._xs[:n_padded], (self._job(block), np.int32(n_padded))
        self._load(self.launch.grid, *job, block.rows, self.model, xs, self._facts)
        return xs, self._ds[:n_padded], job

    def _multiply(self, xs: Array, ds: Array, exact: bool = True) -> None:
        """ds = −2 x·v."""
        rows, centers = xs[:, : self.plan.shape.width], self.plan.model.view(self.model, "centers")
        self.device.multiply(rows[None], centers.T[None], ds[None], -2, exact)

    def _run_panel(self, block: Block, out: Array) -> None:
        plan, grid = self.plan, self.launch.grid
        xs, ds, job = self._load_panel(block)
        if plan.expanded:
            self._multiply(xs, ds)
        else:
            self._measure(grid, *job, self.model, xs, ds)
        inputs = block.weights, self.model, xs, ds, self._facts
        self._finish(grid, *job, *inputs, self.partial, *self._results(out))
        if self.variant.sweep:
            self._add_products(xs, ds)
            if plan.shape.whitened:
                self._scatter(
                    grid, *job, self.model, xs, ds, self.total[plan.sums.spans["scatter"]]
                )

    def _add_products(self, xs: Array, ds: Array) -> None:
        """Multiply in short batches of rows, which are then added up in float64."""
        plan, batches = self.plan, len(xs) // self.launch.steps
        weights = ds.reshape(batches, -1, plan.padded).transpose(0, 2, 1)
        rows, products = xs.reshape(batches, -1, plan.table_width), self._products[:batches]
        # Apart, since a column of ones after 768 features would cost cuBLAS a whole tile.
        for columns in slice(plan.mass_start), slice(plan.mass_start, None):
            self.device.multiply(weights, rows[:, :, columns], products[:, :, columns])
        self._add_slots(products, self.total[plan.sums.spans["table"]])
