"""Open a table by what its first bytes say it is, whatever its name."""

import shutil
import sys
from pathlib import Path

from softmeans.io.tables.base import Reading, Table
from softmeans.io.tables.binary import NpyTable, ParquetTable
from softmeans.io.tables.delimited import TextTable
from softmeans.io.tables.workbook import open_workbook

STANDARD_INPUT = "-"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREADABLE = {
    (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"): "an image. Use softmeans segment",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): (
        "compressed, and not with gzip. Unpack it, or pipe it in with - as the input"
    ),
}


def open_table(
    name: str, reading: Reading, scratch: Path, files: list[Path] | None = None
) -> Table:
    """Open a file, a pipe, "-" or the `files` of a folder. `scratch` must outlast the table."""
    if name == STANDARD_INPUT and sys.stdin is None:
        raise ValueError("Standard input is closed. Pipe a table in, or give a file's name.")
    label, path = name, Path(name)
    if name == STANDARD_INPUT or not (files or path.is_file()):
        label = "standard input" if name == STANDARD_INPUT else name
        path = scratch / "input"
        with path.open("wb") as copy:
            if name == STANDARD_INPUT:
                shutil.copyfileobj(sys.stdin.buffer, copy, 1 << 20)
            else:
                with open(name, "rb") as pipe:
                    shutil.copyfileobj(pipe, copy, 1 << 20)
    with (files[0] if files else path).open("rb") as file:
        start = file.read(8)

    if start.startswith(b"\x93NUMPY"):
        return NpyTable(path, files or [path], label, reading)
    if files or (start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable()):
        return ParquetTable(path, files or [path], label, reading)
    if start.startswith(_WORKBOOKS):
        return open_workbook(path, label, reading, scratch)
    for signatures, what in _UNREADABLE.items():
        if start.startswith(signatures):
            raise ValueError(f"{label} is {what}.")
    return TextTable(path, label, reading)
