"""Centres laid out for sparse rows: a line for each feature, which a nonzero value looks up."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu.compiler import jit
from softmeans.backends.cpu.workspace import CACHE_LINE
from softmeans.values import Floats, State

BLOCK = 64  # features that are transposed together, so that their lines stay in the cache


class CenterTable(NamedTuple):
    """Shifting a row would fill in its zeros, so the centres are shifted back instead."""

    values: NDArray[Any]  # (D, padded C), in the frame's dtype
    squared_lengths: Floats  # (padded C,), of those rounded values

    @classmethod
    def of(cls, state: State, multiple: int) -> "CenterTable":
        """Pad the centres with zeros to a multiple of this many."""
        frame, (c, d) = state.frame, state.centers.shape
        centers = (
            state.centers + frame.origin * frame.scale if frame.origin.any() else state.centers
        )
        centers = np.ascontiguousarray(centers, np.float64).view()
        centers.flags.writeable = False  # so that there is one compilation
        padded = -(-c // multiple) * multiple
        table = cls(aligned_empty((d, padded), frame.dtype), np.zeros(padded))
        compiled(_fill)(centers, *table)
        return table


def aligned_empty(shape: tuple[int, int], dtype: Any) -> NDArray[Any]:
    """Return an array that starts on a cache line, so that no vector straddles two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


@cache
def compiled(function: Callable[..., Any]) -> Any:
    return jit(function)


def _fill(centers: Any, values: Any, squared_lengths: Any) -> None:
    n_centers, n_features = centers.shape
    for start in range(0, n_features, BLOCK):
        lines = values[start : start + BLOCK]
        for c in range(n_centers):
            center = centers[c, start : start + BLOCK]
            for j in range(len(center)):
                lines[j, c] = center[j]
        for line in lines:
            line[n_centers:] = 0
            for c in range(len(line)):
                squared_lengths[c] += np.float64(line[c]) * np.float64(line[c])
