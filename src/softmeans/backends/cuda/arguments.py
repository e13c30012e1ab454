"""The bytes that kernels take and give back, as kernels/common.cuh lays them out."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import layout
from softmeans.backends.cuda.families.base import Plan
from softmeans.backends.cuda.source import OUTPUTS, POWERS, power_of, rule_number
from softmeans.values import Array, Floats, Output, State, Stats


@functools.cache
def job_dtype(real: np.dtype[Any]) -> np.dtype[Any]:
    fields = [
        ("n_rows row_stride column_stride", np.int64),
        ("weight_scale", np.float64),
        ("m exponent noise unit softness", real),
        ("n_centers padded steps dense rule power output", np.int32),
    ]
    named = [(name, kind) for names, kind in fields for name in names.split()]
    return np.dtype(named, align=True)


def make_job(rows: Array, state: State, plan: Plan, steps: int, output: Output) -> NDArray[Any]:
    """Return a `Job` for device rows. CuPy passes a NumPy array of one element by value."""
    frame, m, size = state.frame, state.m, rows.dtype.itemsize
    row_stride, column_stride = (stride // size for stride in rows.strides)
    dense = rows.flags.c_contiguous and rows.data.ptr % min(16, 4 * size) == 0
    values = (
        *(len(rows), row_stride, column_stride, frame.weight_scale),
        *(m, 1 / (m - 1) if m > 1 else 0, state.noise, frame.unit, state.softness),
        *(len(state.centers), plan.padded, steps, dense),
        *(rule_number(state.rule_name), POWERS.index(power_of(m)), OUTPUTS.index(output)),
    )
    with np.errstate(over="ignore"):  # a noise distance beyond float32 is as good as none
        return np.array([values], job_dtype(frame.dtype))


class ModelPacker:
    """Writes states of one plan into a host array, `packed`, whose padding it sets once."""

    def __init__(self, plan: Plan, dtype: np.dtype[Any]) -> None:
        self.plan, self.packed = plan, np.zeros(plan.model.size, dtype)
        self.parts = plan.model.views(self.packed)
        self.parts["bases"].fill(np.inf)
        self.parts["inverse_etas"].fill(1)

    @np.errstate(over="ignore")  # a centre too far for float32 is infinitely far
    def pack(self, state: State) -> None:
        model, parts, plan = layout.Model.of(state), self.parts, self.plan
        model.write(parts)
        c, centers = len(model.centers), parts["centers"]
        if plan.reads_transposed:
            np.multiply(centers.T, -2 if plan.expanded else 1, out=parts["transposed"][:-4])
        own = centers[:c]
        parts["bases"][:c] = np.einsum("ij,ij->i", own, own, dtype=float) if plan.expanded else 0
        if model.etas.size:
            limits = np.finfo(self.packed.dtype)
            parts["inverse_etas"][:c] = np.clip(1 / model.etas, limits.tiny, limits.max)


def read_stats(total: Floats, plan: Plan) -> Stats:
    """Copy the sums out of one slot."""
    shape = plan.shape
    size = shape.n_centers, shape.n_features
    stats = layout.read_stats(plan.sums, total, size, plan.mass_start, shape.missing)
    if (lower := stats.scatter) is not None:  # the kernels sum one triangle
        lower[:] = np.tril(lower) + np.tril(lower, -1).transpose(0, 2, 1)
    return stats
