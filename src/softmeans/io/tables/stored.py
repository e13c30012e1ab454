"""Tables whose numbers are stored as numbers, in one file or many; and .npy, the simplest."""

from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.io.npy import map_npy
from softmeans.io.tables.arrays import from_numpy
from softmeans.io.tables.base import BATCH_BYTES, Column, Reading, Table, name_columns
from softmeans.io.watch import Watch
from softmeans.values import working_dtype

Batches = Generator[NDArray[Any], None, None]


class StoredTable(Table):
    """Cheap enough to read again at every pass of a fit.

    No file stays open between calls, since a folder may have thousands.
    """

    def __init__(
        self, files: list[Watch], lengths: list[int], label: str, reading: Reading
    ) -> None:
        super().__init__(label, reading)
        self.files = [file for file, length in zip(files, lengths, strict=True) if length]
        if not self.files:
            raise ValueError(f"{label} has no rows.")
        self._starts = np.cumsum([0, *filter(None, lengths)])
        self.n_rows = int(self._starts[-1])

    @abstractmethod
    def dtype(self, columns: Sequence[Column]) -> np.dtype[Any]:
        """Return the dtype that holds these columns' values in every file."""

    @abstractmethod
    def rows(self, columns: list[Column], size: int, required: Sequence[Column]) -> Batches:
        """Yield all rows in batches of at most `size`, each from one file."""

    @abstractmethod
    def _take(self, index: int, columns: list[Column], size: int, rows: NDArray[Any]) -> Batches:
        """Yield these ascending rows of one file, holding about `size` others at a time."""

    def is_ready(self, columns: Sequence[Column]) -> bool:
        """Whether the files hold these columns as they will be clustered, with nothing to parse."""
        return not self.reading.missing_numbers

    def take(self, columns: list[Column], size: int, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Return the rows at these ascending indices."""
        found = [np.empty((0, len(columns)), self.dtype(columns))]
        for index, own in enumerate(np.split(rows, np.searchsorted(rows, self._starts[1:-1]))):
            if len(own):
                found += self._take(index, columns, size, own - self._starts[index])
        return np.concatenate(found)

    def numbers(
        self, columns: Sequence[Column], required: Sequence[Column]
    ) -> Iterator[NDArray[Any]]:
        for rows in self.rows(list(columns), self._batch_rows(), required):
            yield rows.astype(working_dtype(rows.dtype), copy=False)

    def locate(self, row: int) -> str:
        index = np.searchsorted(self._starts, row, "right") - 1
        return f"{self.files[index].name}, row {row - self._starts[index]}"

    def _batch_rows(self) -> int:
        return max(64, BATCH_BYTES // (8 * len(self.columns)))


class NpyTable(StoredTable):
    def __init__(self, files: list[Watch], label: str, reading: Reading) -> None:
        arrays = (map_npy(file.path) for file in files)
        forms = [(*rows.shape, rows.dtype) for rows in arrays]
        super().__init__(files, [form[0] for form in forms], label, reading)
        _, widths, dtypes = zip(*(form for form in forms if form[0]), strict=True)
        for file, width in zip(self.files, widths, strict=True):
            if width != widths[0]:
                raise ValueError(
                    f"{file.name} has {width} columns, but {self.files[0].name} has {widths[0]}. "
                    "All files need the same columns."
                )
        self._dtype = np.result_type(*set(dtypes))
        self.columns, self.named = name_columns([""] * widths[0]), False

    def dtype(self, columns: Sequence[Column]) -> np.dtype[Any]:
        return self._dtype

    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        names = [column.name for column in self.columns]
        dtype = working_dtype(self._dtype) if self._dtype.kind == "f" else self._dtype
        for rows in self.rows(self.columns, self._batch_rows(), ()):
            by_column = np.ascontiguousarray(rows.T, dtype)
            yield pa.RecordBatch.from_arrays([from_numpy(column) for column in by_column], names)

    def rows(self, columns: list[Column], size: int, required: Sequence[Column]) -> Batches:
        for index, length in enumerate(np.diff(self._starts)):
            for start in range(0, length, size):
                yield self._copy(index, columns, slice(start, start + size))

    def _take(self, index: int, columns: list[Column], size: int, rows: NDArray[Any]) -> Batches:
        for group in np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1):
            yield self._copy(index, columns, group)

    def _copy(self, index: int, columns: Sequence[Column], which: Any) -> NDArray[Any]:
        # A mapping for each batch, so that the pages already read leave this process.
        with self.files[index].reading():
            rows = map_npy(self.files[index].path)[which]
            if columns != self.columns:
                rows = rows[:, [column.position for column in columns]]
            return np.array(rows, self._dtype, order="C")
