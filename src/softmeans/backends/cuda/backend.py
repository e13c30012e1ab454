"""The `Backend` that computes on one GPU."""

import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from softmeans.backends.base import BackendUnavailable, Neighbors, Shortlists
from softmeans.backends.cuda import arguments, selfcheck
from softmeans.backends.cuda.card import WORK_BUFFERS
from softmeans.backends.cuda.device import OUT_OF_MEMORY, Device, adopt
from softmeans.backends.cuda.families import choose_plan
from softmeans.backends.cuda.families.base import Plan, Shape
from softmeans.backends.cuda.families.panels import ListsPlan, PanelsPlan
from softmeans.backends.cuda.lists import Request
from softmeans.backends.cuda.memory import Memory
from softmeans.backends.cuda.runner import (
    Runner,
    bytes_per_row,
    is_on_host,
    result_like,
    variant_of,
    whole_quads,
)
from softmeans.backends.shortlists import REFUSAL, check_lists
from softmeans.values import Array, Block, Output, State, Stats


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
        self.runner = Runner(self.memory, self.card)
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
            return n_bytes + WORK_BUFFERS * self.card.work_bytes <= self.device.free_bytes()

    def keep(self, block: Block) -> Block:
        with self.working():
            if not is_on_host(block.rows):
                return self._adopt(block)
            if self.has_room_for(len(block) * (bytes_per_row(block) + 4)):  # with a label each
                try:
                    return self._upload(block)
                except MemoryError:
                    self.device.current_stream().synchronize()
            return block

    def sweep(self, block: Block, state: State) -> Stats:
        plan = self._plan(block, state)
        if isinstance(plan, PanelsPlan) and state.m == 1 and self.takes_shortlists(state):
            plan = ListsPlan.of(plan.shape)  # a row adds to one centre, so needs no second product
        return self._checked_sweep(plan, block, state, Request(1))

    def takes_shortlists(self, state: State) -> bool:
        shape = Shape(1, 1, 4, state.metric, state.missing)
        return shape.expandable and state.rule_name == "fuzzy"

    def nearest_centers(
        self, block: Block, state: State, k: int, among: Shortlists | None = None,
        exact: bool = True,
    ) -> Neighbors:  # fmt: skip
        return self._listed(
            block, state, Request(k if among is None else among, None, False, exact), k
        )[1]

    def listed_sweep(
        self, block: Block, state: State, among: Shortlists | int, keep: int = 0,
        exact: bool = True,
    ) -> tuple[Stats, Neighbors]:  # fmt: skip
        return self._listed(block, state, Request(among, None, True, exact), keep)

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        plan = self._plan(block, state)
        block = Block(block.rows if is_on_host(block.rows) else adopt(block.rows))
        with self.working(temporaries=False):
            out = self._results(block, state, output, out)
        if len(block):
            with self.working():
                selfcheck.require_sound(
                    self.runner, plan, replace(variant_of(block, state), sweep=False), state, output
                )
                self.runner.assign(plan, output, block, state, out)
        return out

    def total[T](self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        # The same pieces wherever the rows are, so that streaming them changes no bit. They are
        # long, because array code waits for the card several times in each.
        piece_rows = whole_quads(self.card.work_bytes // max(row_bytes, 2 * bytes_per_row(block)))
        with self.working():
            block = block if is_on_host(block.rows) else self._adopt(block)
            with self.runner.pieces(block, piece_rows) as pieces:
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

    def _listed(
        self, block: Block, state: State, request: Request, keep: int
    ) -> tuple[Stats, Neighbors]:
        if not self.takes_shortlists(state):
            raise ValueError(REFUSAL)
        plan, among = ListsPlan.of(self._plan(block, state).shape), request.among
        with self.working():
            check_lists(among, keep, len(block), len(state.centers))
            if isinstance(among, Shortlists):
                among = Shortlists(
                    *(self.runner.integers(part) for part in among if part is not None)
                )
            kinds = np.int32, state.frame.dtype
            found = Neighbors(*(self.xp.empty((len(block), keep), kind) for kind in kinds))
            request = request._replace(among=among, found=found if keep else None)
            stats = self._checked_sweep(plan, replace(block, offset=0), state, request)
            return stats, Neighbors(*map(self.to_host, found)) if is_on_host(block.rows) else found

    def _checked_sweep(self, plan: Plan, block: Block, state: State, request: Request) -> Stats:
        if not len(block):
            return arguments.read_stats(np.zeros(plan.sums.size), plan)
        with self.working():
            block = block if is_on_host(block.rows) else self._adopt(block)
            selfcheck.require_sound(self.runner, plan, variant_of(block, state), state, "labels")
            return self.runner.sweep(plan, request, block, state)

    def _results(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        """Return `out`, checked, or a new array beside the rows."""
        shape, dtype = result_like(block, state, output)
        if out is None:
            if is_on_host(block.rows):
                return np.empty(shape, dtype)
            if self._uploaded:  # on its way to the host, so no array of the user's
                with self.memory.temporaries():
                    return self.xp.empty(shape, dtype)
            return self.xp.empty(shape, dtype)
        if out.shape != shape or out.dtype != dtype or not out.flags.c_contiguous:
            raise ValueError(f"out must be a contiguous {dtype} array of shape {shape}.")
        return out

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

    def _adopt(self, block: Block) -> Block:
        weights = block.weights
        if weights is not None:
            weights = self.runner.copy_up(weights) if is_on_host(weights) else adopt(weights)
        return Block(adopt(block.rows), weights, block.offset)

    def _upload(self, block: Block) -> Block:
        block = self._adopt(Block(self.runner.copy_up(block.rows), block.weights, block.offset))
        self._uploaded = True
        return block
