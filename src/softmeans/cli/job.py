"""The steps that fit, select and compare share: check the paths, load the table, open an engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from softmeans.cli import dataset
from softmeans.cli.options import Choice, Form, Outputs
from softmeans.cli.terminal import Status
from softmeans.encoding import Encoding
from softmeans.engine import Engine
from softmeans.extras import require
from softmeans.io.atomic import check_target
from softmeans.io.tables.categories import encode_numbers
from softmeans.io.tables.loading import Numbers, load_chosen
from softmeans.io.tables.opening import STANDARD_INPUT
from softmeans.io.tables.selection import Finder
from softmeans.io.tables.writer import output_format
from softmeans.params import Params

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Job:
    numbers: Numbers
    source: Engine
    params: Params
    choice: Choice
    encoding: Encoding | None


def inputs_of(name: str) -> list[str]:
    """Return the paths that no output may replace; standard input may be redirected from one."""
    return ["/dev/stdin" if name == STANDARD_INPUT else name]


def check_outputs(
    inputs: Sequence[Any],
    out: Path | None = None,
    model: Path | None = None,
    plot: Path | None = None,
    others: Sequence[Path | None] = (),
) -> None:
    """Refuse now what would fail after a long fit."""
    targets = [check_target(path, inputs) for path in (out, model, plot, *others) if path]
    if len(set(targets)) < len(targets):
        raise ValueError("Two outputs have the same name. Give each a file of its own.")
    if out is not None and output_format(out) == ".xlsx":
        require("xlsxwriter", "excel")
    if plot is not None:
        if plot.suffix.lower() not in _PICTURES:
            raise ValueError(f"--plot {plot}: end the name with one of {', '.join(_PICTURES)}.")
        require("matplotlib", "plot")


def check_table_outputs(inputs: Sequence[Any], outputs: Outputs) -> None:
    """As `check_outputs`, with what can be written about a table alone."""
    out, report, cores = outputs.out, outputs.report, outputs.cores
    check_outputs(inputs, out, outputs.model, outputs.plot, [report, cores])
    if outputs.top and out is None:
        raise ValueError("--top chooses the columns of --out. Add one, as in --out top.csv.")
    if outputs.top and out is not None and output_format(out) == ".npy":
        raise ValueError(f"--out {out}: the columns of --top do not fit a .npy file. Use .csv.")
    if cores is not None:
        check_outputs(inputs, cores)
        if output_format(cores) == ".npy":
            raise ValueError(f"--cores {cores}: names do not fit a .npy file. End it with .csv.")
    if report is not None:
        if report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"--report {report}: end the name with .html.")
        require("matplotlib", "plot")
        require("jinja2", "plot")


@contextmanager
def prepared(
    name: str, form: Form, choice: Choice, params: Params, status: Status
) -> Iterator[Job]:
    log = choice.scale == "log"
    # Beside categories, a column's units would decide how much the categories count.
    zscore = choice.scale == "zscore" or bool(choice.categorical)
    zscore = zscore or (log and params.geometry.shift_invariant)
    if zscore:
        replace(params, column_scales=(1.0,))  # refuses a metric that takes no scales
    with dataset.opened(name, form.reading()) as table:
        categories = Finder(table).parse(choice.categorical or (), "--categorical")
        chosen = choice.columns or (), choice.exclude or (), choice.weights
        numbers = load_chosen(table, *chosen, status.rows, categories)
        n_numbers = len(numbers.columns)
        if encoding := dataset.encoding_for(numbers, params, log, categories):
            numbers = encode_numbers(numbers, encoding)
        if zscore:
            params = dataset.with_zscores(params, numbers, n_numbers)
        status.say("Fitting")
        with dataset.engine_for(numbers, params) as engine:
            yield Job(numbers, engine, params, choice, encoding)
