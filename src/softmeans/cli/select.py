"""softmeans select."""

import re
import time
from typing import Annotated

from typer import BadParameter, Option

from softmeans.cli import options
from softmeans.cli.terminal import status

MOST_CANDIDATES = 1000

Candidates = Annotated[
    str | None,
    Option(
        "-c",
        "--clusters",
        metavar="2-10",
        help="The numbers of clusters to try, as 2-6,8; 2-10 by default.",
    ),
]


@options.with_groups
def select(
    *,
    table: options.Input,
    candidates: Candidates = None,
    m: options.Fuzzifier = "auto",
    algorithm: options.Algorithm = options.AlgorithmName["fcm"],
    metric: options.Metric = options.MetricName["euclidean"],
    noise_distance: options.NoiseDistance = None,
    choice: options.Choice,
    out: options.Out = None,
    model: options.Model = None,
    plot: options.Plot = None,
    json: options.Json = False,
    form: options.Form,
    solving: options.Solving,
) -> None:
    """Try several numbers of clusters, and keep the best."""
    counts = _parse_counts(candidates or "2-10")
    params = solving.params(str(counts[-1]), m, noise_distance, algorithm=algorithm, metric=metric)
    from softmeans import solver
    from softmeans.cli import job, outcome

    inputs = job.inputs_of(table)
    job.check_outputs(inputs, out, model, plot)
    with (
        status("Reading") as line,
        job.prepared(table, form, choice, params, line) as work,
    ):
        if candidates is None:  # a small table cannot fill as many clusters
            counts = [count for count in counts if count <= max(2, work.numbers.n_rows // 2)]
        started = time.perf_counter()
        result, tried = solver.select(work.source, work.params, counts, line.iteration)
        result, report = outcome.finish(work, result, started, line, inputs, out, model)
        if plot is not None:
            from softmeans import plot as pictures

            line.say("Drawing")
            pictures.save(pictures.validity(tried), plot)
    report |= {"best_n_clusters": report["n_clusters"], "table": tried}
    outcome.show(report, json, out, model, plot)


def _parse_counts(text: str) -> list[int]:
    counts: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*(?:-|:|\.\.)\s*([0-9]{1,9}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or span[0] < 2 or len(span) + len(counts) > MOST_CANDIDATES:
            rule = f"up to {MOST_CANDIDATES} numbers from 2 up, as in 2-10 or 3,5,8"
            raise BadParameter(f"give {rule}; got {text!r}.", param_hint="-c")
        counts.update(span)
    return sorted(counts)
