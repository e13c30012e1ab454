"""Rows together with the cells that a model does not cluster: names, texts and categories."""

import os
import re
import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from softmeans.data import in_memory, is_path
from softmeans.data.batch import has_named_columns
from softmeans.data.frames import with_odd_columns_as_text
from softmeans.encoding import number_columns
from softmeans.engine import Engine
from softmeans.io.tables.base import Reading
from softmeans.io.tables.categories import Batches, Beside, other_cells, without_views
from softmeans.io.tables.opening import open_table
from softmeans.io.tables.selection import Finder
from softmeans.streaming import engine_for
from softmeans.values import Result

FEWEST_DIMENSIONS = 16
FEWEST_NUMBERED = 128  # fewer columns with names like t1, t2, … may be hours or doses

Cells = Iterable[tuple[slice, pa.RecordBatch]]  # each batch after its place in a piece


@dataclass(frozen=True)
class Records:
    engine: Engine
    embedded: bool  # the model's columns are an embedding's, and explain nothing
    read_others: Callable[[], Batches] | None = None

    @contextmanager
    def cells(self) -> Iterator[Callable[[int], Cells]]:
        """Yield a function that gives the cells of the next n rows, which must all be read."""
        with ExitStack() as cleanup:
            batches: Iterator[pa.RecordBatch] = iter(())
            if self.read_others is not None:
                batches = map(_plain, cleanup.enter_context(closing(self.read_others())))
            first = next(batches, None)
            if first is None or not first.num_columns:
                yield lambda count: ()
            else:
                yield Beside(chain([first], batches), "The table").next_rows

    def cells_at(self, numbers: Iterable[int]) -> dict[int, dict[str, Any]]:
        """Return the cells of these rows, by number; nothing if there are no other columns."""
        wanted, found = sorted(numbers), dict[int, dict[str, Any]]()
        with self.cells() as cells_of:
            for place, batch in cells_of(max(wanted, default=-1) + 1):
                inside = wanted[bisect_left(wanted, place.start) : bisect_left(wanted, place.stop)]
                found |= {n: batch.slice(n - place.start, 1).to_pylist()[0] for n in inside}
        return found


def records_of(result: Result, data: Any, repeated: bool = False) -> Records:
    """Files and frames have other cells. Arrays, streams of batches and Dask collections do not."""
    if isinstance(data, Records):
        return data
    if repeated and isinstance(data, Iterator):
        raise ValueError(
            "X is read several times, and a generator only once. Pass a list, a file or an object "
            "whose __iter__ starts again."
        )
    data = with_odd_columns_as_text(data) if in_memory(data) else data
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*: leaving out ")  # they are the other cells
        engine = engine_for(result, data)
    used = number_columns(result)[0] or engine.columns
    embedded = is_embedding(result, engine)
    if is_path(data):
        return Records(engine, embedded, partial(_others_in_file, os.path.expanduser(data), used))
    if in_memory(data) and has_named_columns(data):
        return Records(engine, embedded, partial(_others_in_frame, data, used or ()))
    return Records(engine, embedded)


def with_names_of(result: Result, engine: Engine) -> Result:
    """Let a model that was fitted to an array borrow the names of a table's columns."""
    names = engine.columns or ()
    if result.columns or len(names) != engine.n_features or all(name.isdigit() for name in names):
        return result
    return replace(result, columns=tuple(names))


def is_embedding(result: Result, engine: Engine) -> bool:
    """Whether the columns are many, and nameless or only numbered. Ask before borrowing names."""
    stems = {re.sub(r"\d+$", "", name) for name in result.columns or engine.columns or ()}
    fewest = FEWEST_NUMBERED if result.columns else FEWEST_DIMENSIONS
    is_series = result.state.geometry.name == "correlation" and bool(result.columns)
    return len(stems) <= 1 and engine.n_features >= fewest and not is_series


def _others_in_file(path: str, used: tuple[str, ...] | None) -> Batches:
    with ExitStack() as cleanup:
        table = open_table(os.path.abspath(path), Reading(), cleanup)
        finder = Finder(table)
        columns = [column for name in used or () for column in finder.find(name)]
        numbers = [column for column in table.columns if column.holds == "numbers"]
        lists = [column for column in table.columns if column.group]
        yield from other_cells(table, columns or lists or numbers)


def _others_in_frame(frame: Any, used: tuple[str, ...]) -> Batches:
    table = pa.table(frame)
    # pandas' index comes last in Arrow, but it is what names the rows.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = sorted(set(table.column_names) - set(used), key=table.column_names.index)
    names.sort(key=lambda name: name not in index)
    yield from table.select(names).to_batches()


def _plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Keep the columns that can be shown as text."""

    def is_plain(kind: Any) -> bool:
        is_bytes = "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
        return not (pa.types.is_nested(kind) or is_bytes)

    batch = batch.select([i for i, kind in enumerate(batch.schema.types) if is_plain(kind)])
    names = [name.replace("__index_level_0__", "index") for name in batch.schema.names]
    return pa.RecordBatch.from_arrays(list(map(without_views, batch.columns)), names)
