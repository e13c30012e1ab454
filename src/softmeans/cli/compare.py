"""softmeans compare."""

from softmeans.cli import options
from softmeans.cli.terminal import print_json, status


@options.with_groups
def compare(
    *,
    table: options.Input,
    clusters: options.Clusters,
    m: options.Fuzzifier = "auto",
    metric: options.Metric = options.MetricName["euclidean"],
    choice: options.Choice,
    plot: options.Plot = None,
    json: options.Json = False,
    form: options.Form,
    solving: options.Solving,
) -> None:
    """Fit k-means and fuzzy c-means, and show where they differ."""
    params = solving.params(clusters, m, metric=metric)
    from softmeans.cli import comparison, job

    job.check_outputs(job.inputs_of(table), plot=plot)
    with status("Reading") as line, job.prepared(table, form, choice, params, line) as work:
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
