"""What the solver asks of the hardware."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from softmeans.values import Array, Block, Output, State, Stats

T = TypeVar("T")


class BackendUnavailable(RuntimeError):
    """A backend cannot run here; the message says why, and what to do."""


class Backend(Protocol):
    """Computes on blocks of any size, zero rows included, and repeats bit for bit."""

    name: str

    def keep(self, block: Block) -> Block:
        """Return the block placed where many passes over it cost least, if it fits there."""

    def sweep(self, block: Block, state: State) -> Stats:
        """Return the sums of one fused pass."""

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        """Return a result per row, in the memory that holds the block; weights play no part.

            labels       (n,) int32: the first least d (d / η if there are etas), NOISE or INVALID
            nearest      (n,) the least d
            squared      (n, C) d
            distances    (n, C) √d * frame.unit
            memberships  (n, C)

        All but labels have the frame's dtype, and are not finite for an INVALID row.
        `out`, if given, is a contiguous array of that shape and dtype, in that memory, to fill.
        """

    def total(self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        """Return task(piece) added up with `+`, in order, over consecutive pieces of a block.

        This is for array code: a piece is in this backend's memory, and is short enough that
        temporaries of `row_bytes` per row stay small. The task may call `sweep` and `assign`.
        The block has at least one row.
        """

    @property
    def xp(self) -> Any:
        """NumPy, or the module like it for the arrays in this backend's memory."""

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        """Return an array from either memory as a NumPy array."""
