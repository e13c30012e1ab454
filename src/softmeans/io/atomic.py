"""Write a file so that it appears whole or not at all, and never replaces an input."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]


def check_target(path: StrPath, inputs: Iterable[StrPath] = ()) -> Path:
    """Return the real path to write, or raise ValueError saying why it cannot be written.

    Call it before a long job, so that a mistyped path costs nothing.
    """
    target = Path(os.path.realpath(path))
    for source in inputs:
        if target.exists() and os.path.exists(source) and target.samefile(source):
            raise ValueError(f"{path} is an input, which is never overwritten. Use another name.")
        if os.path.isdir(source) and target.is_relative_to(os.path.realpath(source)):
            raise ValueError(f"{path} is inside the input folder {source}. Write it elsewhere.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"Cannot write {path}: the file is read-only.")
    return target


@contextmanager
def atomic_write(path: StrPath, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a temporary path beside `path`, with its suffixes, that replaces it on success."""
    target = check_target(path, inputs)
    # The name's end keeps the suffixes, and leaves room for the prefix within a name's limit.
    temporary = target.with_name(f".{secrets.token_hex(6)}-{Path(path).name[-50:]}")
    temporary.touch(exist_ok=False)
    try:
        if target.exists():  # before any byte is written, since the old file may be private
            temporary.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
