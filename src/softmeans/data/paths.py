"""A file, or a folder of files, named by its path."""

import errno
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data.ahead import read_ahead
from softmeans.data.base import Source
from softmeans.data.batch import Columns
from softmeans.data.mapped import MappedSource
from softmeans.data.shards import NpyShard, Shard
from softmeans.data.stream import StreamSource
from softmeans.io.atomic import StrPath
from softmeans.io.npy import map_npy
from softmeans.io.tables.roles import reason_to_leave_out
from softmeans.params import Params
from softmeans.values import Array

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq", "")  # Hive and Athena give their files none
JUDGED_ROWS = 50_000  # in telling identifiers from measures


def open_path(
    name: StrPath, weights: Array, params: Params, passes: int, wanted: Columns
) -> Source:
    path = Path(name).expanduser()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(name))
    if path.is_file() and path.suffix.lower() not in (".npy", *PARQUET_SUFFIXES):
        from softmeans.data.table import open_table_source

        return open_table_source(path, weights, params, passes, wanted)
    files = data_files(path) if path.is_dir() else [path]
    shards = [shard for file in files if (shard := _shard(file, wanted)).n_rows]
    if not shards:
        raise ValueError(f"{path} has no rows.")
    if len(shards) == 1 and isinstance(shards[0], NpyShard) and shards[0].is_whole:
        watch = shards[0].watch
        return MappedSource(map_npy(watch.path), weights, params, passes, watch)
    for shard in shards:
        shards[0].layout.check(shard.layout)
    if wanted is None and (labels := _label_columns(shards)):
        first = shards[0].layout
        shards = _narrowed(shards, [name for name in first.columns or () if name not in labels])
        shards[0].layout = replace(shards[0].layout, left_out=(*labels, *first.left_out))
    return ShardedSource(shards, weights, params, passes)


class ShardedSource(StreamSource):
    """Files one after another, each block read while the one before it is computed."""

    def __init__(self, shards: list[Shard], weights: Array, params: Params, passes: int) -> None:
        first = shards[0].layout
        dtype = np.result_type(*{shard.layout.dtype for shard in shards})
        self._shards, self._layout = shards, replace(first, dtype=dtype)
        self._starts = np.cumsum([0, *(shard.n_rows for shard in shards)])
        n_rows = int(self._starts[-1])
        super().__init__(self._layout, n_rows, weights, params, passes)
        if n_rows * self.n_features * dtype.itemsize > self.cache_bytes:
            self.cache_bytes = 0

    def read(self) -> Generator[NDArray[Any], None, None]:
        return read_ahead(self._read())

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        if self.cache is not None or len(indices) == 0:
            return super().take(indices)
        groups = np.split(indices, np.searchsorted(indices, self._starts[1:-1]))
        parts = zip(self._shards, groups, self._starts, strict=False)
        return np.concatenate([s.take(self._layout, own - at) for s, own, at in parts if len(own)])

    def locate(self, row: int) -> str:
        index = np.searchsorted(self._starts, row, "right") - 1
        return f"{self._shards[index].watch.name}, row {row - self._starts[index]}"

    def _read(self) -> Generator[NDArray[Any], None, None]:
        for shard in self._shards:
            yield from shard.read(self._layout)


def _label_columns(shards: list[Shard]) -> list[str]:
    """Return the numeric columns that are row counters, identifiers or dates, as the CLI does."""
    layout = shards[0].layout
    if layout.columns is None or layout.n_features == 1:
        return []

    def judge(names: Sequence[str], rows: NDArray[Any]) -> list[str]:
        first = [name == (layout.columns or names)[0] for name in names]
        found = zip(names, rows.T, first, strict=True)
        return [name for name, row, at in found if reason_to_leave_out(name, row.astype(float), at)]

    with closing(shards[0].read(layout)) as arrays:
        suspects = judge(layout.columns, next(arrays)[:JUDGED_ROWS])
    if not suspects:
        return []
    # The first rows of a sorted table can mislead, so the suspects are sampled from end to end.
    source = ShardedSource(_narrowed(shards, suspects), None, Params(backend="cpu"), 1)
    n_rows = sum(shard.n_rows for shard in shards)
    labels = judge(suspects, source.take(np.arange(0, n_rows, -(-n_rows // JUDGED_ROWS))))
    return labels if len(labels) < layout.n_features else []


def _narrowed(shards: list[Shard], names: list[str]) -> list[Shard]:
    return [_shard(Path(shard.watch.name), names) for shard in shards]


def _shard(path: Path, wanted: Columns) -> Shard:
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file, so it cannot be read more than once.")
    if path.suffix.lower() == ".npy":
        return NpyShard(path, [column for column in wanted or () if isinstance(column, int)])
    from softmeans.data.parquet import ParquetShard

    return ParquetShard(path, wanted)


def data_files(folder: Path) -> list[Path]:
    files = [f for f in _walk(folder) if f.suffix.lower() in (".npy", *PARQUET_SUFFIXES)]
    if not files:
        raise ValueError(f"The folder {folder} holds no Parquet or .npy files.")
    if len({file.suffix.lower() == ".npy" for file in files}) > 1:
        raise ValueError(f"The folder {folder} mixes .npy files with others. Keep one kind in it.")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Yield files with part-2 before part-10, but no hidden files or markers like _SUCCESS."""
    for entry in sorted(folder.iterdir(), key=_natural_order):
        if entry.name.startswith((".", "_")) and "=" not in entry.name:
            continue
        if entry.is_dir():
            yield from _walk(entry)
        else:
            yield entry


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name
