"""Try a GPU's kernels against the CPU before trusting them with a job."""

import functools

import numpy as np

from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cuda.backend import CudaBackend
from softmeans.backends.cuda.device import INSTALL, Device
from softmeans.backends.cuda.plan import bucket
from softmeans.models import geometry_named, rule_named
from softmeans.values import Block, Frame, State

TOLERANCE = 1e-3  # of the largest value: far above rounding, far below any real fault


def find_fault(device: Device, n_features: int, n_centers: int) -> str | None:
    """Return what is wrong with the kernels for jobs of this shape, if anything is."""
    try:
        return _compare(device, n_features, min(bucket(n_centers), 1024))
    except MemoryError:
        return f"{device.card.name} has no free memory."
    except Exception as error:  # NVRTC, the driver and cuBLAS each raise their own kinds
        return f"The CUDA kernels do not run on {device.card.name}: {error}\n{INSTALL}"


@functools.cache
def _compare(device: Device, n_features: int, n_centers: int) -> str | None:
    rng = np.random.default_rng(0)
    n_rows = int(np.clip(2**22 // (n_features * n_centers), 9, 300))
    centers = rng.normal(size=(n_centers, n_features))
    rows = centers[rng.integers(n_centers, size=n_rows)] + rng.normal(size=(n_rows, n_features)) / 4
    block = Block(rows.astype(np.float32), rng.uniform(size=n_rows))
    frame = Frame(np.zeros(n_features), np.ones(n_features), np.dtype(np.float32))
    state = State(frame, centers, geometry_named("euclidean"), rule_named("fuzzy"), 2.0)

    answers = []
    for backend in CudaBackend(device), CpuBackend(1):
        stats = backend.sweep(block, state)
        memberships = backend.assign(block, state, "memberships")
        answers.append((stats.sums, stats.mass, np.array(stats.objective), memberships))
    for name, got, want in zip(("sums", "masses", "costs", "memberships"), *answers, strict=True):
        # Written so that NaN fails.
        if not np.abs(got - want).max() <= TOLERANCE * np.abs(want).max():
            return (
                f"The CUDA kernels on {device.card.name} disagree with the CPU in their {name} "
                f"(D = {n_features}, C = {n_centers}). Please report this, with the output of "
                "`softmeans info`."
            )
    return None
