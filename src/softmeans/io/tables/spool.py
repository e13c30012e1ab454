"""Rows of numbers, kept in memory while they are few and in a temporary file after that."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

MEMORY_BYTES = 128 << 20


class Spool:
    """Append batches of one width and dtype, then read any range of rows."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []
        self._file: IO[bytes] | None = None
        self.n_rows, self.width, self.dtype = 0, 0, np.dtype(np.float64)

    @classmethod
    def of(cls, batches: Iterable[NDArray[Any]]) -> Self:
        spool = cls()
        for rows in batches:
            spool.append(rows)
        return spool

    @property
    def in_memory(self) -> bool:
        return self._file is None

    def has_room_for(self, rows: NDArray[Any]) -> bool:
        return (self.n_rows + len(rows)) * rows[0].nbytes <= MEMORY_BYTES

    def append(self, rows: NDArray[Any]) -> None:
        self._arrays.append(np.ascontiguousarray(rows))
        if not self.has_room_for(rows):
            # Nameless, so that it vanishes however this process ends.
            self._file = self._file or tempfile.TemporaryFile(prefix="softmeans-")  # noqa: SIM115
            while self._arrays:
                self._file.write(self._arrays.pop(0).data)
            self._file.flush()
        self.n_rows, self.width, self.dtype = self.n_rows + len(rows), rows.shape[1], rows.dtype

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Return these rows. A file's pages count as this process's only while they are in use."""
        if self._file is None:
            if len(self._arrays) > 1:
                self._arrays = [np.concatenate(self._arrays)]
            return self._arrays[0][start:stop]
        n_rows = min(stop or self.n_rows, self.n_rows) - start
        offset = start * self.width * self.dtype.itemsize
        return np.asarray(np.memmap(self._file, self.dtype, "r", offset, (n_rows, self.width)))

    def blocks(self, size: int) -> Iterator[NDArray[Any]]:
        for start in range(0, self.n_rows, size):
            yield self.read(start, start + size)

    def close(self) -> None:
        self._arrays = []
        if self._file is not None:
            self._file.close()
