"""From a table's name to a source that the solver can fit."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from softmeans.data import Source, as_source
from softmeans.data.paths import PARQUET_SUFFIXES, data_files
from softmeans.data.table import TableSource
from softmeans.io.tables.base import Reading, Table
from softmeans.io.tables.binary import NpyTable, ParquetTable
from softmeans.io.tables.loading import Numbers
from softmeans.io.tables.opening import STANDARD_INPUT, open_table
from softmeans.io.tables.spool import Spool
from softmeans.params import Params
from softmeans.values import Result


@contextmanager
def opened(name: str, reading: Reading) -> Iterator[tuple[Table, Path]]:
    """Yield a table and a scratch folder that lasts as long as it does."""
    files = data_files(Path(name)) if name != STANDARD_INPUT and Path(name).is_dir() else None
    with tempfile.TemporaryDirectory(prefix="softmeans-", ignore_cleanup_errors=True) as scratch:
        yield open_table(name, reading, Path(scratch), files), Path(scratch)


def to_source(numbers: Numbers, params: Params, scratch: Path) -> Source:
    if numbers.spool is None:
        if (source := _from_file(numbers, params)) is not None:
            return source
        spool = Spool(scratch)
        for rows in numbers.blocks():
            spool.append(rows)
        numbers.spool = spool
    if not numbers.spool.in_memory:
        return TableSource(numbers, numbers.weights, params)
    source = as_source(numbers.spool.read(), numbers.weights, params)
    source.columns = tuple(numbers.names)
    source.locate = numbers.table.locate  # type: ignore[method-assign]
    return source


def with_names(result: Result, numbers: Numbers) -> Result:
    """Record the columns' names, unless they are only the positions in an array."""
    table = numbers.table
    whole_array = not table.named and numbers.columns == table.columns
    nameless = whole_array or numbers.columns == [c for c in table.columns if c.group]
    return replace(result, columns=None if nameless else tuple(numbers.names))


def with_zscores(params: Params, numbers: Numbers) -> Params:
    """Scale by each column's standard deviation, under the rows' weights; 1 if it is constant."""
    # Sums about a typical value, in units of a typical deviation, neither cancel nor overflow.
    sample = np.ma.masked_invalid(numbers.sample)
    origin = np.ma.median(sample, axis=0).filled(0)
    unit = np.ma.abs(sample - origin).max(axis=0).filled(0)
    unit[unit == 0] = 1
    mass, first, second = np.zeros((3, len(origin)))
    low, high, start = np.full(len(origin), np.inf), np.full(len(origin), -np.inf), 0
    for rows in numbers.blocks():
        weights = np.ones(len(rows))
        if numbers.weights is not None:
            weights = numbers.weights[start : start + len(rows)]
        start += len(rows)
        by_column = np.ascontiguousarray(((rows - origin) / unit)[weights > 0].T)
        weights = weights[weights > 0]
        low = np.fmin(low, np.fmin.reduce(by_column, axis=1, initial=np.inf))
        high = np.fmax(high, np.fmax.reduce(by_column, axis=1, initial=-np.inf))
        absent = np.isnan(by_column)
        by_column[absent] = 0
        mass += ~absent @ weights
        first += by_column @ weights
        second += by_column**2 @ weights
    mass[mass == 0] = 1
    deviations = np.sqrt(np.maximum(second / mass - (first / mass) ** 2, 0)) * unit
    scales = np.where((high > low) & (deviations > 0), deviations, 1.0)
    return replace(params, column_scales=tuple(scales.tolist()))


def _from_file(numbers: Numbers, params: Params) -> Source | None:
    """Return a source that reads the user's own file, if that holds the numbers as they are."""
    table, path = numbers.table, numbers.table.path.absolute()
    if table.reading.missing_numbers:
        return None
    if isinstance(table, NpyTable) and (path.is_dir() or path.suffix.lower() == ".npy"):
        positions = [column.position for column in numbers.columns]
        every = numbers.columns == table.columns
        return as_source(path, numbers.weights, params, columns=None if every else positions)
    if isinstance(table, ParquetTable) and (path.is_dir() or path.suffix in PARQUET_SUFFIXES):
        fields = table.stored_fields(numbers.columns)
        if fields is not None:
            with warnings.catch_warnings(action="ignore"):  # the summary names what is left out
                return as_source(path, numbers.weights, params, columns=fields or None)
    return None
