"""What the solver asks of the data."""

import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.dispatch import device_of
from softmeans.values import Block

T = TypeVar("T")
Task = Callable[[Backend, Block], T]  # picklable, since it may run in another process


class Source(ABC):
    """Rows that can be passed over again and again, always in the same blocks."""

    backend: Backend  # computes the blocks
    n_features: int
    dtype: np.dtype[Any]  # holds the values of every block
    columns: tuple[str, ...] | None = None
    weighted: bool = False
    block: Any = None  # all rows, if they are one array: in memory, on a GPU or mapped
    in_memory: bool = False  # they are one array, and it is not mapped

    @property
    def backend_name(self) -> str:
        """The backend that makes the passes, which on a cluster need not be `backend`."""
        return self.backend.name

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield blocks of at least one row, in order. Each may be overwritten by the next."""

    def total(self, task: Task[T]) -> T:
        """Make one pass: return task(backend, block) added up with `+` in the blocks' order."""
        return reduce(operator.add, self.each(task))

    def each(self, task: Task[T], most_rows: int = sys.maxsize) -> Iterator[T]:
        """Make one pass: yield task(backend, block) in order, with long blocks cut if possible."""
        blocks = self.blocks()
        try:
            for block in blocks:
                if len(block) <= most_rows:
                    yield task(self.backend, block)
                    continue
                for start in range(0, len(block), most_rows):
                    yield task(self.backend, block.part(start, start + most_rows))
        finally:
            if isinstance(blocks, Generator):
                blocks.close()  # or a traceback would keep its file and its thread

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        """Return the rows at these ascending indices, on the host."""
        return np.concatenate(self.total(partial(take_from, indices)))

    def locate(self, row: int) -> str:
        """Name a row for an error message."""
        return f"row {row}"


def take_from(indices: NDArray[np.int64], backend: Backend, block: Block) -> list[NDArray[Any]]:
    first, last = np.searchsorted(indices, [block.offset, block.offset + len(block)])
    with device_of(block.rows):
        return [backend.to_host(block.rows[indices[first:last] - block.offset])]
