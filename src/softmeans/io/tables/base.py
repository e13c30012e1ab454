"""What every format of table offers, and how a user asks for one to be read."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from softmeans.io.tables.cells import MISSING, SPACES

MAX_COLUMNS = 100_000
BATCH_BYTES = 8 << 20

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class Reading:
    """The user's word on a file's form. None leaves it to be found."""

    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None  # counted from 1; 0 if there is none
    encoding: str | None = None
    sheet: str | None = None
    na: Sequence[str] = ()
    skip_rows: int | None = None  # the lines above the table

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0':
                raise ValueError(
                    "--delimiter must be tab, space or one ASCII character other than a quote; "
                    f"got {self.delimiter!r}."
                )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'--decimal must be "." or ","; got {self.decimal!r}.')
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise ValueError(
                f"--encoding must be a name such as utf-8 or cp1252; got {self.encoding!r}."
            ) from None

    @cached_property
    def missing(self) -> frozenset[str]:
        """The texts that mean a missing value, in lower case."""
        return MISSING | {text.strip(SPACES).lower() for text in self.na}

    @cached_property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for text in self.na:
            try:
                numbers.append(float(text.replace(",", ".") if self.decimal == "," else text))
            except ValueError:
                continue
        return numbers


@dataclass(eq=False)
class Column:
    name: str
    position: int
    holds: str = "numbers"  # or what else, for the summary: "text", "dates"
    group: str | None = None  # the list column that this is an element of
    padded: bool = False  # its numbers have leading zeros to one length, as codes do
    labels_rows: bool = False  # it is first and alone has no name, as in R's and pandas's files
    doubtful: bool = False  # it begins with text, but must not be dropped if numbers follow


@dataclass
class Table(ABC):
    """Rows that can be read again and again, in batches."""

    label: str  # names the file in messages
    reading: Reading
    columns: list[Column] = field(default_factory=list)
    named: bool = True  # whether the file itself names its columns
    notes: list[str] = field(default_factory=list)  # what was assumed or skipped

    @abstractmethod
    def numbers(
        self, columns: Sequence[Column], required: Sequence[Column]
    ) -> Iterator[NDArray[Any]]:
        """Yield batches of at least one row, (n, len(columns)), with NaN for missing cells.

        A column that is not `required` may turn out to hold text, which its `holds` then says.
        """

    @abstractmethod
    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        """Yield the same rows with all their columns, for writing, once `numbers` has run.

        With `typed`, numbers that the file holds as text are converted.
        """

    @abstractmethod
    def locate(self, row: int) -> str:
        """Name a row, counted from 0, for a message."""

    def is_one_list(self, columns: Sequence[Column]) -> bool:
        """Whether these are all the elements of one list column, in order."""
        group = columns[0].group
        return bool(group) and list(columns) == [c for c in self.columns if c.group == group]

    def feature_names(self, columns: Sequence[Column]) -> tuple[str, ...] | None:
        """Return these columns' names, unless they are only the positions in an array or a list."""
        whole_array = not self.named and list(columns) == self.columns
        return None if whole_array or self.is_one_list(columns) else tuple(c.name for c in columns)


def check_width(width: int, label: str) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(
            f"{label} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "If each column is an observation, transpose the table."
        )


def name_columns(names: Sequence[str]) -> list[Column]:
    """Give every column a tidy name of its own: column_3 for a blank, x_2 for a second x."""
    tidy = [" ".join(name.strip(SPACES).split()) for name in names]
    given, repeats, columns = set(tidy), dict[str, int](), []
    for position, text in enumerate(tidy):
        name = stem = text or f"column_{position + 1}"
        while name in repeats or (name != text and name in given):
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem}_{repeats[stem]}"
        repeats[name] = 1
        labels_rows = position == 0 and not text and len(tidy) > 1 and all(tidy[1:])
        columns.append(Column(name, position, labels_rows=labels_rows))
    return columns


def skipped(line: int, count: int, what: str) -> str:
    """Return a note on `count` lines that were not read, from `line` on."""
    more = f"and {count - 1:,} more were skipped: they hold"
    return f"Line {line} {more if count > 1 else 'was skipped: it holds'} {what}."


def quoted(text: str) -> str:
    """Return a cell or a name in quotes, cut short enough for a message."""
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'
