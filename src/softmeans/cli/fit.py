"""softmeans fit."""

import time

from softmeans.cli import options
from softmeans.cli.terminal import status


def fit(
    table: options.Input,
    clusters: options.Clusters,
    m: options.Fuzzifier = "auto",
    algorithm: options.Algorithm = options.AlgorithmName["fcm"],
    metric: options.Metric = options.MetricName["euclidean"],
    noise_distance: options.NoiseDistance = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    weights: options.Weights = None,
    scale: options.Scale = options.ScaleName.none,
    out: options.Out = None,
    model: options.Model = None,
    plot: options.Plot = None,
    json: options.Json = False,
    na: options.Missing = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    n_init: options.Restarts = 1,
    max_iter: options.MaxIter = 300,
    tol: options.Tolerance = 1e-4,
    seed: options.Seed = 0,
    backend: options.Backend = options.BackendName.auto,
    threads: options.Threads = None,
) -> None:
    """Cluster the rows of a table."""
    params = options.to_params(locals())
    from softmeans import solver
    from softmeans.cli import job, outcome

    inputs = job.inputs_of(table)
    job.check_outputs(inputs, out, model, plot)
    reading = job.Reading(delimiter, decimal, header_row, encoding, sheet, na or (), skip_rows)
    choice = job.Choice(columns, exclude, weights, scale == "zscore")
    with status("Reading") as line, job.prepared(table, reading, choice, params, line) as work:
        started = time.perf_counter()
        result = solver.fit(work.source, work.params, line.iteration)
        result, report = outcome.finish(work, result, started, line, inputs, out, model)
        if plot is not None:
            from softmeans import plot as pictures

            line.say("Drawing")
            pictures.save(pictures.clusters(result, work.source), plot)
    outcome.show(report, json, out, model, plot)
