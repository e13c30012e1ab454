"""The JSON of a model file: its version and checksum, and checked access to its values.

Numbers are written with the digits that restore their bits. JSON has no infinity or NaN, so
those are the strings "inf", "-inf" and "nan".
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from softmeans.io.atomic import StrPath, atomic_write
from softmeans.values import Floats

FORMAT = "softmeans-model"
VERSION = 2
MAX_BYTES = 1_000_000_000

_START, _BETWEEN, _END = b"{\n ", b",\n ", b',\n "sha256": "%b"\n}\n'

Document = dict[str, Any]


def write_document(sections: Document, path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Write a line for each section, atomically and never over one of `inputs`."""
    document = {"format": FORMAT, "version": VERSION} | sections
    lines = _lines(document)
    text = _START + _BETWEEN.join(lines) + _END % _digest(lines).encode()
    if len(text) > MAX_BYTES:
        raise ValueError(f"Cannot write {path}: a model file holds at most {MAX_BYTES:,} bytes.")
    with atomic_write(path, inputs) as temporary:
        temporary.write_bytes(text)


@contextmanager
def read_document(path: StrPath) -> Iterator[Document]:
    """Give a file's JSON. An error in reading its values becomes one that names the file."""
    document, text = _parse(path)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer softmeans; this one reads up to "
            f"version {VERSION}. Upgrade softmeans."
        )
    try:
        require(type(version) is int and version >= 1, "version")
        # Spelling millions of numbers again takes seconds, which a file as written is spared.
        claimed = str(document.pop("sha256"))
        text = text.removeprefix(_START).removesuffix(_END % claimed.encode())
        if claimed != _digest(text.split(_BETWEEN)) and claimed != checksum(document):
            raise ValueError("its contents do not match its checksum")
        del text
        yield document
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged: {cause}. Save the model again.") from None


def checksum(document: Document) -> str:
    """Return a digest of the values, which white space and the order of keys do not change."""
    return _digest(_lines(document))


def _lines(document: Document) -> list[bytes]:
    return [
        json.dumps({key: part}, sort_keys=True)[1:-1].encode() for key, part in document.items()
    ]


def _digest(lines: list[bytes]) -> str:
    """Hash the text that `json.dumps` makes of these sections with `sort_keys`."""
    return hashlib.sha256(b"{%b}" % b", ".join(sorted(lines))).hexdigest()


def _parse(path: StrPath) -> tuple[Document, bytes]:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_BYTES:
            raise ValueError(f"{path} is not a model file: those have at most {MAX_BYTES:,} bytes.")
        text = file.read(size)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a softmeans model: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a softmeans model. Write one with softmeans.save.")
    return document, text


def floats(saved: Document, key: str, shape: tuple[int | None, ...], finite: bool = True) -> Floats:
    """Return an array of this shape, in which None is any length."""
    array = np.array(saved[key], dtype=np.float64)
    require(saved[key] is not None and array.ndim == len(shape), key)
    require(all(n in (None, found) for n, found in zip(shape, array.shape, strict=True)), key)
    require(not finite or np.isfinite(array).all(), key)
    return array


def exactly(kind: type, saved: Document, key: str) -> Any:
    require(type(saved[key]) is kind, key)
    return saved[key]


def count(saved: Document, key: str) -> int:
    require(exactly(int, saved, key) >= 0, key)
    return saved[key]


def require(holds: object, key: str) -> None:
    if not holds:
        raise ValueError(f'"{key}" holds an impossible value')
