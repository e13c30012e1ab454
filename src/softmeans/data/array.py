"""Rows that are already in the host's or a GPU's memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import dispatch, on_device
from softmeans.data.base import Blocks, Source, sparse_row_bytes
from softmeans.data.sparse import as_csr, is_sparse
from softmeans.values import Array


class ArraySource(Source):
    """One block. `locate` names a row by where it came from."""

    in_memory = True

    def __init__(self, rows: Any, locate: Callable[[int], str] | None = None) -> None:
        self.array, self._locate = as_rows(rows), locate
        (self.n_rows, self.n_features), self.dtype = self.array.shape, self.array.dtype
        self.sparse_row_bytes = sparse_row_bytes(self.array)

    def read(self) -> Blocks:
        yield self.array

    def take(self, indices: NDArray[np.int64]) -> Array:
        if self.sparse_row_bytes:
            return self.array[indices]
        if isinstance(self.array, np.ndarray) and self.array.flags.c_contiguous:
            return self.array.take(indices, axis=0)  # several times as fast as indexing
        return None

    def locate(self, row: int) -> str:
        return (self._locate or super().locate)(row)


def as_rows(rows: Any, first_row: int = 0) -> Array:
    """Return a table of real numbers as an array or as `Csr`, without a copy if it is one."""
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(np.result_type(rows.dtype, np.float32)), np.nan)
    if not (sparse := is_sparse(rows)):
        rows = dispatch.adopt(rows) if on_device(rows) else np.asarray(rows)
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"The data must be real numbers; got values of type {rows.dtype}.")
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(
            f"The data must have shape (n_samples, n_features), with at least one of each; got "
            f"{rows.shape}. For a single feature, reshape it with X.reshape(-1, 1)."
        )
    return as_csr(rows, first_row) if sparse else rows
