"""kernels/tiles.cu: two register-blocked products around a tile of rows in shared memory."""

import itertools
from collections.abc import Iterator
from typing import Self

from softmeans.backends.cuda.card import Card
from softmeans.backends.cuda.families.base import (
    SHORT_RUN,
    THREADS,
    FusedPlan,
    Shape,
    bucket,
    ceil_div,
    resident_blocks,
    round_up,
)


class TilesPlan(FusedPlan):
    family, files = "tiles", ("stages.cuh", "tiles.cu")

    @classmethod
    def of(cls, shape: Shape, card: Card) -> Self | None:
        return min(cls.candidates(shape, card), key=_instructions_per_row, default=None)

    @classmethod
    def candidates(cls, shape: Shape, card: Card) -> Iterator[Self]:
        padded = bucket(shape.n_centers)
        for rows, sum_centers, sum_columns in itertools.product(
            (256, 128, 64, 32, 16), (4, 8, 16), (4, 8, 16)
        ):
            lanes = THREADS // rows
            columns = round_up(shape.width * (2 if shape.missing else 1), sum_columns)
            team = padded // sum_centers * (columns // sum_columns)
            if padded % sum_centers or max(team, padded // 4) > THREADS:
                continue
            # On narrow rows the largest block of sums saves little, and can spill registers.
            if sum_centers * sum_columns >= 128 and shape.width <= 32:
                continue
            x_stride, d_stride = _stride(columns, lanes), _stride(padded, lanes)
            shared_bytes = (rows * (x_stride + d_stride) + 5 * THREADS) * shape.itemsize
            # Differences, and marks of presence, take registers of their own.
            others = 68 if shape.expandable else 76 + 28 * shape.missing
            numbers = sum_centers * sum_columns + others
            resident = resident_blocks(numbers * shape.itemsize // 4 + 24, shared_bytes, card)
            if not resident:
                continue
            # Scatter goes to float64 after every tile, which only a team with many rows can afford.
            splits = max(1, min(THREADS // team, rows // (32 if shape.whitened else 4)))
            constants = {
                "PADDED": padded,
                "TILE_ROWS": rows,
                "LANES": lanes,
                "X_STRIDE": x_stride,
                "D_STRIDE": d_stride,
                "COLUMNS": columns,
                "SUM_CENTERS": sum_centers,
                "SUM_COLUMNS": sum_columns,
                "SPLITS": splits,
                "RESIDENT": resident,
                "SHARED_BYTES": shared_bytes,
            }
            mass_parts = THREADS // (padded // 4)
            width, mass_start = columns + ceil_div(mass_parts, splits), columns
            if shape.missing:
                width, mass_start = columns, shape.width
            max_steps = SHORT_RUN // 2 // ceil_div(rows, min(splits, mass_parts))
            plan = cls(shape, constants, padded, width, mass_start, rows, max_steps, splits)
            if 8 * splits * plan.sums.size * card.multiprocessors <= card.work_bytes:
                yield plan


def _stride(width: int, lanes: int) -> int:
    """Pad a row so that the quads that eight threads read at once lie in different banks."""
    return width if lanes >= 8 else width + (4 * lanes - width) % (8 * lanes)


def _instructions_per_row(plan: TilesPlan) -> float:
    """Estimate a tiling's cost, counting idle threads and a quad's load as four instructions."""
    k, rows = plan.constants, plan.step_rows
    rounds = ceil_div(rows // 8 * plan.padded // 4, THREADS)
    distances = rounds * plan.shape.width * (32 + 12)
    # Neighbouring threads read the same weights, which halves their cost to shared memory.
    per_row = k["SUM_CENTERS"] * (k["SUM_COLUMNS"] + 0.75) + 1.25 * k["SUM_COLUMNS"]
    sums = ceil_div(rows, plan.splits) * per_row
    memberships = 200 + 48 * ceil_div(plan.padded, 4 * k["LANES"])
    # A lone thread block leaves its multiprocessor idle while it waits for rows.
    waiting = 1500 + (distances + sums) / 5 if k["RESIDENT"] == 1 else 0
    return (distances + sums + memberships + waiting) * THREADS / rows
