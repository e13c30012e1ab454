"""The fast path from text to columns of cells: Arrow splits rows that all have one width."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from softmeans.io.tables.arrays import characters, from_numpy, strings, to_numpy
from softmeans.io.tables.cells import SPACES
from softmeans.io.tables.text import SPACE, WIDE_SPACE, split_rows

_WIDE = 1000  # columns; Arrow's CSV reader takes some 10 kB for each


def split_regular(text: str, delimiter: str, width: int) -> list[pa.Array] | None:
    """Return the cells of the rows that are not blank, or None if the rows need a closer look."""
    has_quotes = '"' in text
    loose_quotes = has_quotes and (delimiter == SPACE or ' "' in text)
    if delimiter == WIDE_SPACE or loose_quotes or (width == 1 and "#" in text):
        return None
    padded_width = max(width, len(next(split_rows(text[: text.find("\n") + 1], delimiter))[1]))
    if padded_width > width + _WIDE:
        return None
    data = text.encode()
    if delimiter == SPACE:
        data = b"\n".join([b" ".join(row.split()) for row in data.split(b"\n")])
    if width > _WIDE and not has_quotes:
        cells = _split_unquoted(data, delimiter, padded_width)
    else:
        cells = _read_csv(data, delimiter, padded_width, has_quotes)
    if cells is None or any(characters(extra).strip(b" ,;") for extra in cells[width:]):
        return None
    return _without_blank_rows(cells[:width])


def _read_csv(data: bytes, delimiter: str, width: int, has_quotes: bool) -> list[pa.Array] | None:
    names = [str(i) for i in range(width)]
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


def _split_unquoted(data: bytes, delimiter: str, width: int) -> list[pa.Array] | None:
    rows = pc.split_pattern(strings(filter(None, data.decode().split("\n"))), delimiter)
    if not len(rows) or (to_numpy(rows.value_lengths()) != width).any():
        return None
    count = len(rows)
    order = np.arange(count * width, dtype=np.int32).reshape(count, width).T.ravel()
    by_column = rows.flatten().take(from_numpy(order))
    return [by_column.slice(i * count, count) for i in range(width)]


def _without_blank_rows(cells: list[pa.Array]) -> list[pa.Array]:
    filled = np.zeros(len(cells[0]), bool)
    for column in cells:
        if filled.all():
            break
        filled |= to_numpy(pc.binary_length(pc.utf8_trim(column, SPACES + ",;"))) > 0
    return cells if filled.all() else [column.filter(from_numpy(filled)) for column in cells]
