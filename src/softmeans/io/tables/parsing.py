"""Read a column of text cells as numbers, batch after batch."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softmeans.io.tables.arrays import characters, from_numpy, spread, strings, to_numpy
from softmeans.io.tables.base import Column, Reading, quoted
from softmeans.io.tables.cells import (
    CURRENCIES,
    GROUPING,
    OTHER_MARK,
    SPACES,
    Kind,
    kind_in_column,
    number_pattern,
)
from softmeans.io.tables.roles import is_identifier_name
from softmeans.values import Floats

_PATTERNS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
_DATE = re.compile(r"\s*(\d{1,4}[-/.:]\d\d?[-/.:]\d|\d\d?:\d\d|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d)")
_USUAL_GAPS = strings(["", "NA", "N/A", "#N/A", "null", "NULL", "?"])
_NO_CELL = pa.nulls(1, pa.string())[0]


@dataclass
class Convention:
    """What a whole file shows about its decimal mark."""

    mark: str | None = None
    semicolons: bool = False  # which go with decimal commas more often than not


class ColumnParser:
    """Keeps what a column's earlier cells showed: what it holds, and its decimal mark."""

    def __init__(
        self,
        column: Column,
        sample: Sequence[str],
        reading: Reading,
        convention: Convention,
        locate: Callable[[int], str],
    ) -> None:
        self.column, self._reading, self._locate = column, reading, locate
        self._convention = convention
        self.mark = reading.decimal  # None until a cell shows it
        self.bare = True  # every cell so far is a number and nothing else
        self.whole = True  # every number is written as an integer
        self.exact = True  # no number has leading zeros, or more digits than a float keeps
        self.parsed = False
        self._percent: bool | None = None
        self._numbers = self._words = 0.0
        self._first_word: tuple[int, str] | None = None
        kinds = [kind_in_column(cell, reading.missing) for cell in sample]
        numbers = [cell for cell, kind in zip(sample, kinds, strict=True) if kind is Kind.NUMBER]
        if len(set(map(len, numbers))) == 1 and all(map(str.isdigit, numbers)):
            column.padded = len(numbers[0]) >= 4 and "0" in {cell[0] for cell in numbers}
        if kinds.count(Kind.WORD) > kinds.count(Kind.NUMBER):
            words = [cell for cell, kind in zip(sample, kinds, strict=True) if kind is Kind.WORD]
            column.holds = "dates" if all(map(_DATE.match, words[:20])) else "text"
        elif self.mark is None:
            self.mark = _shown_mark(sample)
            convention.mark = convention.mark or self.mark

    def parse(self, cells: pa.Array, first_row: int, required: bool) -> Floats:
        """Return the cells' numbers, with NaN for missing ones."""
        if self.column.holds != "numbers" and not required:
            return np.full(len(cells), np.nan)
        text = characters(cells)
        if self.mark is None and (b"." in text or b"," in text):
            self.mark = self._find_mark(cells, first_row)
        values = self._parse_bare(cells, text)
        if values is None:
            self.bare = False
            values = self._parse_checked(cells, first_row, required)
        else:
            count = len(values) - np.count_nonzero(np.isnan(values))
            self._numbers += count
            self._percent = False if count else self._percent
        if self.whole and (b"." in text or b"," in text or not _are_whole(values, self.bare)):
            self.whole = False
        if self.exact and b"." not in text and b"," not in text:
            self.exact = not pc.match_substring_regex(cells, r"^\s*(0\d|[-+]?\d{16})").true_count
        self.parsed = True
        return values

    def observe(self, cells: pa.Array, first_row: int) -> bool:
        """Learn how to write a column that is not in use. Return whether it is still numbers."""
        try:
            self.parse(cells, first_row, required=True)
        except ValueError:
            self.parsed = False
        return self.parsed

    def watch(self, cells: pa.Array, first_row: int) -> None:
        """Sample a column that began with text, in case it is one of numbers after all."""
        if self._first_word is None:
            for row, cell in enumerate(cells[:2000].to_pylist()):
                if kind_in_column(cell or "", self._reading.missing) is Kind.WORD:
                    self._first_word = first_row + row, cell
                    break
        sample = spread(cells, 100).to_pylist()
        kinds = [kind_in_column(cell or "", self._reading.missing) for cell in sample]
        self._numbers += kinds.count(Kind.NUMBER) / len(kinds) * len(cells)
        self._words += kinds.count(Kind.WORD) / len(kinds) * len(cells)

    def end_watch(self) -> None:
        if self._first_word and self._is_mostly_numbers():
            raise self._stray(*self._first_word)

    def standard(self, cells: pa.Array) -> pa.Array:
        """Return the cells as bare numbers with a decimal point, or null where there is none."""
        mark = self.mark or "."
        cells = pc.utf8_trim(cells, SPACES)
        cells = pc.if_else(pc.match_substring_regex(cells, number_pattern(mark)), cells, _NO_CELL)
        text = characters(cells)
        for extra in f"{OTHER_MARK[mark]}{GROUPING}{CURRENCIES}%−":
            if extra.encode() in text:
                cells = pc.replace_substring(cells, extra, "-" if extra == "−" else "")
        return pc.replace_substring(cells, ",", ".") if mark == "," else cells

    def _parse_bare(self, cells: pa.Array, text: bytes) -> Floats | None:
        """The fast path, for cells that Arrow reads as they are."""
        if self._percent or (self.mark == "," and b"." in text):
            return None
        if self.mark == "," and b"," in text:
            self.bare, cells = False, pc.replace_substring(cells, ",", ".")
        if not self.bare:  # a failing cast is slow, so remove the usual causes first
            cells = pc.ascii_trim_whitespace(cells)
            cells = pc.if_else(pc.is_in(cells, _USUAL_GAPS), _NO_CELL, cells)
        try:
            cells[:50].cast(pa.float64())
            return to_numpy(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None

    def _parse_checked(self, cells: pa.Array, first_row: int, required: bool) -> Floats:
        values = to_numpy(self.standard(cells).cast(pa.float64()))
        absent = np.isnan(values)
        self._numbers += len(values) - absent.sum()
        spelled = pc.utf8_lower(pc.utf8_trim(cells.filter(from_numpy(absent)), SPACES))
        known = pc.or_(pc.is_in(spelled, _as_set(self._reading.missing)), spelled.is_null())
        strays = np.flatnonzero(absent)[~to_numpy(known)]
        if len(strays):
            self._words += len(strays)
            cell = cells[strays[0]].as_py()
            numeric = kind_in_column(cell, self._reading.missing) is Kind.NUMBER
            if required or self._is_mostly_numbers() or (numeric and not self._is_identifier()):
                raise self._stray(first_row + strays[0], cell)
            self.column.holds = "text"
        elif self._percent or b"%" in characters(cells):
            self._check_percent(cells, first_row, ~absent)
        elif not absent.all():
            self._percent = False
        return values

    def _check_percent(self, cells: pa.Array, first_row: int, present: np.ndarray) -> None:
        signed = to_numpy(pc.match_substring(cells.filter(from_numpy(present)), "%"))
        if self._percent is None and len(signed):
            self._percent = bool(signed[0])
        for row in np.flatnonzero(present)[signed != self._percent][:1]:
            raise ValueError(
                f"{self._place(first_row + row)}: {quoted(cells[row].as_py())} mixes percentages "
                "with plain numbers. Write the whole column one way."
            )

    def _find_mark(self, cells: pa.Array, first_row: int) -> str | None:
        """Return the decimal mark that the cells show, or that 1.234 or 1,234 must have here."""
        is_marked = pc.match_substring_regex(cells, "[0-9][.,]|[.,][0-9]")
        marked = [cell.strip(SPACES) for cell in spread(cells.filter(is_marked), 1000).to_pylist()]
        if shown := _shown_mark(marked):
            return shown
        marked = [cell for cell in marked if _PATTERNS["."].match(cell)]
        if not marked:
            return None
        # Every mark has three digits after it. Fractions printed like that would all have a mark.
        sign = "," if "," in marked[0] else "."
        unmarked = pc.match_substring_regex(cells, "^[^0-9.,]*[1-9][0-9]{0,2}[^0-9.,]*$")
        grouped = len(marked) >= 10 and unmarked.true_count > 0
        elsewhere = self._convention.mark
        if elsewhere and not (elsewhere == sign and grouped and len(marked) >= 50):
            return elsewhere
        usually_decimal = sign == "." and not self._convention.semicolons
        if usually_decimal and not grouped:
            return "."
        if grouped and not usually_decimal and not elsewhere:
            self._convention.mark = OTHER_MARK[sign]
            return self._convention.mark
        row = first_row + pc.indices_nonzero(is_marked)[0].as_py()
        raise ValueError(
            f"{self._place(row)}: in {quoted(marked[0])}, {quoted(sign)} may mark decimals or "
            f"thousands.\nSettle it with --decimal {sign} for decimals, or --decimal "
            f"{OTHER_MARK[sign]} for thousands."
        )

    def _is_identifier(self) -> bool:
        return is_identifier_name(self.column.name)

    def _is_mostly_numbers(self) -> bool:
        return self._numbers >= self._words and not self._is_identifier()

    def _place(self, row: int) -> str:
        return f"{self._locate(row)}, column {quoted(self.column.name)}"

    def _stray(self, row: int, cell: str) -> ValueError:
        cell, other = cell.strip(SPACES), OTHER_MARK[self.mark or "."]
        ways = "Correct the cell"
        if _PATTERNS[other].match(cell):
            ways += f", change the decimal mark with --decimal '{other}'"
        elif len(cell) <= 60:
            ways += f", treat it as missing with --na {shlex.quote(cell)}"
        ways += f", or leave the column out with --exclude {shlex.quote(self.column.name)}."
        if row < 5 and kind_in_column(cell, self._reading.missing) is Kind.WORD:
            ways += (
                " If the line holds column names, give its number with --header-row; "
                "if it is a title, with --skip-rows."
            )
        return ValueError(f"{self._place(row)}: cannot read {quoted(cell)} as a number.\n{ways}")


def _shown_mark(cells: Sequence[str]) -> str | None:
    """Return the mark that most cells need, of those that read only one way."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        fitting = [mark for mark in ".," if _PATTERNS[mark].match(cell.strip(SPACES))]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


@cache
def _as_set(texts: frozenset[str]) -> pa.Array:
    return strings(texts)


def _are_whole(values: Floats, bare: bool) -> bool:
    if bare and np.isnan(values).any():  # spelled "nan", which no integer type can hold
        return False
    return not ((np.floor(values) < values) | (np.abs(values) > 2.0**53)).any()
