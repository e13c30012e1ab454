"""States built by the kernels' names for their metric and rule."""

import numpy as np

from softmeans.values import Frame, State


def plain_frame(d, dtype):
    return Frame(np.zeros(d), np.ones(d), np.dtype(dtype))


def make_state(frame, centers, m, metric="euclidean", **model):
    """`model` may hold rule, missing, noise, etas and whiteners."""
    return State(frame, centers, m, metric, **model)
