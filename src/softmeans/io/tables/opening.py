"""Open a table by what its first bytes say it is, whatever its name."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path

from softmeans.io.tables.base import Reading, Table
from softmeans.io.tables.delimited import TextTable
from softmeans.io.tables.stored import NpyTable
from softmeans.io.tables.workbook import open_workbook
from softmeans.io.watch import Watch

STANDARD_INPUT = "-"
_DATA_SUFFIXES = (".npy", ".parquet", ".parq", ".pq", "")  # Hive and Athena give their files none
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREADABLE = {
    (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"): "an image. Use softmeans segment",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): (
        "compressed, and not with gzip. Unpack it, or pipe it in with - as the input"
    ),
}


def open_table(name: str, reading: Reading, cleanup: ExitStack) -> Table:
    """Open a file, a folder, a pipe or "-". Temporary files last until `cleanup` is closed."""
    label, path = "standard input" if name == STANDARD_INPUT else name, Path(name)
    if name != STANDARD_INPUT and path.is_dir():
        files = _data_files(path)
        kind = NpyTable if files[0].suffix.lower() == ".npy" else _parquet_table()
        return kind([Watch(file) for file in files], label, reading)
    if name == STANDARD_INPUT or not path.is_file():
        path = _copy_of_pipe(name, cleanup)
    with path.open("rb") as file:
        start = file.read(8)

    if start.startswith(b"\x93NUMPY"):
        return NpyTable([Watch(path, label)], label, reading)
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable():
        return _parquet_table()([Watch(path, label)], label, reading)
    if start.startswith(_WORKBOOKS):
        return open_workbook(path, label, reading, _scratch_folder(cleanup))
    for signatures, what in _UNREADABLE.items():
        if start.startswith(signatures):
            raise ValueError(f"{label} is {what}.")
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


def _data_files(folder: Path) -> list[Path]:
    files = [file for file in _walk(folder) if file.suffix.lower() in _DATA_SUFFIXES]
    if not files:
        raise ValueError(f"The folder {folder} holds no Parquet or .npy files.")
    if len({file.suffix.lower() == ".npy" for file in files}) > 1:
        raise ValueError(f"The folder {folder} mixes .npy files with others. Keep one kind in it.")
    for file in files:
        if not file.is_file():
            raise ValueError(f"{file} is not a regular file, so it cannot be read more than once.")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Yield files with part-2 before part-10, but no hidden files or markers like _SUCCESS."""
    for entry in sorted(folder.iterdir(), key=_natural_order):
        if entry.name.startswith((".", "_")) and "=" not in entry.name:
            continue
        if entry.is_dir():
            yield from _walk(entry)
        else:
            yield entry


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name
