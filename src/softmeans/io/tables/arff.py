"""A table in Weka's ARFF format. It declares its columns, so nothing about it is guessed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from softmeans.io.tables.base import Reading, Table
from softmeans.io.tables.text import find_encoding, open_text, read_line
from softmeans.io.watch import Watch

_BATCH_CELLS = 1 << 19
_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+("[^"]*"|'[^']*'|[^\s{]+)\s*(\{.*\}|\w+).*""")
# The library knows no dates, and would cut the fraction off a number declared as an integer.
_TYPES = {"date": "string", "integer": "real"}


def is_arff(path: Path, label: str) -> bool:
    """Whether the first line that is no remark names a relation."""
    with open_text(path, label, "latin-1") as file:
        # Without byte-order marks and zeros, these lines read alike in every encoding.
        marked = iter(lambda: file.readline(1 << 16), "")
        lines = (line.replace("\0", "").strip(" \t\n\xef\xbb\xbf\xfe\xff") for line in marked)
        first = next((line for line in lines if line and not line.startswith("%")), "")
    return bool(re.match(r"(?i)@relation\s", first))


def open_arff(path: Path, label: str, reading: Reading, scratch: Path) -> Table:
    """Copy the rows to Parquet in batches, since the library is too slow to read them twice."""
    import arff
    import pyarrow.parquet as pq

    from softmeans.io.tables.parquet import ParquetTable

    copy = scratch / "rows.parquet"
    with open_text(path, label, reading.encoding or find_encoding(path, label)) as file:
        lines = _Lines(iter(lambda: read_line(file, label), ""))
        try:
            content = arff.ArffDecoder().decode(lines, return_type=arff.DENSE_GEN)
            schema = pa.schema(
                (name, pa.float64() if kind in ("NUMERIC", "REAL") else pa.string())
                for name, kind in content["attributes"]
            )
            with pq.ParquetWriter(copy, schema) as writer:
                while rows := list(islice(content["data"], max(100, _BATCH_CELLS // len(schema)))):
                    writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), schema))
        except UnicodeError:
            raise
        except (arff.ArffException, ValueError) as error:
            fault = re.sub(
                r"(?s),? (at|in) line .*", "", getattr(error, "message", None) or str(error)
            )
            raise ValueError(
                f"{label}, line {lines.count} is not valid ARFF: {fault}. Correct the line."
            ) from None
    table = ParquetTable([Watch(copy, label)], label, reading)
    for column, field in zip(table.columns, schema, strict=True):
        if field.type == pa.string() and column.holds == "numbers":
            column.holds = "text"  # a class, though its values are numerals
    return table


class _Lines:
    """A file's lines, counted, with its declarations spelled as the library expects."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self.count = lines, 0

    def __iter__(self) -> Iterator[str]:
        for text in self._lines:
            self.count += 1
            line = text.removeprefix("\ufeff").strip()
            if match := _ATTRIBUTE.fullmatch(line):
                line = f"@attribute {match[1]} {_TYPES.get(match[2].lower(), match[2])}"
            yield "@relation table" if line[:9].lower() == "@relation" else line
