"""Turn a file's bytes into pieces of text that end between rows, and pieces into cells."""

import codecs
import csv
import gzip
import io
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

MAX_ROW_LENGTH = 1 << 24  # characters
SPACE, WIDE_SPACE = " ", "  "  # as delimiters: any run of blanks; a tab, or two blanks or more
NO_DELIMITER = "\x1f"  # for a single column

# Among rarer code pages, the few words in a table of numbers would often pick a wrong one.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949"),
)
_SEARCHED_BYTES, _JUDGED_BYTES = 32 << 20, 1 << 20
# chardet takes control characters for binary data, but Hive delimits with one and DOS ends on one.
_BLANK_CONTROLS = bytes(32 if 0 < byte < 9 or 13 < byte < 32 else byte for byte in range(256))
_CSV_LIMIT = threading.Lock()


def find_encoding(path: Path, label: str) -> str:
    import chardet  # slow to import, and needed only for text

    with open_text(path, label, "latin-1") as file:
        data = bytes(file.buffer.read(_SEARCHED_BYTES)) or b" "
    # Plain ASCII tells nothing, so chardet starts just before the first other byte.
    at = max(0, int((np.frombuffer(data, np.int8) <= 0).argmax()) - 1000)
    text = data[at : at + _JUDGED_BYTES].translate(_BLANK_CONTROLS)
    text = text[:1].lower() + text[1:]  # or a name such as ARROW1 would be a format's signature
    found = chardet.detect(text, max_bytes=_JUDGED_BYTES, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise ValueError(
            f"{label} is not text in a known encoding, a workbook, Parquet or .npy. "
            "If it is text, name its encoding with --encoding."
        )
    return codecs.lookup(found["encoding"].replace("ascii", "utf-8")).name


@contextmanager
def open_text(path: Path, label: str, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open a file, gzipped or not, with every kind of line end read as a newline."""
    with path.open("rb") as file:
        unpacked: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            with io.TextIOWrapper(unpacked, encoding) as text:
                yield text
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{label} is a damaged or incomplete gzip file: {error}.") from None
        except UnicodeError:
            raise ValueError(
                f"{label} is not all {encoding} text. Name its encoding, as in --encoding cp1252."
            ) from None


def read_line(file: io.TextIOWrapper, label: str) -> str:
    line = file.readline(MAX_ROW_LENGTH + 1)
    if len(line) > MAX_ROW_LENGTH:
        raise ValueError(
            f"{label} has a line of more than {MAX_ROW_LENGTH:,} characters, which is the limit. "
            "A table has one row on each line."
        )
    return line


def read_head(file: io.TextIOWrapper, label: str) -> str:
    """Return enough whole lines to show a table's layout, however long the remarks above it."""
    lines: list[str] = []
    counted = size = 0
    while counted < 300 and (size < 60_000 or counted < 12) and size < MAX_ROW_LENGTH:
        if not (line := read_line(file, label)) or len(lines) > 10_000:
            break
        lines.append(line)
        if line.strip() and not line.startswith(("#", "!")):
            counted, size = counted + 1, size + len(line)
    return "".join(lines).removeprefix("\ufeff")


def pieces(
    path: Path, label: str, encoding: str, delimiter: str, size: int, line: int
) -> Iterator[tuple[int, str, bool]]:
    """Yield about `size` characters of whole rows from `line` on, after their first line's number.

    The flag marks the last piece, which is long enough to hold any footer.
    """
    closed = _closed_quotes(delimiter)
    with open_text(path, label, encoding) as file:
        for _ in range(line - 1):
            read_line(file, label)
        text = (file.read(size) + read_line(file, label)).removeprefix("\ufeff")
        while text:
            ahead = file.read(size) + read_line(file, label)
            if last := len(ahead) < size:
                text, ahead = text + ahead, ""
            if '"' in text and (end := closed.match(text).end()) < len(text):  # type: ignore[union-attr]
                start = closed.match(text, 0, text.rfind("\n", 0, end) + 1).end()  # type: ignore[union-attr]
                start = text.rfind("\n", 0, start) + 1
                if last or len(text) - start > MAX_ROW_LENGTH:
                    raise ValueError(
                        f"{label}, line {line + text.count(chr(10), 0, end)}: a cell opens a quote "
                        "and does not close it. Correct the cell."
                    )
                text, ahead = text[:start], text[start:] + ahead
            yield line, text, last
            line, text = line + text.count("\n"), ahead


def _closed_quotes(delimiter: str) -> re.Pattern[str]:
    """Match text up to the first quoted cell that does not end.

    A quote inside a cell is literal. A cell that spans lines must end at its closing quote:
    otherwise two stray quotes would silently swallow the rows between them.
    """
    ends = re.escape(" \t" if delimiter in (SPACE, WIDE_SPACE) else delimiter) + "\n"
    one_line = '"(?:[^"\n]++|"")*+"'
    several_lines = f'"(?:[^"]++|"")*+"(?= *(?:[{ends}]|\\Z))'
    literal = f'(?<=[^{ends}])(?<![{ends}] )"'
    usual = f'(?<=[{ends}])"[^"\n]*+"(?!")'  # a quicker way to match most of one_line
    return re.compile(f'[^"]*+(?:(?:{usual}|{literal}|{one_line}|{several_lines})[^"]*+)*+')


def split_rows(text: str, delimiter: str, line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Return each row's line number and cells, however ragged the rows are."""
    lines = text.removesuffix("\n").split("\n")
    if delimiter == SPACE:
        lines = [row.replace("\t", " ").strip(" ") for row in lines]
    elif delimiter == WIDE_SPACE:
        lines, delimiter = [re.sub("[ \t]{2,}", "\t", row.strip(" \t")) for row in lines], "\t"
    reader = csv.reader((row + "\n" for row in lines), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], line
    with _CSV_LIMIT:  # the limit on a cell's length is process-wide, so it is put back
        limit = csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_LENGTH))
        try:
            for cells in reader:
                rows.append((start, cells))
                start = line + reader.line_num
        finally:
            csv.field_size_limit(limit)
    return iter(rows)
