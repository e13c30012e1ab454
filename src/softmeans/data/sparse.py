"""Check a SciPy sparse matrix, and give it the form that kernels read."""

from typing import Any

import numpy as np

from softmeans.backends.cpu.sparse.centers import compiled
from softmeans.backends.csr import Csr
from softmeans.values import working_dtype

_DAMAGED, _UNTIDY, _READY = range(3)


def is_sparse(data: Any) -> bool:
    """Whether `data` is a sparse matrix or array. Imports no SciPy."""
    return isinstance(data, Csr) or hasattr(type(data), "tocsr")


def as_csr(matrix: Any, first_row: int = 0) -> Csr:
    """Return a 2-D matrix of real numbers, with no copy of one that is CSR and holds floats.

    Messages count its rows from `first_row`.
    """
    if isinstance(matrix, Csr):
        return matrix
    matrix = matrix.tocsr()
    if not isinstance(matrix.data, np.ndarray):
        raise ValueError("A sparse matrix must be in the host's memory. Copy it with X.get().")
    rows = Csr.of(matrix)
    data = rows.data.astype(working_dtype(rows.dtype), copy=False)
    rows = Csr(data, rows.indices, rows.indptr, rows.n_features)
    last_seen = np.full(rows.n_features, -1)
    condition = compiled(_inspect)(rows.data, rows.indices, rows.indptr, last_seen)
    if condition == _DAMAGED:
        raise ValueError("The sparse matrix has indices outside its shape. Build it again.")
    if condition == _UNTIDY:
        matrix = rows.to_scipy().copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        rows = Csr.of(matrix)
        _require_finite(rows, first_row)
    return rows


def _require_finite(rows: Csr, first_row: int) -> None:
    if len(bad := np.flatnonzero(~np.isfinite(rows.data))):
        row = first_row + np.searchsorted(rows.indptr, bad[0], "right") - 1
        raise ValueError(
            f"Sparse rows cannot hold NaN or infinity, but there is {rows.data[bad[0]]} in "
            f"row {row}, column {rows.indices[bad[0]]}. Correct it, or leave the row out."
        )


def _inspect(data: Any, indices: Any, indptr: Any, last_seen: Any) -> int:
    """Kernels check no bounds, and SciPy looks for repeated columns only in sorted rows."""
    untidy = False
    for row in range(len(indptr) - 1):
        if not 0 <= indptr[row] <= indptr[row + 1] <= min(len(data), len(indices)):
            return _DAMAGED
        for at in range(indptr[row], indptr[row + 1]):
            column = indices[at]
            if not 0 <= column < len(last_seen):
                return _DAMAGED
            untidy |= (last_seen[column] == row) | (data[at] == 0) | (not np.isfinite(data[at]))
            last_seen[column] = row
    return _UNTIDY if untidy else _READY
