"""softmeans fit."""

import time

from softmeans.cli import options
from softmeans.cli.terminal import status


@options.with_groups
def fit(
    *,
    table: options.Input,
    clusters: options.Clusters,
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
    """Cluster the rows of a table."""
    params = solving.params(clusters, m, noise_distance, algorithm=algorithm, metric=metric)
    from softmeans import solver
    from softmeans.cli import job, outcome

    inputs = job.inputs_of(table)
    job.check_outputs(inputs, out, model, plot)
    with (
        status("Reading") as line,
        job.prepared(table, form, choice, params, line) as work,
    ):
        started = time.perf_counter()
        result = solver.fit(work.source, work.params, line.iteration)
        result, report = outcome.finish(work, result, started, line, inputs, out, model)
        if plot is not None:
            from softmeans import plot as pictures

            line.say("Drawing")
            pictures.save(pictures.clusters(result, work.source), plot)
    outcome.show(report, json, out, model, plot)
