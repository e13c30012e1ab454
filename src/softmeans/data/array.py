"""Rows that are already in the host's or a GPU's memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend, choose_backend, dispatch, on_device
from softmeans.data.base import Source, T, Task
from softmeans.params import Params
from softmeans.values import Array, Block

FIT_PASSES = 30  # a typical fit, for weighing an upload against what a GPU gains


class ArraySource(Source):
    """One block, which the backend keeps where it computes fastest."""

    in_memory = True

    def __init__(
        self,
        rows: Array,
        weights: Array,
        params: Params,
        columns: tuple[str, ...] | None = None,
        passes: int = FIT_PASSES,
    ) -> None:
        rows = as_rows(rows)
        self.n_features, self.dtype = rows.shape[1], rows.dtype
        self.columns, self.weighted = columns, weights is not None
        self.backend = backend_for(params, rows.shape, passes, rows)
        self.block = Block(rows, as_weights(weights, len(rows), self.backend))
        if passes > 1:
            self.block = self.backend.keep(self.block)

    def blocks(self) -> Iterator[Block]:
        yield self.block

    def total(self, task: Task[T]) -> T:
        return task(self.backend, self.block)

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        rows = self.block.rows
        if isinstance(rows, np.ndarray) and rows.flags.c_contiguous:
            return rows.take(indices, axis=0)  # several times as fast as indexing
        return super().take(indices)


def backend_for(
    params: Params, shape: tuple[int, int], passes: int = FIT_PASSES, rows: Array = None
) -> Backend:
    """Return the backend for `passes` passes over (N, D) rows."""
    n_clusters = 10 if isinstance(params.n_clusters, str) else params.n_clusters
    return choose_backend(params.backend, params.n_threads, (*shape, n_clusters), passes, rows)


def as_rows(rows: Any) -> Array:
    """Return a table of real numbers as an array, without a copy if it is one."""
    if hasattr(rows, "nnz"):
        raise ValueError("Sparse input is not supported. Convert it with X.toarray().")
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(np.result_type(rows.dtype, np.float32)), np.nan)
    rows = dispatch.adopt(rows) if on_device(rows) else np.asarray(rows)
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"The data must be real numbers; got values of type {rows.dtype}.")
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(
            f"The data must have shape (n_samples, n_features), with at least one of each; got "
            f"{rows.shape}. For a single feature, reshape it with X.reshape(-1, 1)."
        )
    return rows


def as_weights(weights: Any, n_rows: int, backend: Backend) -> Array:
    """Return a weight per row as a contiguous float array. The first pass checks the values."""
    if weights is None:
        return None
    if on_device(weights):
        weights = backend.to_host(dispatch.adopt(weights))
    weights = np.asarray(weights)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), a weight per row; got {weights.shape}."
        )
    return np.ascontiguousarray(weights, np.float32 if weights.dtype == "=f4" else np.float64)
