"""Stream host rows to the card, so that one piece is copied while the last is computed on."""

from collections.abc import Generator
from typing import Any

import numpy as np

from softmeans.backends.cuda.memory import Memory
from softmeans.backends.cuda.source import C_TYPES
from softmeans.values import Array, Block, working_dtype


def device_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that rows have on the card: their own, if the kernels read it."""
    native = dtype.newbyteorder("=")
    return native if native in C_TYPES else working_dtype(dtype)


class _Buffer:
    """Pinned memory and its twin on the card, with the events that say when each is free."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.device = memory, memory.device
        self.copied, self.consumed = self.device.event(), self.device.event()
        self._twins: dict[str, tuple[Array, Array]] = {}

    def load(self, name: str, values: Array, stream: Any) -> Array:
        """Queue a copy of host values of any strides and type, and return where they will be."""
        dtype = device_dtype(values.dtype)
        size = values.size * dtype.itemsize
        if name not in self._twins or len(self._twins[name][0]) < size:
            self.consumed.synchronize()
            self._twins.pop(name, None)
            self._twins[name] = self.memory.pinned(size), self.memory.empty(size, np.uint8)
            # Borrowed memory may be what the current stream's queued work still uses.
            self.consumed.record(self.device.current_stream())
        host, card = (side[:size].view(dtype).reshape(values.shape) for side in self._twins[name])
        np.copyto(host, values)
        stream.wait_event(self.consumed)
        card.set(host, stream)
        return card


class Staging:
    """Two buffers that take turns. They grow to the longest piece and are then reused."""

    def __init__(self, memory: Memory) -> None:
        self.device = memory.device
        self._copies = self.device.side_stream()
        self._buffers = _Buffer(memory), _Buffer(memory)

    def pieces(self, block: Block, piece_rows: int) -> Generator[Block, None, None]:
        """Yield a host block as device blocks. Work on each must be queued before the next."""
        compute = self.device.current_stream()
        for turn, start in enumerate(range(0, len(block), piece_rows)):
            piece, buffer = block.part(start, start + piece_rows), self._buffers[turn % 2]
            buffer.copied.synchronize()
            try:
                rows, weights = buffer.load("rows", piece.rows, self._copies), None
                if piece.weights is not None:
                    weights = buffer.load("weights", piece.weights, self._copies)
            finally:
                buffer.copied.record(self._copies)
                compute.wait_event(buffer.copied)
            try:
                yield Block(rows, weights, piece.offset)
            finally:
                buffer.consumed.record(compute)
        self._copies.synchronize()  # pinned memory must not be freed under a copy
