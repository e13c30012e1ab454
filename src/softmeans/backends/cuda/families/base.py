"""What every family's plan says: the kernel's constants, its arrays, and how rows are dealt out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from softmeans.backends.base import BackendUnavailable
from softmeans.backends.cuda.card import Card
from softmeans.backends.layout import Layout, model_layout, sums_layout

THREADS, WARP = 256, 32
WARPS = THREADS // WARP
REGISTER_FILE = 65536  # per multiprocessor, on every card since Kepler
BLOCK_RESERVE = 1024  # shared memory that the driver takes for each thread block
SHORT_RUN = 2048  # the most rows that one chain of float32 additions covers
WAVE_BYTES = 128 << 20  # bounds the staging buffers of rows that are streamed


@dataclass(frozen=True)
class KernelMetric:
    dot_products: bool = False  # the distances can be had from a matrix product
    whitened: bool = False  # each centre has a matrix, and a sweep sums scatter matrices


# The cases of kernels/metrics.cuh.
METRICS = {
    "euclidean": KernelMetric(dot_products=True),
    "manhattan": KernelMetric(),
    "cosine": KernelMetric(dot_products=True),
    "correlation": KernelMetric(dot_products=True),
    "mahalanobis": KernelMetric(whitened=True),
}


@dataclass(frozen=True)
class Shape:
    """What the choice of a kernel depends on, apart from the card."""

    n_features: int
    n_centers: int
    itemsize: int
    metric: str = "euclidean"
    missing: bool = False

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise BackendUnavailable(f"There is no CUDA kernel for the metric {self.metric!r}.")

    @property
    def width(self) -> int:
        return round_up(self.n_features, 4)

    @property
    def expandable(self) -> bool:
        """Whether the distances are |x|² + |v|² − 2x·v."""
        return METRICS[self.metric].dot_products and not self.missing

    @property
    def whitened(self) -> bool:
        return METRICS[self.metric].whitened


@dataclass(frozen=True)
class Launch:
    """How a block of rows is dealt out. Cutting it between waves changes no bit of its sums."""

    grid: int
    steps: int  # of each thread block in a wave; for panels, the rows in a batch of cuBLAS's
    wave_rows: int


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    """One family's kernel for one shape."""

    family: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # in kernels/, after the common ones
    expands: ClassVar[bool] = True  # takes dot products where the metric allows
    compiles_power: ClassVar[bool] = True  # is built for one kind of m, and for noise or none

    shape: Shape
    constants: Mapping[str, int]  # compiled in; the family's file in kernels/ explains them
    padded: int  # centres, and so rows of the table of sums
    table_width: int
    mass_start: int  # the table's first column of masses

    @abstractmethod
    def launch(self, n_rows: int, card: Card) -> Launch:
        """Plan a pass over at least one row."""

    @property
    def expanded(self) -> bool:
        return self.expands and self.shape.expandable

    @property
    def reads_transposed(self) -> bool:
        """Whether its kernels take the centres by feature."""
        return self.expands

    @property
    def shared_bytes(self) -> int:
        return self.constants.get("SHARED_BYTES", 0)

    @cached_property
    def model(self) -> Layout:
        """Mirrored by `Model` in kernels/common.cuh."""
        padded, width = self.padded, self.shape.width
        lines = width + 4 if self.reads_transposed else 0  # kernels read four features ahead
        extra = {"bases": (padded,), "inverse_etas": (padded,), "transposed": (lines, padded)}
        return model_layout(padded, width, self.shape.whitened, **extra)

    @cached_property
    def sums(self) -> Layout:
        scatter_width = self.shape.width if self.shape.whitened else 0
        return sums_layout(self.padded, self.table_width, scatter_width, WARPS)


@dataclass(frozen=True, eq=False)
class FusedPlan(Plan):
    """A single kernel, whose thread blocks stay resident and take rows in turn."""

    step_rows: int  # rows that a thread block takes at once
    max_steps: int  # steps that it may sum in the working precision
    splits: int = 1  # slots of partial sums per thread block

    def launch(self, n_rows: int, card: Card) -> Launch:
        affordable = card.work_bytes // (8 * self.splits * self.sums.size)
        resident = card.multiprocessors * self.constants["RESIDENT"]
        grid = max(1, min(resident, affordable, ceil_div(n_rows, self.step_rows)))
        grid_rows = grid * self.step_rows
        grid_bytes = grid_rows * self.shape.n_features * self.shape.itemsize
        most = max(1, min(self.max_steps, min(WAVE_BYTES, card.work_bytes) // grid_bytes))
        steps = min(most, ceil_div(n_rows, grid_rows))
        return Launch(grid, steps, grid_rows * steps)


def resident_blocks(registers: int, shared_bytes: int, card: Card) -> int:
    """Thread blocks that fit on a multiprocessor. More than four hide no more latency."""
    if registers > 255 or shared_bytes > card.shared_per_block:
        return 0
    by_memory = max(1, card.shared_per_multiprocessor // (shared_bytes + BLOCK_RESERVE))
    return min(4, REGISTER_FILE // (THREADS * round_up(registers, 8)), by_memory)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def bucket(n_centers: int) -> int:
    """Round C up to 4, 8, 16, 32, 48, 64, 96, 128, ..., so that nearby C share one build."""
    power = max(4, 1 << (n_centers - 1).bit_length())
    return power * 3 // 4 if power > 32 and n_centers <= power * 3 // 4 else power
