"""Each row's largest memberships, without an array of all of them."""

from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu.compiler import jit
from softmeans.engine import Engine
from softmeans.solver.predict import is_hard
from softmeans.streaming import on_host, piece_rows
from softmeans.values import NOISE, Block, Result, working_dtype

MOST_INSERTED = 128  # for a larger k, sorting a row is quicker than inserting its values

Top = tuple[NDArray[Any], NDArray[Any]]  # (n, k) clusters, and the memberships in them

compiled = cache(jit)


def top_memberships(result: Result, engine: Engine, k: int) -> Any:
    """Return a SciPy CSR array (N, C) of each row's k largest memberships."""
    parts = engine.total(partial(top_of_block, result, checked_k(k)))
    return as_sparse(parts, len(result.state.centers))


def as_sparse(parts: list[Top], n_clusters: int) -> Any:
    """Join what `largest` found in consecutive pieces, and empty the list to free them."""
    from scipy import sparse

    clusters, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    parts.clear()
    n, k = clusters.shape
    starts = np.arange(0, (n + 1) * k, k, dtype="i4" if (n + 1) * k < 2**31 else "i8")
    # Where the cluster is −1 the membership is 0, and that entry is then dropped.
    top = sparse.csr_array((values.ravel(), clusters.clip(0).ravel(), starts), (n, n_clusters))
    top.eliminate_zeros()
    top.sort_indices()
    return top


def checked_k(k: Any) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise ValueError(f"k must be an integer ≥ 1; got {k!r}.")
    return int(k)


def top_of_block(result: Result, k: int, backend: Backend, block: Block) -> list[Top]:
    """Return `largest` for consecutive pieces of a block."""
    if is_hard(result):
        clusters, values = only_label(on_host(result, "labels", backend, block))
        return [(clusters, values.astype(working_dtype(block.rows.dtype)))]
    step = piece_rows(result)
    pieces = (block.part(start, start + step) for start in range(0, max(len(block), 1), step))
    return [largest(on_host(result, "memberships", backend, p), k) for p in pieces]


def only_label(labels: NDArray[Any]) -> Top:
    """Return a hard model's largest membership, which is the only one above 0."""
    return labels[:, None], (labels != NOISE).astype(np.float32)[:, None]


def largest(memberships: NDArray[Any], k: int) -> Top:
    """Return each row's k largest memberships, or all if it has fewer, largest first.

    Of equal ones the lower cluster comes first, and a membership of 0 is in cluster −1.
    """
    shape = len(memberships), min(k, memberships.shape[1])
    if shape[1] <= MOST_INSERTED:
        clusters, values = np.full(shape, NOISE, np.int32), np.zeros(shape, memberships.dtype)
        compiled(_insert_largest)(memberships, clusters, values)
        return clusters, values
    clusters = np.argsort(-memberships, kind="stable")[:, :k].astype(np.int32)
    values = np.nan_to_num(np.take_along_axis(memberships, clusters, axis=1))
    return np.where(values > 0, clusters, np.int32(NOISE)), values


def two_largest(memberships: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the cluster of each row's largest membership, that membership, and the next."""
    clusters = np.empty(len(memberships), np.int32)
    first, second = np.empty((2, len(memberships)), memberships.dtype)
    compiled(_two_largest)(memberships, clusters, first, second)
    return clusters, first, second


def _insert_largest(memberships: Any, clusters: Any, values: Any) -> None:
    last = values.shape[1] - 1
    for i in range(len(memberships)):
        least = values[i, last]
        for cluster in range(memberships.shape[1]):
            value = memberships[i, cluster]
            if value > least:
                at = last
                while at > 0 and values[i, at - 1] < value:
                    values[i, at], clusters[i, at] = values[i, at - 1], clusters[i, at - 1]
                    at -= 1
                values[i, at], clusters[i, at] = value, cluster
                least = values[i, last]


def _two_largest(memberships: Any, clusters: Any, first: Any, second: Any) -> None:
    """With no branch, which among few clusters is several times as fast as inserting."""
    for i in range(len(memberships)):
        row, best = memberships[i], 0
        most = next_most = row.dtype.type(0)
        for cluster in range(len(row)):
            value = row[cluster]
            best = cluster if value > most else best
            next_most = max(next_most, min(most, value))
            most = max(most, value)
        clusters[i], first[i], second[i] = best, most, next_most
