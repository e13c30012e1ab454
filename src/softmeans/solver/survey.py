"""The first pass: count the rows, find their range, and refuse what cannot be clustered."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.values import Block


@dataclass(frozen=True)
class Fault:
    """A bad value; `message` has a place for {row} and may have one for {column}."""

    message: str
    row: int
    column: int = 0

    def error(self, row: str, columns: tuple[str, ...] | None) -> ValueError:
        return ValueError(self.message.format(row=row, column=name_column(self.column, columns)))


@dataclass(frozen=True)
class Survey:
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


def name_column(column: int, columns: tuple[str, ...] | None) -> str:
    return f"column {column}" if columns is None else f'column "{columns[column]}"'


def survey_source(source: Engine, params: Params) -> Survey:
    survey = source.total(partial(survey_block, params))
    if survey.fault is not None:
        raise survey.fault.error(source.locate(survey.fault.row), source.columns)
    if survey.n_positive == 0:
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")
    return survey


def require_every_column(survey: Survey, source: Engine) -> None:
    if survey.absent is not None and survey.absent.any():
        column = name_column(int(survey.absent.argmax()), source.columns)
        raise ValueError(f"There are no values in {column}: all are missing. Leave it out.")


def survey_block(params: Params, backend: Backend, block: Block) -> Survey:
    refuses_nan = {"cosine": "The cosine metric"}.get(params.metric)
    refuses_nan = "Gustafson-Kessel" if params.algorithm == "gk" else refuses_nan
    task = partial(_survey_piece, backend, refuses_nan, params.metric == "cosine")
    return backend.total(task, block, block.rows.shape[1] * block.rows.dtype.itemsize)


def _survey_piece(backend: Backend, refuses_nan: str | None, cosine: bool, piece: Block) -> Survey:
    xp, rows, weights = backend.xp, piece.rows, piece.weights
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

    low, high, absent = float(rows.min()), float(rows.max()), None
    if np.isnan(low):
        gaps = xp.isnan(rows)
        if refuses_nan:
            message = " cannot take missing values (NaN), and there is one in {row}, {column}."
            note(f"{refuses_nan}{message} Fill it in or leave the row out.", gaps)
        unknown = gaps if weights is None else gaps | (weights == 0)[:, None]
        absent = backend.to_host(unknown[:256].all(0))
        if absent.any():  # seldom, and CuPy is slow to reduce down the columns
            absent = backend.to_host(unknown.all(0))
        low = float(xp.where(gaps, np.inf, rows).min())
        high = float(xp.where(gaps, -np.inf, rows).max())
    if low == -np.inf or high == np.inf:
        message = "There is an infinite value in {row}, {column}. Correct it, or make it NaN."
        note(message, xp.isinf(rows))
    if cosine and bool((rows[:, 0] == 0).any()):
        zero = ~(rows != 0).any(axis=1)
        message = "The cosine metric needs a direction, but {row} is all zeros. Leave it out."
        note(message, zero if weights is None else zero & (weights > 0))
    return Survey(len(piece), n_positive, most_weight, low, high, absent, next(iter(faults), None))
