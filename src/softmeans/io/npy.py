"""NumPy's .npy files, mapped rather than read."""

from tokenize import TokenError
from typing import Any

import numpy as np

from softmeans.io.atomic import StrPath


def map_npy(path: StrPath) -> np.memmap[Any, Any]:
    """Return the (N, D) numbers in a file, read-only. N may be 0; a 1-D array is one column."""
    try:
        rows = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a .npy file of numbers ({error}). "
            f"Write it again with numpy.save."
        ) from None
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"{path} must hold real numbers; it holds values of type {rows.dtype}.")
    if rows.ndim == 1:  # mapped again, since a view would hide the mapping from its reader
        rows = np.memmap(path, rows.dtype, "r", rows.offset, (len(rows), 1))
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(
            f"{path} must hold an array of shape (n_samples, n_features); it has {rows.shape}. "
            f'Pass np.load(path, mmap_mode="r").reshape(-1, n_features) instead.'
        )
    return rows
