"""softmeans predict."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softmeans.cli import options
from softmeans.cli.terminal import status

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
    json: options.Json = False,
    columns: Renamed = None,
    form: options.Form,
    backend: options.Backend = options.BackendName.auto,
    threads: options.Threads = None,
) -> None:
    """Assign the rows of a table to a saved model's clusters."""
    from softmeans.cli import assign, dataset, job, outcome, report
    from softmeans.io.model_file import load_result
    from softmeans.io.tables.loading import load_matching

    inputs = [model, *job.inputs_of(table)]
    job.check_outputs(inputs, out)
    result = load_result(model)
    width = result.centers.shape[1]
    params = replace(result.params, backend=backend.value, n_threads=threads)
    with status("Reading") as line, dataset.opened(table, form.reading()) as opened:
        numbers = load_matching(opened, result.columns, width, columns or (), line.rows)
        with closing(numbers):
            tally = assign.assign_all(replace(result, params=params), numbers, line, out, inputs)
    found = report.describe_table(numbers) | report.describe_model(result, tally)
    outcome.show(found | {"backend": tally.backend}, json, out)
