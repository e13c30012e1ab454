"""Add weighted sparse rows to float64 sums.

Threads divide the centres, and each goes through all rows in order. So there is one copy of the
sums, and their bits do not depend on the number of threads.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu import threads
from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Value
from softmeans.backends.cpu.sparse.centers import compiled
from softmeans.backends.csr import Csr
from softmeans.values import Floats

LINE = 8  # float64 sums in a cache line, which no two threads share


def add_labelled(
    rows: Csr, factors: Floats, weights: Floats, labels: NDArray[np.int32], sums: Floats,
    n_threads: int,
) -> None:  # fmt: skip
    """Add each row to its own centre's line of (C, D) sums."""
    arrays = (array.view() for array in (rows.data, rows.indices, rows.indptr))
    arguments = (*map(_read_only, arrays), factors * weights, labels, sums)
    _by_ranges(
        lambda low, high: compiled(_add_labelled)(*arguments, low, high), len(sums), n_threads
    )


def add_weighted(
    rows: Csr, factors: Floats, weights: NDArray[Any], sums: Floats, n_threads: int
) -> None:
    """Add rows with (n, padded C) weights to (D + 1, padded C) sums, whose last line is masses."""
    kernel = _kernel_for(rows.dtype.name, rows.indices.dtype.name, weights.dtype.name)

    def add(low: int, high: int) -> None:
        lines = np.array([low, high])
        kernel((rows.data, rows.indices, rows.indptr, factors, weights, lines, sums))

    _by_ranges(add, sums.shape[1] // LINE, n_threads)


def _by_ranges(add: Callable[[int, int], None], count: int, n_threads: int) -> None:
    n_threads = min(n_threads, count)
    waiting = iter(list(pairwise(k * count // n_threads for k in range(n_threads + 1))))

    def work() -> None:
        for low, high in waiting:
            add(low, high)

    threads.share(work, n_threads)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False  # so that there is one compilation
    return array


def _add_labelled(
    data: Any, indices: Any, indptr: Any, scales: Any, labels: Any, sums: Any, low: int, high: int
) -> None:
    for i, label in enumerate(labels):
        if low <= label < high:
            line, scale = sums[label], scales[i]
            for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                line[np.uint64(indices[at])] += scale * data[at]


class _Arguments(NamedTuple):
    data: Any
    indices: Any
    indptr: Any
    factors: Any
    weights: Any
    lines: Any  # the first and the end of this thread's range of centres, in LINEs
    sums: Any


@cache
def _kernel_for(stored: str, index_dtype: str, dtype: str) -> Kernel:
    kinds = _Arguments(
        *(given(stored), given(index_dtype), given("i8"), given("f8"), given(dtype, 2)),
        *(given("i8"), written("f8", 2)),
    )
    return compile_kernel(("sparse_sums", stored, index_dtype, dtype), "f8", kinds, _emit)


def _emit(e: Emitter, a: _Arguments) -> Value:
    (height, width), low, high = a.sums.shape, a.lines.data[0], a.lines.data[1]
    with e.loop(a.factors.shape[0]) as i:
        for first, size in e.in_groups(high - low, e.group):
            places = [(low + first + k) * LINE for k in range(size)]
            weights = [a.weights.data[i * width + c, LINE].to(np.float64) for c in places]
            for c, weight in zip(places, weights, strict=True):
                a.sums.data[(height - 1) * width + c, LINE] += weight
            factor = a.factors.data[i]
            with e.loop(a.indptr.data[i + 1], start=a.indptr.data[i]) as at:
                line = a.sums.data + a.indices.data[at].to(np.int64) * width
                value = a.data.data[at].to(np.float64) * factor
                for c, weight in zip(places, weights, strict=True):
                    line[c] = e.fma(weight, value, line[c, LINE])
    return e.index(0) > 0
