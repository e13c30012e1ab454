"""The steps that fit, select and compare share: check the paths, load the table, open an engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from softmeans.cli import dataset
from softmeans.cli.options import Choice, Form
from softmeans.cli.terminal import Status
from softmeans.engine import Engine
from softmeans.extras import require
from softmeans.io.atomic import check_target
from softmeans.io.tables.loading import Numbers, load_chosen
from softmeans.io.tables.opening import STANDARD_INPUT
from softmeans.io.tables.writer import output_format
from softmeans.params import Params

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Job:
    numbers: Numbers
    source: Engine
    params: Params
    choice: Choice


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
    if out is not None:
        output_format(out)
    if plot is not None:
        if plot.suffix.lower() not in _PICTURES:
            raise ValueError(f"--plot {plot}: end the name with one of {', '.join(_PICTURES)}.")
        require("matplotlib", "plot")


@contextmanager
def prepared(
    name: str, form: Form, choice: Choice, params: Params, status: Status
) -> Iterator[Job]:
    if choice.zscore:
        replace(params, column_scales=(1.0,))  # refuses a metric that takes no scales
    with dataset.opened(name, form.reading()) as table:
        numbers = load_chosen(
            table, choice.columns or (), choice.exclude or (), choice.weights, status.rows
        )
        if choice.zscore:
            params = dataset.with_zscores(params, numbers)
        status.say("Fitting")
        with dataset.engine_for(numbers, params) as engine:
            yield Job(numbers, engine, params, choice)
