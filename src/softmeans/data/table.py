"""A CSV file or a workbook: parsed once, as on the command line, into a spool of numbers."""

import tempfile
import weakref
from collections.abc import Generator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from softmeans.data.array import FIT_PASSES
from softmeans.data.batch import Columns, Layout, warn_of_left_out
from softmeans.data.stream import StreamSource, block_rows
from softmeans.io.tables.base import Reading
from softmeans.io.tables.loading import Numbers, load_chosen, load_matching
from softmeans.io.tables.opening import open_table
from softmeans.params import Params
from softmeans.values import Array


class TableSource(StreamSource):
    def __init__(
        self, numbers: Numbers, weights: Array, params: Params, passes: int = FIT_PASSES
    ) -> None:
        self._numbers, table = numbers, numbers.table
        first = next(numbers.blocks())
        names = tuple(numbers.names) if table.named else None
        layout = Layout(table.label, first.shape[1], first.dtype, names)
        super().__init__(layout, numbers.n_rows, weights, params, passes)
        self.cache_bytes = 0  # the spool is the cache

    def read(self) -> Generator[NDArray[Any], None, None]:
        yield from self._numbers.blocks(block_rows(self.n_features, self.dtype))

    def locate(self, row: int) -> str:
        return self._numbers.table.locate(row)


def open_table_source(
    path: Path, weights: Array, params: Params, passes: int, wanted: Columns
) -> TableSource:
    scratch = tempfile.TemporaryDirectory(prefix="softmeans-", ignore_cleanup_errors=True)
    folder = Path(scratch.name)
    try:
        table = open_table(str(path.absolute()), Reading(), folder)
        if wanted:
            numbers = load_matching(table, folder, wanted, len(wanted))
        else:
            numbers = load_chosen(table, folder)
            warn_of_left_out(table.label, tuple(numbers.left_out))
        source = TableSource(numbers, weights, params, passes)
    except BaseException:
        scratch.cleanup()
        raise
    weakref.finalize(source, scratch.cleanup)
    weakref.finalize(source, numbers.close)
    return source
