"""Merge equal rows with a hash table."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Value, Variable

MIXER = 0x9E3779B97F4A7C15 - 2**64  # odd, so that different words get different codes


class _Arguments(NamedTuple):
    words: Any  # the rows' bits
    weights: Any  # or none
    table: Any  # 1 + a distinct row's number, or 0; collisions take the next slot
    codes: Any  # these four have an entry for each distinct row, after a spare one
    firsts: Any
    counts: Any
    totals: Any  # of the weights


def merge_repeats(
    rows: NDArray[Any], weights: NDArray[Any] | None, most: int
) -> tuple[NDArray[Any], NDArray[np.float64]] | None:
    """Return the distinct rows in order of appearance and their weights; None if over `most`."""
    rows = np.ascontiguousarray(rows)
    word = next(f"u{size}" for size in (8, 4, 2, 1) if rows.shape[1] * rows.itemsize % size == 0)
    most = min(most, len(rows))
    table = np.zeros(2 ** (2 * most).bit_length(), np.int32)
    (codes, firsts, counts), totals = np.zeros((3, most + 1), np.int64), np.zeros(most + 1)
    each = np.empty(0) if weights is None else np.ascontiguousarray(weights, np.float64)
    words = rows.view(word)
    if _kernel_for(word, words.shape[1] == 1)((words, each, table, codes, firsts, counts, totals)):
        return None
    found = slice(1, 1 + np.count_nonzero(counts))
    return rows[firsts[found]], (counts if weights is None else totals)[found].astype(np.float64)


@cache
def _kernel_for(word: str, one_word: bool) -> Kernel:
    kinds = _Arguments(given(word, 2), given("f8"), *map(written, ("i4", "i8", "i8", "i8", "f8")))
    return compile_kernel(("repeats", word, one_word), "f8", kinds, partial(_emit, one_word))


def _emit(one_word: bool, e: Emitter, arguments: _Arguments) -> Value:
    """Return whether there was no room for all distinct rows."""
    words, weights, table, codes, firsts, counts, totals = (array.data for array in arguments)
    (n_rows, width), room = arguments.words.shape, arguments.codes.shape[0]
    width = e.index(1) if one_word else width  # the optimiser then drops the loops over words
    mask, i, count = arguments.table.shape[0] - 1, Variable(e.index(0)), Variable(e.index(0))

    with e.repeat(lambda: (i.value < n_rows) & (count.value < room)):
        row = words + i.value * width
        code = Variable(row[0].to(np.int64) * MIXER)
        with e.loop(width, start=1) as j:
            code.value = (code.value ^ (code.value >> 29) ^ row[j].to(np.int64)) * MIXER
        slot = Variable(((code.value ^ (code.value << 16)) >> 44) & mask)

        def holds_another_row() -> Value:
            k = table[slot.value].to(np.int64)
            same = Variable(codes[k].equals(code.value))
            with e.loop(width, start=1) as j:  # if these and the code agree, so does word 0
                same.value &= words[firsts[k] * width + j].equals(row[j])
            return ~same.value & (k > 0)

        with e.repeat(holds_another_row):
            slot.value = (slot.value + 1) & mask
        k = Variable(table[slot.value].to(np.int64))
        with e.when(k.value.equals(0)):
            count.value += 1
            k.value = e.minimum(count.value, room - 1)
            table[slot.value] = k.value.to(np.int32)
            codes[k.value], firsts[k.value] = code.value, i.value
        counts[k.value] += 1
        with e.when(arguments.weights.shape[0] > 0):
            totals[k.value] += weights[i.value]
        i.value += 1
    return count.value.equals(room)
