"""What follows a fit: save the model, write the rows, and report."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from softmeans import solver
from softmeans.cli import dataset, report
from softmeans.cli.assign import assign_all
from softmeans.cli.job import Job
from softmeans.cli.terminal import Status, print_json
from softmeans.io.model_file import save_result
from softmeans.values import Result


def finish(
    job: Job,
    result: Result,
    started: float,
    status: Status,
    inputs: Sequence[Any],
    out: Path | None,
    model: Path | None,
) -> tuple[Result, report.Report]:
    """Return the result with its columns' names, and its report."""
    seconds = time.perf_counter() - started
    status.say("Measuring validity")
    validity = solver.validity(result, job.source)
    result = dataset.with_names(result, job.numbers)
    if model is not None:
        save_result(result, model, inputs)
    tally = assign_all(result, job.numbers, job.source.backend, status, out, inputs)
    found = report.describe_table(job.numbers, job) | report.describe_model(result, tally)
    return result, found | report.describe_fit(result) | {"validity": validity, "seconds": seconds}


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
