"""kernels/rows.cu: a few lanes take a row, and keep their centres and sums in registers."""

from collections.abc import Iterator
from typing import Self

from softmeans.backends.cuda.card import Card
from softmeans.backends.cuda.families.base import (
    WARP,
    WARPS,
    FusedPlan,
    Shape,
    bucket,
    resident_blocks,
    round_up,
)

# Fitted to ptxas's reports, so that no float32 kernel spills; test_nvrtc.py checks them.
MOST_HELD = 184  # registers of centres, sums and rows
OVERHEAD = 24  # registers of addresses and counters


class RowsPlan(FusedPlan):
    family, files, expands = "rows", ("rows.cu",), False

    @classmethod
    def of(cls, shape: Shape, card: Card) -> Self | None:
        """Return the plan with the fewest lanes per row, if any fits."""
        d = shape.n_features
        # Beyond these, the tiles' expanded distances and shared loads take fewer instructions.
        if shape.whitened or d > 32 or (d > 8 and d * bucket(shape.n_centers) > 256):
            return None
        return next(cls.candidates(shape, card), None)

    @classmethod
    def candidates(cls, shape: Shape, card: Card) -> Iterator[Self]:
        d, padded, size = shape.n_features, bucket(shape.n_centers), shape.itemsize
        columns = 2 * d if shape.missing else d + 1
        depth = 4 if d <= 4 else 2 if d <= 8 else 1
        run = depth * WARP
        shared_bytes = size * (2 * run * d + WARPS * (run * (d + 1) + padded * columns))
        for lanes in (1, 2, 4, 8):
            own, rest = divmod(padded, lanes)
            held = (own * (d + columns + 3) + columns + round_up(depth * d, 4)) * size // 4
            resident = resident_blocks(held + 2 * depth + OVERHEAD, shared_bytes, card)
            if resident and not rest and held <= MOST_HELD:
                constants = {
                    "PADDED": padded,
                    "LANES": lanes,
                    "DEPTH": depth,
                    "RESIDENT": resident,
                    "SHARED_BYTES": shared_bytes,
                }
                max_steps = 256 // (depth * lanes)  # a thread sums 256 rows, then the warp's lanes
                yield cls(shape, constants, padded, columns, d, WARPS * run, max_steps)
