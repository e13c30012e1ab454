"""States built by the kernels' names for their metric and rule."""

import numpy as np

from softmeans.models import geometry_named, rule_named
from softmeans.values import Frame, State


def plain_frame(d, dtype):
    return Frame(np.zeros(d), np.ones(d), np.dtype(dtype))


def make_state(
    frame, centers, m, metric="euclidean", rule="fuzzy", missing=False, noise=np.inf,
    softness=0.0, **arrays,
):  # fmt: skip
    """`arrays` may hold etas, whiteners and offsets; None leaves one out."""
    arrays = {name: array for name, array in arrays.items() if array is not None}
    geometry = geometry_named(metric)
    return State(frame, centers, geometry, rule_named(rule), m, missing, noise, arrays, softness)
