"""Merge equal rows with a hash table."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu.compiler import jit


def merge_repeats(
    rows: NDArray[Any], weights: NDArray[Any] | None, most: int
) -> tuple[NDArray[Any], NDArray[np.float64]] | None:
    """Return the distinct rows in order of appearance and their weights; None if over `most`."""
    rows = np.ascontiguousarray(rows)
    word = next(size for size in (8, 4, 2, 1) if rows.shape[1] * rows.itemsize % size == 0)
    words = rows.view(f"u{word}")
    words.flags.writeable = False  # so that writable and read-only rows share one compilation
    most = min(most, len(rows))
    table = np.zeros(2 ** (2 * most).bit_length(), np.int32)
    firsts, totals = np.empty(most, np.int64), np.zeros(most)
    given = np.empty(0) if weights is None else weights.astype(np.float64)
    count = _compiled()(words, given, table, firsts, totals)
    return None if count > most else (rows[firsts[:count]], totals[:count].copy())


@cache
def _compiled() -> Callable[..., int]:
    return jit(_merge)


def _merge(words: Any, weights: Any, table: Any, firsts: Any, totals: Any) -> int:
    """`table` holds 1 + a distinct row's number, or 0; collisions take the next slot."""
    count, mask = 0, len(table) - 1
    for i in range(len(words)):
        code = np.uint64(0)
        for j in range(words.shape[1]):
            code = (code ^ (code >> np.uint64(29)) ^ words[i, j]) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64((code ^ (code << np.uint64(16))) >> np.uint64(44)) & mask
        while table[slot]:
            first, same = firsts[table[slot] - 1], True
            for j in range(words.shape[1]):
                same &= words[first, j] == words[i, j]
            if same:
                break
            slot = (slot + 1) & mask
        if not table[slot]:
            if count == len(firsts):
                return count + 1
            firsts[count] = i
            count += 1
            table[slot] = count
        totals[table[slot] - 1] += weights[i] if len(weights) else 1.0
    return count
