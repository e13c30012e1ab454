"""Estimate a job's time on the CPU and on a GPU. Only the job and the hardware enter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softmeans.backends.cpu.plan import registers
from softmeans.backends.cuda.card import Card
from softmeans.values import working_dtype

# Round figures; `softmeans bench` measures where the GPU starts to win on a machine.
CORE_OPERATIONS = 2.5e9  # a second, per byte of a vector register
CORE_BYTES, MOST_HOST_BYTES = 10e9, 80e9  # read in a second
BUS_BYTES = 8e9  # a second, with the host's copy into pinned memory
SHARE_OF_PEAK = 0.4  # that the kernels reach
PER_SWEEP = 1e-4  # seconds of the host's work around a GPU's sweep
COLD_START = 6.0  # importing CuPy, starting CUDA, building and checking kernels
WARM_START = 2e-3  # allocating buffers

# Faster than any card: a job that it would not speed up need not import CuPy to ask.
BEST_CARD = Card("ideal", (9, 0), 256, 0, 0, 0, 2.5e9, 10e12, 2)


@dataclass(frozen=True)
class Workload:
    n_rows: int
    n_features: int
    n_clusters: int
    dtype: np.dtype[Any]  # of the rows
    sweeps: int  # about how many, over all rows
    uploads: int  # how often the rows would cross the bus
    takes_float32: bool = True  # whether the model may compute in it

    @property
    def n_bytes(self) -> int:
        return self.n_rows * self.n_features * self.dtype.itemsize

    @property
    def itemsize(self) -> int:
        """Of the arithmetic."""
        return working_dtype(self.dtype).itemsize if self.takes_float32 else 8

    def operations(self, per_membership: int) -> float:
        return float(self.n_rows) * self.n_clusters * (4 * self.n_features + per_membership)


def cpu_seconds(job: Workload, cores: int) -> float:
    rate = cores * CORE_OPERATIONS * registers()[0] * 4 / job.itemsize
    reading = job.n_bytes / min(cores * CORE_BYTES, MOST_HOST_BYTES)
    return job.sweeps * max(job.operations(16) / rate, reading)


def gpu_seconds(job: Workload, card: Card, started: bool) -> float:
    # A card has instructions for float32 powers and reciprocals, but none for float64 ones.
    operations = job.operations(16 if job.itemsize == 4 else 64)
    sweep = max(
        operations / (SHARE_OF_PEAK * card.operations_per_second(job.itemsize)),
        job.n_bytes / card.bytes_per_second,
    )
    start = WARM_START if started else COLD_START
    return start + job.uploads * job.n_bytes / BUS_BYTES + job.sweeps * (PER_SWEEP + sweep)
