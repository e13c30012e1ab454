"""Whole N×C matrices from SciPy's `cdist`, for the scikit-fuzzy drop-in's other metrics.

Some of those, such as "seuclidean", depend on all rows at once, so all are measured together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from softmeans.backends.cpu import CpuBackend
from softmeans.values import Array, Block, Floats, Output, State, Stats

EPSILON = float(np.finfo(np.float64).eps)  # scikit-fuzzy's floor on distances and memberships


class TextbookBackend(CpuBackend):
    """For blocks of these float64 rows, with no weights and the identity frame."""

    def __init__(self, rows: Floats, metric: str | Callable[..., float]) -> None:
        super().__init__()
        self._rows, self._metric = rows, metric
        self._recent: list[tuple[Floats, dict[str, Floats]]] = []  # by centres

    def sweep(self, block: Block, state: State) -> Stats:
        weights = np.maximum(self.assign(block, state, "memberships"), EPSILON) ** state.m
        objective = np.einsum("ij,ij->", weights, self.assign(block, state, "squared"))
        return Stats(weights.T @ block.rows, weights.sum(axis=0)[:, None], float(objective))

    def assign(self, block: Block, state: State, output: Output, out: Array = None) -> Array:
        known = (found for centers, found in self._recent if centers is state.centers)
        found = next(known, None) or self._measure(state)
        rows = slice(block.offset, block.offset + len(block))
        if output == "squared":
            return found["distances"][rows] ** 2
        return found[output][rows].copy("F")

    def takes_shortlists(self, state: State) -> bool:
        return False

    def total[T](self, task: Callable[[Block], T], block: Block, row_bytes: int) -> T:
        return task(block)

    def _measure(self, state: State) -> dict[str, Any]:
        from scipy.spatial.distance import cdist

        # By columns: NumPy is slow to reduce along short rows.
        distances = np.asfortranarray(cdist(self._rows, state.centers, self._metric))
        if not np.isfinite(distances).all():
            row = int(np.isfinite(distances).all(axis=1).argmin())
            raise ValueError(
                f"The metric {self._metric!r} gives no finite distance for point {row}. "
                "Leave the point out, or use another metric."
            )
        np.maximum(distances, EPSILON, out=distances)
        floored = np.maximum(distances, EPSILON * distances.max(axis=1, keepdims=True))
        shares = (floored.min(axis=1, keepdims=True) / floored) ** (2 / (state.m - 1))
        found = {"distances": distances, "memberships": shares / shares.sum(axis=1, keepdims=True)}
        self._recent = [*self._recent[-1:], (state.centers, found)]
        return found
