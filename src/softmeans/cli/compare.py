"""softmeans compare."""

from softmeans.cli import options
from softmeans.cli.terminal import print_json, status


def compare(
    table: options.Input,
    clusters: options.Clusters,
    m: options.Fuzzifier = "auto",
    metric: options.Metric = options.MetricName["euclidean"],
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    weights: options.Weights = None,
    scale: options.Scale = options.ScaleName.none,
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
    """Fit k-means and fuzzy c-means, and show where they differ."""
    params = options.to_params(locals())
    from softmeans.cli import comparison, job

    job.check_outputs(job.inputs_of(table), plot=plot)
    reading = job.Reading(delimiter, decimal, header_row, encoding, sheet, na or (), skip_rows)
    choice = job.Choice(columns, exclude, weights, scale == "zscore")
    with status("Reading") as line, job.prepared(table, reading, choice, params, line) as work:
        results, report = comparison.run(work, line)
        if plot is not None:
            from softmeans import plot as pictures

            line.say("Drawing")
            pictures.save(pictures.compare(results, work.source), plot)
    if json:
        print_json(report)
    else:
        from softmeans.cli import summary

        summary.show_input(report)
        summary.show_comparison(report)
        summary.show_ending(report, plot)
