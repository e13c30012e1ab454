"""Assign rows a piece at a time, and keep counts and sums for each cluster."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu.compiler import jit
from softmeans.data.rows import Rows
from softmeans.encoding import in_raw_units
from softmeans.engine import Engine
from softmeans.streaming import is_hard, on_host, piece_rows
from softmeans.values import NOISE, Block, Floats, Result, working_dtype

AMBIGUOUS_RATIO = 2 / 3  # of the second membership to the first: 0.4 against 0.6
CORE_MEMBERSHIP = 0.5  # above it, a row belongs more to its cluster than to all others together
PIECE_VALUES = 4 << 20

_compiled = cache(jit)


@dataclass(frozen=True, eq=False)
class Assigned:
    """Consecutive rows, on the host, with what a model makes of them."""

    offset: int
    rows: NDArray[Any]  # (n, D), contiguous
    labels: NDArray[Any]  # −1 for noise, and for a row with no values
    nearest: NDArray[Any]  # the least squared distance, in the frame
    memberships: NDArray[Any] | None  # None may stand for a hard model's
    empty: NDArray[Any]  # the places of the rows with no values

    @cached_property
    def two_largest(self) -> Floats:
        """Each row's two largest memberships, (2, n); both 0 for a row of cluster −1."""
        found = np.zeros((2, len(self.labels)))
        if self.memberships is None:
            found[0] = self.labels != NOISE
        else:
            _compiled(_two_largest)(self.memberships, self.labels, found)
        return found


def assignments(
    result: Result, engine: Engine, every_membership: bool = False
) -> Iterator[Assigned]:
    """Make one pass. A hard model's memberships are left out, unless every one is asked for."""
    most_rows = min(piece_rows(result), max(1, PIECE_VALUES // engine.n_features))
    task = partial(_assign, result, every_membership or not is_hard(result))
    return engine.each(task, most_rows)


def _assign(result: Result, soft: bool, backend: Backend, block: Block) -> Assigned:
    labels = on_host(result, "labels", backend, block)
    nearest = on_host(result, "nearest", backend, block)
    memberships = on_host(result, "memberships", backend, block) if soft else None
    rows = Rows(block.rows, backend).dense()
    rows = np.ascontiguousarray(rows, working_dtype(rows.dtype))
    # A row with no values is at no distance, so most rows need no look.
    suspects = np.flatnonzero(~(nearest > 0) | (labels == NOISE))
    empty = suspects[np.isnan(rows[suspects]).all(axis=1)]
    labels[empty], nearest[empty] = NOISE, 0
    return Assigned(block.offset, rows, labels, nearest, memberships, empty)


class ColumnSums:
    """Each cluster's sums of (x − origin) * scale, which neither cancel nor overflow."""

    def __init__(self, n_clusters: int, origin: Floats, scale: Floats) -> None:
        self._origin, self._scale = origin, scale
        self._sums, self._gaps = np.zeros((2, n_clusters, len(origin)))
        self._squares = np.zeros(len(origin))

    def add(self, rows: NDArray[Any], labels: NDArray[Any]) -> None:
        rows = rows.view()
        rows.flags.writeable = False  # so that writable and read-only rows share one compilation
        totals = self._sums, self._gaps, self._squares
        _compiled(_add_rows)(rows, labels, self._origin, self._scale, *totals)

    def means(self, sizes: NDArray[Any]) -> tuple[Floats, Floats]:
        """Return the means of each cluster's rows, (C, D), and of all, (D,); NaN if none."""
        own, overall, _ = self._moments(sizes)
        return own / self._scale + self._origin, overall / self._scale + self._origin

    def contrasts(self, sizes: NDArray[Any]) -> Floats:
        """Return how far each cluster's mean is from that of all, in standard deviations."""
        own, overall, mean_square = self._moments(sizes)
        variance = mean_square - overall**2
        varies = variance > 1e-12 * mean_square
        return np.nan_to_num((own - overall) / np.sqrt(np.where(varies, variance, np.inf)))

    def _moments(self, sizes: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        counts = sizes[:, None] - self._gaps
        total = counts.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return self._sums / counts, self._sums.sum(axis=0) / total, self._squares / total


class Tally:
    """Counts and means of the rows by their labels. Weights play no part."""

    def __init__(self, result: Result) -> None:
        self._result, state = result, result.state
        count, width = state.centers.shape
        self.sizes, self.cores = np.zeros((2, count), np.int64)
        self.n_ambiguous = self.n_noise = self.n_empty = 0
        self._raw = self._seen = ColumnSums(count, state.frame.origin, state.frame.scale)
        if state.geometry.normalizes or (result.encoding and result.encoding.log_units):
            self._raw = ColumnSums(count, np.zeros(width), np.ones(width))
        if state.geometry.normalizes:
            self._seen = ColumnSums(count, np.zeros(width), np.ones(width))

    def add(self, piece: Assigned) -> None:
        labels, (first, second), state = piece.labels, piece.two_largest, self._result.state
        # One count for the rows outside their cluster's core, then one for those in it.
        slots = 2 * (labels - NOISE) + (first > CORE_MEMBERSHIP)
        counts = np.bincount(slots, minlength=2 * len(self.sizes) + 2).reshape(-1, 2)
        self.sizes += counts[1:].sum(axis=1)
        self.cores += counts[1:, 1]
        self.n_empty += len(piece.empty)
        self.n_noise += int(counts[0, 0]) - len(piece.empty)
        self.n_ambiguous += int(np.count_nonzero(second > AMBIGUOUS_RATIO * first))
        seen = state.as_centers(piece.rows, np.nan) if state.geometry.normalizes else piece.rows
        self._seen.add(seen, labels)
        if self._raw is not self._seen:
            self._raw.add(in_raw_units(self._result, piece.rows), labels)

    def means(self) -> tuple[Floats, Floats]:
        """Return the means of each cluster's members and of all members, in the table's units."""
        return self._raw.means(self.sizes)

    def contrasts(self) -> Floats:
        """Return `ColumnSums.contrasts`, (C, D), of the rows as the model compares them."""
        return self._seen.contrasts(self.sizes)


def _two_largest(memberships: Any, labels: Any, found: Any) -> None:
    for i in range(len(labels)):
        if labels[i] < 0:
            continue
        first = second = 0.0
        for cluster in range(memberships.shape[1]):
            second = max(second, min(first, memberships[i, cluster]))
            first = max(first, memberships[i, cluster])
        found[0, i], found[1, i] = first, second


def _add_rows(
    rows: Any, labels: Any, origin: Any, scale: Any, sums: Any, gaps: Any, squares: Any
) -> None:
    for i in range(len(rows)):
        if labels[i] < 0:
            continue
        row, own = rows[i], sums[labels[i]]
        for j in range(len(row)):
            value = (row[j] - origin[j]) * scale[j]
            if value != value:
                gaps[labels[i], j] += 1
            else:
                own[j] += value
                squares[j] += value * value
