"""Tell a table's header from the titles above it and the data below it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from softmeans.io.tables.cells import SPACES, TOTAL, UNIT, Kind, filled_width, kind_of

_UNIT = re.compile(rf"[(\[].*[)\]]|.*[%°µ²³$€£].*|units?|counts?|{UNIT}", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    kinds: list[Kind]
    filled: int  # the width without trailing empty cells
    comment: bool

    @classmethod
    def of(
        cls, line: int, cells: list[str], missing: frozenset[str], aligned: bool = False
    ) -> Self:
        comment = bool(cells) and cells[0].startswith(("# ", "##"))
        if comment:
            cells = [cells[0].lstrip("# "), *cells[1:]]
        comment = comment or (aligned and cells[:1] == ["#"])
        kinds = [kind_of(cell, missing) for cell in cells]
        return cls(line, cells, kinds, filled_width(cells), comment)


@dataclass(frozen=True)
class Body:
    """The shape of the rows that are surely data."""

    rows: list[Row]
    width: int
    padded_width: int  # with trailing empty cells
    numeric: list[int]  # the positions of the columns of numbers

    def fits(self, row: Row) -> bool:
        return 0 < row.filled <= self.padded_width and len(row.cells) >= self.width

    def count(self, row: Row, kind: Kind) -> int:
        """Count a row's cells of one kind in the columns of numbers."""
        return sum(row.kinds[i] is kind for i in self.numeric if i < len(row.kinds))


@dataclass(frozen=True)
class Header:
    names: list[str] | None
    first_line: int  # of the data
    notes: list[str] = field(default_factory=list)


def find_body(rows: list[Row]) -> Body | None:
    with_numbers = [row for row in rows if Kind.NUMBER in row.kinds and not row.comment]
    if not with_numbers:
        return None
    # The later rows, since titles and numeric names come first; but not so few that a footer wins.
    later = with_numbers[len(with_numbers) // 3 :]
    padded = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    width = max(row.filled for row in with_numbers if len(row.cells) == padded)
    later = [row for row in later if len(row.cells) == padded]
    columns = zip(*(row.kinds[:width] for row in later), strict=True)
    numeric = [
        i
        for i, kinds in enumerate(columns)
        if kinds.count(Kind.NUMBER) >= max(1, kinds.count(Kind.WORD))
    ]
    return Body(later, width, padded, numeric) if numeric else None


def find_header(rows: list[Row], body: Body, header_row: int | None) -> Header:
    """Find the names and the first line of data. `header_row` is the user's word on the names."""
    full = [
        i
        for i, row in enumerate(rows)
        if body.fits(row)
        and not row.comment
        and 2 * body.count(row, Kind.NUMBER) >= len(body.numeric)
    ] or [rows.index(body.rows[0])]
    first = full[0]
    notes = []
    if header_row is not None:
        at = next((i for i, row in enumerate(rows[:-1]) if row.line == header_row), None)
    elif (at := _worded_header(rows[:first], body)) is None:
        at = _header_below_settings(rows, full, body)
    if header_row is None and at is None and _is_axis(rows[first], body):
        at = first
        notes.append(
            f"The numbers on line {rows[at].line} were taken as column names. "
            "If they are data, add --header-row 0."
        )

    if at is None or not rows[at].filled:
        while first and _is_sparse_data(rows[first - 1], body):
            first -= 1
        if header_row is None:
            notes.append(
                f"Line {rows[first].line} was taken as data, so the columns are numbered. "
                f"If it holds their names, add --header-row {rows[first].line}."
            )
        return Header(None, rows[first].line, _skipped(rows[:first]) + notes)

    start = at + 1
    if header_row is None and start < len(rows) and not rows[start].filled:
        line = rows[at].line
        notes.append(f"Line {line} was taken as names. If it is a title, add --skip-rows {line}.")
    while start < len(rows) - 1 and _is_subheader(rows[start], body):
        notes.append(f"Line {rows[start].line} was skipped: it holds units or a rule.")
        start += 1
    if start < len(rows) - 1 and _is_only_total(rows[start], rows[start + 1 :]):
        notes.append(f"Line {rows[start].line} was skipped: it holds totals.")
        start += 1
    first_line = rows[start].line if start < len(rows) else rows[at].line + 1
    return Header(_names(rows[at], body), first_line, _skipped(rows[:at]) + notes)


def may_be_title(rows: list[Row], body: Body, header: Header) -> bool:
    """Whether the first row of data shows two signs of being a title, such as "Survey,2024,"."""
    rows = [row for row in rows if row.line >= header.first_line]
    below = [row for row in rows[1:] if body.fits(row)]
    if len(below) < 3 or not body.fits(rows[0]):
        return False
    gaps = sum(not a.filled and bool(b.filled) for a, b in pairwise(rows))
    apart = not rows[1].filled and gaps == 1
    short = rows[0].filled < min(row.filled for row in below)
    if not (apart or (short and header.names is None)):
        return False
    others = [_values(row, body) for row in below]
    for i, value in _values(rows[0], body).items():
        column = [other[i] for other in others if i in other] or [value]
        low, high = min(column), max(column)
        if not low - 3 * (high - low) <= value <= high + 3 * (high - low):
            return True
        if apart and value.is_integer() and not any(v.is_integer() for v in column):
            return True
    return apart and short


def _header_below_settings(rows: list[Row], full: list[int], body: Body) -> int | None:
    """Return a row of names that follows lines such as "Rate,1000" and a blank one."""
    for at in range(full[0], full[len(full) // 2]):
        row = rows[at]
        if body.fits(row) and body.count(row, Kind.WORD) == len(body.numeric):
            return at if at + 1 in full and not rows[at - 1].filled else None
        if at in full and row.filled > (2 if row.kinds[0] is Kind.WORD else body.width - 1):
            break
    return None


def _is_only_total(row: Row, below: list[Row]) -> bool:
    label = row.cells[0].strip(SPACES) if row.filled > 1 else ""
    is_total = bool(re.fullmatch(f"(?:{TOTAL}):?", label, re.IGNORECASE))
    return is_total and all(row.cells[0] not in other.cells[:1] for other in below)


def _names(row: Row, body: Body) -> list[str]:
    cells = row.cells
    if cells[0] == "#" and len(cells) == body.padded_width + 1:  # as numpy.savetxt writes it
        cells = cells[1:]
    elif len(cells) == body.width - 1:  # R and pandas give their row labels no name
        cells = ["", *cells]
    return (cells + [""] * body.width)[: max(body.width, filled_width(cells))]


def _worded_header(above: list[Row], body: Body) -> int | None:
    """Return the fullest row of names in the last paragraph that has one; the first on a tie."""
    best, best_rank = None, (0, 0)
    for at in reversed(range(len(above))):
        row = above[at]
        if best is not None and (not row.filled or row.comment):
            break
        if not row.filled or len(row.cells) < body.width - (body.width > 2):
            continue
        stands_apart = at + 1 < len(above) and not above[at + 1].filled
        if stands_apart and (row.comment or Kind.NUMBER in row.kinds):
            continue  # a title such as "Run 7 of 12", which happens to have a word per column
        names = _names(row, body)
        named = Row.of(row.line, names, frozenset({""}))
        if len(row.cells) == body.width - 1 and (
            Kind.NUMBER in row.kinds or not _has_row_labels(body)
        ):
            continue
        words = body.count(named, Kind.WORD)
        if len(names) > body.padded_width or words <= body.count(named, Kind.NUMBER):
            continue
        if 2 * words < len(body.numeric):
            continue
        if body.count(row, Kind.WORD) or len(row.cells) != body.padded_width:
            present = [name for name in names if name.strip(SPACES)]
            if (rank := (len(present), len(set(present)))) >= best_rank:
                best, best_rank = at, rank
    return best


def _has_row_labels(body: Body) -> bool:
    return not any(re.fullmatch(r"\s*-?\d*[.,]\d+\s*", row.cells[0]) for row in body.rows)


def _is_subheader(row: Row, body: Body) -> bool:
    cells = [cell for text in row.cells if (cell := text.strip(SPACES))]
    if cells and all(re.fullmatch(r"[-=+:| ]+", cell) for cell in cells):
        return True
    if body.count(row, Kind.NUMBER):
        return False
    words = [
        row.cells[i].strip(SPACES) for i in body.numeric if row.kinds[i : i + 1] == [Kind.WORD]
    ]
    return 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words)


def _is_sparse_data(row: Row, body: Body) -> bool:
    """Whether a row above the first full one is data with gaps or a stray word, not a title."""
    lone_word = row.filled == 1 < body.width and row.kinds[0] is Kind.WORD
    return body.fits(row) and not row.comment and not lone_word


def _is_axis(row: Row, body: Body) -> bool:
    """Whether a row's numbers name the columns, as years, wavelengths or 0, 1, 2 do."""
    below = [other for other in body.rows if other.line > row.line]
    axis = _values(row, body)
    if len(axis) < 2 or not below or not _is_monotonic(list(axis.values())):
        return False
    values = list(axis.values())
    others = [_values(other, body) for other in below]
    even = _is_even(values) and (len(values) > 2 or values == [0, 1])
    years = all(value.is_integer() and 1800 <= value <= 2200 for value in values)
    if not (even or years or len(values) >= 6):
        return False
    pattern = _is_even if even and len(values) > 2 else _is_monotonic
    if len(values) > 2 and 2 * sum(pattern(list(other.values())) for other in others) > len(others):
        return False
    if len(values) >= 6:
        return True
    # A few numbers fall in order by chance, so they must also be unlike their columns.
    columns = {i: [other[i] for other in others if i in other] or [axis[i]] for i in axis}
    outside = sum(not min(columns[i]) <= axis[i] <= max(columns[i]) for i in axis)
    fractional = sum(not all(v.is_integer() for v in other.values()) for other in others)
    whole_among_fractions = all(v.is_integer() for v in values) and fractional > 0.8 * len(others)
    return whole_among_fractions or (len(others) >= 10 and 2 * outside > len(axis))


def _values(row: Row, body: Body) -> dict[int, float]:
    cells = {i: row.cells[i].strip().replace(",", ".") for i in body.numeric}
    return {i: float(cell) for i, cell in cells.items() if re.fullmatch(r"-?\d*\.?\d+", cell)}


def _is_monotonic(values: list[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _is_even(values: list[float]) -> bool:
    steps = [b - a for a, b in pairwise(values)]
    return bool(steps) and max(steps) - min(steps) <= 1e-6 * abs(steps[0])


def _skipped(rows: list[Row]) -> list[str]:
    lines = [row.line for row in rows if row.filled]
    if not lines:
        return []
    which = f"Line {lines[0]} was" if len(lines) == 1 else f"Lines {lines[0]} to {lines[-1]} were"
    return [f"{which} skipped as a title. --header-row names the line of the column names."]
