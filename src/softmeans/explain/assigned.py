"""Rows with all that a model makes of them, a piece at a time."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend, on_device
from softmeans.data.rows import HOST, Rows
from softmeans.engine import Engine
from softmeans.solver.predict import is_hard
from softmeans.streaming import on_host, piece_rows
from softmeans.top import two_largest
from softmeans.values import NOISE, Block, Result, working_dtype

PIECE_BYTES = 32 << 20  # of the rows themselves
TIED = 0.999  # of the largest membership; rounding may have put a closer second in the wrong order


@dataclass(frozen=True, eq=False)
class Assigned:
    """Consecutive rows on the host. Arrays are (n,), but for the memberships."""

    offset: int
    rows: Rows  # contiguous, if dense
    labels: NDArray[Any]  # −1 for noise, and for a row with no values
    nearest: NDArray[Any]  # the least squared distance, in the frame
    memberships: NDArray[Any] | None  # None may stand for a hard model's
    first: NDArray[Any]  # the largest membership; 0 in cluster −1
    second: NDArray[Any]  # and the next
    empty: NDArray[Any]  # the places of the rows with no values


def assignments(
    result: Result, engine: Engine, every_membership: bool = False
) -> Generator[Assigned, None, None]:
    """Make one pass. A hard model's memberships are left out, unless every one is asked for."""
    task = partial(assign, result, soft=every_membership or not is_hard(result))
    yield from engine.each(task, most_rows(result, engine))


def most_rows(result: Result, engine: Engine) -> int:
    """Return how many rows to assign at once."""
    return min(piece_rows(result), max(1, PIECE_BYTES // max(engine.row_bytes, 1)))


def assign(result: Result, backend: Backend, block: Block, soft: bool) -> Assigned:
    nearest = on_host(result, "nearest", backend, block)
    rows = rows_of(block, backend).on_host()
    if not rows.is_sparse:
        rows = Rows(np.ascontiguousarray(rows.values, working_dtype(rows.values.dtype)))
    if soft:
        memberships = on_host(result, "memberships", backend, block)
        labels, first, second = two_largest(memberships)
    else:
        memberships, first, second = None, np.ones_like(nearest), np.zeros_like(nearest)

    # The memberships give most rows' labels, which saves measuring them a third time.
    if soft and result.state.noise == np.inf and len(result.state.centers) > 1:
        unsure = np.flatnonzero(~(second < TIED * first))
        if len(unsure):
            weights = None if block.weights is None else backend.to_host(block.weights)[unsure]
            few = Block(rows.take(unsure).values, weights)
            labels[unsure] = on_host(result, "labels", backend, few)
    else:
        labels = on_host(result, "labels", backend, block)
        unsure = np.flatnonzero((labels == NOISE) | ~np.isfinite(nearest))
    # A row has no values if they are missing, or if it has no distance, as an empty document.
    flags = ~np.isfinite(nearest[unsure])
    flags |= rows.take(unsure).missing().all(axis=1)
    empty = unsure[flags]
    labels[empty], nearest[empty] = NOISE, 0
    apart = unsure[labels[unsure] == NOISE]
    first[apart] = second[apart] = 0
    return Assigned(block.offset, rows, labels, nearest, memberships, first, second, empty)


def rows_of(block: Block, backend: Backend) -> Rows:
    """A GPU's backend may be handed rows that are still on the host."""
    return Rows(block.rows, backend if on_device(block.rows) else HOST)
