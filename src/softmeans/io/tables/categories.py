"""Columns of categories, and the other cells that stand beside a table's numbers."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.encoding import Encoding
from softmeans.io.tables.arrays import to_numpy
from softmeans.io.tables.base import Column, Table, quoted
from softmeans.io.tables.cells import SPACES
from softmeans.io.tables.loading import Numbers
from softmeans.io.tables.selection import Finder
from softmeans.io.tables.spool import Spool
from softmeans.words import listed

Batches = Generator[pa.RecordBatch, None, None]

MOST_LEVELS = 200
# Fewer than among numbers, since "none" and "unknown" are categories like any other.
_GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}


class Beside:
    """Hands out the cells of consecutive rows, wherever their batches happen to end."""

    def __init__(self, batches: Iterable[pa.RecordBatch], label: str) -> None:
        self._batches, self._label = filter(len, batches), label
        self._rest: Any = ()

    def next_rows(self, count: int) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """Yield the next `count` rows in batches, each after its place among them."""
        start = 0
        while start < count:
            self._rest = self._rest if len(self._rest) else next(self._batches, None)
            if self._rest is None:
                raise self._changed()
            batch, self._rest = self._rest[: count - start], self._rest[count - start :]
            yield slice(start, start + len(batch)), batch
            start += len(batch)

    def check_end(self) -> None:
        if len(self._rest) or next(self._batches, None) is not None:
            raise self._changed()

    def _changed(self) -> ValueError:
        return ValueError(f"{self._label} changed while it was being read. Try again.")


def other_cells(table: Table, used: Iterable[Column]) -> Batches:
    """Yield the table's columns apart from those in use; nothing at all if there are no others."""
    names = {column.group or column.name for column in used}
    if any((column.group or column.name) not in names for column in table.columns):
        with closing(table.originals(typed=False)) as batches:
            for batch in batches:
                yield batch.select([name for name in batch.schema.names if name not in names])


def spellings(cells: Any) -> tuple[list[str | None], NDArray[Any]]:
    """Return the distinct cells as levels, with None for a gap, and each cell's index among them.

    A level is spelled alike whether its file holds text, numbers or booleans.
    """
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    coded = without_views(cells).cast(pa.large_string()).dictionary_encode(null_encoding="encode")
    return [_level(text or "") for text in coded.dictionary.to_pylist()], to_numpy(coded.indices)


def without_views(cells: pa.Array) -> pa.Array:
    """Arrow can pick no rows from the string views that polars hands over, so copy them."""
    if pa.types.is_dictionary(cells.type):
        return without_views(cells.dictionary).take(cells.indices)
    return cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells


def _level(text: str) -> str | None:
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", text.strip(SPACES))
    if text.lower() in _GAPS:
        return None
    return text.lower() if text.lower() in ("true", "false") else text


def find_levels(table: Table, columns: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    """Return each column's levels, in alphabetical order."""
    found: dict[str, set[Any]] = {column.name: set() for column in columns}
    for column in (column for column in columns if column.group):
        raise ValueError(f"--categorical: {quoted(column.group or '')} holds lists.")
    for batch in table.originals(typed=False) if columns else ():
        for name, levels in found.items():
            levels.update(set(spellings(batch[name])[0]) - {None, *table.reading.na})
            if len(levels) > MOST_LEVELS:
                raise ValueError(
                    f"{table.label}, column {quoted(name)} has more than {MOST_LEVELS} different "
                    "values, which is too many for categories. Leave it out of --categorical."
                )
    for name in (name for name, levels in found.items() if not levels):
        raise ValueError(f"{table.label}, column {quoted(name)} has no values.")
    return {name: tuple(sorted(levels)) for name, levels in found.items()}


def level_codes(cells: Any, levels: Sequence[str], unknown: Counter[str]) -> NDArray[Any]:
    """Return each cell's index among the levels, or −1. Count the cells of any other level."""
    spelled, indices = spellings(cells)
    for level, count in zip(spelled, np.bincount(indices).tolist(), strict=True):
        if level is not None and level not in levels and len(unknown) < MOST_LEVELS:
            unknown[level] += count
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places.get(level or "", -1) for level in spelled], np.intp)[indices]


def unknown_levels(unknown: dict[str, Counter[str]]) -> list[str]:
    """Return a note on each column that held levels which the model lacks."""
    return [
        f"The model has no {name} of {listed([quoted(level) for level in counts], 5)}, so "
        f"{counts.total():,} of its cells counted as missing."
        for name, counts in unknown.items()
        if counts
    ]


def encode_numbers(numbers: Numbers, encoding: Encoding) -> Numbers:
    """Return the columns that a model with this encoding clusters, and free the raw ones."""
    table, finder = numbers.table, Finder(numbers.table)
    sources = {name: finder.find(name) for name in encoding.categories}
    if absent := [name for name, found in sources.items() if len(found) != 1]:
        raise ValueError(f"{table.label} lacks the model's categories: {listed(absent)}.")
    names = [found[0].name for found in sources.values()]
    unknown = {name: Counter[str]() for name in names}
    columns = numbers.columns + [Column(name, -1) for name in encoding.indicators]
    spool, counts, sample = Spool(), np.zeros(len(columns), np.int64), []
    stride = -(-numbers.n_rows // len(numbers.sample))
    with closing(numbers), closing(table.originals(typed=False)) as batches:
        beside = Beside(batches, table.label)
        for raw in numbers.blocks(max(1, (1 << 20) // len(columns))):
            parts: Iterable[Any] = beside.next_rows(len(raw)) if names else [(slice(None), None)]
            for place, batch in parts:
                pairs = zip(names, encoding.categories.values(), strict=True)
                codes = [level_codes(batch[name], levels, unknown[name]) for name, levels in pairs]
                rows = encoding.encode(raw[place], codes)
                counts += (rows == rows).sum(axis=0)
                sample.append(rows[-spool.n_rows % stride :: stride].copy())
                spool.append(rows)
    for found in unknown.values():
        for text in table.reading.na:
            del found[text]
    table.notes += unknown_levels(unknown)
    left_out = {name: why for name, why in numbers.left_out.items() if name not in names}
    changed: dict[str, Any] = {"counts": counts, "spool": spool, "left_out": left_out}
    return replace(numbers, columns=columns, sample=np.concatenate(sample), **changed)
