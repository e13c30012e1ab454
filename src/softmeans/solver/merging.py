"""Where rows repeat, as in 8-bit scans and quantised sensors, stand a weighted row for each."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu.repeats import merge_repeats
from softmeans.engine import Engine
from softmeans.values import Block, Floats

MOST_ROWS = 2**14
MOST_BYTES = 2**18  # the table must stay in the cache, or hashing costs more than it saves
LEAST_GAIN = 16


@dataclass(frozen=True)
class _Merged:
    most: int
    found: tuple[NDArray[Any], Floats] | None  # rows and weights; None once there are too many

    def __add__(self, other: "_Merged") -> "_Merged":
        if self.found is None or other.found is None:
            return _Merged(self.most, None)
        rows, weights = (np.concatenate(pair) for pair in zip(self.found, other.found, strict=True))
        return _Merged(self.most, merge_repeats(rows, weights, self.most))


def merged_rows(
    source: Engine, n_rows: int, some: NDArray[Any]
) -> tuple[NDArray[Any], Floats] | None:
    """Return the distinct rows of positive weight and their weights, if that is much cheaper."""
    most = min(MOST_ROWS, MOST_BYTES // some[0].nbytes, n_rows // LEAST_GAIN)
    if source.backend.name != "cpu" or n_rows < LEAST_GAIN * len(some) or most < 1:
        return None
    repeats = merge_repeats(some, None, most)
    # The share of a sample seen only once estimates the share of all rows that it has not seen.
    if repeats is None or np.count_nonzero(repeats[1] == 1) > len(some) / 4:
        return None
    found = source.total(partial(_merge_block, most)).found
    return None if found is None else (found[0][found[1] > 0], found[1][found[1] > 0])


def _merge_block(most: int, backend: Backend, block: Block) -> _Merged:
    hopeless = False

    def of_piece(piece: Block) -> _Merged:
        nonlocal hopeless
        weights = None if piece.weights is None else backend.to_host(piece.weights)
        found = None if hopeless else merge_repeats(backend.to_host(piece.rows), weights, most)
        hopeless |= found is None
        return _Merged(most, found)

    return backend.total(of_piece, block, max(block.rows[0].nbytes, 4))
