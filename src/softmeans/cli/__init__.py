"""The command line.

Each command is a function in the module of its name. Those modules import NumPy, pyarrow and
Rich inside their functions only, so that `--help` answers at once.
"""

import atexit
import gc
import io
import signal
import sys
from importlib import import_module

import typer

from softmeans.cli.errors import plain_errors

COMMANDS = ("fit", "predict", "select", "compare", "segment", "bench", "info")

app = typer.Typer(
    help="Fuzzy c-means clustering of tables and images.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback()
def _root() -> None:
    pass


for _name in COMMANDS:
    app.command(_name)(plain_errors(getattr(import_module(f"softmeans.cli.{_name}"), _name)))


def main() -> None:
    # Importing Numba makes many objects and no garbage. Searching them, on the way in and again
    # on the way out, would take a quarter of a small fit's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Unwind as for Ctrl-C, so that no temporary file is left behind.
    for ending in signal.Signals:
        # Windows has no SIGHUP, and nohup has it ignored.
        if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    app(prog_name="softmeans")
