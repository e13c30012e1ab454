"""Notice when a file changes under a fit."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from softmeans.io.atomic import StrPath

if sys.platform == "linux":
    import fcntl


class Watch:
    """A file as it was when a source was opened."""

    def __init__(self, path: StrPath) -> None:
        self.name = os.fspath(path)
        self.path = os.path.abspath(path)
        self._stamp = self._look()

    def check(self) -> None:
        try:
            if self._look() == self._stamp:
                return
        except FileNotFoundError:
            pass
        raise self._changed()

    @contextmanager
    def mapped(self) -> Iterator[Callable[[], None]]:
        """Guard reads from a mapping of the file. Yields a check to make between blocks.

        Reading a mapped page that has been truncated away kills the process. Under a lease, a
        writer's `open` waits until the next check has ended the reading.
        """
        self.check()
        with open(self.path, "rb") as file, _lease(file.fileno()) as writer_waits:

            def check() -> None:
                if writer_waits():
                    raise self._changed()
                self.check()

            check()
            yield check
            check()

    def _look(self) -> tuple[int, int, int]:
        status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self.name} changed while it was being read. "
            f"Wait until whatever writes it has finished, or use a copy."
        )


@contextmanager
def _lease(descriptor: int) -> Iterator[Callable[[], bool]]:
    """Yield a test for a waiting writer. Only Linux grants leases, and only to a file's owner."""
    leased = False
    if sys.platform == "linux":
        with suppress(OSError):
            # The default notice, SIGIO, would end the process; SIGURG is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            leased = True
    try:
        yield lambda: leased and fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK
    finally:
        if leased:
            with suppress(OSError):  # the system ends a lease that keeps a writer waiting long
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
