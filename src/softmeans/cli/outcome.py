"""What fit, select and predict do with a table: assign its rows, write, draw and report."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from softmeans import solver
from softmeans.cli import dataset, job, report
from softmeans.cli.assign import assign_all
from softmeans.cli.options import Choice, Form, Outputs
from softmeans.cli.terminal import Status, print_json, printable, status
from softmeans.encoding import number_columns
from softmeans.engine import Engine
from softmeans.explain.drift import Drift, Span
from softmeans.explain.records import Records, is_embedding, with_names_of
from softmeans.explain.tally import Tally
from softmeans.io.model_file import save_result
from softmeans.io.tables import sheet
from softmeans.io.tables.categories import encode_numbers, other_cells
from softmeans.io.tables.loading import Numbers, load_matching
from softmeans.io.tables.writer import output_format, write_predictions
from softmeans.params import Params
from softmeans.values import Result


def fit_table(
    table: str,
    form: Form,
    choice: Choice,
    params: Params,
    outputs: Outputs,
    counts_for: Callable[[int], list[int]] | None = None,
) -> None:
    """With `counts_for`, compare the numbers of clusters that it gives for the table's length."""
    inputs = job.inputs_of(table)
    job.check_table_outputs(inputs, outputs)
    with status("Reading") as line, job.prepared(table, form, choice, params, line) as work:
        _check_length(outputs, work.numbers)
        engine, numbers, started = work.source, work.numbers, time.perf_counter()
        if counts_for is None:
            result, tried = solver.fit(engine, work.params, line.iteration), None
        else:
            counts = counts_for(numbers.n_rows)
            result, tried = solver.select(engine, work.params, counts, line.iteration)
        seconds = time.perf_counter() - started
        line.say("Measuring validity")
        validity = solver.validity(result, engine)
        result, span = dataset.with_names(result, numbers, work.encoding), Span(engine.n_features)
        tally = assign_all(result, numbers, engine, span, line, outputs.out, outputs.top, inputs)
        result = replace(result, extent=span.extent(numbers.sample))
        if outputs.model is not None:
            save_result(result, outputs.model, inputs)
        records, result = _records(result, numbers, engine), with_names_of(result, engine)
        found = report.describe_table(numbers, work) | report.describe_model(result, tally)
        found |= report.describe_fit(result) | {"validity": validity, "seconds": seconds}
        if tried is not None:
            found |= {"best_n_clusters": found["n_clusters"], "table": tried}
            found["verdict"] = solver.verdict(tried)
        _explain(result, records, tally, found, outputs, line, inputs)
    show(found, outputs.json, *outputs.files)


def predict_table(
    result: Result, model: Path, table: str, form: Form, columns: Sequence[str], outputs: Outputs
) -> None:
    """Assign a table's rows to the clusters of `result`, which came from the file `model`."""
    inputs = [model, *job.inputs_of(table)]
    job.check_table_outputs(inputs, outputs)
    with status("Reading") as line, dataset.opened(table, form.reading()) as opened:
        numbers = load_matching(opened, *number_columns(result), columns, line.rows)
        if result.encoding is not None:
            numbers = encode_numbers(numbers, result.encoding)
        with dataset.engine_for(numbers, result.params, sweeps=1) as engine:
            _check_length(outputs, numbers)
            records, result = _records(result, numbers, engine), with_names_of(result, engine)
            drift, out, top = Drift(result), outputs.out, outputs.top
            tally = assign_all(result, numbers, engine, drift, line, out, top, inputs)
            found = report.describe_table(numbers) | report.describe_model(result, tally)
            found |= {"backend": engine.backend_name}
            found |= {"n_far": drift.n_far, "far_columns": drift.far_columns}
            found["warnings"] = drift.notes()
            _explain(result, records, tally, found, outputs, line, inputs)
    show(found, outputs.json, *outputs.files)
    for warning in found["warnings"]:
        print(f"Warning: {printable(warning)}", file=sys.stderr)


def _check_length(outputs: Outputs, numbers: Numbers) -> None:
    if outputs.out is not None and output_format(outputs.out) == ".xlsx":
        sheet.check_shape(numbers.n_rows, len(numbers.table.columns))


def _records(result: Result, numbers: Numbers, engine: Engine) -> Records:
    others = partial(other_cells, numbers.table, numbers.columns)
    return Records(engine, is_embedding(result, engine), others)


def _explain(
    result: Result,
    records: Records,
    tally: Tally,
    found: report.Report,
    outputs: Outputs,
    line: Status,
    inputs: Sequence[Any],
) -> None:
    """Add the typical texts to `found`; write the picture, the cores and the report if asked."""
    found |= report.describe_texts(tally, records)
    if not (outputs.plot or outputs.cores or outputs.report):
        return
    from softmeans import plot
    from softmeans.explain.members import cores
    from softmeans.plot.page import overview, write_page

    if outputs.plot is not None:
        line.say("Drawing")
        tried = found.get("table")
        figure = plot.validity(tried) if tried else overview(result, records.engine)
        plot.save(figure, outputs.plot)
    if outputs.cores is not None:
        line.say("Listing the cores")
        with write_predictions(outputs.cores, inputs) as writer:
            writer.write_cores(cores(result, records))
    if outputs.report is not None:
        line.say("Writing the report")
        notes = found.get("warnings", []) + found["notes"]
        write_page(result, records, outputs.report, Path(found["input"]).name, notes, inputs)


def show(found: report.Report, json: bool, *written: Path | None) -> None:
    if json:
        print_json(report.without_bulk(found))
        return
    from softmeans.cli import summary

    summary.show_input(found)
    if "table" in found:
        summary.show_candidates(found)
    summary.show_clusters(found)
    if "validity" in found:
        summary.show_fit(found)
    summary.show_ending(found, *written)
