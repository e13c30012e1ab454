"""A sheet of a workbook, passed through the text reader so that both follow the same rules."""

import csv
import zipfile
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from softmeans.extras import require
from softmeans.io.tables.base import Reading, Table, quoted
from softmeans.io.tables.delimited import TextTable

MAX_UNPACKED_BYTES = 2 << 30
_BREAK = "\u2028"  # for a cell's line breaks: one line a row keeps the sheet's row numbers


class _SheetTable(TextTable):
    def originals(self, typed: bool) -> Generator[pa.RecordBatch, None, None]:
        for batch in super().originals(typed):
            arrays = [
                pc.replace_substring(cells, _BREAK, "\n") if cells.type == pa.string() else cells
                for cells in batch.columns
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema=batch.schema)


def open_workbook(path: Path, label: str, reading: Reading, scratch: Path) -> Table:
    if zipfile.is_zipfile(path):
        _check_archive(path, label)
    calamine = require("python_calamine", "excel")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        name, sheet = _choose_sheet(book, label, reading.sheet)
    except calamine.CalamineError as error:
        raise ValueError(
            f"{label} cannot be read as a workbook ({error}). Save the table as CSV; or, if this "
            "is a .zip or .npz archive, unpack it."
        ) from None

    mark = reading.decimal or "."
    text = scratch / "sheet.csv"
    with text.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_text(cell, mark) for cell in row] for row in sheet.iter_rows())
    as_text = replace(reading, delimiter=",", decimal=mark, encoding="utf-8")
    table = _SheetTable(text, label, as_text, unit="row")
    if reading.sheet is None and len(book.sheet_names) > 1:
        table.notes.append(f"The sheet {quoted(name)} was read. Choose another with --sheet.")
    return table


def _check_archive(path: Path, label: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"{label} is damaged ({error}). Save or copy it again.") from None
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"{label} unpacks to {size / 2**30:.1f} GiB, and the limit for a workbook is "
            f"{MAX_UNPACKED_BYTES >> 30} GiB. Save the sheet as CSV."
        )


def _choose_sheet(book: Any, label: str, wanted: str | None) -> tuple[str, Any]:
    """Return the wanted sheet, or else the first that has a number in it."""
    if not (names := [name for name in book.sheet_names if wanted in (None, name)]):
        sheets = ", ".join(map(quoted, book.sheet_names))
        raise ValueError(f"{label} has no sheet {quoted(wanted or '')}. Its sheets are {sheets}.")
    first = None
    for name in names:
        if not (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height:
            continue
        if any(type(cell) in (int, float) for row in sheet.iter_rows() for cell in row):
            return name, sheet
        first = first or (name, sheet)
    if first is None:
        raise ValueError(f"{label} is empty.")
    return first


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return _BREAK.join(str(cell).splitlines())
