"""Read a table once, choose the columns to cluster, and keep their numbers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.io.tables import roles
from softmeans.io.tables.base import Column, Table, quoted
from softmeans.io.tables.selection import Finder
from softmeans.io.tables.spool import Spool
from softmeans.io.tables.stored import StoredTable
from softmeans.values import Floats
from softmeans.words import listed

Progress = Callable[[int], None] | None  # takes the number of rows read so far

SAMPLE_VALUES, SAMPLE_ROWS = 4_000_000, 50_000


@dataclass
class Numbers:
    """The numbers in some columns of a table."""

    table: Table
    columns: list[Column]
    n_rows: int
    counts: NDArray[np.int64]  # of the values present in each column
    sample: Floats  # evenly spaced rows, in order
    spool: Spool | None  # None for a large stored table, which is as quick to read again
    weights: NDArray[Any] | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each name

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def blocks(self, most_rows: int | None = None) -> Iterator[NDArray[Any]]:
        if self.spool is None:
            return _batches(self.table, self.columns, self.columns)
        return self.spool.blocks(most_rows or max(1, (1 << 20) // len(self.columns)))

    def close(self) -> None:
        if self.spool is not None:
            self.spool.close()


def load_chosen(
    table: Table,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    weights: str | None = None,
    progress: Progress = None,
    categories: Sequence[Column] = (),
) -> Numbers:
    """Load the named columns, or else every column that holds a measure; but no `categories`."""
    finder = Finder(table)
    named = finder.parse(columns, "--columns")
    reasons = dict.fromkeys(finder.parse(exclude, "--exclude"), "excluded")
    weighing = finder.parse([weights], "--weights") if weights else []
    if len(weighing) > 1:
        raise ValueError(f"--weights takes one column; got {weights!r}.")
    reasons |= dict.fromkeys(weighing, "the weights") | dict.fromkeys(categories, "categories")
    if named:
        reasons = dict.fromkeys({*table.columns} - {*named}, "not chosen") | reasons
    else:
        reasons |= _reasons_by_type(table, reasons)
    wanted = _remaining(named or table.columns, reasons, table)

    numbers = _survey(table, wanted, wanted if named else [], weighing, progress)
    if not named:
        reasons |= _reasons_by_value(wanted, wanted, numbers.counts, numbers.sample)
    elif not numbers.counts.all():
        empty = wanted[numbers.counts.argmin()]
        raise ValueError(f"{table.label}, column {quoted(empty.name)} has no values.")
    remaining = _remaining(wanted, reasons, table)
    kept = [i for i, column in enumerate(wanted) if column not in reasons]
    if numbers.spool is not None and remaining != wanted:
        with closing(numbers.spool):
            numbers.spool = Spool.of(rows.take(kept, axis=1) for rows in numbers.blocks())
    numbers.counts, numbers.sample = numbers.counts[kept], numbers.sample[:, kept]
    return replace(numbers, columns=remaining, left_out=_by_name(reasons, table))


def choose_unread(table: StoredTable) -> tuple[list[Column], dict[str, str]]:
    """Return the columns that `load_chosen` keeps and why others go, without reading them all.

    Only the columns that the first rows make suspect are read to the end. They have to be, since
    the first rows of a sorted table can mislead.
    """
    reasons = _reasons_by_type(table, {})
    wanted = _remaining(table.columns, reasons, table)
    suspects = [column for column in wanted if not column.group]
    if ready := [column for column in suspects if table.is_ready([column])]:
        head = next(table.numbers(ready, ()))[: _sample_rows(len(wanted))].astype(np.float64)
        found = _reasons_by_value(wanted, ready, (~np.isnan(head)).sum(axis=0), head)
        cleared = {*ready} - {*found}
        suspects = [column for column in suspects if column not in cleared]
    if suspects:
        numbers = _survey(table, suspects, [], [], None, keep=False, n_columns=len(wanted))
        reasons |= _reasons_by_value(wanted, suspects, numbers.counts, numbers.sample)
    return _remaining(wanted, reasons, table), _by_name(reasons, table)


def load_matching(
    table: Table,
    names: Sequence[str] | None,
    count: int,
    columns: Sequence[str] = (),
    progress: Progress = None,
) -> Numbers:
    """Load a model's `count` columns."""
    wanted = matching_columns(table, names, count, columns)
    numbers = _survey(table, wanted, wanted, [], progress)
    others = dict.fromkeys({*table.columns} - {*wanted}, "not in the model")
    return replace(numbers, left_out=_by_name(others, table))


def matching_columns(
    table: Table, names: Sequence[str] | None, count: int, columns: Sequence[str] = ()
) -> list[Column]:
    """Find a model's `count` columns: by name, or in order where either side has no names."""
    finder = Finder(table)
    found = [finder.find(name) for name in names or ()]
    numbered = names is None or all(name.startswith("column_") for name in names)
    elements = [column for column in table.columns if column.group and column.holds == "numbers"]
    if columns:
        wanted = finder.parse(columns, "--columns")
    elif found and all(len(match) == 1 for match in found):
        wanted = [match[0] for match in found]
    elif table.named and not numbered and (any(found) or not elements):
        absent = [name for name, match in zip(names or (), found, strict=True) if len(match) != 1]
        raise ValueError(
            f"{table.label} lacks the model's column{'s' * (len(absent) > 1)} "
            f"{listed(absent)}. It has {listed([c.name for c in table.columns])}.\n"
            f"If they are renamed, list all {count} in the model's order with --columns."
        )
    else:
        wanted = [column for column in table.columns if column.holds == "numbers"]
        wanted = elements if elements and (len(wanted) != count or not numbered) else wanted
        if table.named or not numbered:
            table.notes.append("The columns were matched with the model's by their order.")
    if len(wanted) != count:
        raise ValueError(
            f"The model has {count} columns, and {table.label} gives {len(wanted)}. "
            "List the model's columns, in its order, with --columns."
        )
    return wanted


def spooled(table: Table, columns: list[Column]) -> Spool:
    """Read these columns' numbers into a spool."""
    if not (spool := Spool.of(_batches(table, columns, columns))).n_rows:
        raise ValueError(f"{table.label} has no rows.")
    return spool


def _reasons_by_type(table: Table, settled: dict[Column, str]) -> dict[Column, str]:
    """Return why columns that are not `settled` yet go: they hold no numbers, or a list wins."""
    columns = [column for column in table.columns if column not in settled]
    lists = list(dict.fromkeys(c.group for c in columns if c.group and c.holds == "numbers"))
    if len(lists) > 1:
        raise ValueError(
            f"{table.label} has several list columns: {listed(lists)}. Choose with "
            "--columns, or in Python pass a pyarrow scanner of one of them."
        )
    reasons = {}
    for column in columns:
        if column.holds != "numbers":
            reasons[column], column.doubtful = column.holds, True
        elif lists and not column.group:
            reasons[column] = "beside a list column"
    return reasons


def _reasons_by_value(
    wanted: list[Column], judged: list[Column], counts: NDArray[np.int64], sample: Floats
) -> dict[Column, str]:
    """Return why some of the wanted columns go. `counts` and `sample` describe those `judged`."""
    earlier_result = any(column.name in ("membership_0", "top1_cluster") for column in wanted)
    all_padded = all(column.padded for column in wanted)
    reasons = {}
    for column, count, values in zip(judged, counts, sample.T, strict=True):
        if column.group:
            continue
        if column.holds != "numbers" or not count:
            reasons[column] = "empty" if column.holds == "numbers" else column.holds
        elif earlier_result and column.name.removeprefix("input_") == "cluster":
            reasons[column] = "an earlier result"
        elif column.padded and not all_padded:
            reasons[column] = "an identifier"
        elif len(wanted) > 1 and (reason := roles.reason_to_leave_out(column, values)):
            reasons[column] = reason
    return reasons


def _by_name(reasons: dict[Column, str], table: Table) -> dict[str, str]:
    return {c.group or c.name: reasons[c] for c in table.columns if c in reasons}


def _remaining(columns: list[Column], reasons: dict[Column, str], table: Table) -> list[Column]:
    columns = [column for column in columns if column not in reasons]
    if not columns:
        why = listed([f"{name} ({reason})" for name, reason in _by_name(reasons, table).items()])
        way_out = "Choose some with --columns."
        if "categories" in reasons.values():
            way_out += " --categorical needs a column of numbers beside it."
        raise ValueError(f"{table.label} has no column left to cluster: {why}. {way_out}")
    return columns


def _sample_rows(n_columns: int) -> int:
    return min(SAMPLE_ROWS, max(100, SAMPLE_VALUES // n_columns))


def _batches(table: Table, columns: list[Column], required: list[Column]) -> Iterator[NDArray[Any]]:
    for rows in table.numbers(columns, required):
        for marker in table.reading.missing_numbers:
            rows = np.where(rows == marker, np.nan, rows)
        yield rows


def _survey(
    table: Table,
    columns: list[Column],
    required: list[Column],
    weights: list[Column],
    progress: Progress,
    keep: bool = True,
    n_columns: int | None = None,
) -> Numbers:
    """Make the one pass that checks, counts, samples and keeps the numbers.

    The sample has as many rows as suit `n_columns`, by default the number of columns read.
    """
    width, everything = len(columns), columns + weights
    spool = Spool() if keep else None
    weight_spool, counts, n_rows = Spool(), np.zeros(width, np.int64), 0
    most = _sample_rows(n_columns or width)
    sampled, stride = list[Floats](), 1
    for rows in _batches(table, everything, required + weights):
        counts += len(rows)
        if not np.isfinite(rows).all():
            rule = "the value is infinite. Correct it, or treat it as missing with --na inf"
            _refuse_first(np.isinf(rows), rule, table, everything, n_rows)
            counts -= np.isnan(rows[:, :width]).sum(axis=0)
        if weights:
            rule = "a weight must be a number, 0 or more"
            _refuse_first(~(rows[:, width:] >= 0), rule, table, weights, n_rows)
            weight_spool.append(rows[:, width:])
            rows = rows[:, :width]
        if spool is not None and isinstance(table, StoredTable) and not spool.has_room_for(rows):
            spool = None
        if spool is not None:
            spool.append(rows)
        sampled.append(rows[-n_rows % stride :: stride].astype(np.float64))
        n_rows += len(rows)
        while n_rows > most * stride:
            sampled, stride = [np.concatenate(sampled)[::2]], 2 * stride
        if progress is not None:
            progress(n_rows)
    if not n_rows:
        raise ValueError(f"{table.label} has no rows.")
    with closing(weight_spool):
        kept_weights = weight_spool.read()[:, 0] if weights else None
    return Numbers(table, columns, n_rows, counts, np.concatenate(sampled), spool, kept_weights)


def _refuse_first(
    faults: NDArray[np.bool_], rule: str, table: Table, columns: list[Column], first_row: int
) -> None:
    for row, i in np.argwhere(faults)[:1]:
        place = f"{table.locate(first_row + row)}, column {quoted(columns[i].name)}"
        raise ValueError(f"{place}: {rule}.")
