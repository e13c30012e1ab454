"""All that the solver asks of the rows themselves, so that it need not know how they are stored."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu import CpuBackend
from softmeans.backends.csr import Csr
from softmeans.data.base import sparse_row_bytes
from softmeans.values import Array, Floats, State, working_dtype

HOST = CpuBackend(1)  # for a few rows or centres, which are not worth a thread or an upload


class Rows:
    """(n, D) rows in a backend's memory. Flags come back in that memory too.

    Given `Csr` values, it makes `SparseRows`.
    """

    is_sparse = False

    def __new__(cls, values: Array = None, backend: Backend = HOST) -> "Rows":
        return super().__new__(SparseRows if isinstance(values, Csr) else cls)

    def __init__(self, values: Array, backend: Backend = HOST) -> None:
        self.values, self._backend = values, backend

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def row_values(self) -> int:
        """How many values a typical row stores."""
        return self.n_features

    @property
    def row_bytes(self) -> int:
        return self.n_features * self.values.dtype.itemsize

    def select(self, which: Any) -> "Rows":
        """Return the rows at a slice, at indices, or where flags are set."""
        return Rows(self.values[which], self._backend)

    def take(self, indices: Array) -> "Rows":
        """As `select`, and several times as fast, for many indices in the rows' own memory."""
        if not self.values.flags.c_contiguous:
            return self.select(indices)
        return Rows(self.values.take(indices, axis=0), self._backend)

    def dense(self) -> NDArray[Any]:
        """Return the rows as an (n, D) NumPy array. Ask it of few rows at a time."""
        return self._backend.to_host(self.values)

    def on_host(self, copy: bool = False) -> "Rows":
        """Return the rows in the host's memory; with `copy`, to keep beyond their block."""
        return Rows(self.dense().copy() if copy else self.dense())

    def exported(self) -> Any:
        """Return a copy for a user's function: floats, in a NumPy or a SciPy array."""
        return self.dense().astype(working_dtype(self.values.dtype))

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        """Return rows on the host, one part after another."""
        if parts[0].is_sparse:
            from scipy import sparse

            return Rows(Csr.of(sparse.vstack([part.values.to_scipy() for part in parts], "csr")))
        return Rows(np.concatenate([part.values for part in parts]))

    def packed(self) -> NDArray[Any]:
        """Return an array with a line for each row: its nonzero values, in any columns."""
        return self.dense()

    def keys(self, canonical: Callable[[Floats], Floats] = np.asarray) -> list[bytes]:
        """Return bytes for each row that has a value, equal for rows of one `canonical` form."""
        points = canonical(self.dense().astype(np.float64, order="C"))
        points = points[~np.isnan(points).all(axis=1)] + 0.0  # −0 + 0 is 0
        return points.view(f"V{8 * points.shape[1]}").ravel().tolist()

    def weighted_sums(self, weights: Floats, state: State) -> Floats:
        """Return the (C, D) sums, in the frame, of rows on the host with (n, C) weights."""
        return np.einsum("ic,ij->cj", weights, state.as_centers(self.dense()))

    def without_runs(self) -> "Rows":
        """Return the rows that differ from the one before, on the host."""
        values, differs = self.dense(), np.ones(len(self), bool)
        differs[1:] = (values[1:] != values[:-1]).any(axis=1)
        return Rows(values[differs])

    def extremes(self) -> tuple[float, float, Array | None]:
        """Return the least and greatest values present, and `missing()` if any is."""
        low, high = float(self.values.min()), float(self.values.max())
        if not np.isnan(low):
            return low, high, None
        missing, where = self.missing(), self._backend.xp.where
        low = float(where(missing, np.inf, self.values).min())
        return low, float(where(missing, -np.inf, self.values).max()), missing

    def missing(self) -> Array:
        """Return (n, D) flags of the values that are NaN."""
        return self._backend.xp.isnan(self.values)

    def infinite(self) -> Array:
        """Return (n, D) flags of the values that are infinite."""
        return self._backend.xp.isinf(self.values)

    def all_missing(self) -> Array | None:
        """Return (n,) flags of the rows with no value, or None if the first column rules it out."""
        first = self.values[:, 0]
        if first.dtype.kind != "f" or not bool(self._backend.xp.isnan(first).any()):
            return None
        return self.missing().all(axis=1)

    def constant(self) -> Array | None:
        """Return (n,) flags of the rows whose values are all equal, or None if none can be."""
        first, last, where = self.values[:, 0], self.values[:, -1], self._backend.xp.where
        if bool(((first < last) | (first > last)).all()):
            return None
        missing = self.missing()
        low = where(missing, np.inf, self.values).min(axis=1)
        return low == where(missing, -np.inf, self.values).max(axis=1)

    def all_zero(self) -> Array | None:
        """Return (n,) flags of the rows of zeros, or None if the first column rules it out."""
        return ~(self.values != 0).any(axis=1) if bool((self.values[:, 0] == 0).any()) else None


class SparseRows(Rows):
    """Rows on the host, none of whose values is missing or infinite."""

    is_sparse = True
    values: Csr

    @property
    def row_values(self) -> int:
        return self.values.nnz // max(len(self), 1) + 1

    @property
    def row_bytes(self) -> int:
        return sparse_row_bytes(self.values)

    def take(self, indices: Array) -> Rows:
        return self.select(indices)

    def dense(self) -> NDArray[Any]:
        found, span = np.zeros(self.values.shape, self.values.dtype), self.values.span
        found[self._owners(), self.values.indices[span]] = self.values.data[span]
        return found

    def on_host(self, copy: bool = False) -> Rows:
        return self.select(np.arange(len(self))) if copy else Rows(self.values)

    def exported(self) -> Any:
        return self.values.to_scipy().copy()

    def packed(self) -> NDArray[Any]:
        rows, owners = self.values, self._owners()
        found = np.zeros((len(rows), np.diff(rows.indptr).max(initial=1)), rows.dtype)
        places = np.arange(rows.indptr[0], rows.indptr[-1]) - rows.indptr[owners]
        found[owners, places] = rows.data[rows.span]
        return found

    def keys(self, canonical: Callable[[Floats], Floats] = np.asarray) -> list[bytes]:
        rows, found = self.values.to_scipy().sorted_indices(), []
        for start, stop in pairwise(rows.indptr.tolist()):
            values = rows.data[None, start:stop].astype(np.float64)
            values = canonical(values) if values.size else values
            found.append(rows.indices[start:stop].astype(np.int64).tobytes() + values.tobytes())
        return found

    def weighted_sums(self, weights: Floats, state: State) -> Floats:
        from scipy import sparse

        frame, rows = state.frame, self.values
        # A geometry that takes sparse rows treats a row's values alike, whatever their columns.
        packed = state.geometry.normalize(self.packed().astype(np.float64))
        data = packed[np.arange(packed.shape[1]) < np.diff(rows.indptr)[:, None]]
        parts = data, rows.indices[rows.span], rows.indptr - rows.indptr[0]
        sums = weights.T @ sparse.csr_array(parts, rows.shape)
        return (sums - weights.sum(axis=0)[:, None] * frame.origin) * frame.scale

    def without_runs(self) -> Rows:
        rows = self.values.to_scipy().copy()  # comparing may sort a row's values in place
        changes = np.diff((rows[1:] != rows[:-1]).indptr) > 0
        return self.select(np.append(True, changes)[: len(self)])

    def extremes(self) -> tuple[float, float, None]:
        data = self.values.data[self.values.span]
        return float(data.min(initial=0)), float(data.max(initial=0)), None

    def missing(self) -> Array:
        return np.broadcast_to(False, (len(self), 1))

    infinite = missing

    def all_missing(self) -> None:
        return None

    def all_zero(self) -> Array | None:
        empty = self.values.empty_rows()
        return empty if empty.any() else None

    def common_columns(self, least: float) -> NDArray[np.intp]:
        """Return the columns with so many values, where a large value counts by its square."""
        rows = self.values
        sizes = np.abs(rows.data[rows.span])
        typical = np.quantile(sizes[:: len(sizes) // 4096 + 1], 0.9) if len(sizes) else 1
        counts = np.square(sizes.clip(typical, typical * least) / typical)
        return np.flatnonzero(np.bincount(rows.indices[rows.span], counts) >= least)

    def with_columns(self, columns: NDArray[np.intp]) -> Rows:
        return Rows(Csr.of(self.values.to_scipy()[:, columns]))

    def _owners(self) -> NDArray[np.intp]:
        """Return the row of each value."""
        return np.repeat(np.arange(len(self)), np.diff(self.values.indptr))
