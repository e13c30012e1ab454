"""softmeans predict."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softmeans.cli import options

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by fit --model.")]
Renamed = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The columns that stand for the model's, in the model's order."),
]


@options.with_groups
def predict(
    *,
    model: ModelFile,
    table: options.Input,
    out: options.Out = None,
    top: options.Top = None,
    plot: options.Plot = None,
    report: options.Page = None,
    cores: options.Cores = None,
    json: options.Json = False,
    columns: Renamed = None,
    form: options.Form,
    backend: options.Backend = options.BackendName.auto,
    threads: options.Threads = None,
) -> None:
    """Assign the rows of a table to a saved model's clusters."""
    from softmeans.cli.outcome import predict_table
    from softmeans.io.model_file import load_result

    result = load_result(model)
    result = replace(
        result, params=replace(result.params, backend=backend.value, n_threads=threads)
    )
    outputs = options.Outputs(out, top, None, plot, report, cores, json)
    predict_table(result, model, table, form, columns or (), outputs)
