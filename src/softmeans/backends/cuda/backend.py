"""The `Backend` that computes on one GPU."""

import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from softmeans.backends.cuda import arguments
from softmeans.backends.cuda.device import Device, adopt
from softmeans.backends.cuda.passes import Pass, make_pass
from softmeans.backends.cuda.plan import Layout, Shape, choose_layout, plan_launch, round_up
from softmeans.backends.cuda.source import Variant, power_of
from softmeans.backends.cuda.staging import Staging, device_dtype
from softmeans.values import Array, Block, Output, State, Stats

T = TypeVar("T")

PIECE_BYTES = 32 << 20  # long enough to fill the bus, and quick to pin
KEPT_PASSES = 8


class CudaBackend:
    name = "cuda"

    def __init__(self, device: Device) -> None:
        self.device = device
        self._passes: dict[tuple[Any, ...], Pass] = {}  # the most recently used is last
        self._idle_staging: list[Staging] = []
        self._lock = threading.RLock()

    @property
    def xp(self) -> Any:
        return self.device.xp

    def describe(self) -> dict[str, Any]:
        return self.device.describe()

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        with self.device.active():
            return self.xp.asnumpy(array)

    def keep(self, block: Block) -> Block:
        with self._working():
            if not _on_host(block.rows):
                return self._adopt(block)
            size = len(block) * _row_bytes(block)
            # The passes need room too, as do the solver's samples and labels.
            if size + 4 * len(block) + 4 * self.device.card.work_bytes <= self.device.free_bytes():
                try:
                    return self._upload(block)
                except MemoryError:
                    self.device.current_stream().synchronize()
            return block

    def sweep(self, block: Block, state: State) -> Stats:
        layout = self._layout(block, state)
        if not len(block):
            return arguments.read_stats(np.zeros(layout.slot_size), layout)
        with self._working():
            block = block if _on_host(block.rows) else self._adopt(block)
            variant = Variant(
                device_dtype(block.rows.dtype),
                sweep=True,
                weight_dtype=np.dtype("f8") if block.weights is None else block.weights.dtype,
                rule=state.rule_name,
                power=power_of(state.m),
                noisy=bool(np.isfinite(state.noise)),
            )
            sweep = self._pass(layout, len(block), variant)
            sweep.begin(state)
            piece_rows = len(block)
            if _on_host(block.rows):
                piece_rows = round_up(self._piece_rows(_row_bytes(block)), sweep.launch.wave_rows)
            with self._pieces(block, piece_rows) as pieces:
                for piece in pieces:
                    sweep.run(piece)
            return sweep.stats()

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        on_host, n_centers = _on_host(block.rows), len(state.centers)
        shape = (len(block),) if output in ("labels", "nearest") else (len(block), n_centers)
        dtype = np.dtype(np.int32) if output == "labels" else state.frame.dtype
        with self._working():
            block = Block(block.rows if on_host else adopt(block.rows))
            if out is None:
                out = (np if on_host else self.xp).empty(shape, dtype)
            elif out.shape != shape or out.dtype != dtype or not out.flags.c_contiguous:
                raise ValueError(f"out must be a contiguous {dtype} array of shape {shape}.")
            if not len(block):
                return out
            piece_rows = len(block)
            if on_host:
                row_bytes = _row_bytes(block) + out[:1].nbytes
                piece_rows = min(piece_rows, self._piece_rows(row_bytes))
            results = self.xp.empty((piece_rows, *shape[1:]), dtype) if on_host else out
            variant = Variant(device_dtype(block.rows.dtype))
            assign = self._pass(self._layout(block, state), piece_rows, variant)
            assign.begin(state, output)
            with self._pieces(block, piece_rows) as pieces:
                for piece in pieces:
                    assign.run(piece, results[: len(piece)])
                    if on_host:
                        results[: len(piece)].get(out=out[piece.offset :][: len(piece)])
            # Another library may read the result on a stream of its own.
            self.device.current_stream().synchronize()
            return out

    def total(self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        # The same pieces wherever the rows are, so that streaming them changes no bit. They are
        # long, because array code waits for the card several times in each.
        piece_rows = _whole_quads(
            self.device.card.work_bytes // max(row_bytes, 2 * _row_bytes(block))
        )
        with self._working():
            block = block if _on_host(block.rows) else self._adopt(block)
            with self._pieces(block, piece_rows) as pieces:
                return reduce(operator.add, map(task, map(self._contiguous, pieces)))

    def _contiguous(self, piece: Block) -> Block:
        """CuPy would reduce strided rows in a single thread block, far slower than a copy."""
        return Block(self.xp.ascontiguousarray(piece.rows), piece.weights, piece.offset)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, self.device.active():
            try:
                yield
            except BaseException as error:
                # Queued copies must not outlive this call: the next one rewrites their buffers.
                self.device.current_stream().synchronize()
                if isinstance(error, MemoryError) and not hasattr(error, "__notes__"):
                    error.add_note(
                        f"{self.device.card.name} has {self.device.free_bytes() >> 20} MiB free. "
                        'Free some of its memory, or use backend="cpu".'
                    )
                raise

    def _layout(self, block: Block, state: State) -> Layout:
        n_centers, n_features = state.centers.shape
        if block.rows.shape[1] != n_features:  # kernels would read out of bounds
            raise ValueError(
                f"The rows have {block.rows.shape[1]} features, the centres {n_features}."
            )
        size = state.frame.dtype.itemsize
        shape = Shape(n_features, n_centers, size, state.metric, state.missing)
        return choose_layout(shape, self.device.card)

    def _pass(self, layout: Layout, n_rows: int, variant: Variant) -> Pass:
        launch = plan_launch(layout, n_rows, self.device.card)
        key = layout.shape, launch, variant
        found = self._passes.pop(key, None)
        if found is None:
            # A pass may hold a whole panel, so few of those are kept.
            kept = 1 if layout.family == "panels" else KEPT_PASSES - 1
            self._passes = dict(list(self._passes.items())[-kept:])
            with suppress(MemoryError):
                found = make_pass(self.device, layout, launch, variant)
        if found is None:
            self._passes.clear()
            self._idle_staging.clear()
            found = make_pass(self.device, layout, launch, variant)
        self._passes[key] = found
        return found

    def _piece_rows(self, row_bytes: int) -> int:
        return _whole_quads(min(PIECE_BYTES, self.device.card.work_bytes) // row_bytes)

    @contextmanager
    def _pieces(self, block: Block, piece_rows: int) -> Iterator[Iterator[Block]]:
        """Give a block from either memory as consecutive device blocks."""
        if not _on_host(block.rows):
            yield (block.part(at, at + piece_rows) for at in range(0, len(block), piece_rows))
            return
        # A task of `total` may itself stream, so each walk borrows buffers of its own.
        staging = self._idle_staging.pop() if self._idle_staging else Staging(self.device)
        with closing(staging.pieces(block, piece_rows)) as pieces:
            yield pieces
        self._idle_staging.append(staging)

    def _adopt(self, block: Block) -> Block:
        weights = block.weights
        if weights is not None:
            weights = self.xp.asarray(weights) if _on_host(weights) else adopt(weights)
        return Block(adopt(block.rows), weights, block.offset)

    def _upload(self, block: Block) -> Block:
        rows = self.xp.empty(block.rows.shape, device_dtype(block.rows.dtype))
        with self._pieces(Block(block.rows), self._piece_rows(_row_bytes(block))) as pieces:
            for piece in pieces:
                rows[piece.offset : piece.offset + len(piece)] = piece.rows
        return self._adopt(Block(rows, block.weights, block.offset))


def _on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def _whole_quads(n_rows: int) -> int:
    """Round down to a length at which every piece of contiguous rows can be read in quads."""
    return n_rows // 4 * 4 or 1


def _row_bytes(block: Block) -> int:
    weight_bytes = 0 if block.weights is None else block.weights.dtype.itemsize
    return block.rows.shape[1] * device_dtype(block.rows.dtype).itemsize + weight_bytes
