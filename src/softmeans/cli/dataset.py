"""From a table's name to an engine that the solver can fit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from softmeans.data import ArraySource, Source
from softmeans.data.table import table_source
from softmeans.encoding import Encoding, log_unit
from softmeans.engine import Engine
from softmeans.io.tables.base import Column, Reading, Table, check_width
from softmeans.io.tables.categories import find_levels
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
def engine_for(numbers: Numbers, params: Params, sweeps: int | None = None) -> Iterator[Engine]:
    """Yield an engine over the numbers, and free them afterwards."""
    table, spool = numbers.table, numbers.spool
    with ExitStack() as cleanup:
        cleanup.callback(numbers.close)
        if spool is not None and spool.in_memory:
            source: Source = ArraySource(spool.read(), table.locate)
        else:
            source = table_source(table, numbers.columns, spool, params.memory_bytes, cleanup)
        source.columns = tuple(numbers.names)
        yield Engine(source, numbers.weights, params, sweeps)


def with_names(result: Result, numbers: Numbers, encoding: Encoding | None) -> Result:
    return replace(result, columns=numbers.table.feature_names(numbers.columns), encoding=encoding)


def encoding_for(
    numbers: Numbers, params: Params, log: bool, categories: list[Column]
) -> Encoding | None:
    if not (log or categories):
        return None
    units = tuple(map(log_unit, numbers.sample.T)) if log else None
    if units and not params.geometry.shift_invariant:  # it compares a row's values with each other
        units = (min(units),) * len(units)
    return Encoding(units, find_levels(numbers.table, categories))


def with_zscores(params: Params, numbers: Numbers, n_scaled: int) -> Params:
    """Scale the first columns by their standard deviations, under the rows' weights.

    The rest mark categories, and keep a scale of 1 as constant columns do. So two categories lie
    as far apart as two rows do, on average, in a scaled column.
    """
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
    scales[n_scaled:] = 1
    return replace(params, column_scales=tuple(scales.tolist()))
