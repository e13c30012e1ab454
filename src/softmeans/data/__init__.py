"""Where blocks of rows come from."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from softmeans.data.array import ArraySource
from softmeans.data.base import Source
from softmeans.data.batch import Columns
from softmeans.data.iterable import IterableSource
from softmeans.data.mapped import MappedSource, mapping_of
from softmeans.data.store import StoreSource, is_store
from softmeans.params import Params

_ARRAY_MARKS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__", "nnz")


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask array or dataframe. Imports no Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "to_delayed")


def in_memory(data: Any) -> bool:
    """Whether `data` is an array, a memmap, a store, a frame or lists: not a path or a stream.

    So is whatever is none of these, which the checks of arrays then refuse.
    """
    if is_path(data) or is_dask(data):
        return False
    if any(hasattr(type(data), mark) for mark in _ARRAY_MARKS) or is_store(data):
        return True
    if isinstance(data, list | tuple):
        return not data or len(getattr(data[0], "shape", ())) != 2
    if hasattr(data, "to_batches") or hasattr(data, "collect_batches"):  # from pyarrow or polars
        return False
    return not isinstance(data, Iterable) or isinstance(
        data, dict | set | bytes | range | memoryview
    )


def open_source(data: Any, params: Params, columns: Columns, repeated: bool) -> Source:
    """Return the source for anything but a Dask collection. A `repeated` one is read many times."""
    if isinstance(data, np.ndarray):  # first, since a one-row predict counts microseconds
        return ArraySource(data) if mapping_of(data) is None else MappedSource(data)
    if is_path(data):
        from softmeans.data.table import open_path

        return open_path(data, columns, params.memory_bytes)
    if hasattr(type(data), "obs_names"):  # an AnnData
        data = data.X
    if is_store(data):
        return StoreSource(data, params.memory_bytes)
    return ArraySource(data) if in_memory(data) else IterableSource(data, columns, repeated)
