"""The `Backend` that computes on one GPU."""

import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from softmeans.backends.base import BackendUnavailable
from softmeans.backends.cuda import arguments, selfcheck
from softmeans.backends.cuda.device import INSTALL, OUT_OF_MEMORY, Device, adopt
from softmeans.backends.cuda.families import choose_plan
from softmeans.backends.cuda.families.base import FusedPlan, Plan, Shape, round_up
from softmeans.backends.cuda.memory import Memory
from softmeans.backends.cuda.passes import Pass, make_pass
from softmeans.backends.cuda.source import Variant, power_of
from softmeans.backends.cuda.staging import Staging, device_dtype
from softmeans.values import Array, Block, Output, State, Stats

T = TypeVar("T")

PIECE_BYTES = 32 << 20  # long enough to fill the bus, and quick to pin
KEPT_PASSES = 8


class CudaBackend:
    """Its memory goes back to the driver with the last reference to it and to its kept blocks.

    A call raises `BackendUnavailable` if its kernel does not build or fails the self-check, and
    `MemoryError` if the card is full.
    """

    name = "cuda"

    def __init__(self, device: Device) -> None:
        self.device = device
        self.device_index: int | None = device.index
        try:
            with device.active():
                self.memory = Memory(device)
                self.card = device.card.with_room(device.free_bytes())
        except device.xp.cuda.runtime.CUDARuntimeError as error:
            cause = "has no free memory" if error.status == OUT_OF_MEMORY else f"fails ({error})"
            raise BackendUnavailable(f"{device.card.name} {cause}. Check nvidia-smi.") from error
        self._passes: dict[tuple[Any, ...], Pass] = {}  # the most recently used is last
        self._idle_staging: list[Staging] = []
        self._uploaded = False
        self._lock = threading.RLock()

    @property
    def xp(self) -> Any:
        return self.device.xp

    def describe(self) -> dict[str, Any]:
        return self.device.describe()

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        with self.working():
            return self.xp.asnumpy(array)

    def has_room_for(self, n_bytes: int) -> bool:
        """Whether rows of this size would leave room for the passes."""
        with self.device.active():
            return n_bytes + 4 * self.card.work_bytes <= self.device.free_bytes()

    def keep(self, block: Block) -> Block:
        with self.working():
            if not _on_host(block.rows):
                return self._adopt(block)
            if self.has_room_for(len(block) * (_row_bytes(block) + 4)):  # with a label each
                try:
                    return self._upload(block)
                except MemoryError:
                    self.device.current_stream().synchronize()
            return block

    def sweep(self, block: Block, state: State) -> Stats:
        plan = self._plan(block, state)
        if not len(block):
            return arguments.read_stats(np.zeros(plan.sums.size), plan)
        with self.working():
            block = block if _on_host(block.rows) else self._adopt(block)
            self._check(plan, _variant(block, state), state, "labels")
            return self._sweep(plan, block, state)

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        plan = self._plan(block, state)
        block = Block(block.rows if _on_host(block.rows) else adopt(block.rows))
        with self.working(temporaries=False):
            out = self._results(block, state, output, out)
        if len(block):
            with self.working():
                self._check(plan, replace(_variant(block, state), sweep=False), state, output)
                self._assign(plan, output, block, state, out)
        return out

    def total(self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        # The same pieces wherever the rows are, so that streaming them changes no bit. They are
        # long, because array code waits for the card several times in each.
        piece_rows = _whole_quads(self.card.work_bytes // max(row_bytes, 2 * _row_bytes(block)))
        with self.working():
            block = block if _on_host(block.rows) else self._adopt(block)
            with self._pieces(block, piece_rows) as pieces:
                return reduce(operator.add, map(task, map(self._contiguous, pieces)))

    @contextmanager
    def working(self, temporaries: bool = True) -> Iterator[None]:
        """The context for array code: on this card, and by default in this backend's memory."""
        with self._lock, self.device.active():
            try:
                if temporaries:
                    with self.memory.temporaries():
                        yield
                else:
                    yield
            except BaseException as error:
                # Queued copies must not outlive this call: the next one rewrites their buffers.
                self.device.current_stream().synchronize()
                if isinstance(error, MemoryError) and not hasattr(error, "__notes__"):
                    error.add_note(
                        f"{self.card.name} has {self.device.free_bytes() >> 20} MiB free. "
                        'Free some of its memory, or use backend="cpu".'
                    )
                raise

    def _sweep(self, plan: Plan, block: Block, state: State) -> Stats:
        sweep = self._pass(plan, len(block), _variant(block, state))
        sweep.begin(state)
        piece_rows = len(block)
        if _on_host(block.rows):
            piece_rows = round_up(self._piece_rows(_row_bytes(block)), sweep.launch.wave_rows)
        with self._pieces(block, piece_rows) as pieces:
            for piece in pieces:
                sweep.run(piece)
        return sweep.stats()

    def _assign(self, plan: Plan, output: Output, block: Block, state: State, out: Array) -> Array:
        on_host, piece_rows, results = _on_host(block.rows), len(block), out
        if on_host:
            piece_rows = min(piece_rows, self._piece_rows(_row_bytes(block) + out[:1].nbytes))
            results = self.xp.empty((piece_rows, *out.shape[1:]), out.dtype)
        assign = self._pass(plan, piece_rows, Variant(device_dtype(block.rows.dtype)))
        assign.begin(state, output)
        with self._pieces(Block(block.rows), piece_rows) as pieces:
            for piece in pieces:
                assign.run(piece, results[: len(piece)])
                if on_host:
                    results[: len(piece)].get(out=out[piece.offset :][: len(piece)])
        # Another library may read the result on a stream of its own.
        self.device.current_stream().synchronize()
        return out

    def _results(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        """Return `out`, checked, or a new array beside the rows."""
        per_row = () if output in ("labels", "nearest") else (len(state.centers),)
        shape = (len(block), *per_row)
        dtype = np.dtype(np.int32) if output == "labels" else state.frame.dtype
        if out is None:
            if _on_host(block.rows):
                return np.empty(shape, dtype)
            if self._uploaded:  # on its way to the host, so no array of the user's
                with self.memory.temporaries():
                    return self.xp.empty(shape, dtype)
            return self.xp.empty(shape, dtype)
        if out.shape != shape or out.dtype != dtype or not out.flags.c_contiguous:
            raise ValueError(f"out must be a contiguous {dtype} array of shape {shape}.")
        return out

    def _check(self, plan: Plan, variant: Variant, state: State, output: Output) -> None:
        """Raise unless this kernel, in this mode, has agreed with the CPU in this process."""
        shape, checked = plan.shape, self.device.checked
        key = replace(shape, n_centers=plan.padded), *plan.constants.values(), variant, output
        if key not in checked:
            checked[key] = self._find_fault(plan, variant, state, output)
        if checked[key] is not None:
            raise BackendUnavailable(checked[key])

    def _find_fault(self, plan: Plan, variant: Variant, state: State, output: Output) -> str | None:
        def assign(block: Block, state: State) -> Array:
            return self._assign(plan, output, block, state, self._results(block, state, output))

        kernels, shape = f"The CUDA kernels on {self.card.name}", plan.shape
        try:
            run = partial(self._sweep, plan) if variant.sweep else assign
            wrong = selfcheck.find_fault(run, state, variant, output)
        except (MemoryError, BackendUnavailable):
            raise
        except Exception as error:  # NVRTC, the driver and cuBLAS each raise their own kinds
            return f"{kernels} do not run: {error}\n{INSTALL}"
        return wrong and (
            f"{kernels} disagree with the CPU in their {wrong} (D = {shape.n_features}, C = "
            f"{shape.n_centers}, {shape.metric}, {variant.rule}, m = {state.m:.4g}, "
            f"{state.frame.dtype}). Please report this, with the output of `softmeans info`."
        )

    def _contiguous(self, piece: Block) -> Block:
        """CuPy would reduce strided rows in a single thread block, far slower than a copy."""
        return Block(self.xp.ascontiguousarray(piece.rows), piece.weights, piece.offset)

    def _plan(self, block: Block, state: State) -> Plan:
        n_centers, n_features = state.centers.shape
        if block.rows.shape[1] != n_features:  # kernels would read out of bounds
            raise ValueError(
                f"The rows have {block.rows.shape[1]} features, the centres {n_features}."
            )
        size = state.frame.dtype.itemsize
        return choose_plan(
            Shape(n_features, n_centers, size, state.metric, state.missing), self.card
        )

    def _pass(self, plan: Plan, n_rows: int, variant: Variant) -> Pass:
        launch = plan.launch(n_rows, self.card)
        key = plan.shape, launch, variant
        found = self._passes.pop(key, None)
        if found is None:
            # A pass may hold a whole panel, so few of those are kept.
            kept = KEPT_PASSES - 1 if isinstance(plan, FusedPlan) else 1
            self._passes = dict(list(self._passes.items())[-kept:])
            with suppress(MemoryError):
                found = make_pass(self.memory, plan, launch, variant)
        if found is None:
            self._passes.clear()
            self._idle_staging.clear()
            self.memory.release_temporaries()
            found = make_pass(self.memory, plan, launch, variant)
        self._passes[key] = found
        return found

    def _piece_rows(self, row_bytes: int) -> int:
        return _whole_quads(min(PIECE_BYTES, self.card.work_bytes) // row_bytes)

    @contextmanager
    def _pieces(self, block: Block, piece_rows: int) -> Iterator[Iterator[Block]]:
        """Give a block from either memory as consecutive device blocks."""
        if not _on_host(block.rows):
            yield (block.part(at, at + piece_rows) for at in range(0, len(block), piece_rows))
            return
        # A task of `total` may itself stream, so each walk borrows buffers of its own.
        staging = self._idle_staging.pop() if self._idle_staging else Staging(self.memory)
        with closing(staging.pieces(block, piece_rows)) as pieces:
            yield pieces
        self._idle_staging.append(staging)

    def _adopt(self, block: Block) -> Block:
        weights = block.weights
        if weights is not None:
            weights = self._copy_up(weights) if _on_host(weights) else adopt(weights)
        return Block(adopt(block.rows), weights, block.offset)

    def _upload(self, block: Block) -> Block:
        block = self._adopt(Block(self._copy_up(block.rows), block.weights, block.offset))
        self._uploaded = True
        return block

    def _copy_up(self, values: Array) -> Array:
        copy = self.memory.empty(values.shape, device_dtype(values.dtype))
        if values.nbytes <= PIECE_BYTES:  # pinning buffers would take longer than the copy
            copy.set(np.ascontiguousarray(values, copy.dtype))
            return copy
        with self._pieces(Block(values), self._piece_rows(copy[:1].nbytes)) as pieces:
            for piece in pieces:
                copy[piece.offset : piece.offset + len(piece)] = piece.rows
        return copy


def _variant(block: Block, state: State) -> Variant:
    return Variant(
        device_dtype(block.rows.dtype),
        sweep=True,
        weight_dtype=np.dtype("f8") if block.weights is None else block.weights.dtype,
        rule=state.rule_name,
        power=power_of(state.m),
        noisy=bool(np.isfinite(state.noise)),
    )


def _on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def _whole_quads(n_rows: int) -> int:
    """Round down to a length at which every piece of contiguous rows can be read in quads."""
    return n_rows // 4 * 4 or 1


def _row_bytes(block: Block) -> int:
    weight_bytes = 0 if block.weights is None else block.weights.dtype.itemsize
    return block.rows.shape[1] * device_dtype(block.rows.dtype).itemsize + weight_bytes
