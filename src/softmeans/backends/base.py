"""What the solver asks of the hardware."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from softmeans.values import Array, Block, Output, State, Stats


class BackendUnavailable(RuntimeError):
    """A backend cannot run here; the message says why, and what to do."""


class Backend(Protocol):
    """Computes on blocks of any size, zero rows included, and repeats bit for bit."""

    name: str
    device_index: int | None  # of its GPU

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

    def total[T](self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        """Return task(piece) added up with `+`, in order, over consecutive pieces of a block.

        This is for array code: a piece is in this backend's memory, and is short enough that
        temporaries of `row_bytes` per row stay small. The task may call `sweep` and `assign`.
        The block has at least one row.
        """

    def working(self) -> AbstractContextManager[None]:
        """Return the context for array code outside `total`: its device and its memory pool."""

    @property
    def xp(self) -> Any:
        """NumPy, or the module like it for the arrays in this backend's memory."""

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        """Return an array from either memory as a NumPy array."""


class Shortlists(NamedTuple):
    """The centres that each row of a block sees. No centre may be on a list twice.

    An entry that is no centre's number, such as −1, is skipped, so lists may differ in length.
    """

    centers: Array  # (n, k) int32; or (G, k), a list for each group
    groups: Array | None = None  # (n,) int32: each row's group, from 0 to G − 1


class Neighbors(NamedTuple):
    """Each row's nearest centres, nearest first; of two as near, the lower number comes first.

    Where a row has no more centres at a finite distance, it has INVALID and infinity. The noise
    cluster plays no part.
    """

    centers: Array  # (n, k) int32
    squared: Array  # (n, k) d, in the frame's dtype


class Partition(NamedTuple):
    """A hard clustering of some rows. All is on the host."""

    state: State  # each centre is the mean of its rows, or where it was if it has none
    mass: Array  # (C,)
    objective: float
    near: Neighbors | None  # each row's centre and its runner-up, before the last step


@runtime_checkable
class ShortlistBackend(Backend, Protocol):
    """A backend that can show each row a few centres only, and holds no (n, C) array to do so.

    `among` is either `Shortlists`, or a number k ≤ C, which stands for each row's k nearest.
    With `exact=False` those and their distances may come from low precision alone: they repeat
    bit for bit on one processor, and d is off by about 0.1% on rows such as embeddings.
    """

    def takes_shortlists(self, state: State) -> bool:
        """Whether the methods below serve this model; they raise ValueError for any other."""

    def nearest_centers(
        self, block: Block, state: State, k: int, among: Shortlists | None = None,
        exact: bool = True,
    ) -> Neighbors:  # fmt: skip
        """Return each row's k nearest centres: of all, or of those on its list."""

    def listed_sweep(
        self, block: Block, state: State, among: Shortlists | int, keep: int = 0,
        exact: bool = True,
    ) -> tuple[Stats, Neighbors]:  # fmt: skip
        """Sweep as if each row's centres were the only ones, and give the `keep` nearest of them.

        So at m = 1, `listed_sweep(block, state, k, keep=k)` is a whole sweep that also makes lists.
        """
