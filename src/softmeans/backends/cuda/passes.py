"""Launch a pass's kernels. A pass owns its buffers, so running it again allocates nothing."""

from abc import ABC, abstractmethod

import numpy as np

from softmeans.backends.cuda import arguments
from softmeans.backends.cuda.device import Device
from softmeans.backends.cuda.plan import THREADS, WARPS, Launch, Layout, ceil_div, round_up
from softmeans.backends.cuda.source import REDUCE_LANES, Variant, pass_source, reduce_source
from softmeans.values import Array, Block, Output, State, Stats


class Pass(ABC):
    """Call `begin`, then `run` on consecutive device blocks, then for a sweep `stats`.

    Every block but the last must be a whole number of waves.
    """

    def __init__(self, device: Device, layout: Layout, launch: Launch, variant: Variant) -> None:
        self.device, self.layout, self.launch, self.variant = device, layout, launch, variant
        self.source = pass_source(layout, variant)
        self.dtype = np.dtype(f"f{layout.shape.itemsize}")
        size = arguments.model_parts(layout)["whiteners"].stop
        self.model = device.xp.empty(size, self.dtype)
        self._host_model = device.pinned((size,), self.dtype)
        self._packer = arguments.ModelPacker(layout, self._host_model)
        self.partial: Array = None
        if variant.sweep:
            self.total = device.xp.empty(layout.slot_size, np.float64)
            self._host_total = device.pinned((layout.slot_size,), np.float64)
            self.partial = device.xp.empty(self._partial_shape(), np.float64)
            self._reducers = {
                dtype: device.kernel(reduce_source(dtype), "reduce")
                for dtype in {self.dtype, np.dtype(np.float64)}
            }
        self._prepare()

    def begin(self, state: State, output: Output = "labels") -> None:
        """Upload the state. The caller has waited for this pass's previous run to end."""
        self.state, self.output = state, output
        self._packer.pack(state)
        self.model.set(self._host_model)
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
        return arguments.read_stats(self._host_total, self.layout)

    @abstractmethod
    def _partial_shape(self) -> tuple[int, int]:
        """Return (slots, size); a slot holds the last `size` numbers of the total."""

    @abstractmethod
    def _prepare(self) -> None:
        """Load the family's kernels and allocate its scratch memory."""

    def _add_slots(self, slots: Array, total: Array) -> None:
        grid = ceil_div(total.size * REDUCE_LANES, THREADS)
        self._reducers[slots.dtype](grid, slots, np.int32(len(slots)), np.int64(total.size), total)

    def _job(self, block: Block) -> Array:
        steps = self.launch.steps
        return arguments.make_job(block.rows, self.state, self.layout, steps, self.output)

    def _results(self, out: Array) -> tuple[Array, Array]:
        """Return the kernels' `labels` and `values`."""
        return (out, None) if self.output == "labels" else (None, out)


class FusedPass(Pass):
    """kernels/rows.cu or kernels/tiles.cu: one launch for a block of any length."""

    def _partial_shape(self) -> tuple[int, int]:
        return self.launch.grid * self.layout.splits, self.layout.slot_size

    def _prepare(self) -> None:
        self._fused = self.device.kernel(self.source, "fused", self.layout.shared_bytes)

    def run(self, block: Block, out: Array = None) -> None:
        inputs = self._job(block), block.rows, block.weights, self.model
        self._fused(self.launch.grid, *inputs, self.partial, *self._results(out))


class PanelPass(Pass):
    """kernels/panels.cu, with cuBLAS for the two products."""

    def _partial_shape(self) -> tuple[int, int]:
        return self.launch.grid, WARPS

    def _prepare(self) -> None:
        xp, layout, rows = self.device.xp, self.layout, self.launch.wave_rows
        self._load, self._measure, self._finish, self._scatter = (
            self.device.kernel(self.source, f"{name}_panel")
            for name in ("load", "measure", "finish", "scatter")
        )
        self._xs = xp.zeros((rows, layout.table_width), self.dtype)
        self._ds = xp.empty((rows, layout.padded), self.dtype)
        self._facts = xp.empty(rows, self.dtype)
        transposed = self.model[arguments.model_parts(layout)["transposed"]]
        self._transposed = transposed.reshape(1, layout.shape.width, layout.padded)
        if self.variant.sweep:
            batches = rows // self.launch.steps
            self._products = xp.empty((batches, layout.padded, layout.table_width), self.dtype)

    def run(self, block: Block, out: Array = None) -> None:
        for start in range(0, len(block), self.launch.wave_rows):
            stop = start + self.launch.wave_rows
            self._run_panel(block.part(start, stop), None if out is None else out[start:stop])

    def _run_panel(self, block: Block, out: Array) -> None:
        layout, grid, n_padded = (
            self.layout,
            self.launch.grid,
            round_up(len(block), self.launch.steps),
        )
        xs, ds, job = (
            self._xs[:n_padded],
            self._ds[:n_padded],
            (self._job(block), np.int32(n_padded)),
        )
        self._load(grid, *job, block.rows, self.model, xs, self._facts)
        if layout.expanded:
            self.device.multiply(xs[None, :, : layout.shape.width], self._transposed, ds[None])
        else:
            self._measure(grid, *job, self.model, xs, ds)
        inputs = block.weights, self.model, xs, ds, self._facts
        self._finish(grid, *job, *inputs, self.partial, *self._results(out))
        if self.variant.sweep:
            self._add_products(xs, ds)
            if layout.shape.metric == "mahalanobis":
                self._scatter(
                    grid, *job, self.model, xs, ds, self.total[layout.table_size : -WARPS]
                )

    def _add_products(self, xs: Array, ds: Array) -> None:
        """Multiply in short batches of rows, which are then added up in float64."""
        layout, batches = self.layout, len(xs) // self.launch.steps
        pulls = ds.reshape(batches, -1, layout.padded).transpose(0, 2, 1)
        rows, products = xs.reshape(batches, -1, layout.table_width), self._products[:batches]
        # Apart, since a column of ones after 768 features would cost cuBLAS a whole tile.
        for columns in slice(layout.mass_start), slice(layout.mass_start, None):
            self.device.multiply(pulls, rows[:, :, columns], products[:, :, columns])
        self._add_slots(products, self.total[: layout.table_size])


def make_pass(device: Device, layout: Layout, launch: Launch, variant: Variant) -> Pass:
    family = PanelPass if layout.family == "panels" else FusedPass
    return family(device, layout, launch, variant)
