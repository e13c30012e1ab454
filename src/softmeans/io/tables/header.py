"""Tell a table's header from the remarks above it and the data below it.

The later rows show which columns hold numbers, and the data begins where those numbers do. Of the
rows of words just above, the fullest has the names, and the others tell repeated names apart.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from softmeans.io.tables.base import skipped
from softmeans.io.tables.cells import SPACES, TOTAL, UNIT, Kind, Row, filled_width
from softmeans.values import Floats

_UNIT = re.compile(rf"[(\[].*[)\]]|.*[%°µ²³$€£].*|units?|counts?|{UNIT}", re.IGNORECASE)
_AXIS = re.compile(r"(?i)(time.?(point)?|hour|minute|day|wavelength|wavenumber)s?( ?[(\[].*)?")
_PLAIN = re.compile(r"\s*-?\d*\.?\d+\s*", re.ASCII)


@dataclass(frozen=True)
class Body:
    """The shape of the rows that are surely data."""

    rows: list[Row]
    width: int
    numeric: list[int]  # the positions of the columns of numbers

    def fits(self, row: Row) -> bool:
        return 0 < row.filled <= len(self.rows[0].cells) and len(row.cells) >= self.width

    def is_prose(self, row: Row) -> bool:
        return row.spaced and not self.rows[-1].spaced

    def values(self, rows: list[Row]) -> Floats:
        """Return the plainly written numbers of rows that fit, with NaN for other cells."""
        cells = (row.cells[i].replace(",", ".") for row in rows for i in self.numeric)
        values = [float(cell) if _PLAIN.fullmatch(cell) else np.nan for cell in cells]
        return np.reshape(values, (len(rows), len(self.numeric)))

    def series(self, row: Row) -> Floats:
        return (values := self.values([row]))[~np.isnan(values)]


@dataclass(frozen=True)
class Header:
    names: list[str] | None
    line: int  # of the names, counted from 1; 0 if there are none
    first_line: int  # of the data
    notes: list[str]


def find_body(rows: list[Row]) -> Body | None:
    with_numbers = [row for row in rows if Kind.NUMBER in row.kinds and not row.comment]
    if not with_numbers:
        return None
    # The later rows, since titles and numeric names come first; but not so few that a footer wins.
    later = with_numbers[len(with_numbers) // 3 :]
    padded = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    width = max(row.filled for row in with_numbers if len(row.cells) == padded)
    later = [row for row in later if len(row.cells) == padded]
    columns = enumerate(zip(*(row.kinds[:width] for row in later), strict=True))
    numeric = [i for i, of in columns if of.count(Kind.NUMBER) >= max(1, of.count(Kind.WORD))]
    return Body(later, width, numeric) if numeric else None


def find_header(rows: list[Row], body: Body, header_row: int | None) -> Header:
    """Find the names and the first line of data. `header_row` is the user's word on the names."""
    first, notes = _first_numbers(rows, body), []
    row, found = rows[first], _candidates(rows[:first], body)
    at = found[0] if found else None
    if header_row is not None:
        at = next((i for i, row in enumerate(rows[:-1]) if row.line == header_row), None)
    elif _is_lower_level(row, rows[first - 1], body) or (at is None and _is_axis(row, body)):
        at, found = first, []
        taken = f"The numbers on line {row.line} were taken as column names"
        notes.append(f"{taken}. If they are data, add --header-row 0.")

    if at is None or not rows[at].filled:
        first -= len(list(takewhile(lambda row: _may_be_data(row, body), rows[:first][::-1])))
        if header_row is None:
            notes.append(
                f"Line {rows[first].line} was taken as data, so the columns are numbered. "
                f"If it holds their names, add --header-row {rows[first].line}."
            )
        return Header(None, 0, rows[first].line, _titles(rows[:first]) + notes)

    line, start = rows[at].line, at + 1
    if header_row is None and start < len(rows) and not rows[start].filled:
        notes.append(f"Line {line} was taken as names. If it is a title, add --skip-rows {line}.")
    # Two rows that could each be the names leave the choice to the user: the second is then data.
    rivals = found[1:2] if header_row is None else []
    above = list(takewhile(lambda row: _may_be_data(row, body), rows[:at][::-1]))[::-1]
    while start < len(rows) - 1 and start not in rivals:
        if not (what := _heading(rows[start], body, bool(above))) and rows[start].filled:
            break
        notes += [skipped(rows[start].line, 1, what)] if what else []
        start += 1
    levels = [*above, *(row for row in rows[at:start] if row.filled > 1)]
    names = _told_apart(_names(rows[at], body), [_names(row, body) for row in levels])
    first_line = rows[start].line if start < len(rows) else line + 1
    return Header(names, line, first_line, _titles(rows[:at]) + notes)


def has_odd_start(rows: list[Row], body: Body, named: bool) -> bool:
    """Whether the first of these rows of data shows two signs of being a title, as "2024,," may."""
    below = [row for row in rows[1:] if body.fits(row)]
    if len(below) < 3 or not body.fits(rows[0]):
        return False
    if named and _is_axis(rows[0], body, named):
        return True
    apart = not rows[1].filled and sum(not a.filled and b.filled > 0 for a, b in pairwise(rows)) < 2
    short = rows[0].filled < min(row.filled for row in below)
    if not (apart or (short and not named)):
        return False
    first, others = body.values(rows[:1])[0], body.values(below)
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    far = (first < low - 3 * (high - low)) | (first > high + 3 * (high - low))
    whole = (first % 1 == 0) & ~(others % 1 == 0).any(axis=0)
    return bool(far.any() or (apart and (short or whole.any())))


def _first_numbers(rows: list[Row], body: Body) -> int:
    """Return the first row with numbers in most of their columns, unless it is only a remark."""
    half = len(body.numeric) / 2
    table = [(i, row) for i, row in enumerate(rows) if body.fits(row) and not row.comment]
    full = [i for i, row in table if len(row.pick(body.numeric, Kind.NUMBER)) >= half]
    full = full or [rows.index(body.rows[0])]
    if any(not body.is_prose(rows[i]) for i in _candidates(rows[: full[0]], body)):
        return full[0]
    # With no names above them, a few lines such as "Rate,1000" may stand above the names.
    for i, row in table:
        if full[0] < i < full[-1] and len(row.pick(body.numeric, Kind.WORD)) > half:
            above = [rows[j] for j in full if j < i]
            records = sum(row.filled > 2 and not body.is_prose(row) for row in above)
            if (len(above) < 3 and half >= 1) or not (records or rows[i - 1].filled):
                return full[len(above)]
            break
    return full[0]


def _candidates(above: list[Row], body: Body) -> list[int]:
    """Return the best row of names in the last paragraph that has one; or the equally perfect."""
    ranks: dict[int, tuple[bool, int, int, bool]] = {}
    labelled = not any(re.fullmatch(r"\s*-?\d*[.,]\d+\s*", row.cells[0]) for row in body.rows)
    for at, row in reversed(list(enumerate(above))):
        if ranks and (not row.filled or row.comment):
            break
        has_number, stands_apart = Kind.NUMBER in row.kinds, above[at + 1 : at + 2] or [row]
        shift = body.width > 2 and labelled and not has_number  # R leaves out the first name
        if not row.filled or len(row.cells) < body.width - shift:
            continue
        if not stands_apart[0].filled and (row.comment or has_number):
            continue  # a title such as "Run 7 of 12", which happens to have a word per column
        names = Row.of(row.line, _names(row, body), frozenset({""}))
        words, numbers = (len(names.pick(body.numeric, kind)) for kind in (Kind.WORD, Kind.NUMBER))
        only_gaps = len(row.cells) == len(body.rows[0].cells) and not row.pick(body.numeric)
        if body.fits(names) and numbers < words >= len(body.numeric) / 2 and not only_gaps:
            given = [name for name in names.cells if name.strip(SPACES)]
            ranks[at] = not body.is_prose(row), len(given), len(set(given)), not _units(row, body)
    best = [at for at, rank in ranks.items() if rank == max(ranks.values())]
    return best[::-1] if best and ranks[best[0]][2] >= body.width else best[:1]


def _names(row: Row, body: Body) -> list[str]:
    cells = row.cells
    if cells[0] == "#" and len(cells) == len(body.rows[0].cells) + 1:  # as numpy.savetxt writes it
        cells = cells[1:]
    elif len(cells) == body.width - 1:  # R and pandas give their row labels no name
        cells = ["", *cells]
    return (cells + [""] * body.width)[: max(body.width, filled_width(cells))]


def _told_apart(names: list[str], levels: list[list[str]]) -> list[str]:
    """Spell blank and repeated names out from all the header's rows, if more then differ."""
    counts, joined = Counter(names), list(names)
    # A merged cell is saved in its first column, with blanks after it.
    levels[:-1] = [
        [*accumulate(level, lambda a, b: b or a, initial="")][1:] for level in levels[:-1]
    ]
    for i, parts in enumerate(zip(*levels, strict=False)):
        if counts[names[i]] > 1 or not names[i]:
            joined[i] = " ".join(filter(None, parts))
    return joined if len({*joined, ""}) > len({*names, ""}) else names


def _heading(row: Row, body: Body, has_levels: bool) -> str | None:
    """Say what a row below the names holds, if it is no data."""
    if not row.pick(body.numeric, Kind.NUMBER):
        rule = row.filled and re.fullmatch(r"[-=+:|\s]+", "".join(row.cells))
        is_heading = rule or row.pick(body.numeric) or (has_levels and row.filled == 1)
        return "more of the header" if is_heading else None
    if not body.fits(row) or any(r.label == row.label for r in body.rows if r is not row):
        return None
    if re.fullmatch(f"(?:{TOTAL}):?", row.label, re.IGNORECASE):
        return "totals"
    if _AXIS.fullmatch(row.label) and len(axis := body.series(row)) > 2:
        rises = (np.diff(axis) >= 0) | (axis[1:] == axis[0])  # series may start again
        return f"the {row.label} of each column" if rises.all() or _is_monotonic(axis) else None
    return None


def _units(row: Row, body: Body) -> bool:
    words = row.pick(body.numeric)
    return 2 * sum(bool(_UNIT.fullmatch(word.strip(SPACES))) for word in words) > len(words)


def _may_be_data(row: Row, body: Body) -> bool:
    """Whether a row has the table's shape, as no title, comment or sentence has."""
    lone_word = row.filled == 1 < body.width and row.kinds[0] is Kind.WORD
    return body.fits(row) and not (row.comment or lone_word or body.is_prose(row))


def _is_lower_level(row: Row, above: Row, body: Body) -> bool:
    """Whether one series of numbers, such as 0, 10, 0, 10, repeats below each name of a group."""
    axis, groups = body.series(row), set(above.pick(body.numeric))
    series = np.unique(axis)
    fits = above.line < row.line and len(groups) > 1 and 1 < len(series) <= len(axis) / len(groups)
    return fits and np.array_equal(axis, np.tile(series, len(axis) // len(series)))


def _is_axis(row: Row, body: Body, named: bool = False) -> bool:
    """Whether a row's numbers name the columns, as years, wavelengths or 0, 1, 2 do."""
    values = body.values([row, *(other for other in body.rows if other.line > row.line)])
    axis, others = values[0, known := ~np.isnan(values[0])], values[1:, known]
    if len(axis) < 2 + named or not len(others) or not _is_monotonic(axis):
        return False
    steps = np.diff(values[:, known])
    is_even = np.ptp(steps, axis=1) <= 1e-6 * abs(steps[:, 0])
    even = is_even[0] and (len(axis) > 2 or list(axis) == [0, 1])
    if len(axis) > 2 and (is_even[1:] if even else _is_monotonic(others)).mean() > 0.5:
        return False
    if len(axis) >= 6 and not named:
        return True
    # Numbers may fall in order by chance, so they must also be unlike their columns.
    whole = not (axis % 1).any()
    years = whole and axis.min() >= 1800 and axis.max() <= 2200
    outside = (axis < np.fmin.reduce(others)) | (axis > np.fmax.reduce(others))
    unlike = whole and (others % 1 > 0).any(axis=1).mean() > 0.8
    unlike = unlike or (len(others) >= 10 and outside.mean() > 0.5)
    return bool(unlike and (even or years or len(axis) >= 6))


def _is_monotonic(values: Floats) -> np.bool_ | NDArray[np.bool_]:
    return ~(np.diff(values) <= 0).any(axis=-1) | ~(np.diff(values) >= 0).any(axis=-1)


def _titles(rows: list[Row]) -> list[str]:
    lines = [row.line for row in rows if row.filled]
    note = " --header-row names the line of the column names."
    return [skipped(line, len(lines), "a title or a heading") + note for line in lines[:1]]
