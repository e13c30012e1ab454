"""Write batches of rows as the one sheet of an Excel workbook."""

import tempfile
from typing import Any, BinaryIO

import pyarrow as pa

from softmeans.extras import require

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's, below a header

# Text stays text, whatever it looks like.
_OPTIONS = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
_DATES = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True}


def check_shape(n_rows: int, n_columns: int) -> None:
    if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
        raise ValueError(
            f"A sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, and this table has "
            "more. Write .csv or .parquet instead."
        )


class SheetWriter:
    def __init__(self, file: BinaryIO) -> None:
        workbook = require("xlsxwriter", "excel").Workbook
        self._scratch = tempfile.TemporaryDirectory(prefix="softmeans-")
        self._book = workbook(file, _OPTIONS | _DATES | {"tmpdir": self._scratch.name})
        self._book.use_zip64()
        self._sheet = self._book.add_worksheet("clusters")
        self._sheet.freeze_panes(1, 0)
        self._n_rows = 0

    def write(self, batch: pa.RecordBatch) -> None:
        check_shape(self._n_rows + len(batch), batch.num_columns)
        if not self._n_rows:
            bold = self._book.add_format({"bold": True})
            for place, name in enumerate(batch.schema.names):
                self._sheet.write_string(0, place, name, bold)
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            self._n_rows += 1
            for place, cell in enumerate(row):
                self._write_cell(place, cell)

    def close(self) -> None:
        with self._scratch:
            self._book.close()

    def _write_cell(self, place: int, cell: Any) -> None:
        if cell is None or cell != cell or cell == "":
            return
        is_exact_number = isinstance(cell, int | float) and abs(cell) < (
            1e15 if isinstance(cell, int) else float("inf")  # Excel keeps 15 digits
        )
        if is_exact_number or hasattr(cell, "strftime") or hasattr(cell, "as_tuple"):  # or Decimal
            self._sheet.write(self._n_rows, place, cell)
        elif len(text := str(cell)) <= MOST_CHARACTERS:
            self._sheet.write_string(self._n_rows, place, text)
        else:
            raise ValueError(
                f"Row {self._n_rows} has a cell of {len(text):,} characters, and a sheet's hold "
                f"{MOST_CHARACTERS:,}. Write .csv or .parquet instead."
            )
