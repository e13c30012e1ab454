"""What fit and select share: fit a table, save the model, write the rows, draw and report."""

import time
from collections.abc import Callable
from pathlib import Path

from softmeans import solver
from softmeans.cli import assign, dataset, job, report
from softmeans.cli.options import Choice, Form, Outputs
from softmeans.cli.terminal import print_json, status
from softmeans.io.model_file import save_result
from softmeans.params import Params


def fit_table(
    table: str,
    form: Form,
    choice: Choice,
    params: Params,
    outputs: Outputs,
    counts_for: Callable[[int], list[int]] | None = None,
) -> None:
    """With `counts_for`, compare the numbers of clusters that it gives for the table's length."""
    (out, model, plot, json), inputs = outputs, job.inputs_of(table)
    job.check_outputs(inputs, out, model, plot)
    with status("Reading") as line, job.prepared(table, form, choice, params, line) as work:
        engine, numbers, started = work.source, work.numbers, time.perf_counter()
        if counts_for is None:
            result, tried = solver.fit(engine, work.params, line.iteration), None
        else:
            counts = counts_for(numbers.n_rows)
            result, tried = solver.select(engine, work.params, counts, line.iteration)
        seconds = time.perf_counter() - started
        line.say("Measuring validity")
        validity = solver.validity(result, engine)
        result = dataset.with_names(result, numbers)
        if model is not None:
            save_result(result, model, inputs)
        tally = assign.assign_all(result, numbers, line, out, inputs)
        found = report.describe_table(numbers, work) | report.describe_model(result, tally)
        found |= report.describe_fit(result) | {"validity": validity, "seconds": seconds}
        if plot is not None:
            from softmeans import plot as draw

            line.say("Drawing")
            figure = draw.clusters(result, engine) if tried is None else draw.validity(tried)
            draw.save(figure, plot)
    if tried is not None:
        found |= {"best_n_clusters": found["n_clusters"], "table": tried}
    show(found, json, out, model, plot)


def show(found: report.Report, json: bool, *written: Path | None) -> None:
    if json:
        print_json(found)
        return
    from softmeans.cli import summary

    summary.show_input(found)
    if "table" in found:
        summary.show_candidates(found)
    summary.show_clusters(found)
    if "validity" in found:
        summary.show_fit(found)
    summary.show_ending(found, *written)
