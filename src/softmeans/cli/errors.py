"""Turn a user's mistake into a short message and exit status 1, and a warning into one line."""

import functools
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import typer

from softmeans.cli.terminal import printable
from softmeans.extras import MissingExtra

_FLAGS = {
    "n_clusters": "-c",
    "max_iter": "--max-iter",
    "n_init": "--n-init",
    "noise_distance": "--noise-distance",
    "sample_weight": "--weights",
    "tol": "--tol",
}
# Quoted text, paths and lists are the user's own words, and stay as they are.
_PARAMETER = re.compile(rf'"[^"]*"|(?<![^ (])(?<!, )({"|".join(_FLAGS)})(?:(=)|(?= |\.$|\. ))')


def plain_errors[**P](command: Callable[P, None]) -> Callable[P, None]:
    """Wrap a command. Any exception that is not about the input is a bug, and keeps its trace."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        from softmeans.backends import BackendUnavailable

        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                command(*args, **kwargs)
        except BrokenPipeError:
            raise  # Typer ends quietly, as after `| head`
        except (ValueError, OSError, MemoryError, MissingExtra, BackendUnavailable) as error:
            print(f"Error: {_for_the_shell(_describe(error))}", file=sys.stderr)
            raise typer.Exit(1) from None

    return run


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return str(error)


def _show_warning(message: Warning | str, *details: Any, **named: Any) -> None:
    print(f"Warning: {_for_the_shell(str(message))}", file=sys.stderr)


def _for_the_shell(message: str) -> str:
    """Name the library's parameters by their flags."""

    def flag(match: re.Match[str]) -> str:
        return _FLAGS[match[1]] + " " * bool(match[2]) if match[1] else match[0]

    return printable(_PARAMETER.sub(flag, message))
