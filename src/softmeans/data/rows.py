"""All that the solver asks of the rows themselves, so that it need not know how they are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu import CpuBackend
from softmeans.values import Array

HOST = CpuBackend(1)  # for a few rows or centres, which are not worth a thread or an upload


class Rows:
    """Dense (n, D) rows in a backend's memory. Flags come back in that memory too."""

    def __init__(self, values: Array, backend: Backend = HOST) -> None:
        self.values, self._backend = values, backend

    def __len__(self) -> int:
        return len(self.values)

    @property
    def row_bytes(self) -> int:
        return self.values.shape[1] * self.values.dtype.itemsize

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

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        """Return rows on the host, one part after another."""
        return Rows(np.concatenate([part.values for part in parts]))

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

    def all_zero(self) -> Array | None:
        """Return (n,) flags of the rows of zeros, or None if the first column rules it out."""
        return ~(self.values != 0).any(axis=1) if bool((self.values[:, 0] == 0).any()) else None
