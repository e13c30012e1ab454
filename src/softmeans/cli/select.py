"""softmeans select."""

import re
from typing import Annotated

from typer import BadParameter, Option

from softmeans.cli import options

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
    temperature: options.Temperature = "auto",
    beta: options.Beta = "auto",
    choice: options.Choice,
    outputs: options.Outputs,
    form: options.Form,
    solving: options.Solving,
) -> None:
    """Try several numbers of clusters, and keep the best."""
    counts = _parse_counts(candidates or "2-10")
    params = solving.params(
        str(counts[-1]), m, noise_distance, temperature, beta, algorithm=algorithm, metric=metric
    )
    from softmeans.cli.outcome import fit_table

    def counts_for(n_rows: int) -> list[int]:
        # A small table cannot fill as many clusters as the default asks for.
        return [count for count in counts if candidates or count <= max(2, n_rows // 2)]

    fit_table(table, form, choice, params, outputs, counts_for)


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
