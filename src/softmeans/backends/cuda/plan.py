"""Choose a kernel family, its geometry and its launch shape. Pure arithmetic, with no GPU."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from softmeans.values import Metric

THREADS, WARP = 256, 32
WARPS = THREADS // WARP
REGISTER_FILE = 65536  # per multiprocessor, on every card since Kepler
BLOCK_RESERVE = 1024  # shared memory that the driver takes for each thread block
SHORT_RUN = 2048  # the most rows that one chain of float32 additions covers
WAVE_BYTES = 128 << 20  # bounds the staging buffers of rows that are streamed
WORK_BYTES = 320 << 20  # bounds a panel or the partial sums, as does a 16th of the card


@dataclass(frozen=True)
class Card:
    name: str
    multiprocessors: int
    shared_per_block: int  # bytes, with the opt-in
    shared_per_multiprocessor: int
    memory: int

    @property
    def work_bytes(self) -> int:
        return min(WORK_BYTES, self.memory // 16)


@dataclass(frozen=True)
class Shape:
    """What the choice of a kernel depends on, apart from the card."""

    n_features: int
    n_centers: int
    itemsize: int
    metric: Metric = "euclidean"
    missing: bool = False

    @property
    def width(self) -> int:
        return round_up(self.n_features, 4)

    @property
    def expandable(self) -> bool:
        """Whether the distances are a matrix product."""
        return self.metric in ("euclidean", "cosine") and not self.missing

    def scatter_size(self, padded: int) -> int:
        return padded * self.width**2 if self.metric == "mahalanobis" else 0


@dataclass(frozen=True, eq=False)
class Layout:
    """A kernel's geometry, and where its sums land: a table, any scatter, then WARPS costs."""

    family: Literal["rows", "tiles", "panels"]
    shape: Shape
    constants: Mapping[str, int]  # compiled in; the family's file in kernels/ explains them
    padded: int  # centres, and so rows of the table
    table_width: int
    mass_start: int  # the table's first column of masses
    step_rows: int  # rows that a thread block takes at once
    max_steps: int = 1  # steps that it may sum in the working precision
    splits: int = 1  # slots of partial sums per thread block

    @property
    def expanded(self) -> bool:
        return self.family != "rows" and self.shape.expandable

    @property
    def shared_bytes(self) -> int:
        return self.constants.get("SHARED_BYTES", 0)

    @property
    def table_size(self) -> int:
        return self.padded * self.table_width

    @property
    def slot_size(self) -> int:
        return self.table_size + self.shape.scatter_size(self.padded) + WARPS


@dataclass(frozen=True)
class Launch:
    """How a block of rows is dealt out. Cutting it between waves changes no bit of its sums."""

    grid: int
    steps: int  # of each thread block in a wave; for panels, the rows in a batch of cuBLAS's
    wave_rows: int


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def bucket(n_centers: int) -> int:
    """Round C up to 4, 8, 16, 32, 48, 64, 96, 128, ..., so that nearby C share one build."""
    power = max(4, 1 << (n_centers - 1).bit_length())
    return power * 3 // 4 if power > 32 and n_centers <= power * 3 // 4 else power


@functools.lru_cache(maxsize=256)
def choose_layout(shape: Shape, card: Card) -> Layout:
    return _rows_layout(shape, card) or _tiles_layout(shape, card) or panels_layout(shape)


def plan_launch(layout: Layout, n_rows: int, card: Card) -> Launch:
    """Plan a pass over at least one row."""
    if layout.family == "panels":
        return _plan_panels(layout, n_rows, card)
    affordable = card.work_bytes // (8 * layout.splits * layout.slot_size)
    resident = card.multiprocessors * layout.constants["RESIDENT"]
    grid = max(1, min(resident, affordable, ceil_div(n_rows, layout.step_rows)))
    grid_rows = grid * layout.step_rows
    grid_bytes = grid_rows * layout.shape.n_features * layout.shape.itemsize
    most = max(1, min(layout.max_steps, min(WAVE_BYTES, card.work_bytes) // grid_bytes))
    steps = min(most, ceil_div(n_rows, grid_rows))
    return Launch(grid, steps, grid_rows * steps)


def _resident(registers: int, shared_bytes: int, card: Card) -> int:
    """Thread blocks that fit on a multiprocessor. More than four hide no more latency."""
    if registers > 255 or shared_bytes > card.shared_per_block:
        return 0
    by_memory = max(1, card.shared_per_multiprocessor // (shared_bytes + BLOCK_RESERVE))
    return min(4, REGISTER_FILE // (THREADS * round_up(registers, 8)), by_memory)


def _rows_layout(shape: Shape, card: Card) -> Layout | None:
    """The fewest lanes per row whose centres and sums fit in registers."""
    d, padded = shape.n_features, bucket(shape.n_centers)
    # Beyond these, the tiles' expanded distances and shared loads take fewer instructions.
    if shape.metric == "mahalanobis" or d > 32 or (d > 8 and d * padded > 256):
        return None
    columns = 2 * d if shape.missing else d + 1
    depth = 4 if d <= 4 else 2 if d <= 8 else 1
    run = depth * WARP
    shared_bytes = shape.itemsize * (2 * run * d + WARPS * (run * (d + 1) + padded * columns))
    for lanes in (1, 2, 4, 8):
        own, rest = divmod(padded, lanes)
        numbers = own * (d + columns + 3) + columns + round_up(depth * d, 4)
        resident = _resident(numbers * shape.itemsize // 4 + 2 * depth + 24, shared_bytes, card)
        if resident and not rest and numbers * shape.itemsize <= 4 * 184:
            constants = {
                "PADDED": padded,
                "LANES": lanes,
                "DEPTH": depth,
                "RESIDENT": resident,
                "SHARED_BYTES": shared_bytes,
            }
            max_steps = 256 // (depth * lanes)  # a thread's rows; the warp then adds up its lanes'
            return Layout("rows", shape, constants, padded, columns, d, WARPS * run, max_steps)
    return None


def _tiles_layout(shape: Shape, card: Card) -> Layout | None:
    return min(_tilings(shape, card), key=_instructions_per_row, default=None)


def _tilings(shape: Shape, card: Card) -> Iterator[Layout]:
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
        numbers = sum_centers * sum_columns + (68 if shape.expandable else 76 + 28 * shape.missing)
        resident = _resident(numbers * shape.itemsize // 4 + 24, shared_bytes, card)
        if not resident:
            continue
        # Scatter goes to float64 after every tile, which only a team with many rows can afford.
        splits = max(1, min(THREADS // team, rows // (32 if shape.scatter_size(1) else 4)))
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
        layout = Layout(
            "tiles", shape, constants, padded, width, mass_start, rows, max_steps, splits
        )
        if 8 * splits * layout.slot_size * card.multiprocessors <= card.work_bytes:
            yield layout


def _stride(width: int, lanes: int) -> int:
    """Pad a row so that the quads that eight threads read at once lie in different banks."""
    return width if lanes >= 8 else width + (4 * lanes - width) % (8 * lanes)


def _instructions_per_row(layout: Layout) -> float:
    """Estimate a tiling's cost, counting idle threads and a quad's load as four instructions."""
    k, rows = layout.constants, layout.step_rows
    rounds = ceil_div(rows // 8 * layout.padded // 4, THREADS)
    distances = rounds * layout.shape.width * (32 + 12)
    # Neighbouring threads read the same pulls, which halves their cost to shared memory.
    per_row = k["SUM_CENTERS"] * (k["SUM_COLUMNS"] + 0.75) + 1.25 * k["SUM_COLUMNS"]
    sums = ceil_div(rows, layout.splits) * per_row
    memberships = 200 + 48 * ceil_div(layout.padded, 4 * k["LANES"])
    # A lone thread block leaves its multiprocessor idle while it waits for rows.
    waiting = 1500 + (distances + sums) / 5 if k["RESIDENT"] == 1 else 0
    return (distances + sums + memberships + waiting) * THREADS / rows


def panels_layout(shape: Shape) -> Layout:
    x_stride = shape.width + (shape.width if shape.missing else 4)
    constants = {"LANES": WARP, "X_STRIDE": x_stride, "RESIDENT": 8 // shape.itemsize}
    padded = round_up(shape.n_centers, 4)
    return Layout("panels", shape, constants, padded, x_stride, shape.width, WARPS)


def _plan_panels(layout: Layout, n_rows: int, card: Card) -> Launch:
    """A panel is a power of two of rows, which keeps cuBLAS's own tiles full."""
    numbers = layout.table_width + layout.padded + 1 + ceil_div(layout.table_size, SHORT_RUN)
    affordable = max(WARPS, card.work_bytes // (numbers * layout.shape.itemsize))
    panel_rows = 1 << (affordable.bit_length() - 1)
    batch_rows = min(SHORT_RUN, panel_rows, round_up(n_rows, WARPS))
    wave_rows = min(panel_rows, round_up(n_rows, batch_rows))
    return Launch(min(6 * card.multiprocessors, wave_rows // WARPS), batch_rows, wave_rows)
