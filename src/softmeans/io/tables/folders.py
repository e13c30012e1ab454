"""Which files in a folder hold its rows, and the columns that only their place in it gives."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from softmeans.io import delta
from softmeans.io.tables.foreign import refuse_foreign_folder

Constants = dict[str, pa.Scalar]  # a value for all rows of a file, unless it has the column itself

_DATA_SUFFIXES = (".npy", ".parquet", ".parq", ".pq", "")  # Hive and Athena give their files none
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# A code such as 007 stays text, as its zeros would be lost.
_INTEGER = r"-?(0|[1-9][0-9]{0,17})"
_SPELLINGS = {
    _INTEGER: pa.int64(),
    rf"{_INTEGER}(\.[0-9]+)?(e[-+]?[0-9]+)?": pa.float64(),
    "true|false": pa.bool_(),
}


def data_files(folder: Path) -> dict[Path, Constants]:
    """Return the files with rows, part-2 before part-10, each with its partition columns."""
    logged = dict(_walk(folder))
    files = sorted(logged, key=lambda file: [_natural_order(part) for part in file.parts])
    if not files:
        raise ValueError(f"The folder {folder} holds no Parquet or .npy files.")
    if len({file.suffix.lower() == ".npy" for file in files}) > 1:
        raise ValueError(f"The folder {folder} mixes .npy files with others. Keep one kind in it.")
    for file in files:
        if not file.is_file():
            raise ValueError(f"{file} is not a regular file, so it cannot be read more than once.")
    texts = [_hive_keys(file.relative_to(folder)) for file in files]
    names = dict.fromkeys(name for keys in texts for name in keys)
    columns = {name: _typed([keys.get(name) for keys in texts]) for name in names}
    return {
        file: {name: values[row] for name, values in columns.items()} | logged[file]
        for row, file in enumerate(files)
    }


def _walk(folder: Path) -> Iterator[tuple[Path, Constants]]:
    """Yield no hidden files or markers like _SUCCESS, and none that a Delta table has removed."""
    root = place = folder.resolve()
    while "=" in root.name and not (root / delta.LOG).is_dir():  # a partition of a larger table
        root = root.parent
    refuse_foreign_folder(folder)
    if (root / delta.LOG).is_dir():
        for file, constants in delta.live_files(root).items():
            if file.is_relative_to(place):
                yield folder / file.relative_to(place), constants
        return
    for entry in folder.iterdir():
        if entry.name.startswith((".", "_")) and "=" not in entry.name:
            continue
        if entry.is_dir():
            yield from _walk(entry)
        elif entry.suffix.lower() in _DATA_SUFFIXES:
            yield entry, {}


def _natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def _hive_keys(file: Path) -> dict[str, str | None]:
    """Return what folders named key=value say of a file."""
    pairs = (name.split("=", 1) for name in file.parent.parts if "=" in name[1:])
    return {unquote(key): None if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def _typed(texts: list[str | None]) -> Any:
    """Return the texts as numbers or booleans, if all of them spell such."""
    cells, distinct = pa.array(texts, pa.string()), {text for text in texts if text is not None}
    for spelling, kind in _SPELLINGS.items():
        if all(re.fullmatch(spelling, text, re.IGNORECASE) for text in distinct):
            return cells.cast(kind)
    return cells
