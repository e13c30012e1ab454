"""Read a column of text cells as numbers, batch after batch."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softmeans.io.tables.arrays import characters, from_numpy, spread, strings, to_numpy
from softmeans.io.tables.base import Column, Reading, quoted
from softmeans.io.tables.cells import NOTATION, OTHER_MARK, SPACES, Kind, kind_of, number_pattern
from softmeans.io.tables.roles import is_identifier_name
from softmeans.values import Floats

_PATTERNS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
_DATE = re.compile(r"\s*(\d{1,4}[-/.:]\d\d?[-/.:]\d|\d\d?:\d\d|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d)")
_CODE = re.compile(r"(?=.*[0-9])(?:[^a-z]*[A-Z][^a-z]*|[\w-]*[a-z][\w-]*)")  # PC 17599, rs4680
_as_set = cache(strings)
_USUAL_GAPS = strings(["", "NA", "N/A", "#N/A", "null", "NULL", "?"])
_TO_FLOAT = pc.CastOptions.safe(pa.float64())  # made once, as a wide table takes many casts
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
        self._numbers = self._words = 0.0  # counts of cells
        self._spellings: set[str] = set()  # some of the words
        self._fractions = False  # some number has a point or a comma
        words, numbers = self._sort(sample)
        if len(set(map(len, numbers))) == 1 and all(map(str.isdigit, numbers)):
            column.padded = len(numbers[0]) >= 4 and "0" in {cell[0] for cell in numbers}
        self._first_word = (sample.index(words[0]), words[0]) if words else None
        if len(words) > len(numbers):
            column.holds = "dates" if all(map(_DATE.match, words[:20])) else "text"
        elif self.mark is None:
            self.mark = _shown_mark(sample)
            convention.mark = convention.mark or self.mark

    def parse(self, cells: pa.Array, first_row: int, required: bool) -> Floats:
        """Return the cells' numbers, with NaN for missing ones."""
        if self.column.holds != "numbers" and not required:
            return np.full(len(cells), np.nan)
        text = characters(cells)
        if (marked := b"." in text or b"," in text) and self.mark is None:
            self.mark = self._find_mark(cells, first_row)
        values = self._parse_bare(cells, text)
        if values is None:
            self.bare = False
            values = self._parse_checked(cells, first_row, required)
        else:
            self._numbers += (count := len(values) - np.count_nonzero(np.isnan(values)))
            self._percent = False if count else self._percent
        self.whole = self.whole and not marked and _are_whole(values, self.bare)
        if self.exact and not marked:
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

    def watch(self, cells: pa.Array) -> None:
        """Sample a column that began with text, in case it is one of numbers after all."""
        words, numbers = self._sort(sample := spread(cells, 100).to_pylist())
        self._numbers += len(numbers) / len(sample) * len(cells)
        self._words += len(words) / len(sample) * len(cells)

    def end_watch(self) -> None:
        if self._first_word and self._numbers >= self._words and not self._holds_codes():
            raise self._stray(*self._first_word)

    def _sort(self, cells: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the words and the numbers among some cells."""
        kinds = {cell: kind_of(cell, self._reading.missing, units=True) for cell in set(cells)}
        words = [cell for cell in cells if kinds[cell] is Kind.WORD]
        self._spellings.update(words if len(self._spellings) < 100 else ())
        numbers = [cell for cell in cells if kinds[cell] is Kind.NUMBER]
        self._fractions = self._fractions or any("." in cell or "," in cell for cell in numbers)
        return words, numbers

    def _holds_codes(self) -> bool:
        """Whether the numbers are codes, like the words among them. One word may be a slip."""
        codes = sum(bool(_CODE.fullmatch(word.strip(SPACES))) for word in self._spellings)
        is_mixed = not self._fractions and 2 * codes > max(2, len(self._spellings))
        return is_mixed or is_identifier_name(self.column.name)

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
            if not self.bare:
                cells[:50].cast(pa.float64())
            return to_numpy(pc.call_function("cast", [cells], _TO_FLOAT))
        except pa.ArrowInvalid:
            return None

    def _parse_checked(self, cells: pa.Array, first_row: int, required: bool) -> Floats:
        values = to_numpy(standard(cells, self.mark).cast(pa.float64()))
        absent = np.isnan(values)
        self._numbers += len(values) - absent.sum()
        spelled = pc.utf8_lower(pc.utf8_trim(cells.filter(from_numpy(absent)), SPACES))
        known = pc.or_(pc.is_in(spelled, _as_set(self._reading.missing)), spelled.is_null())
        strays = np.flatnonzero(absent)[~to_numpy(known)]
        if len(strays):
            self._words += len(strays)
            words, _ = self._sort(spelt := [cells[row].as_py() for row in strays[:100]])
            is_measure = self._numbers >= self._words or spelt[0] not in words
            if required or (is_measure and not self._holds_codes()):
                raise self._stray(first_row + strays[0], spelt[0])
            self.column.holds = "text"
        elif self._percent or b"%" in characters(cells):
            signed = to_numpy(pc.match_substring(cells.filter(from_numpy(~absent)), "%"))
            if self._percent is None and len(signed):
                self._percent = bool(signed[0])
            for row in np.flatnonzero(~absent)[signed != self._percent][:1]:
                raise ValueError(
                    f"{self._place(first_row + row)}: {quoted(cells[row].as_py())} mixes "
                    "percentages with plain numbers. Write the whole column one way."
                )
        elif not absent.all():
            self._percent = False
        return values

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

    def _place(self, row: int) -> str:
        return f"{self._locate(row)}, column {quoted(self.column.name)}"

    def _stray(self, row: int, cell: str) -> ValueError:
        cell, other = cell.strip(SPACES), OTHER_MARK[self.mark or "."]
        ways, name = "Correct the cell", shlex.quote(self.column.name)
        if (self.column.holds != "numbers" and not self._numbers) or self._holds_codes():
            ways = f"The column holds text. Cluster by its categories with --categorical {name}"
        elif _PATTERNS[other].match(cell):
            ways += f", change the decimal mark with --decimal '{other}'"
        elif kind_of(cell, frozenset(), True) is not kind_of(cell, frozenset()):  # "(5)", "5 kg"
            ways = "Write the column as plain numbers, such as -5.2"
        elif len(cell) <= 60:
            ways += f", treat it as missing with --na {shlex.quote(cell)}"
        ways += f", or leave the column out with --exclude {name}."
        if row < 5 and self.column.holds == "numbers" and cell in self._spellings:
            ways += " For a line of names add --header-row, and for a title --skip-rows."
        return ValueError(f"{self._place(row)}: cannot read {quoted(cell)} as a number.\n{ways}")


def standard(cells: pa.Array, mark: str | None) -> pa.Array:
    """Return the cells as bare numbers with a decimal point, or null where there is none."""
    cells, mark = pc.utf8_trim(cells, SPACES), mark or "."
    cells = pc.if_else(pc.match_substring_regex(cells, number_pattern(mark)), cells, _NO_CELL)
    text = characters(cells)
    for extra in OTHER_MARK[mark] + NOTATION:
        if extra.encode() in text:
            cells = pc.replace_substring(cells, extra, "-" if extra == "−" else "")
    return pc.replace_substring(cells, ",", ".") if mark == "," else cells


def _shown_mark(cells: Sequence[str]) -> str | None:
    """Return the mark that most cells need, of the first that read only one way."""
    fitting = ([mark for mark in ".," if _PATTERNS[mark].match(c.strip(SPACES))] for c in cells)
    votes = list(islice((marks[0] for marks in fitting if len(marks) == 1), 50))
    return max(".,", key=votes.count) if votes else None


def _are_whole(values: Floats, bare: bool) -> bool:
    spelled_nan = bare and np.isnan(values).any()  # which no integer type can hold
    return not (spelled_nan or ((np.floor(values) < values) | (np.abs(values) > 2.0**53)).any())
