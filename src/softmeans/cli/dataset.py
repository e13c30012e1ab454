"""From a table's name to an engine that the solver can fit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from softmeans.data import ArraySource, Source
from softmeans.data.table import table_source
from softmeans.engine import Engine
from softmeans.io.tables.base import Reading, Table, check_width
from softmeans.io.tables.loading import Numbers
from softmeans.io.tables.opening import open_table
from softmeans.params import Params
from softmeans.values import Result


@contextmanager
def opened(name: str, reading: Reading) -> Iterator[Table]:
    with ExitStack() as cleanup:
        table = open_table(name, reading, cleanup)
        check_width(len(table.columns), table.label)
        yield table


@contextmanager
def engine_for(numbers: Numbers, params: Params) -> Iterator[Engine]:
    """Yield an engine over the numbers, and free them afterwards."""
    table, spool = numbers.table, numbers.spool
    with ExitStack() as cleanup:
        cleanup.callback(numbers.close)
        if spool is not None and spool.in_memory:
            source: Source = ArraySource(spool.read(), table.locate)
        else:
            source = table_source(table, numbers.columns, spool, params.memory_bytes, cleanup)
        source.columns = tuple(numbers.names)
        yield Engine(source, numbers.weights, params)


def with_names(result: Result, numbers: Numbers) -> Result:
    return replace(result, columns=numbers.table.feature_names(numbers.columns))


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
