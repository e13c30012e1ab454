"""Tell a table's header from the remarks above it and the data below it.

The later rows show which columns hold numbers, and the data begins where those numbers do. Of the
rows of words just above, the fullest has the names, and the others tell repeated names apart.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from softmeans.io.tables.base import skipped
from softmeans.io.tables.cells import SPACES, TOTAL, UNIT, Kind, Row, filled_width
from softmeans.values import Floats

_UNIT = re.compile(rf"(?i)[(\[].*[)\]]|.*[%°µ²³$€£].*|units?|counts?|[0-9.]* ?(?:{UNIT})")
_AXES = "time.?(point)?|hour|minute|day|rep(licate)?|wavelength|wavenumber"
_AXIS = re.compile(rf"(?i)({_AXES})s?( ?[(\[].*)?")
_RESERVED = ("TIME", "EWEIGHT", "EORDER")  # label no gene in Mfuzz's and Cluster 3.0's tables
_MORE = "more of the header"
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

    def values(self, row: Row, others: list[Row] | None = None) -> Floats:
        """Return a row's plainly written numbers, above those of `others` or the later rows."""
        rows = [row, *([r for r in self.rows if r.line > row.line] if others is None else others)]
        cells = [[row.cells[i].replace(",", ".") for i in self.numeric] for row in rows]
        values = np.array([[float(c) if _PLAIN.fullmatch(c) else np.nan for c in r] for r in cells])
        return values[:, ~np.isnan(values[0])]


@dataclass(frozen=True)
class Header:
    names: list[str] | None
    line: int  # of the names, counted from 1; 0 if there are none
    first_line: int  # of the data
    notes: list[str]


def find_body(rows: list[Row]) -> Body | None:
    with_numbers = [row for row in rows if Kind.NUMBER in row.kinds and not row.comment]
    # The later rows, since titles and numeric names come first; but not so few that a footer wins.
    if not (later := with_numbers[len(with_numbers) // 3 :]):
        return None
    padded = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    width = max(row.filled for row in with_numbers if len(row.cells) == padded)
    later = [row for row in later if len(row.cells) == padded]
    columns = enumerate(zip(*(row.kinds[:width] for row in later), strict=True))
    numeric = [i for i, of in columns if of.count(Kind.NUMBER) >= max(1, of.count(Kind.WORD))]
    return Body(later, width, numeric) if numeric else None


def find_header(rows: list[Row], body: Body, header_row: int | None) -> Header:
    """Find the names and the first line of data. `header_row` is the user's word on the names."""
    first, notes = _first_numbers(rows, body), []
    at, rival = [*_candidates(rows[:first], body), None, None][:2]
    if header_row is not None:
        at = next((i for i, row in enumerate(rows[:-1]) if row.line == header_row), None)
    elif at is None and _is_axis(rows[first], body):
        at, taken = first, f"The numbers on line {rows[first].line} were taken as column names"
        notes.append(f"{taken}. If they are data, add --header-row 0.")

    if at is None or not rows[at].filled:
        first = _run_above(rows, first, body)
        if header_row is None:
            notes.append(
                f"Line {rows[first].line} was taken as data, so the columns are numbered. "
                f"If it holds their names, add --header-row {rows[first].line}."
            )
        return Header(None, 0, rows[first].line, _titles(rows[:first]) + notes)

    line, start = rows[at].line, at + 1
    if header_row is None and start < len(rows) and not rows[start].filled:
        notes.append(f"Line {line} was taken as names. If it is a title, add --skip-rows {line}.")
    levels = rows[_run_above(rows, at, body) : at + 1]
    # Two rows that could each be the names leave the choice to the user: the second is then data.
    while start < len(rows) - 1 and (start != rival or header_row):
        if (row := rows[start]).filled:
            if not (what := _heading(row, rows[start + 1], levels, body)):
                break
            notes.append(skipped(row.line, 1, what))
            levels += [row] * (row.filled > 1)
        start += 1
    first_line = rows[start].line if start < len(rows) else line + 1
    return Header(_told_apart(rows[at], levels, body), line, first_line, _titles(rows[:at]) + notes)


def has_odd_start(rows: list[Row], body: Body, named: bool) -> bool:
    """Whether the first of these rows of data shows two signs of being a title, as "2024,," may."""
    below = [row for row in rows[1:] if body.fits(row)]
    if len(below) < 3 or not body.fits(rows[0]):
        return False
    if named and _is_axis(rows[0], body, named):
        return True
    apart = not rows[1].filled and sum(not a.filled and b.filled > 0 for a, b in pairwise(rows)) < 2
    short = rows[0].filled < min(row.filled for row in below)
    first, others = np.split(body.values(rows[0], below), [1])
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    far = (first < low - 3 * (high - low)) | (first > high + 3 * (high - low))
    whole = (first % 1 == 0) & ~(others % 1 == 0).any(axis=0)
    return bool((far.any() or short or whole.any()) if apart else short and not named and far.any())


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
        has_number, below = Kind.NUMBER in row.kinds, above[min(at + 1, len(above) - 1)]
        shift = body.width > 2 and labelled and not has_number  # R leaves out the first name
        title = not below.filled and (row.comment or has_number)  # such as "Run 7 of 12"
        if not row.filled or len(row.cells) < body.width - shift or title:
            continue
        names = Row.of(row.line, _names(row, body), frozenset({""}))
        words, numbers = (len(names.pick(body.numeric, kind)) for kind in (Kind.WORD, Kind.NUMBER))
        only_gaps = len(row.cells) == len(body.rows[0].cells) and not row.pick(body.numeric)
        merged = words > 1 and len(names.pick(body.numeric[:: len(body.numeric) // words])) == words
        enough = merged or words >= len(body.numeric) / 2
        if body.fits(names) and numbers < words and enough and not only_gaps:
            given = [name for name in names.cells if name.strip(SPACES)]
            units = sum(bool(_UNIT.fullmatch(w.strip(SPACES))) for w in names.pick(body.numeric))
            ranks[at] = not body.is_prose(row), len(given), len(set(given)), 2 * units <= words
    best = [at for at, rank in ranks.items() if rank == max(ranks.values())]
    return best[::-1] if best and ranks[best[0]][2] >= body.width else best[:1]


def _names(row: Row, body: Body) -> list[str]:
    cells = row.cells
    if cells[0] == "#" and len(cells) == len(body.rows[0].cells) + 1:  # as numpy.savetxt writes it
        cells = cells[1:]
    elif len(cells) == body.width - 1:  # R and pandas give their row labels no name
        cells = ["", *cells]
    return (cells + [""] * body.width)[: max(body.width, filled_width(cells))]


def _told_apart(row: Row, levels: list[Row], body: Body) -> list[str]:
    """Spell blank and repeated names out from all the header's rows, if more then differ."""
    names, cells = _names(row, body), [_names(level, body) for level in levels]
    cells[:-1] = map(_merged, cells[:-1])
    counts, joined = Counter(cells[levels.index(row)]), list(names)
    for i, parts in enumerate(zip(*cells, strict=False)):
        if counts[names[i]] > 1 or not names[i]:
            joined[i] = " ".join(filter(None, parts))
    return joined if len({*joined, ""}) > len({*names, ""}) else names


def _merged(cells: Iterable[str]) -> list[str]:
    """Fill blanks from the left, since a merged cell is saved in its first column."""
    return list(accumulate(cells, lambda left, cell: cell or left, initial=""))[1:]


def _heading(row: Row, below: Row, levels: list[Row], body: Body) -> str | None:
    """Say what a row under the header's `levels` holds, if it is no data."""
    if not row.pick(body.numeric, Kind.NUMBER):
        rule = re.fullmatch(r"[-=+:|\s]+", "".join(row.cells))
        return _MORE if rule or row.pick(body.numeric) or row.filled == 1 < len(levels) else None
    if not body.fits(row) or any(r.label == row.label for r in body.rows if r is not row):
        return None
    if re.fullmatch(f"(?:{TOTAL}):?", row.label, re.IGNORECASE):
        return "totals"
    steps = np.diff(axis := body.values(row, [])[0])
    is_series = len(axis) > 2 and (all((steps >= 0) | (axis[1:] == axis[0])) or all(steps < 0))
    if row.label in _RESERVED or (is_series and _AXIS.fullmatch(row.label)):
        return f"the {row.label} of each column"
    # A lower level repeats a series, such as 0, 10, under each name. pandas then names the index.
    groups = _merged(map(_names(levels[-1], body).__getitem__, body.numeric))
    if not (is_series and steps.any()) or (span := groups.count(groups[0])) < 2:
        return None
    repeats = ((values := body.values(row))[:, span:] == values[:, :-span]).all(axis=1)
    is_level = repeats[0] and repeats.sum() == 1 and (len(axis) > span + 1 or _is_unlike(values))
    return _MORE if is_level or below.filled == 1 else None


def _run_above(rows: list[Row], at: int, body: Body) -> int:
    """Go up from a row while those above have the table's shape, as no title or remark has."""
    while at and body.fits(row := rows[at - 1]) and not (row.comment or body.is_prose(row)):
        if row.filled == 1 < body.width and row.kinds[0] is Kind.WORD:
            break
        at -= 1
    return at


def _is_axis(row: Row, body: Body, named: bool = False) -> bool:
    """Whether a row's numbers name the columns, as years, wavelengths or 0, 1, 2 do."""
    axis, steps = (values := body.values(row))[0], np.diff(values)
    ordered = np.asarray(~(steps <= 0).any(axis=1) | ~(steps >= 0).any(axis=1))
    if len(axis) < 2 + named or len(values) < 2 or not ordered[0]:
        return False
    is_even = np.ptp(steps, axis=1) <= 1e-6 * abs(steps[:, 0])
    even, many = is_even[0] and (len(axis) > 2 or list(axis) == [0, 1]), len(axis) >= 6
    if len(axis) > 2 and (is_even if even else ordered)[1:].mean() > 0.5:
        return False
    # A few numbers may fall in order by chance, so they must also be unlike their columns.
    years = not (axis % 1).any() and axis.min() >= 1800 and axis.max() <= 2200
    return bool((many and not named) or ((even or years or many) and _is_unlike(values)))


def _is_unlike(values: Floats) -> bool:
    """Whether the first row is whole among fractions, or mostly outside the others' range."""
    first, others = values[0], values[1:]
    whole = not (first % 1).any() and (others % 1 > 0).any(axis=1).sum() > 0.8 * len(others)
    outside = ~(others <= first).any(axis=0) | ~(others >= first).any(axis=0)
    return bool(whole or (len(others) >= 10 and outside.mean() > 0.5))


def _titles(rows: list[Row]) -> list[str]:
    lines = [row.line for row in rows if row.filled]
    note = " --header-row names the line of the column names."
    return [skipped(line, len(lines), "a title or a heading") + note for line in lines[:1]]
