"""Counts and sums for each cluster, which add up over pieces of the rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softmeans.data.rows import Rows
from softmeans.encoding import in_raw_units
from softmeans.explain.assigned import Assigned
from softmeans.explain.lowest import Lowest
from softmeans.top import compiled
from softmeans.values import NOISE, Floats, Result

AMBIGUOUS_RATIO = 2 / 3  # of the second membership to the first: 0.4 against 0.6
CORE_MEMBERSHIP = 0.5  # above it, a row belongs more to its cluster than to all others together
N_TYPICAL = 5


class ColumnSums:
    """Each cluster's sums of (x − origin) * scale, which neither cancel nor overflow."""

    def __init__(self, n_clusters: int, origin: Floats, scale: Floats) -> None:
        self._origin, self._scale = origin, scale
        self._sums, self._gaps = np.zeros((2, n_clusters, len(origin)))
        self._squares, self.has_gaps = np.zeros(len(origin)), False

    def add(self, rows: NDArray[Any], labels: NDArray[Any]) -> None:
        rows = rows.view()
        rows.flags.writeable = False  # so that writable and read-only rows share one compilation
        given, squares = (rows, labels, self._origin, self._scale), np.zeros_like(self._squares)
        compiled(_add_rows)(*given, self._sums, squares)
        if np.isnan(squares).any():
            self.has_gaps = True
            compiled(_add_gaps)(*given, self._gaps, self._squares)
        else:
            self._squares += squares

    def add_sparse(self, rows: Rows, packed: Floats, labels: NDArray[Any]) -> None:
        """Add sparse rows, with the values in `packed` in place of their own."""
        lengths, span = np.diff(rows.values.indptr), rows.values.span
        values = packed[np.arange(packed.shape[1]) < lengths[:, None]]
        owners = np.repeat(labels, lengths)
        counted = owners != NOISE
        owners, columns = owners[counted], rows.values.indices[span][counted]
        values, zero = values[counted] * self._scale[columns], -self._origin * self._scale
        np.add.at(self._sums, (owners, columns), values)
        np.add.at(self._squares, columns, values * (values + 2 * zero[columns]))
        if zero.any():
            sizes = np.bincount(labels - NOISE, minlength=len(self._sums) + 1)[1:]
            self._sums += sizes[:, None] * zero
            self._squares += sizes.sum() * zero**2

    def merge(self, other: Self) -> None:
        self._sums += other._sums
        self._gaps += other._gaps
        self.has_gaps |= other.has_gaps
        self._squares += other._squares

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
    """Counts, means and typical rows, by the rows' labels. Weights play no part."""

    def __init__(self, result: Result) -> None:
        self._result, state = result, result.state
        count, width = state.centers.shape
        self.sizes, self.cores = np.zeros((2, count), np.int64)
        self.n_rows = self.n_ambiguous = self.n_empty = 0
        self.typical = Lowest(count, N_TYPICAL, np.inf)
        # Means are of the table's values, and contrasts of those that the model compares.
        self._raw = self._seen = ColumnSums(count, state.frame.origin, state.frame.scale)
        if state.geometry.normalizes or (result.encoding and result.encoding.log_units):
            self._raw = ColumnSums(count, np.zeros(width), np.ones(width))
        if state.geometry.normalizes:
            self._seen = ColumnSums(count, np.zeros(width), np.ones(width))

    @property
    def n_noise(self) -> int:
        return self.n_rows - int(self.sizes.sum()) - self.n_empty

    def add(self, piece: Assigned) -> None:
        labels, counts = piece.labels, (self.sizes, self.cores)
        self.n_ambiguous += compiled(_count)(labels, piece.first, piece.second, *counts)
        self.n_rows += len(labels)
        self.n_empty += len(piece.empty)
        self._add_values(piece.rows, labels)
        oddness = piece.nearest
        if self._raw.has_gaps:  # a row of few values is easily near a centre, so it ranks last
            gaps, oddness = piece.rows.missing().sum(axis=1), oddness.astype(np.float64)
            oddness = np.where(gaps, 1e100 * (gaps + oddness / (1 + oddness)), oddness)
        self.typical.offer(piece.offset, labels, oddness)

    def _add_values(self, rows: Rows, labels: NDArray[Any]) -> None:
        state = self._result.state
        if rows.is_sparse:
            packed = rows.packed().astype(np.float64)
            self._seen.add_sparse(rows, state.geometry.prepare(packed), labels)
            if self._raw is not self._seen:
                self._raw.add_sparse(rows, packed, labels)
            return
        seen = state.as_centers(rows.values, np.nan) if state.geometry.normalizes else rows.values
        self._seen.add(seen, labels)
        if self._raw is not self._seen:
            self._raw.add(in_raw_units(self._result, rows.values), labels)

    def merge(self, other: Self) -> None:
        for name in ("sizes", "cores", "n_rows", "n_ambiguous", "n_empty"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.typical.merge(other.typical)
        self._seen.merge(other._seen)
        if self._raw is not self._seen:
            self._raw.merge(other._raw)

    def means(self) -> tuple[Floats, Floats]:
        """Return the means of each cluster's members and of all members, in the table's units."""
        return self._raw.means(self.sizes)

    def contrasts(self) -> Floats:
        """Return `ColumnSums.contrasts`, (C, D), of the rows as the model compares them."""
        return self._seen.contrasts(self.sizes)


def _count(labels: Any, first: Any, second: Any, sizes: Any, cores: Any) -> int:
    n_ambiguous = 0
    for i in range(len(labels)):
        if labels[i] >= 0:
            sizes[labels[i]] += 1
            cores[labels[i]] += first[i] > CORE_MEMBERSHIP
            n_ambiguous += second[i] > AMBIGUOUS_RATIO * first[i]
    return n_ambiguous


def _add_rows(rows: Any, labels: Any, origin: Any, scale: Any, sums: Any, squares: Any) -> None:
    """A gap adds nothing to the sums, and makes its column's squares NaN."""
    for i in range(len(rows)):
        if labels[i] < 0:
            continue
        label = np.uint64(labels[i])  # unsigned, or checks for a negative index would stop vectors
        for j in range(rows.shape[1]):
            value = (rows[i, j] - origin[j]) * scale[j]
            sums[label, j] += value if value == value else 0.0
            squares[j] += value * value


def _add_gaps(rows: Any, labels: Any, origin: Any, scale: Any, gaps: Any, squares: Any) -> None:
    for i in range(len(rows)):
        if labels[i] < 0:
            continue
        label = np.uint64(labels[i])
        for j in range(rows.shape[1]):
            value = (rows[i, j] - origin[j]) * scale[j]
            gaps[label, j] += value != value
            squares[j] += value * value if value == value else 0.0
