"""Notice when a file changes under a fit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from softmeans.io.atomic import StrPath


class Watch:
    """A file as it was when it was opened. `name` is what messages call it."""

    def __init__(self, path: StrPath, name: str | None = None) -> None:
        self.name = name or os.fspath(path)
        self.path = os.path.abspath(path)
        self._stamp = self._look()

    def check(self) -> None:
        with suppress(FileNotFoundError):
            if self._look() == self._stamp:
                return
        raise ValueError(
            f"{self.name} changed while it was being read. "
            f"Wait until whatever writes it has finished, or use a copy."
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check before and after a read. If the read fails, a change is reported as the cause."""
        self.check()
        try:
            yield
        except (ValueError, OSError):
            self.check()
            raise
        self.check()

    def _look(self) -> tuple[int, int, int]:
        status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns
