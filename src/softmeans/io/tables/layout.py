"""Find the table in the first lines of a text file: its delimiter, header and width."""

import re
from dataclasses import dataclass

from softmeans.io.tables.base import Reading, check_width
from softmeans.io.tables.cells import NUMBER, SPACES, Kind, number_pattern
from softmeans.io.tables.header import Body, Row, find_body, find_header, may_be_title
from softmeans.io.tables.text import NO_DELIMITER, SPACE, WIDE_SPACE, split_rows

_DELIMITERS = ("\t", ";", ",", "|", SPACE, WIDE_SPACE, NO_DELIMITER)  # the first wins a tie
_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\t ]*\n', re.IGNORECASE)
_TWO_NUMBERS = re.compile(r"(?:^|[;|\t, ])-?[0-9.]+[;|\t, ]+-?[0-9]")
_TORN = re.compile(r"[0-9][;|\t,]|[;|\t,][-+.]?[0-9]")  # a cell that another delimiter would split


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str] | None
    width: int
    first_line: int  # of the data, counted from 1
    sample: list[list[str]]  # the first rows of data
    notes: list[str]
    gap: bool  # a blank line follows the names, as it would a title
    odd_start: bool  # the first row of data may be a title

    @property
    def has_sound_names(self) -> bool:
        """Whether there is a header that no other delimiter would split into numbers or names."""
        if self.names is None or self.gap:
            return False
        if self.delimiter == NO_DELIMITER and "," in self.names[0]:
            return False
        return not any(_TWO_NUMBERS.search(name) for name in self.names)


Found = dict[str, tuple[float, Layout]]  # for each delimiter, its score and layout


def find_layout(head: str, label: str, reading: Reading) -> Layout:
    """Return the layout under which most of the digits in `head` read as numbers."""
    delimiter = reading.delimiter
    if declared := _SEP_LINE.match(head):
        delimiter, head = delimiter or declared[1], "\n" + head[declared.end() :]
    if not head.strip():
        raise ValueError(f"{label} is empty.")
    if reading.skip_rows:
        lines = head.split("\n")
        head = "\n".join(line * (i >= reading.skip_rows) for i, line in enumerate(lines))
        if not head.strip():
            raise ValueError(
                f"{label}: --skip-rows {reading.skip_rows} leaves none of the "
                f"{len(lines) - 1:,} lines that are searched for the table. Skip fewer."
            )

    found: Found = {}
    for candidate in [delimiter] if delimiter else _plausible(head, reading):
        rows = []
        for line, cells in split_rows(head, candidate):
            if len(cells) > 1000 and candidate not in (SPACE, WIDE_SPACE):
                check_width(len(cells), label)
            rows.append(Row.of(line, cells, reading.missing, candidate == SPACE))
        body = find_body(rows)
        if body and (body.padded_width > 1 or delimiter or candidate == NO_DELIMITER):
            found[candidate] = _lay_out(candidate, rows, body, reading)
    if not found:
        raise ValueError(
            f"{label} has no rows of numbers in its first lines. If its cells are separated by "
            "an unusual character, name it with --delimiter."
        )
    if any(_outranks_blanks(layout, found) for _, layout in found.values()):
        found = {
            mark: pair for mark, pair in found.items() if pair[1].has_sound_names or " " not in mark
        }
    layout = max(found.values(), key=lambda pair: pair[0])[1]
    check_width(layout.width, label)
    if layout.delimiter == NO_DELIMITER:
        _refuse_split_numbers(layout, found, label, reading)
    elif not delimiter and _may_be_one_column(layout, head, reading):
        raise _one_or_more(layout, layout.delimiter, label)
    if layout.odd_start and reading.header_row is None and reading.skip_rows is None:
        line = layout.first_line
        raise ValueError(
            f"{label}, line {line} is unlike the rows below it, and may be a title or data.\n"
            f"Settle it with --skip-rows {line} for a title, or --skip-rows 0 for data."
        )
    if reading.header_row and layout.names is None:
        raise ValueError(
            f"{label} has no column names with numbers below them on line {reading.header_row}. "
            "Correct --header-row."
        )
    return layout


def _plausible(head: str, reading: Reading) -> list[str]:
    present = [mark for mark in _DELIMITERS if mark in head or mark == NO_DELIMITER]
    if "\t\t" in head and SPACE not in present:
        present.insert(-1, SPACE)
    if reading.decimal == "," and '"' not in head:
        return [mark for mark in present if mark != ","]
    return present


def _lay_out(delimiter: str, rows: list[Row], body: Body, reading: Reading) -> tuple[float, Layout]:
    header = find_header(rows, body, reading.header_row)
    data = [row for row in rows if row.line >= header.first_line and body.fits(row)]
    width = max(body.width, len(header.names or ()))
    sample = [(row.cells + [""] * width)[:width] for row in data]
    gap = any(row.line == header.first_line and not row.filled for row in rows)
    odd = may_be_title(rows, body, header)
    layout = Layout(
        delimiter, header.names, width, header.first_line, sample, header.notes, gap, odd
    )
    return sum(map(_digits_read, data)) * (2 if layout.has_sound_names else 1), layout


def _digits_read(row: Row) -> float:
    digits, torn = 0, False
    for cell, kind in zip(row.cells, row.kinds, strict=True):
        if kind is Kind.NUMBER:
            digits += sum(map(str.isdigit, cell))
        elif kind is Kind.WORD:
            torn = torn or bool(_TORN.search(cell))
    return digits / 4 if torn else digits


def _outranks_blanks(layout: Layout, found: Found) -> bool:
    """Blanks also occur inside cells, so they need a header to win over a sound delimiter."""
    if layout.delimiter not in "\t;,|":
        return False
    if layout.has_sound_names:
        return True
    rivals = [len(other.sample) for mark, (_, other) in found.items() if " " in mark]
    whole = not any(
        _TWO_NUMBERS.search(cell) for row in layout.sample[-1:] for cell in row if " " in cell
    )
    return layout.delimiter != "," and whole and len(layout.sample) + 1 >= max(rivals, default=0)


def _refuse_split_numbers(single: Layout, found: Found, label: str, reading: Reading) -> None:
    """Under a single name, 1,72 or 1 200 is one number or, if that name is a title, two."""
    for mark in (",", SPACE):
        settled = mark == "," and reading.decimal == ","
        if not settled and mark in found and len(found[mark][1].sample) >= len(single.sample) > 0:
            raise _one_or_more(single, mark, label)


def _may_be_one_column(layout: Layout, head: str, reading: Reading) -> bool:
    """Whether the delimiter may stand inside numbers, as in 1,72 or 1 200, with no header's say."""
    mark, names, rows = layout.delimiter, layout.names, layout.sample
    if mark not in (",", SPACE) or layout.width < 2 or not rows:
        return False
    if mark == "," and reading.decimal:
        return False
    if names is not None and not (mark == "," and ", ".join(names) in head):  # as in "Height, m"
        return False
    joined = [mark.join(row) for row in rows]
    if not all(re.match(NUMBER, text.strip(SPACES)) for text in joined) or joined[-1] not in head:
        return False
    ends = [cell for row in rows for cell in row[1:]]
    if not any(re.search("[0-9]", end) for end in ends):  # a sign such as € after the number
        return False
    if any(re.match("0[0-9]", end) for end in ends):
        return True
    if layout.width > 2:
        return False
    # Many fractions of several lengths would have some leading zero, and no trailing one.
    many = len(rows) >= 100 and len({row[0] for row in rows}) >= 10
    return not (many and len(set(map(len, ends))) > 1 and any(end[1:][-1:] == "0" for end in ends))


def _one_or_more(layout: Layout, mark: str, label: str) -> ValueError:
    text = mark.join(layout.sample[0])
    ways = "--delimiter tab for one, or --delimiter space for more."
    if mark == ",":
        ways = "--decimal , for one, or --delimiter , for more."
        if "," in text and re.match(number_pattern("."), text):
            ways += " If the comma marks thousands, add --delimiter tab --decimal ."
    return ValueError(
        f"{label}, line {layout.first_line}: {text} may be one number or more. "
        f"Settle it with {ways}"
    )
