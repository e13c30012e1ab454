"""The bytes that kernels take and give back, as kernels/common.cuh lays them out."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cuda.plan import WARPS, Layout
from softmeans.backends.cuda.source import OUTPUTS, POWERS, RULES, power_of
from softmeans.values import Array, Floats, Output, State, Stats


@functools.cache
def job_dtype(real: np.dtype[Any]) -> np.dtype[Any]:
    fields = [
        ("n_rows row_stride column_stride", np.int64),
        ("weight_scale", np.float64),
        ("m exponent noise unit", real),
        ("n_centers padded steps dense rule power output unused", np.int32),
    ]
    return np.dtype([(name, kind) for names, kind in fields for name in names.split()])


def make_job(rows: Array, state: State, layout: Layout, steps: int, output: Output) -> NDArray[Any]:
    """Return a `Job` for device rows. CuPy passes a NumPy array of one element by value."""
    frame, m, size = state.frame, state.m, rows.dtype.itemsize
    row_stride, column_stride = (stride // size for stride in rows.strides)
    dense = rows.flags.c_contiguous and rows.data.ptr % min(16, 4 * size) == 0
    values = (
        *(len(rows), row_stride, column_stride, frame.weight_scale),
        *(m, 1 / (m - 1) if m > 1 else 0, state.noise, frame.unit),
        *(len(state.centers), layout.padded, steps, dense),
        *(RULES.index(state.rule_name), POWERS.index(power_of(m)), OUTPUTS.index(output), 0),
    )
    with np.errstate(over="ignore"):  # a noise distance beyond float32 is as good as none
        return np.array([values], job_dtype(frame.dtype))


def model_parts(layout: Layout) -> dict[str, slice]:
    """Return where each member of `Model` lies in the packed array."""
    width, padded = layout.shape.width, layout.padded
    sizes = {
        "origin": width,
        "scale": width,
        "bases": padded,
        "inverse_etas": padded,
        "transposed": padded * width,
        "centers": padded * width,
        "whiteners": layout.shape.scatter_size(padded),
    }
    parts, start = {}, 0
    for name, size in sizes.items():
        parts[name] = slice(start, start + size)
        start += size
    return parts


class ModelPacker:
    """Writes states of one layout into a host array, whose padding it sets once."""

    def __init__(self, layout: Layout, packed: NDArray[Any]) -> None:
        packed.fill(0)
        self.layout = layout
        self.parts = {name: packed[part] for name, part in model_parts(layout).items()}
        self.parts["bases"].fill(np.inf)
        self.parts["inverse_etas"].fill(1)

    @np.errstate(over="ignore")  # a centre too far for float32 is infinitely far
    def pack(self, state: State) -> None:
        (c, d), parts, layout = state.centers.shape, self.parts, self.layout
        width, padded = layout.shape.width, layout.padded
        parts["origin"][:d], parts["scale"][:d] = state.frame.origin, state.frame.scale
        centers = parts["centers"].reshape(padded, width)
        centers[:c, :d] = state.centers
        if layout.family != "rows":
            transposed = parts["transposed"].reshape(width, padded)
            np.multiply(centers.T, -2 if layout.expanded else 1, out=transposed)
        parts["bases"][:c] = np.square(centers[:c], dtype=float).sum(1) if layout.expanded else 0
        if state.etas is not None:
            limits = np.finfo(state.frame.dtype)
            parts["inverse_etas"][:c] = np.clip(1 / state.etas, limits.tiny, limits.max)
        if state.metric == "mahalanobis":
            parts["whiteners"].reshape(padded, width, width)[:c, :d, :d] = state.whiteners


def read_stats(total: Floats, layout: Layout) -> Stats:
    """Copy the sums out of one slot."""
    shape, padded = layout.shape, layout.padded
    c, d = shape.n_centers, shape.n_features
    table = total[: layout.table_size].reshape(padded, layout.table_width)[:c]
    masses = table[:, layout.mass_start :]
    mass = masses[:, :d].copy() if shape.missing else masses.sum(axis=1, keepdims=True)
    scatter = None
    if shape.metric == "mahalanobis":
        lower = total[layout.table_size : -WARPS].reshape(padded, shape.width, -1)[:c, :d, :d]
        scatter = np.tril(lower) + np.tril(lower, -1).transpose(0, 2, 1)
    return Stats(table[:, :d].copy(), mass, float(total[-WARPS:].sum()), scatter)
