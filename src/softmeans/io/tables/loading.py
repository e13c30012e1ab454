"""Read a table once, choose the columns to cluster, and keep their numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.io.tables import roles
from softmeans.io.tables.base import Column, Table, quoted
from softmeans.io.tables.selection import Finder
from softmeans.io.tables.spool import Spool
from softmeans.values import Floats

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
    spool: Spool | None  # None for a large binary file, which is as quick to read again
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
    scratch: Path,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    weights: str | None = None,
    progress: Progress = None,
) -> Numbers:
    """Load the named columns, or else every column that holds a measure."""
    finder = Finder(table)
    named = finder.parse(columns, "--columns")
    reasons = dict.fromkeys(finder.parse(exclude, "--exclude"), "excluded")
    weighing = finder.parse([weights], "--weights") if weights else []
    if len(weighing) > 1:
        raise ValueError(f"--weights takes one column; got {weights!r}.")
    reasons |= dict.fromkeys(weighing, "the weights")
    if named:
        chosen = set(named)
        reasons = {c: "not chosen" for c in table.columns if c not in chosen} | reasons
    else:
        has_lists = any(column.group for column in table.columns if column not in reasons)
        for column in table.columns:
            if column not in reasons and column.holds != "numbers":
                reasons[column], column.doubtful = column.holds, True
            elif column not in reasons and has_lists and not column.group:
                reasons[column] = "beside a list column"
    wanted = [column for column in named or table.columns if column not in reasons]
    _require_some(wanted, reasons, table)

    numbers = _survey(table, scratch, wanted, wanted if named else [], weighing, progress)
    earlier_result = "membership_0" in numbers.names
    all_padded = all(column.padded for column in wanted)
    for i, column in enumerate(wanted):
        if named and not numbers.counts[i]:
            raise ValueError(f"{table.label}, column {quoted(column.name)} has no values.")
        if named or column.group:
            continue
        if column.holds != "numbers" or not numbers.counts[i]:
            reasons[column] = "empty" if column.holds == "numbers" else column.holds
        elif earlier_result and column.name.removeprefix("input_") == "cluster":
            reasons[column] = "an earlier result"
        elif column.padded and not all_padded:
            reasons[column] = "an identifier"
        elif len(wanted) > 1:
            sample, first = numbers.sample[:, i], column.position == 0
            if reason := roles.reason_to_leave_out(column.name, sample, first):
                reasons[column] = reason
    _require_some([column for column in wanted if column not in reasons], reasons, table)
    _narrow(numbers, [i for i, column in enumerate(wanted) if column not in reasons], scratch)
    numbers.left_out = {c.group or c.name: reasons[c] for c in table.columns if c in reasons}
    return numbers


def load_matching(
    table: Table,
    scratch: Path,
    names: Sequence[str] | None,
    count: int,
    columns: Sequence[str] = (),
    progress: Progress = None,
) -> Numbers:
    """Load a model's `count` columns: by name, or in order where either side has no names."""
    finder = Finder(table)
    found = [finder.find(name) for name in names or ()]
    numbered = names is None or all(name.startswith("column_") for name in names)
    if columns:
        wanted = finder.parse(columns, "--columns")
    elif found and all(len(match) == 1 for match in found):
        wanted = [match[0] for match in found]
    elif table.named and not numbered:
        absent = [name for name, match in zip(names or (), found, strict=True) if len(match) != 1]
        raise ValueError(
            f"{table.label} lacks the model's column{'s' * (len(absent) > 1)} "
            f"{roles.listed(absent)}. It has {roles.listed([c.name for c in table.columns])}.\n"
            f"If they are renamed, list all {count} in the model's order with --columns."
        )
    else:
        wanted = [column for column in table.columns if column.holds == "numbers"]
        if len(wanted) != count and any(column.group for column in wanted):
            wanted = [column for column in wanted if column.group]
        if table.named or not numbered:
            table.notes.append("The columns were matched with the model's by their order.")
    if len(wanted) != count:
        raise ValueError(
            f"The model has {count} columns, and {table.label} gives {len(wanted)}. "
            "List the model's columns, in its order, with --columns."
        )
    numbers = _survey(table, scratch, wanted, wanted, [], progress)
    used = set(wanted)
    numbers.left_out = {
        c.group or c.name: "not in the model" for c in table.columns if c not in used
    }
    return numbers


def _require_some(columns: list[Column], reasons: dict[Column, str], table: Table) -> None:
    if not columns:
        why = roles.listed([f"{column.name} ({reason})" for column, reason in reasons.items()])
        raise ValueError(
            f"{table.label} has no column left to cluster: {why}. Choose some with --columns."
        )


def _batches(table: Table, columns: list[Column], required: list[Column]) -> Iterator[NDArray[Any]]:
    for rows in table.numbers(columns, required):
        for marker in table.reading.missing_numbers:
            rows[rows == marker] = np.nan
        yield rows


def _survey(
    table: Table,
    scratch: Path,
    columns: list[Column],
    required: list[Column],
    weights: list[Column],
    progress: Progress,
) -> Numbers:
    """Make the one pass that checks, counts, samples and keeps the numbers."""
    width, everything = len(columns), columns + weights
    spool: Spool | None = Spool(scratch)
    weight_spool, counts, n_rows = Spool(scratch), np.zeros(width, np.int64), 0
    most = min(SAMPLE_ROWS, max(100, SAMPLE_VALUES // width))
    sample, stride = np.empty((0, width)), 1
    for rows in _batches(table, everything, required + weights):
        counts += len(rows)
        if not np.isfinite(rows).all():
            _refuse_first(np.isinf(rows), "the value is infinite", table, everything, n_rows)
            counts -= np.isnan(rows[:, :width]).sum(axis=0)
        if weights:
            rule = "a weight must be a number, 0 or more"
            _refuse_first(~(rows[:, width:] >= 0), rule, table, weights, n_rows)
            weight_spool.append(rows[:, width:])
            rows = rows[:, :width]
        if spool is not None and table.binary and not spool.has_room_for(rows):
            spool = None
        if spool is not None:
            spool.append(rows)
        sample = np.concatenate([sample, rows[-n_rows % stride :: stride]])
        while len(sample) > most:
            sample, stride = sample[::2], 2 * stride
        n_rows += len(rows)
        if progress is not None:
            progress(n_rows)
    if not n_rows:
        raise ValueError(f"{table.label} has no rows.")
    kept_weights = weight_spool.read()[:, 0] if weights else None
    weight_spool.close()
    return Numbers(table, columns, n_rows, counts, sample, spool, kept_weights)


def _refuse_first(
    faults: NDArray[np.bool_], rule: str, table: Table, columns: list[Column], first_row: int
) -> None:
    for row, i in np.argwhere(faults)[:1]:
        raise ValueError(
            f"{table.locate(first_row + row)}, column {quoted(columns[i].name)}: {rule}. "
            + ("Correct it, or treat it as missing with --na inf." if "infinite" in rule else "")
        )


def _narrow(numbers: Numbers, kept: list[int], scratch: Path) -> None:
    if len(kept) == len(numbers.columns):
        return
    if numbers.spool is not None:
        narrowed = Spool(scratch)
        for rows in numbers.blocks():
            narrowed.append(rows.take(kept, axis=1))
        numbers.spool.close()
        numbers.spool = narrowed
    numbers.columns = [numbers.columns[i] for i in kept]
    numbers.counts, numbers.sample = numbers.counts[kept], numbers.sample[:, kept]
