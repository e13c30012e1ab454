"""Raw rows for a model that clusters logarithms or categories, from any kind of data."""

import os
import warnings
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from softmeans.backends import from_device
from softmeans.data import in_memory, is_dask, is_path, mapping_of
from softmeans.data.batch import has_named_columns
from softmeans.data.sparse import is_sparse
from softmeans.data.store import is_store
from softmeans.encoding import number_columns
from softmeans.values import Floats, Result

BATCH_VALUES = 1 << 20


def encoded(result: Result, data: Any) -> Any:
    """Return data that holds the model's own columns, and is as lazy as `data` was."""
    if result.encoding is None:
        return data
    encode, width = partial(_encode_batch, result), result.state.centers.shape[1]
    if is_path(data):
        return _encode_file(result, os.path.expanduser(data))
    if is_dask(data):
        if hasattr(data, "columns"):
            return data.map_partitions(encode, meta=np.empty((0, width)))
        whole_rows = data.rechunk({1: -1})
        chunks = whole_rows.chunks[0], (width,)
        return whole_rows.map_blocks(encode, chunks=chunks, meta=np.empty((0, width)))
    if is_store(data) or (isinstance(data, np.ndarray) and mapping_of(data) is not None):
        return _Batches(lambda: map(encode, _slices(data, width)))
    if is_sparse(data):
        return _Batches(lambda: map(encode, _slices(data.tocsr(), width)))
    if in_memory(data):
        return encode(data)
    if isinstance(data, Iterator):
        return map(encode, data)
    read = getattr(data, "to_batches", None) or getattr(data, "collect_batches", lambda: data)
    return _Batches(lambda: map(encode, read()))


def _slices(data: Any, width: int) -> Iterator[Any]:
    step = max(1, BATCH_VALUES // width)
    return (data[start : start + step] for start in range(0, data.shape[0], step))


class _Batches:
    """Batches that can be read again."""

    def __init__(self, read: Any) -> None:
        self._read = read

    def __iter__(self) -> Iterator[Floats]:
        return iter(self._read())


def _encode_file(result: Result, path: str) -> _Batches:
    from softmeans.io.tables.base import Reading
    from softmeans.io.tables.categories import encode_numbers
    from softmeans.io.tables.loading import load_matching
    from softmeans.io.tables.opening import open_table

    assert result.encoding is not None
    with ExitStack() as cleanup:
        table = open_table(os.path.abspath(path), Reading(), cleanup)
        numbers = load_matching(table, *number_columns(result))
        earlier = len(table.notes)
        numbers = encode_numbers(numbers, result.encoding)
    for note in table.notes[earlier:]:
        warnings.warn(note, stacklevel=2)
    batches = _Batches(numbers.blocks)
    weakref.finalize(batches, numbers.close)
    return batches


def _encode_batch(result: Result, batch: Any) -> Floats:
    """A frame's columns are found by name. An array has the numbers first, then the categories."""
    import pyarrow as pa

    from softmeans.data.frames import read_frame, with_odd_columns_as_text
    from softmeans.io.tables.categories import level_codes, unknown_levels

    assert result.encoding is not None
    (names, count), categories = number_columns(result), result.encoding.categories
    if is_sparse(batch):
        batch = batch.toarray()
    if not len(batch):
        return np.empty((0, result.state.centers.shape[1]))
    if has_named_columns(batch):
        batch = with_odd_columns_as_text(batch)
        numbers, table = read_frame(batch, "X", names)[0], pa.table(batch)
        if absent := [name for name in categories if name not in table.column_names]:
            raise ValueError(f"X lacks the model's categories: {absent}.")
        cells = [table[name] for name in categories]
    else:
        rows = np.asarray(from_device(batch))
        if rows.ndim != 2 or rows.shape[1] != count + len(categories):
            raise ValueError(
                f"X has shape {rows.shape}, but the model is expecting {count} columns of numbers"
                + (f", then {list(categories)}." if categories else ".")
            )
        numbers = rows[:, :count]
        cells = [pa.array(column.tolist(), from_pandas=True) for column in rows[:, count:].T]
    if numbers.shape[1] != count:
        raise ValueError(f"X has {numbers.shape[1]} features, but the model is expecting {count}.")
    unknown = {name: Counter[str]() for name in categories}
    codes = list(map(level_codes, cells, categories.values(), unknown.values()))
    for note in unknown_levels(unknown):
        warnings.warn(note, stacklevel=2)
    return result.encoding.encode(numbers, codes)
