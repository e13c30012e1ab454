"""Dissimilarities among rows, looked up in a matrix or measured on demand, a tile at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.values import Array, Floats

TILE_VALUES = 2**18
ROUNDING = 1e-6  # of the largest value: what a matrix from float32 products may be off by

Indices = NDArray[np.intp]
Metric = str | Callable[..., float]


class Dissimilarities(ABC):
    """r(k, j) ≥ 0, from row k to the candidate medoid j. It need not be symmetric."""

    n_rows: int
    _row_values = 0  # that a tile's row needs beside its dissimilarities

    def tiles(self, rows: Indices, columns: Indices) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of `rows`, each with its dissimilarities to all `columns`."""
        size = max(TILE_VALUES // (len(columns) + self._row_values), 1)
        measure = self._to(columns)
        for start in range(0, len(rows), size):
            run = slice(start, start + size)
            yield run, measure(rows[run])

    def between(self, rows: Indices, columns: Indices) -> Floats:
        """Return the whole (rows, columns) matrix."""
        found = np.empty((len(rows), len(columns)))
        for run, tile in self.tiles(rows, columns):
            found[run] = tile
        return found

    @abstractmethod
    def _to(self, columns: Indices) -> Callable[[Indices], Floats]:
        """Return the function that measures rows against these columns."""


class Given(Dissimilarities):
    """Those of a matrix, which may be a memmap and is never copied."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.n_rows = matrix, len(matrix)

    @classmethod
    def checked(cls, matrix: Array, square: bool) -> "Given":
        """Raise ValueError unless the matrix holds dissimilarities."""
        if square and matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f'With metric="precomputed", X must be square; got shape {matrix.shape}.'
            )
        low, high = float(matrix.min()), float(matrix.max())
        if not (np.isfinite(high) and low >= -ROUNDING * high):
            raise ValueError(
                f"Dissimilarities must be finite and 0 or more; X runs from {low:g} to {high:g}."
            )
        if square and matrix.diagonal().max() > ROUNDING * high:
            row = int(matrix.diagonal().argmax())
            raise ValueError(
                f"A row's dissimilarity to itself must be 0, but X[{row}, {row}] is "
                f"{matrix[row, row]:g}. If X holds similarities, subtract them from the largest."
            )
        return cls(matrix)

    def _to(self, columns: Indices) -> Callable[[Indices], Floats]:
        return lambda rows: np.maximum(self.matrix[np.ix_(rows, columns)], 0, dtype=np.float64)


class Measured(Dissimilarities):
    """Those that SciPy's `cdist` gives from `rows` to `others`, either of which may be sparse."""

    def __init__(
        self, rows: Array, others: Array, metric: Metric, options: Mapping[str, Any]
    ) -> None:
        self._rows, self._others, self._metric, self._options = rows, others, metric, options
        self.n_rows, self._row_values = rows.shape

    def _to(self, columns: Indices) -> Callable[[Indices], Floats]:
        from scipy.spatial.distance import cdist

        size = max(16 * TILE_VALUES // self._row_values, 1)
        runs = [columns[start : start + size] for start in range(0, len(columns), size)]
        kept = dense_rows(self._others, columns) if len(runs) == 1 else None

        def measure(rows: Indices) -> Floats:
            points = dense_rows(self._rows, rows)
            panels = [kept] if kept is not None else (dense_rows(self._others, r) for r in runs)
            tiles = [cdist(points, panel, self._metric, **self._options) for panel in panels]
            tile = tiles[0] if len(tiles) == 1 else np.hstack(tiles)
            if not (np.isfinite(tile.max()) and tile.min() >= -ROUNDING):
                raise self._refusal(tile, rows, columns)
            return np.maximum(tile, 0, out=tile)

        return measure

    def _refusal(self, tile: Floats, rows: Indices, columns: Indices) -> ValueError:
        bad = ~(np.isfinite(tile) & (tile >= -ROUNDING))
        k, j = np.argwhere(bad)[0]
        other = "row" if self._others is self._rows else "medoid"
        return ValueError(
            f"The metric {self._metric!r} gives {tile[k, j]:g} between row {rows[k]} and {other} "
            f"{columns[j]}, but dissimilarities must be finite and 0 or more. Leave out rows "
            "that it cannot measure, or use another metric."
        )


def dense_rows(rows: Array, chosen: Indices) -> Array:
    """Return some rows of an array or a CSR matrix, as an array."""
    return rows[chosen].toarray() if hasattr(rows, "toarray") else np.asarray(rows[chosen])


def fixed_options(rows: Array, metric: Metric, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with what `cdist` would otherwise estimate afresh from each tile."""
    name = metric.lower() if isinstance(metric, str) else ""
    needed = {"V": ("seuclidean", "se", "s"), "VI": ("mahalanobis", "mahal", "mah")}
    lacking = next((key for key in needed if name in needed[key] and key not in options), None)
    if lacking is None:
        return dict(options)
    if hasattr(rows, "toarray"):
        raise ValueError(f'On sparse rows, {metric!r} needs metric_params={{"{lacking}": ...}}.')
    if lacking == "V":  # a constant column adds 0 whatever it is divided by
        variances = rows.var(axis=0, ddof=1, dtype=np.float64)
        return {**options, "V": np.where(variances > 0, variances, 1)}
    covariance = np.atleast_2d(np.cov(rows, rowvar=False))
    deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    units = np.outer(deviations, deviations)
    return {**options, "VI": np.linalg.pinv(covariance / units, 1e-12, hermitian=True) / units}
