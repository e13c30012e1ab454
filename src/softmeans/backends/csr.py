"""Sparse rows, in the one form that kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SPARSE_METRICS = ("euclidean", "cosine")  # those that a dot product gives
CANCELLING = 1 / 24  # a distance below this share of |x|² is measured again, by differences
UNRESOLVED = 2.0**-50  # a share of |v|² below this is only the rounding of its sum


@dataclass(frozen=True, eq=False)
class Csr:
    """Compressed sparse rows on the host. Unlike SciPy's, a slice of them is a view.

    Values are finite and not 0. A row's columns come in any order, but none comes twice.
    """

    data: NDArray[Any]  # float32 or float64
    indices: NDArray[Any]  # each value's column: int32 or int64
    indptr: NDArray[np.int64]  # (n + 1,): where each row starts. The first need not be 0
    n_features: int

    ndim = 2

    @classmethod
    def of(cls, matrix: Any) -> "Csr":
        """Share the arrays of a SciPy CSR matrix that meets the conditions above."""
        data, indices = np.ascontiguousarray(matrix.data), np.ascontiguousarray(matrix.indices)
        return cls(data, indices, np.ascontiguousarray(matrix.indptr, np.int64), matrix.shape[1])

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_features

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def span(self) -> slice:
        """The part of `data` and `indices` that these rows have."""
        return slice(int(self.indptr[0]), int(self.indptr[-1]))

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    @property
    def nbytes(self) -> int:
        return self.nnz * (self.data.itemsize + self.indices.itemsize) + self.indptr.nbytes

    def __getitem__(self, which: Any) -> "Csr":
        """Return the rows at a slice, at indices, or where flags are set."""
        if isinstance(which, slice) and which.step in (None, 1):
            start, stop, _ = which.indices(len(self))
            indptr = self.indptr[start : max(start, stop) + 1]
            return Csr(self.data, self.indices, indptr, self.n_features)
        starts = self.indptr[:-1][which]
        counts = self.indptr[1:][which] - starts
        indptr = np.concatenate([[0], counts.cumsum()])
        places = np.repeat(starts - indptr[:-1], counts) + np.arange(indptr[-1])
        return Csr(self.data[places], self.indices[places], indptr, self.n_features)

    def empty_rows(self) -> NDArray[np.bool_]:
        return self.indptr[1:] == self.indptr[:-1]

    def to_scipy(self) -> Any:
        from scipy import sparse

        indptr = self.indptr - self.indptr[0]
        indptr = indptr.astype(self.indices.dtype) if self.nnz < 2**31 else indptr
        return sparse.csr_array((self.data[self.span], self.indices[self.span], indptr), self.shape)
