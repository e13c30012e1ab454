"""The first pass: count the rows, find their range, and refuse what cannot be clustered."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.rows import Rows
from softmeans.engine import Engine
from softmeans.models.base import Geometry
from softmeans.values import Block


@dataclass(frozen=True)
class Fault:
    """A bad value; `message` has a place for {row} and may have one for {column}."""

    message: str
    row: int
    column: int = 0

    def error(self, row: str, columns: tuple[str, ...] | None) -> ValueError:
        return ValueError(self.message.format(row=row, column=_name_column(self.column, columns)))


@dataclass(frozen=True)
class Survey:
    """What the first pass finds in some rows. Surveys add, as sums do."""

    n_rows: int
    n_positive: int  # rows whose weight is not 0
    most_weight: float
    low: float  # the least value that is not missing
    high: float
    absent: NDArray[np.bool_] | None  # per column: no row has it. None if nothing is missing
    fault: Fault | None  # the first

    @property
    def missing(self) -> bool:
        return self.absent is not None

    def __add__(self, other: "Survey") -> "Survey":
        absent = self.absent if other.absent is None else other.absent
        if absent is not None:
            absent = self._absent_or_complete(absent) & other._absent_or_complete(absent)
        return Survey(
            self.n_rows + other.n_rows,
            self.n_positive + other.n_positive,
            max(self.most_weight, other.most_weight),
            min(self.low, other.low),
            max(self.high, other.high),
            absent,
            self.fault or other.fault,
        )

    def _absent_or_complete(self, like: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.full_like(like, self.n_positive == 0) if self.absent is None else self.absent


def _name_column(column: int, columns: tuple[str, ...] | None) -> str:
    return f"column {column}" if columns is None else f'column "{columns[column]}"'


class NoWeight(ValueError):
    """No row counts."""


def survey_all(engine: Engine, geometry: Geometry) -> Survey:
    """Survey all rows, and raise ValueError for the first that the geometry cannot take."""
    survey = engine.total(partial(survey_block, geometry))
    if survey.fault is not None:
        raise survey.fault.error(engine.locate(survey.fault.row), engine.columns)
    if survey.n_positive == 0:
        raise NoWeight(
            "Every sample_weight is zero; at least one weight must be positive."
            + " An empty sparse row has no weight under the cosine metric." * geometry.normalizes
        )
    return survey


def require_every_column(survey: Survey, engine: Engine) -> None:
    """Raise ValueError if a column has no values."""
    if survey.absent is not None and survey.absent.any():
        column = _name_column(int(survey.absent.argmax()), engine.columns)
        raise ValueError(f"There are no values in {column}: all are missing. Leave it out.")


def survey_block(geometry: Geometry, backend: Backend, block: Block) -> Survey:
    """Survey one block. A bad value is returned as its `fault`, and not raised."""
    task = partial(_survey_piece, geometry, backend)
    return backend.total(task, block, Rows(block.rows).row_bytes)


def _survey_piece(geometry: Geometry, backend: Backend, piece: Block) -> Survey:
    xp, rows, weights = backend.xp, Rows(piece.rows, backend), piece.weights
    faults: list[Fault] = []

    def note(message: str, bad: Any) -> None:
        if bool(bad.any()):
            row, column = divmod(int(bad.argmax()), bad.size // len(piece))
            faults.append(Fault(message, piece.offset + row, column))

    n_positive, most_weight = len(piece), 1.0
    if weights is not None:
        n_positive, most_weight = int(xp.count_nonzero(weights)), float(weights.max())
        if not (float(weights.min()) >= 0 and most_weight < np.inf):
            message = "The weight of {row} is negative or not finite; weights must be 0 or more."
            note(message, ~(xp.isfinite(weights) & (weights >= 0)))

    (low, high, missing), absent = rows.extremes(), None
    if missing is not None:
        if not geometry.takes_missing:
            message = " cannot take missing values (NaN), and there is one in {row}, {column}."
            note(f"{geometry.title}{message} Fill it in or leave the row out.", missing)
        unknown = missing if weights is None else missing | (weights == 0)[:, None]
        absent = backend.to_host(unknown[:256].all(0))
        if absent.any():  # seldom, and CuPy is slow to reduce down the columns
            absent = backend.to_host(unknown.all(0))
    if low == -np.inf or high == np.inf:
        message = "There is an infinite value in {row}, {column}. Correct it, or make it NaN."
        note(message, rows.infinite())
    if (undefined := geometry.undefined(rows)) is not None:
        message = f"{geometry.undefined_because} Leave it out."
        note(message, undefined if weights is None else undefined & (weights > 0))
    return Survey(len(piece), n_positive, most_weight, low, high, absent, next(iter(faults), None))


class TooFewRows(ValueError):
    """At most `n_rows` rows can be told apart, and more clusters were asked for."""

    def __init__(self, n_rows: int, n_clusters: int, kind: str) -> None:
        super().__init__(n_rows, n_clusters, kind)
        self.n_rows = n_rows

    def __str__(self) -> str:
        return (
            "The data has only {0} {2}, fewer than n_clusters={1}. Ask for at most {0} clusters."
        ).format(*self.args)


def require_distinct_rows(
    engine: Engine, n_rows: int, some: Rows, n_clusters: int, geometry: Geometry
) -> None:
    """Raise ValueError unless each cluster can have a row. `some` usually spare the pass."""
    if n_rows < n_clusters:
        advice = "Ask for fewer clusters."
        if engine.n_features >= n_clusters:
            advice += f" With {engine.n_features} columns, the array may be transposed."
        raise ValueError(
            f"There are {n_rows} rows, fewer than n_clusters={n_clusters} "
            f"(n_samples={n_rows} should be >= n_clusters). {advice}"
        )
    for rows in some.select(np.s_[:: len(some) // (4 * n_clusters) + 1]), some:
        if len(_distinct(rows, geometry)) >= n_clusters:
            return
    count = len(engine.total(partial(_distinct_in_block, n_clusters, geometry)).keys)
    if count < n_clusters:
        kind = geometry.distinct_rows + " of positive weight" * engine.weighted
        raise TooFewRows(count, n_clusters, kind)


@dataclass(frozen=True)
class _Distinct:
    """The bytes of rows that differ: all of them, unless there are `enough`."""

    enough: int
    keys: set[bytes]

    def __add__(self, other: "_Distinct") -> "_Distinct":
        done = len(self.keys) >= self.enough
        return self if done else _Distinct(self.enough, self.keys | other.keys)


def _distinct(rows: Rows, geometry: Geometry) -> set[bytes]:
    return set(rows.keys(geometry.canonical))


def _distinct_in_block(
    enough: int, geometry: Geometry, backend: Backend, block: Block
) -> _Distinct:
    def of_piece(piece: Block) -> _Distinct:
        rows = Rows(piece.rows, backend)
        rows = rows if piece.weights is None else rows.select(piece.weights > 0)
        # This pass is made only if nearly all rows are the same, so most are in runs.
        return _Distinct(enough, _distinct(rows.without_runs(), geometry))

    return backend.total(of_piece, block, 8 * Rows(block.rows).row_values + 64)
