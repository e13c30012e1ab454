"""softmeans fit."""

from softmeans.cli import options


@options.with_groups
def fit(
    *,
    table: options.Input,
    clusters: options.Clusters,
    m: options.Fuzzifier = "auto",
    algorithm: options.Algorithm = options.AlgorithmName["fcm"],
    metric: options.Metric = options.MetricName["euclidean"],
    noise_distance: options.NoiseDistance = None,
    temperature: options.Temperature = "auto",
    beta: options.Beta = "auto",
    choice: options.Choice,
    outputs: options.Outputs,
    form: options.Form,
    solving: options.Solving,
) -> None:
    """Cluster the rows of a table."""
    params = solving.params(
        clusters, m, noise_distance, temperature, beta, algorithm=algorithm, metric=metric
    )
    from softmeans.cli.outcome import fit_table

    fit_table(table, form, choice, params, outputs)
