"""A Parquet file as one shard of a data set."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data.arrow import choose_features, to_rows
from softmeans.data.batch import Columns, Layout
from softmeans.data.stream import block_rows
from softmeans.data.watch import Watch
from softmeans.io.parquet import describe, read_batches


class ParquetShard:
    def __init__(self, path: Path, wanted: Columns) -> None:
        self.watch = Watch(path)
        schema, group_rows = describe(path)
        self._starts = np.cumsum([0, *group_rows])
        self.n_rows = int(self._starts[-1])
        if self.n_rows == 0:
            return
        features = self._features = choose_features(schema, str(path), wanted)
        width = len(features.names)
        if features.is_list:
            with closing(read_batches(path, features.names, 1)) as batches:
                width = to_rows(next(batches), features, str(path)).shape[1]
        self.layout = Layout(str(path), width, features.dtype, features.columns, features.left_out)

    def read(self, common: Layout, group: int | None = None) -> Generator[NDArray[Any], None, None]:
        names = common.columns or self._features.names
        features = replace(self._features, names=names, width=common.n_features, dtype=common.dtype)
        row, name = int(self._starts[group or 0]), self.watch.name
        groups = None if group is None else [group]
        size = block_rows(common.n_features, common.dtype)
        self.watch.check()
        try:
            for batch in filter(len, read_batches(self.watch.path, names, size, groups)):
                self.watch.check()
                rows = to_rows(batch, features, name, row)
                yield rows
                row += len(rows)
        except (ValueError, OSError):
            self.watch.check()  # a change is the cause of whatever damage was seen
            raise
        if row != self._starts[-1 if group is None else group + 1]:
            raise ValueError(f"{name} is damaged: it ends early, at row {row}. Write it again.")

    def take(self, common: Layout, indices: NDArray[np.int64]) -> NDArray[Any]:
        found = []
        for group in np.unique(np.searchsorted(self._starts, indices, "right") - 1):
            offset = self._starts[group]
            for rows in self.read(common, int(group)):
                first, last = np.searchsorted(indices, [offset, offset + len(rows)])
                found.append(rows[indices[first:last] - offset])
                offset += len(rows)
        return np.concatenate(found)
