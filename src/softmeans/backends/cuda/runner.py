"""Run passes over blocks in either memory, keeping their buffers from call to call."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from softmeans.backends.cuda.card import Card
from softmeans.backends.cuda.families.base import Plan, round_up
from softmeans.backends.cuda.lists import ListPass, Request
from softmeans.backends.cuda.memory import Memory
from softmeans.backends.cuda.passes import FusedPass, PanelPass, Pass
from softmeans.backends.cuda.source import Variant, power_of
from softmeans.backends.cuda.staging import Staging, device_dtype
from softmeans.values import Array, Block, Output, State, Stats

PIECE_BYTES = 32 << 20  # long enough to fill the bus, and quick to pin
KEPT_PASSES = 8
KEPT_BUFFERS = 3  # times the card's `work_bytes`, for the passes that are not running
PASSES: dict[str, type[Pass]] = {
    "rows": FusedPass,
    "tiles": FusedPass,
    "panels": PanelPass,
    "lists": ListPass,
}


class Runner:
    """Use it from one thread at a time, inside `with device.active():`."""

    def __init__(self, memory: Memory, card: Card) -> None:
        self.memory, self.card, self.device, self.xp = memory, card, memory.device, memory.device.xp
        self._passes: dict[tuple[Any, ...], Pass] = {}  # the most recently used is last
        self._idle_staging: list[Staging] = []

    def sweep(self, plan: Plan, request: Request, block: Block, state: State) -> Stats:
        sweep = self._pass(plan, len(block), variant_of(block, state))
        sweep.begin(state)
        piece_rows = len(block)
        if is_on_host(block.rows):
            piece_rows = round_up(self._piece_rows(bytes_per_row(block)), sweep.launch.wave_rows)
        with self.pieces(block, piece_rows) as pieces:
            for piece in pieces:
                sweep.run(piece, request if isinstance(sweep, ListPass) else None)
        return sweep.stats()

    def assign(self, plan: Plan, output: Output, block: Block, state: State, out: Array) -> Array:
        on_host, piece_rows, results = is_on_host(block.rows), len(block), out
        if on_host:
            piece_rows = min(piece_rows, self._piece_rows(bytes_per_row(block) + out[:1].nbytes))
            results = self.xp.empty((piece_rows, *out.shape[1:]), out.dtype)
        assign = self._pass(plan, piece_rows, Variant(device_dtype(block.rows.dtype)))
        assign.begin(state, output)
        with self.pieces(Block(block.rows), piece_rows) as pieces:
            for piece in pieces:
                assign.run(piece, results[: len(piece)])
                if on_host:
                    results[: len(piece)].get(out=out[piece.offset :][: len(piece)])
        # Another library may read the result on a stream of its own.
        self.device.current_stream().synchronize()
        return out

    @contextmanager
    def pieces(self, block: Block, piece_rows: int) -> Iterator[Iterator[Block]]:
        """Give a block from either memory as consecutive device blocks."""
        if not is_on_host(block.rows):
            yield (block.part(at, at + piece_rows) for at in range(0, len(block), piece_rows))
            return
        # A task of `total` may itself stream, so each walk borrows buffers of its own.
        staging = self._idle_staging.pop() if self._idle_staging else Staging(self.memory)
        with closing(staging.pieces(block, piece_rows)) as pieces:
            yield pieces
        self._idle_staging.append(staging)

    def copy_up(self, values: Array) -> Array:
        copy = self.memory.empty(values.shape, device_dtype(values.dtype))
        if values.nbytes <= PIECE_BYTES:  # pinning buffers would take longer than the copy
            copy.set(np.ascontiguousarray(values, copy.dtype))
            return copy
        with self.pieces(Block(values), self._piece_rows(copy[:1].nbytes)) as pieces:
            for piece in pieces:
                copy[piece.offset : piece.offset + len(piece)] = piece.rows
        return copy

    def integers(self, values: Array) -> Array:
        if is_on_host(values):
            return self.copy_up(values.astype(np.int32, copy=False))
        return self.xp.ascontiguousarray(values.astype(np.int32, copy=False))

    def _piece_rows(self, row_bytes: int) -> int:
        return whole_quads(min(PIECE_BYTES, self.card.work_bytes) // row_bytes)

    def _pass(self, plan: Plan, n_rows: int, variant: Variant) -> Pass:
        launch = plan.launch(n_rows, self.card)
        key = plan.family, plan.shape, launch, variant
        found = self._passes.pop(key, None)
        if found is None:
            while len(self._passes) >= KEPT_PASSES or (
                sum(kept.n_bytes for kept in self._passes.values())
                > KEPT_BUFFERS * self.card.work_bytes
            ):
                del self._passes[next(iter(self._passes))]
            with suppress(MemoryError):
                found = PASSES[plan.family](self.memory, plan, launch, variant)
        if found is None:
            self._passes.clear()
            self._idle_staging.clear()
            self.memory.release_temporaries()
            found = PASSES[plan.family](self.memory, plan, launch, variant)
        self._passes[key] = found
        return found


def variant_of(block: Block, state: State) -> Variant:
    return Variant(
        device_dtype(block.rows.dtype),
        sweep=True,
        weight_dtype=np.dtype("f8") if block.weights is None else block.weights.dtype,
        rule=state.rule_name,
        power=power_of(state.m),
        noisy=bool(np.isfinite(state.noise)),
    )


def result_like(block: Block, state: State, output: Output) -> tuple[tuple[int, ...], Any]:
    """Return the shape and dtype of `assign`'s result."""
    per_row = () if output in ("labels", "nearest") else (len(state.centers),)
    return (len(block), *per_row), np.dtype(np.int32) if output == "labels" else state.frame.dtype


def is_on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def whole_quads(n_rows: int) -> int:
    """Round down to a length at which every piece of contiguous rows can be read in quads."""
    return n_rows // 4 * 4 or 1


def bytes_per_row(block: Block) -> int:
    weight_bytes = 0 if block.weights is None else block.weights.dtype.itemsize
    return block.rows.shape[1] * device_dtype(block.rows.dtype).itemsize + weight_bytes
