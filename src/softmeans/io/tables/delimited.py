"""A table in a text file, delimited or aligned with spaces."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softmeans.io.tables.arrays import from_numpy, strings
from softmeans.io.tables.base import BATCH_BYTES, Column, Reading, Table, name_columns, skipped
from softmeans.io.tables.cells import SPACES, TOTAL, Kind, Row, filled_width, kind_of
from softmeans.io.tables.layout import find_layout
from softmeans.io.tables.parsing import ColumnParser, Convention, standard
from softmeans.io.tables.splitting import split_regular
from softmeans.io.tables.text import find_encoding, open_text, pieces, read_head, split_rows
from softmeans.io.tables.totals import Totals
from softmeans.io.tables.writer import PLAIN
from softmeans.values import Floats

_FOOTER_LINES = 200
_SUM = re.compile(f"(?i)(?:{TOTAL}|average|mean|(?-i:All)):?$")
_PROSE = re.compile(r"^\W|: |\.$|( \S+){3}")
_FIGURE = re.compile(rf"{_SUM.pattern}|.*[:=]|median|min(imum)?|max(imum)?|sd|st\.?d.*|count")


class TextTable(Table):
    def __init__(self, path: Path, label: str, reading: Reading, unit: str = "line") -> None:
        self._path, self._unit = path, unit
        self._encoding = reading.encoding or find_encoding(path, label)
        with open_text(path, label, self._encoding) as file:
            layout = self.layout = find_layout(read_head(file, label), label, reading)
        names = layout.header.names
        columns = name_columns(names or [""] * layout.width)
        super().__init__(label, reading, columns, names is not None, layout.header.notes)
        if reading.encoding is None and not self._encoding.startswith("utf"):
            self.notes.append(
                f"The text was read as {self._encoding}. If its letters look wrong, add --encoding."
            )
        convention = Convention(semicolons=layout.delimiter == ";")
        samples = zip(*layout.sample, strict=True) if layout.sample else [()] * layout.width
        self._parsers = [
            ColumnParser(column, sample, reading, convention, self.locate)
            for column, sample in zip(columns, samples, strict=True)
        ]
        # Fixed now, so that every reading finds the same totals.
        self._mark = reading.decimal or convention.mark or ("," if convention.semicolons else ".")

    def numbers(self, columns: Sequence[Column], required: Sequence[Column]) -> Iterator[Floats]:
        needed, row = set(required), 0
        parsers = [self._parsers[column.position] for column in columns]
        watched = [parser for parser in self._parsers if parser.column.doubtful]
        unused = {column for column in self.columns if column.holds == "numbers"} - {*columns}
        others = [parser for parser in self._parsers if parser.column in unused]
        for cells, _ in self._batches():
            values = np.empty((len(columns), len(cells[0])))
            for parser, out in zip(parsers, values, strict=True):
                out[:] = parser.parse(cells[parser.column.position], row, parser.column in needed)
            others = [p for p in others if p.observe(cells[p.column.position], row)]
            for parser in watched:
                parser.watch(cells[parser.column.position])
            row += len(cells[0])
            yield values.T
        for parser in watched:
            parser.end_watch()

    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        for cells, _ in self._batches():
            arrays, fields = [], []
            for parser, array in zip(self._parsers, cells, strict=True):
                numeric = parser.parsed and parser.column.holds == "numbers"
                if numeric and typed and parser.exact:
                    array = (array if parser.bare else standard(array, parser.mark)).cast("float64")
                    array = array.cast(pa.int64()) if parser.whole else array
                elif numeric and parser.mark == ",":
                    array = pc.coalesce(standard(array, ","), array)
                plain = PLAIN if numeric and parser.bare and not typed else None
                arrays.append(array)
                fields.append(pa.field(parser.column.name, array.type, metadata=plain))
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def locate(self, row: int) -> str:
        for cells, line_of in self._batches():
            if row < len(cells[0]):
                return f"{self.label}, {self._unit} {line_of(row)}"
            row -= len(cells[0])
        return self.label

    def _batches(self) -> Iterator[tuple[list[pa.Array], Callable[[int], int]]]:
        """Yield each piece's data by column, and a function from its rows to their lines."""
        layout, first, count = self.layout, 0, 0
        totals = Totals(layout.width, layout.numeric, self._mark)
        # Each column of a batch has a fixed cost, so wide tables take longer pieces.
        size = min(max(BATCH_BYTES // 2, 2000 * layout.width), 4 * BATCH_BYTES)
        source = self._path, self.label, self._encoding
        for line, text, last in pieces(*source, layout.delimiter, size, layout.header.first_line):
            text = self._without_footer(text, line) if last else text
            if not (cells := split_regular(text, layout.delimiter, layout.width)):
                rows = (cells for _, cells in self._ragged_rows(text, line))
                cells = [strings(column) for column in zip(*rows, strict=True)]
            kept = np.arange(len(cells[0]) if cells else 0)
            if len(kept) and (sums := totals.find(cells, last)):
                first, count = first or self._line(text, line, kept, sums[0]), count + len(sums)
                kept = np.delete(kept, sums)
                cells = [column.take(from_numpy(kept)) for column in cells]
            if len(kept):
                yield cells, partial(self._line, text, line, kept)
        self._note([skipped(first, count, "totals")] * bool(count) + totals.doubts[:1])

    def _line(self, text: str, first_line: int, kept: np.ndarray, row: int) -> int:
        return next(islice(self._ragged_rows(text, first_line), kept[row], None))[0]

    def _ragged_rows(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        width = self.layout.width
        for line, cells in split_rows(text, self.layout.delimiter, first_line):
            filled = filled_width(cells)
            fits = filled <= width <= len(cells)
            if not filled or cells[0].startswith("#" if not fits else "# " if width == 1 else ()):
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
        """Of the rows below the last numbers, drop those from the first that is plainly no data."""
        end = cut = len(text := text.rstrip(SPACES.replace("\t", "")))
        numeric, width, missing = self.layout.numeric, self.layout.width, self.reading.missing
        sparse = 0
        for _ in range(_FOOTER_LINES):
            start = text.rfind("\n", 0, end) + 1
            while (is_open := text.count('"', start, end) % 2) and 0 < start > end - 10_000:
                start = text.rfind("\n", 0, start - 1) + 1  # a cell of several lines
            row = Row.of(0, next(split_rows(text[start:end], self.layout.delimiter))[1], missing)
            figure = width > 1 and _FIGURE.fullmatch(row.label) and row.label not in text[:start]
            kinds = [kind_of(row.cells[i], missing, True) for i in numeric if i < len(row.cells)]
            words, numbers = kinds.count(Kind.WORD), kinds.count(Kind.NUMBER)
            # A few rows with few numbers may be notes or data. Only a table's one gap tells which.
            sparse += (is_data := bool(numbers and not words and not figure))
            if not start or is_open or (is_data and 2 * numbers >= len(numeric)) or sparse > 3:
                break
            note = not numbers and words + ("" in row.cells[:width]) > 1
            heading = row.filled == 1 < width and (cut < len(text) or _PROSE.search(row.label))
            short = len(row.cells) < width and Kind.WORD in row.kinds and not numbers
            if not row.filled or row.label == "```":
                cut = cut if sparse and text[start - 1 : end + 1] in text[:start] else start - 1
            elif not sparse and (heading or short or note or (figure and _SUM.match(row.label))):
                cut = start - 1
            end = start - 1
        line, below = first_line + text.count("\n", 0, cut), text[cut:].split("\n")
        lines = [line + i for i, cells in enumerate(below) if cells.strip(f"{SPACES},;|")]
        self._note([skipped(line, len(lines), "notes or totals") for line in lines[:1]])
        return text[:cut] + "\n"

    def _note(self, notes: list[str]) -> None:
        self.notes += [note for note in notes if note not in self.notes]
