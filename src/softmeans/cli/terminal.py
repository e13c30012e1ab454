"""What every command shows: results on standard output, progress on standard error."""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from softmeans.values import Progress


def printable(text: str) -> str:
    """Spell out control characters, so that a file's text cannot command the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def console(stderr: bool = False) -> "Console":
    """Return a Rich console that takes text literally, and wraps it only on a terminal."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_json(report: dict[str, Any]) -> None:
    """Print one object of strict JSON, with null for a number that is not finite."""
    print(json.dumps(_plain(report), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Status:
    """One line that says what a command is doing."""

    def __init__(self, line: Any = None) -> None:
        self._line = line

    def say(self, text: str) -> None:
        if self._line is not None:
            self._line.update(self._line.task_ids[0], description=printable(text))

    def rows(self, count: int) -> None:
        self.say(f"Reading row {count:,}")

    def iteration(self, progress: "Progress") -> None:
        """Pass this as a fit's `progress`."""
        self.say(
            f"Iteration {progress.iteration} on {progress.n_rows:,} rows, "
            f"objective {progress.objective:.6g}"
        )


@contextmanager
def status(text: str) -> Iterator[Status]:
    """Show a spinner and a status line while the block runs, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield Status()
        return
    from rich import progress

    description = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), progress.TimeElapsedColumn(), description
    with progress.Progress(
        *columns, console=console(stderr=True), transient=True, redirect_stdout=False
    ) as line:
        line.add_task(printable(text), total=None)
        yield Status(line)
