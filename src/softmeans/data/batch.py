"""One piece of the data, whatever holds it, and the rule that all pieces have the same columns."""

import warnings
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from softmeans.data.array import as_rows
from softmeans.data.base import sparse_row_bytes
from softmeans.data.sparse import is_sparse
from softmeans.values import Array

Columns = Sequence[str] | None  # a model's columns, to be found by name


@dataclass(frozen=True)
class Layout:
    """The features of one batch or partition."""

    where: str
    n_features: int
    dtype: np.dtype[Any]
    columns: tuple[str, ...] | None = None
    left_out: tuple[str, ...] = ()
    sparse_row_bytes: int = 0  # as in `Source`

    def check(self, other: "Layout") -> None:
        """Raise ValueError unless `other` has these features, in any order if they have names."""
        if bool(self.sparse_row_bytes) != bool(other.sparse_row_bytes):
            raise ValueError(
                f"Of {self.where} and {other.where}, one is sparse and one is dense. "
                "Convert all parts of the data to one kind."
            )
        ours, theirs = set(self.columns or ()), set(other.columns or ())
        if ours == theirs and self.n_features == other.n_features:
            return
        fault = f"{other._summary()}, but {self.where} has {self._summary()}"
        if ours and theirs:
            sides = ("lacks", ours - theirs), ("also has", theirs - ours)
            difference = " and ".join(f"{verb} {sorted(names)}" for verb, names in sides if names)
            fault = f"other numeric columns than {self.where}: it {difference}"
        raise ValueError(f"{other.where} has {fault}. All parts of the data need the same columns.")

    def align(self, rows: Array, other: "Layout") -> Array:
        """Return rows that have the layout `other` with their columns in this one's order."""
        self.check(other)
        if self.columns and other.columns and self.columns != other.columns:
            return rows[:, [other.columns.index(name) for name in self.columns]]
        return rows

    def _summary(self) -> str:
        return f"{self.n_features} {'named' if self.columns else 'unnamed'} features"


def warn_of_left_out(where: str, names: tuple[str, ...]) -> None:
    if names:
        advice = "To choose the columns yourself, pass a frame or a pyarrow scanner of only those."
        warnings.warn(f"{where}: leaving out {list(names)}. {advice}", stacklevel=2)


def read_batch(batch: Any, where: str, wanted: Columns) -> tuple[Array, Layout] | None:
    """Return the rows of an array, a frame or an Arrow batch; or None if it has no rows."""
    is_sized = isinstance(batch, Sized) and getattr(batch, "ndim", None) != 0
    if is_sized and (batch.shape[0] if is_sparse(batch) else len(batch)) == 0:
        return None
    if has_named_columns(batch):
        from softmeans.data.frames import read_frame

        rows, columns, left_out = read_frame(batch, where, wanted)
        return rows, Layout(where, rows.shape[1], rows.dtype, columns, left_out)
    try:
        rows = as_rows(batch)
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    return rows, Layout(where, rows.shape[1], rows.dtype, sparse_row_bytes=sparse_row_bytes(rows))


def has_named_columns(batch: Any) -> bool:
    if hasattr(batch, "column_names"):
        return hasattr(batch, "__arrow_c_stream__")
    # As in scikit-learn, pandas' default labels 0, 1, … are not names.
    names = getattr(batch, "columns", ())
    return hasattr(batch, "__arrow_c_stream__") and any(isinstance(name, str) for name in names)
