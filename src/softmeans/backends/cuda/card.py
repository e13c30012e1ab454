"""What a GPU can hold and how fast it is. Plain numbers, so that planning needs no GPU."""

from dataclasses import dataclass, replace

MOST_WORK_BYTES = 320 << 20
LEAST_WORK_BYTES = 1 << 20
WORK_BUFFERS = 8  # a pass's sums, two staging buffers, and the temporaries of array code


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    shared_per_block: int  # bytes, with the opt-in
    shared_per_multiprocessor: int
    memory: int
    clock: float  # in Hz
    bytes_per_second: float
    float64_slowdown: int  # against float32: 2 on an H100, 64 on a GeForce
    work_bytes: int = MOST_WORK_BYTES  # bounds each buffer that a pass works in

    def operations_per_second(self, itemsize: int) -> float:
        """The peak rate, counting a multiply-add as two."""
        lanes = 64 if (7, 0) <= self.capability <= (8, 0) or self.capability == (6, 0) else 128
        peak = 2 * lanes * self.multiprocessors * self.clock
        return peak if itemsize == 4 else peak / self.float64_slowdown

    def with_room(self, free_bytes: int) -> "Card":
        """Return the card with buffers that fit in this much memory.

        Their size decides the order of the sums, so it falls only in halves: results repeat to
        the bit unless the card is nearly full.
        """
        size = self.work_bytes
        while size * WORK_BUFFERS > free_bytes and size >= 2 * LEAST_WORK_BYTES:
            size //= 2
        return replace(self, work_bytes=size)
