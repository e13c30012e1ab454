"""The pass behind `describe`: what each piece of the rows shows, added up in order."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu import tuning
from softmeans.explain.assigned import assign, rows_of
from softmeans.explain.drift import Drift
from softmeans.explain.lowest import NOBODY, Lowest
from softmeans.explain.tally import AMBIGUOUS_RATIO, Tally
from softmeans.solver.predict import is_hard
from softmeans.values import Block, Floats, Result

N_AMBIGUOUS = 20
MOST_OVERLAPPING = 500  # clusters; the overlap takes C² numbers, and as many products per row


@dataclass(eq=False)
class Findings:
    """Adding reuses the first operand, since the sums of many wide clusters are large."""

    tally: Tally
    ambiguous: Lowest
    overlap: Floats | None  # (C, C): Σ u_i u_j
    drift: Drift | None  # if the model has kept what it saw
    labels: list[NDArray[Any]]

    def __add__(self, later: Self) -> Self:
        self.tally.merge(later.tally)
        self.ambiguous.merge(later.ambiguous)
        if self.overlap is not None and later.overlap is not None:
            self.overlap = self.overlap + later.overlap
        if self.drift is not None and later.drift is not None:
            self.drift.merge(later.drift)
        self.labels += later.labels
        return self

    def shown(self) -> NDArray[Any]:
        """Return the numbers of the typical and the ambiguous rows, ascending."""
        numbers = np.union1d(self.tally.typical.numbers, self.ambiguous.numbers)
        return numbers[numbers != NOBODY]


def look_at(result: Result, piece_rows: int, backend: Backend, block: Block) -> Any:
    """Return a block's offset and findings, and the rows of `Findings.shown` on the host.

    Threads take pieces of `piece_rows` rows.
    """
    task = partial(_look_at_piece, result, backend)
    if len(block) <= piece_rows:
        found = task(block)
    else:
        found = backend.total(task, block, max(1, tuning.PIECE_BYTES // piece_rows))
    with backend.working():
        shown = rows_of(block, backend).select(found.shown() - block.offset).on_host()
    return block.offset, found, shown


def _look_at_piece(result: Result, backend: Backend, block: Block) -> Findings:
    piece = assign(result, backend, block, soft=not is_hard(result))
    count, u = len(result.state.centers), piece.memberships
    found = Findings(Tally(result), Lowest(1, N_AMBIGUOUS, 0.0), None, None, [piece.labels])
    found.tally.add(piece)
    if u is not None:
        # Ranked by the ratio alone, rows that are far from every cluster would come first.
        shared = piece.second * (piece.second > AMBIGUOUS_RATIO * piece.first)
        found.ambiguous.offer(piece.offset, np.zeros_like(piece.labels), -shared)
    if u is not None and count <= MOST_OVERLAPPING:
        u[piece.empty] = 0
        found.overlap = (u.T @ u).astype(np.float64)
    if result.extent is not None:
        found.drift = Drift(result)
        found.drift.add(piece)
    return found
