"""Rows that have to be produced again for every pass, unless they fit `memory_limit`."""

from abc import abstractmethod
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data.array import as_weights, backend_for
from softmeans.data.base import Source
from softmeans.data.batch import Layout, warn_of_left_out
from softmeans.params import Params
from softmeans.values import Array, Block

BLOCK_BYTES = 32 << 20


def block_rows(n_features: int, dtype: np.dtype[Any]) -> int:
    return max(1, BLOCK_BYTES // (n_features * dtype.itemsize))


class StreamSource(Source):
    """Numbers the rows that `read` yields, gives them their weights, and caches them."""

    def __init__(
        self, layout: Layout, expected_rows: int, weights: Array, params: Params, passes: int
    ) -> None:
        warn_of_left_out(layout.where, layout.left_out)
        self.n_features, self.dtype, self.columns = layout.n_features, layout.dtype, layout.columns
        self.weighted = weights is not None
        fits = expected_rows * self.n_features * self.dtype.itemsize <= params.memory_bytes
        # Rows that are not cached go up to a GPU again in every pass.
        self.backend = backend_for(params, (expected_rows, self.n_features), passes if fits else 1)
        self._weights = weights
        if weights is not None and np.ndim(weights) > 0:
            self._weights = as_weights(weights, len(weights), self.backend)
        self.cache_bytes = params.memory_bytes if passes > 1 else 0
        self.cache: list[Block] | None = None

    @abstractmethod
    def read(self) -> Generator[NDArray[Any], None, None]:
        """Yield all rows, in non-empty arrays that nothing will write to."""

    def blocks(self) -> Generator[Block, None, None]:
        if self.cache is not None:
            yield from self.cache
            return
        kept: list[Block] = []
        offset = size = 0
        with closing(self.read()) as arrays:
            for rows in arrays:
                block = Block(rows, self._weights_for(offset, len(rows)), offset)
                offset, size = offset + len(rows), size + rows.nbytes
                if size <= self.cache_bytes:
                    kept.append(block)
                else:
                    kept, self.cache_bytes = [], 0
                yield block
        if np.ndim(self._weights) > 0:
            as_weights(self._weights, offset, self.backend)  # refuses weights that are left over
        if kept:
            self.cache = [self.backend.keep(block) for block in kept]

    def _weights_for(self, offset: int, n_rows: int) -> Array:
        if np.ndim(self._weights) == 0:
            return as_weights(self._weights, n_rows, self.backend)
        if offset + n_rows > len(self._weights):
            raise ValueError(
                f"sample_weight must have a weight per row; it has {len(self._weights)}, "
                f"and the data has at least {offset + n_rows} rows."
            )
        return self._weights[offset : offset + n_rows]
