"""What an engine asks of the data."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.csr import Csr
from softmeans.values import Array

BLOCK_BYTES = 32 << 20

Blocks = Generator[Array, None, None]


class Source(ABC):
    """Rows that can be read again and again, always in the same blocks.

    A source computes nothing, and knows of no backend, cache or weights.
    """

    n_rows: int  # an estimate, where only a pass can tell
    n_features: int
    dtype: np.dtype[Any]  # holds the values of every block
    columns: tuple[str, ...] | None = None
    array: Array = None  # all rows, if they are one array: in memory, on a GPU or mapped
    in_memory: bool = False  # `array` is not mapped, and is the only block
    worth_caching: bool = True  # False if the blocks are views of memory or of the page cache
    counted: bool = True  # `n_rows` is exact
    sparse_row_bytes: int = 0  # of a typical row, if the blocks are `Csr`

    @property
    def row_bytes(self) -> int:
        return self.sparse_row_bytes or self.n_features * self.dtype.itemsize

    @abstractmethod
    def read(self) -> Blocks:
        """Yield all rows in order, in arrays of at least one row that nothing will write to."""

    def take(self, indices: NDArray[np.int64]) -> Array:
        """Return the rows at these ascending indices, or None if only a pass can find them."""
        return None

    def locate(self, row: int) -> str:
        """Name a row for an error message."""
        return f"row {row}"

    def check_unchanged(self) -> None:
        """Raise ValueError if the file behind `array` has changed."""
        return None


def block_rows(n_features: int, dtype: np.dtype[Any]) -> int:
    return max(1, BLOCK_BYTES // (n_features * dtype.itemsize))


def sparse_row_bytes(rows: Array) -> int:
    """Return the mean size of sparse rows, or 0 for dense ones."""
    return rows.nbytes // max(len(rows), 1) if isinstance(rows, Csr) else 0
