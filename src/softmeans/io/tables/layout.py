"""Find the table in the first lines of a text file: its delimiter, header and width."""

import re
from dataclasses import dataclass, replace

from softmeans.io.tables.base import Reading, check_width
from softmeans.io.tables.cells import NUMBER, SPACES, Kind, Row, number_pattern
from softmeans.io.tables.header import Header, find_body, find_header, has_odd_start
from softmeans.io.tables.text import NO_DELIMITER, SPACE, WIDE_SPACE, split_rows

_DELIMITERS = ("\t", ";", ",", "|", SPACE, WIDE_SPACE, NO_DELIMITER)  # the first wins a tie
_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\t ]*\n', re.IGNORECASE)
_TWO_NUMBERS = re.compile(r"(?:^|[;|\t, ])-?[0-9.]+[;|\t, ]+-?[0-9]")
_TORN = re.compile(r"[0-9][;|\t,]|[;|\t,][-+.]?[0-9]")  # a cell that another delimiter would split
_SPACED = re.compile(r'(?:[^",;|\t]|"[^"]*"|,(?! ))*+, [^;|\t]*')


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: Header
    width: int
    numeric: list[int]  # the positions of the columns of numbers
    sample: list[list[str]]  # the first rows of data
    sound: bool  # it has names, which are no title and which no other delimiter would split
    odd_start: bool  # the first row of data may be a title
    score: float


def find_layout(head: str, label: str, reading: Reading) -> Layout:
    """Return the layout under which most of the digits in `head` read as numbers."""
    skipped, named = reading.skip_rows or 0, reading.header_row
    if declared := _SEP_LINE.match(head):
        reading = replace(reading, delimiter=reading.delimiter or declared[1])
        head = "\n" + head[declared.end() :]
    if not head.strip():
        raise ValueError(f"{label} is empty.")
    lines = [text * (i > skipped or i == named) for i, text in enumerate(head.split("\n"), 1)]
    if not (head := "\n".join(lines)).strip():
        raise ValueError(
            f"{label}: --skip-rows {skipped} leaves none of the {len(lines) - 1:,} lines that are "
            "searched for the table. Skip fewer."
        )

    marks = [mark for mark in _DELIMITERS if mark in head.replace("\t\t", "\t ") + NO_DELIMITER]
    marks = [mark for mark in marks if mark != "," or reading.decimal != "," or '"' in head]
    marks = [reading.delimiter] if reading.delimiter else marks
    if not (found := [x for mark in marks if (x := _lay_out(head, mark, label, reading))]):
        raise ValueError(
            f"{label} has no rows of numbers in its first lines. If its cells are separated by "
            "an unusual character, name it with --delimiter."
        )
    if any(_outranks_blanks(layout, found) for layout in found):
        found = [layout for layout in found if layout.sound or " " not in layout.delimiter]
    layout = max(found, key=lambda layout: layout.score)
    check_width(layout.width, label)
    header, line = layout.header, layout.header.first_line
    if not reading.delimiter and (mark := _mark_inside_numbers(layout, found, head, reading)):
        text, ways = mark.join(layout.sample[0]), "--delimiter tab for one, or --delimiter space"
        ways = f"{'--decimal , for one, or --delimiter ,' if mark == ',' else ways} for more."
        if "," in text and re.match(number_pattern("."), text):
            ways += " If the comma marks thousands, add --delimiter tab --decimal ."
        raise ValueError(
            f"{label}, line {line}: {text} may be one number or more. Settle it with {ways}"
        )
    if layout.odd_start and named is None and reading.skip_rows is None:
        names = f"--header-row {header.line} " if header.line else ""
        raise ValueError(
            f"{label}, line {line} is unlike the rows below it, and may be a heading or data.\n"
            f"Settle it with {names}--skip-rows {line} for a heading, or --skip-rows 0 for data."
        )
    if named and header.names is None:
        raise ValueError(
            f"{label} has no column names with numbers below them on line {named}. "
            "Correct --header-row."
        )
    return layout


def _lay_out(head: str, mark: str, label: str, reading: Reading) -> Layout | None:
    rows, lines = [], head.split("\n")
    for line, cells in split_rows(head, mark):
        check_width(0 if " " in mark else len(cells), label)
        rows.append(Row.of(line, cells, reading.missing, bool(_SPACED.fullmatch(lines[line - 1]))))
        rows[-1].comment |= mark == SPACE and cells[:1] == ["#"]
    body = find_body(rows)
    if not body or (len(body.rows[0].cells) == 1 and mark not in (reading.delimiter, NO_DELIMITER)):
        return None
    header = find_header(rows, body, reading.header_row)
    gap = any(row.line == header.line + 1 and not row.filled for row in rows)  # as below a title
    rows, names = [row for row in rows if row.line >= header.first_line], header.names or []
    data, width = list(filter(body.fits, rows)), max(body.width, len(names))
    sample = [(row.cells + [""] * width)[:width] for row in data]
    split = any(map(_TWO_NUMBERS.search, names)) or (mark == NO_DELIMITER and "," in "".join(names))
    sound = bool(names) and not split and not gap
    score = sum(map(_digits_read, data)) * (2 if sound else 1)
    odd_start = has_odd_start(rows, body, bool(names))
    return Layout(mark, header, width, body.numeric, sample, sound, odd_start, score)


def _digits_read(row: Row) -> float:
    everywhere = range(len(row.cells))
    digits = sum(map(str.isdigit, "".join(row.pick(everywhere, Kind.NUMBER))))
    return digits / 4 if any(map(_TORN.search, row.pick(everywhere))) else digits


def _outranks_blanks(layout: Layout, found: list[Layout]) -> bool:
    """Blanks also occur inside cells, so they need a header to win over a sound delimiter."""
    rivals = max((len(other.sample) for other in found if " " in other.delimiter), default=0)
    split = any(_TWO_NUMBERS.search(c) for row in layout.sample[-1:] for c in row if " " in c)
    whole = layout.delimiter != "," and not split and len(layout.sample) + 1 >= rivals
    return layout.delimiter in "\t;,|" and (layout.sound or whole)


def _mark_inside_numbers(layout: Layout, found: list[Layout], head: str, reading: Reading) -> str:
    """Return the comma or space that may split numbers or stand in them, as in 1,72 or 1 200."""
    mark, names, rows = layout.delimiter, layout.header.names, layout.sample
    if mark == NO_DELIMITER:  # under a single name, which may be a title
        marks = [other.delimiter for other in found if len(other.sample) >= len(rows) > 0]
        return "," if "," in marks and reading.decimal != "," else SPACE * (SPACE in marks)
    if mark not in (",", SPACE) or not rows or (mark == "," and reading.decimal):
        return ""
    joined, ends = [mark.join(row) for row in rows], [cell for row in rows for cell in row[1:]]
    if (
        (names and not (mark == "," and ", ".join(names) in head))  # as in "Height, m"
        or not all(re.match(NUMBER, text.strip(SPACES)) for text in joined)
        or joined[-1] not in head
        or not re.search("[0-9]", "".join(ends))  # only a sign such as € follows
    ):
        return ""
    # Many fractions of several lengths would have some leading zero, and no trailing one.
    many = len(rows) >= 100 and len({row[0] for row in rows}) >= 10 and len({*map(len, ends)}) > 1
    several = layout.width > 2 or (many and any(end[1:].endswith("0") for end in ends))
    return mark if not several or any(re.match("0[0-9]", end) for end in ends) else ""
