"""A table in a text file, delimited or aligned with spaces."""

import re
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softmeans.io.tables.arrays import strings, to_numpy
from softmeans.io.tables.base import BATCH_BYTES, Column, Reading, Table, name_columns, quoted
from softmeans.io.tables.cells import SPACES, TOTAL, Kind, filled_width
from softmeans.io.tables.header import Row
from softmeans.io.tables.layout import find_layout
from softmeans.io.tables.parsing import ColumnParser, Convention
from softmeans.io.tables.splitting import split_regular
from softmeans.io.tables.text import (
    find_encoding,
    open_text,
    pieces,
    read_head,
    read_line,
    split_rows,
)
from softmeans.io.tables.writer import PLAIN
from softmeans.values import Floats

_FOOTER_LINES = 200
_SUMMARY_LABEL = re.compile(f"{TOTAL}|average|mean", re.IGNORECASE)


class TextTable(Table):
    def __init__(self, path: Path, label: str, reading: Reading, unit: str = "line") -> None:
        self._path, self._unit = path, unit
        self._sums: dict[int, bool] = {}  # by a row's place, so that every reading agrees
        self._encoding = reading.encoding or find_encoding(path, label)
        with open_text(path, label, self._encoding) as file:
            layout = self.layout = find_layout(read_head(file, label), label, reading)
        columns = name_columns(layout.names or [""] * layout.width)
        super().__init__(label, reading, columns, layout.names is not None, layout.notes)
        if reading.encoding is None and not self._encoding.startswith("utf"):
            self.notes.append(
                f"The text was read as {self._encoding}. If its letters look wrong, add --encoding."
            )
        if label_of_totals := _subtotal_label(layout.sample):
            self.notes.append(
                f"Rows labelled {quoted(label_of_totals)} within the table were read as data. "
                "If they are subtotals, delete them."
            )
        convention = Convention(semicolons=layout.delimiter == ";")
        samples = zip(*layout.sample, strict=True) if layout.sample else [()] * layout.width
        self._parsers = [
            ColumnParser(column, sample, reading, convention, self.locate)
            for column, sample in zip(columns, samples, strict=True)
        ]

    def numbers(self, columns: Sequence[Column], required: Sequence[Column]) -> Iterator[Floats]:
        needed, row = set(required), 0
        parsers = [self._parsers[column.position] for column in columns]
        watched = [parser for parser in self._parsers if parser.column.doubtful]
        wanted = set(columns)
        others = [
            p for p in self._parsers if p.column.holds == "numbers" and p.column not in wanted
        ]
        for _, _, cells in self._batches():
            values = np.empty((len(columns), len(cells[0])))
            for parser, out in zip(parsers, values, strict=True):
                out[:] = parser.parse(cells[parser.column.position], row, parser.column in needed)
            others = [p for p in others if p.observe(cells[p.column.position], row)]
            for parser in watched:
                parser.watch(cells[parser.column.position], row)
            row += len(cells[0])
            yield values.T
        for parser in watched:
            parser.end_watch()

    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        for _, _, cells in self._batches():
            arrays, fields = [], []
            for parser, array in zip(self._parsers, cells, strict=True):
                numeric = parser.parsed and parser.column.holds == "numbers"
                if numeric and typed and parser.exact:
                    array = (array if parser.bare else parser.standard(array)).cast(pa.float64())
                    array = array.cast(pa.int64()) if parser.whole else array
                elif numeric and parser.mark == ",":
                    array = pc.coalesce(parser.standard(array), array)
                plain = PLAIN if numeric and parser.bare and not typed else None
                arrays.append(array)
                fields.append(pa.field(parser.column.name, array.type, metadata=plain))
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def locate(self, row: int) -> str:
        for line, text, cells in self._batches():
            if row < len(cells[0]):
                line = next(islice(self._ragged_rows(text, line), row, None))[0]
                break
            row -= len(cells[0])
        return f"{self.label}, {self._unit} {line}"

    def _batches(self) -> Iterator[tuple[int, str, list[pa.Array]]]:
        """Yield each piece's first line number, its text, and its cells by column."""
        delimiter, first_line = self.layout.delimiter, self.layout.first_line
        # Each column of a batch has a fixed cost, so wide tables take longer pieces.
        size = min(max(BATCH_BYTES // 2, 2000 * self.layout.width), 4 * BATCH_BYTES)
        with open_text(self._path, self.label, self._encoding) as file:
            for _ in range(first_line - 1):
                read_line(file, self.label)
            for line, text, last in pieces(file, self.label, delimiter, size, first_line):
                text = text.removeprefix("\ufeff")
                if last:
                    text = self._without_footer(text, line)
                cells = self._split(text, line)
                if cells and len(cells[0]):
                    yield line, text, cells

    def _split(self, text: str, first_line: int) -> list[pa.Array]:
        cells = split_regular(text, self.layout.delimiter, self.layout.width)
        if cells is None:
            rows = (cells for _, cells in self._ragged_rows(text, first_line))
            cells = [strings(column) for column in zip(*rows, strict=True)]
        return cells

    def _ragged_rows(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        width = self.layout.width
        for line, cells in split_rows(text, self.layout.delimiter, first_line):
            filled = filled_width(cells)
            fits = filled <= width <= len(cells)
            if not filled or (cells[0].startswith("#") and (not fits or _is_remark(cells, width))):
                continue
            if not fits:
                raise ValueError(
                    f"{self.label}, {self._unit} {line}: the row has "
                    f"{filled if filled > width else len(cells)} cells, and the table has {width} "
                    "columns.\nCorrect the row: quote a cell that holds the delimiter, and mark "
                    "a gap with NA. If the table was misread, add --delimiter or --header-row."
                )
            yield line, cells[:width]

    def _without_footer(self, text: str, first_line: int) -> str:
        """Drop the notes and totals below the last row of data."""
        end = len(text := text.rstrip(SPACES.replace("\t", "")))
        for _ in range(_FOOTER_LINES):
            start = text.rfind("\n", 0, end) + 1
            if start == 0 or text.count('"', start, end) % 2:
                break
            cells = next(split_rows(text[start:end], self.layout.delimiter))[1]
            row = Row.of(0, cells, self.reading.missing)
            if row.filled:
                if not (what := self._footer_kind(row, text[:start], first_line)):
                    break
                line = first_line + text.count("\n", 0, start)
                note = f"{self._unit.capitalize()} {line} was skipped: it holds {what}."
                if note not in self.notes:
                    self.notes.append(note)
            end = start - 1
        return text[:end] + "\n"

    def _footer_kind(self, row: Row, above: str, first_line: int) -> str | None:
        first = next(cell for text in row.cells if (cell := text.strip(SPACES)))
        if _SUMMARY_LABEL.fullmatch(first.rstrip(":")) and first not in above:
            return "totals" if self.layout.width > 1 else None
        if Kind.NUMBER in row.kinds:
            if len(above) not in self._sums:
                whole_table = first_line == self.layout.first_line
                self._sums[len(above)] = whole_table and self._adds_up(row, above)
            return "totals" if self._sums[len(above)] else None
        if first == "```" or (len(row.cells) < self.layout.width and Kind.WORD in row.kinds):
            return "a footnote"
        return "a footnote" if row.filled == 1 < self.layout.width and ": " in first else None

    def _adds_up(self, row: Row, above: str) -> bool:
        """Whether each number of a row is the sum of its column, whatever the row's label."""
        summed = [
            parser
            for parser, kind in zip(self._parsers, row.kinds, strict=False)
            if kind is Kind.NUMBER and parser.column.holds == "numbers"
        ]
        sample, cells = self.layout.sample, None
        if len(sample) < 6 or len(sample) * len(summed) < 20:  # fewer may add up by chance
            return False

        def values(parser: ColumnParser, texts: pa.Array) -> Floats:
            return to_numpy(parser.standard(texts).cast(pa.float64()))

        for parser in summed:
            at = parser.column.position
            some = np.abs(values(parser, strings([row.cells[at], *(r[at] for r in sample[:-1])])))
            if cells is None and some[0] < np.fmax.reduce(some):
                return False  # as for nearly every table, without a second reading
            if not (cells := cells or self._split(above, self.layout.first_line)):
                return False
            total = values(parser, strings([row.cells[at]]))[0]
            if not np.isclose(np.nansum(values(parser, cells[at])), total, rtol=1e-3, atol=0):
                return False
        return any(re.search("[1-9]", row.cells[parser.column.position]) for parser in summed)


def _subtotal_label(sample: list[list[str]]) -> str | None:
    """Return a label such as "Total" or "North Total" that has ordinary rows below it."""
    found = None
    for row in sample:
        label = next((cell for text in row[:2] if (cell := text.strip(SPACES))), "")
        if re.fullmatch(f"(?:.* )?(?:{TOTAL}):?", label, re.IGNORECASE):
            found = found or label
        elif found and not _SUMMARY_LABEL.fullmatch(label) and filled_width(row) > 1:
            return found
    return None


def _is_remark(cells: list[str], width: int) -> bool:
    return width == 1 and cells[0].startswith("# ")
