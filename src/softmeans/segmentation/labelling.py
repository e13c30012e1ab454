"""Apply a model to an image's pixels, and measure its classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans import solver
from softmeans.engine import open_engine
from softmeans.io.images.base import Mask, PixelSize
from softmeans.segmentation.pixels import in_memory_order, rows_of
from softmeans.values import NOISE, Floats, Output, Result

SLAB_VALUES = 1 << 22  # of results in hand at once, besides the output
FEW_CLASSES = 16  # up to here, a comparison for each class is faster than a histogram


def assign(result: Result, values: NDArray[Any], mask: Mask, output: Output) -> NDArray[Any]:
    """Return the labels or memberships of the pixels inside, in the image's shape."""
    if mask.ndim == 0:
        return assign(result, values[None], mask[None], output)[0]
    count = len(result.state.centers)
    out: NDArray[Any]
    if output == "labels":
        out = np.full_like(mask, NOISE, np.int32)
    elif np.isfortran(mask):
        out = np.moveaxis(np.zeros((*mask.shape[::-1], count), np.float32).T, 0, -1)
    else:
        out = np.zeros((*mask.shape, count), np.float32)
    values, mask, ordered = in_memory_order(values, mask, out)
    step = max(1, SLAB_VALUES * len(mask) // max(out.size, 1))
    for start in range(0, len(mask), step):
        slab = slice(start, start + step)
        if not mask[slab].any():
            continue
        found = predict_rows(result, rows_of(values[slab], mask[slab]), output)
        if len(found) == mask[slab].size:
            ordered[slab] = found.reshape(ordered[slab].shape)
        else:
            ordered[slab][mask[slab]] = found
    return out


def predict_rows(result: Result, rows: NDArray[Any], output: Output) -> NDArray[Any]:
    return solver.predict_all(result, open_engine(rows, None, result.params, sweeps=1), output)


def count_labels(labels: NDArray[Any], numbers: range) -> NDArray[np.int64]:
    """Return how many pixels have each of these labels."""
    if len(numbers) <= FEW_CLASSES:
        return np.array([np.count_nonzero(labels == number) for number in numbers], np.int64)
    inside = labels.ravel("K")[labels.ravel("K") >= numbers.start]
    return np.bincount(inside, minlength=numbers.stop)[numbers.start :]


def measure(
    labels: NDArray[Any], numbers: range, size: PixelSize, sizes: NDArray[Any], first_row: int = 0
) -> Floats:
    """Return each class's volume or area, given its number of pixels in `sizes`."""
    if not np.ndim(size.amount):
        return sizes * size.amount
    by_row = np.array([count_labels(row, numbers) for row in labels])
    return size.amount[first_row : first_row + len(labels)] @ by_row
