"""The pass behind `describe`: what each piece of the rows shows, added up in order."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu import tuning
from softmeans.data.rows import Rows
from softmeans.explain.assigned import assign, rows_of
from softmeans.explain.drift import Drift
from softmeans.explain.tally import AMBIGUOUS_RATIO, Tally
from softmeans.streaming import is_hard
from softmeans.top import compiled
from softmeans.values import Block, Floats, Result

N_TYPICAL, N_AMBIGUOUS = 5, 20
MOST_OVERLAPPING = 500  # clusters; the overlap takes C² numbers, and as many products per row
NOBODY = -1


class Lowest:
    """In each group, the numbers of the rows with the lowest scores below a limit, lowest first."""

    def __init__(self, n_groups: int, size: int, limit: float) -> None:
        self.scores = np.full((n_groups, size), limit)
        self.numbers = np.full((n_groups, size), NOBODY)

    def offer(self, offset: int, groups: NDArray[Any], scores: NDArray[Any]) -> None:
        """Take in consecutive rows. Those of a negative group are passed over."""
        compiled(_insert_lowest)(offset, groups, scores, self.scores, self.numbers)

    def merge(self, later: Self) -> None:
        scores = np.concatenate([self.scores, later.scores], axis=1)
        kept = np.arange(len(scores))[:, None], scores.argsort(kind="stable")[:, : self.size]
        self.scores = scores[kept]
        self.numbers = np.concatenate([self.numbers, later.numbers], axis=1)[kept]

    @property
    def size(self) -> int:
        return self.scores.shape[1]


@dataclass(eq=False)
class Findings:
    """Adding reuses the first operand, since the sums of many wide clusters are large."""

    tally: Tally
    typical: Lowest
    ambiguous: Lowest
    overlap: Floats | None  # (C, C): Σ u_i u_j
    drift: Drift | None  # if the model has kept what it saw
    labels: list[NDArray[Any]]

    def __add__(self, later: Self) -> Self:
        self.tally.merge(later.tally)
        self.typical.merge(later.typical)
        self.ambiguous.merge(later.ambiguous)
        if self.overlap is not None and later.overlap is not None:
            self.overlap = self.overlap + later.overlap
        if self.drift is not None and later.drift is not None:
            self.drift.merge(later.drift)
        self.labels += later.labels
        return self

    def shown(self) -> NDArray[Any]:
        """Return the numbers of the typical and the ambiguous rows, ascending."""
        numbers = np.union1d(self.typical.numbers, self.ambiguous.numbers)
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
    typical, ambiguous = Lowest(count, N_TYPICAL, np.inf), Lowest(1, N_AMBIGUOUS, -AMBIGUOUS_RATIO)
    found = Findings(Tally(result), typical, ambiguous, None, None, [piece.labels])
    found.tally.add(piece)
    typical.offer(piece.offset, piece.labels, _oddness(piece.rows, piece.nearest, found.tally))
    if u is not None:
        closeness = piece.second / np.maximum(piece.first, np.finfo(u.dtype).tiny)
        ambiguous.offer(piece.offset, np.zeros_like(piece.labels), np.negative(closeness))
    if u is not None and count <= MOST_OVERLAPPING:
        u[piece.empty] = 0
        found.overlap = (u.T @ u).astype(np.float64)
    if result.extent is not None:
        found.drift = Drift(result)
        found.drift.add(piece)
    return found


def _oddness(rows: Rows, nearest: NDArray[Any], tally: Tally) -> NDArray[Any]:
    """Rank rows by their gaps and then by distance, since a few values are easily near a centre."""
    if not tally.has_gaps:
        return nearest
    gaps = rows.missing().sum(axis=1)
    return np.where(gaps, 1e100 * (gaps + nearest / (1 + nearest)), nearest)


def _insert_lowest(offset: int, groups: Any, scores: Any, kept: Any, numbers: Any) -> None:
    last = kept.shape[1] - 1
    for i in range(len(scores)):
        group = groups[i]
        if group >= 0 and scores[i] < kept[group, last]:
            at = last
            while at > 0 and kept[group, at - 1] > scores[i]:
                kept[group, at], numbers[group, at] = kept[group, at - 1], numbers[group, at - 1]
                at -= 1
            kept[group, at], numbers[group, at] = scores[i], offset + i
