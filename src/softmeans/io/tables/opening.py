"""Open a table by what its first bytes say it is, whatever its name."""

import re
import shutil
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

from softmeans.io.tables import foreign
from softmeans.io.tables.arff import is_arff, open_arff
from softmeans.io.tables.base import Reading, Table
from softmeans.io.tables.delimited import TextTable
from softmeans.io.tables.folders import data_files
from softmeans.io.tables.stored import NpyTable
from softmeans.io.tables.workbook import open_workbook
from softmeans.io.watch import Watch

STANDARD_INPUT = "-"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(name: str, reading: Reading, cleanup: ExitStack) -> Table:
    """Open a file, a folder, a pipe or "-". Temporary files last until `cleanup` is closed."""
    label, path = "standard input" if name == STANDARD_INPUT else name, Path(name)
    if name != STANDARD_INPUT and path.is_dir():
        constants = data_files(path)
        files = [Watch(file) for file in constants]
        if files[0].path.lower().endswith(".npy"):
            return NpyTable(files, label, reading)
        return _parquet_table()(files, label, reading, list(constants.values()))
    foreign.refuse_url(name)
    if name == STANDARD_INPUT or not path.is_file():
        path = _copy_of_pipe(name, cleanup)
    with path.open("rb") as file:
        start = file.read(foreign.SIGNATURE_BYTES)

    if start.startswith(b"\x93NUMPY"):
        return NpyTable([Watch(path, label)], label, reading)
    if re.match(rb"PAR1[^\0]*[\0-\x08\x0e-\x1f]", start):  # text may begin with PAR1 too
        return _parquet_table()([Watch(path, label)], label, reading)
    foreign.refuse_foreign_file(path, start, label)
    if start.startswith(_WORKBOOKS):
        return open_workbook(path, label, reading, _scratch_folder(cleanup))
    if is_arff(path, label):
        return open_arff(path, label, reading, _scratch_folder(cleanup))
    return TextTable(path.absolute(), label, reading)


def _parquet_table() -> type:
    from softmeans.io.tables.parquet import ParquetTable  # slow to import

    return ParquetTable


def _scratch_folder(cleanup: ExitStack) -> Path:
    folder = tempfile.TemporaryDirectory(prefix="softmeans-", ignore_cleanup_errors=True)
    return Path(cleanup.enter_context(folder))


def _copy_of_pipe(name: str, cleanup: ExitStack) -> Path:
    if name == STANDARD_INPUT and sys.stdin is None:
        raise ValueError("Standard input is closed. Pipe a table in, or give a file's name.")
    with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else open(name, "rb") as pipe:
        path = _scratch_folder(cleanup) / "input"
        with path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy, 1 << 20)
    return path
