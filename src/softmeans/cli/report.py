"""What a command found, as the JSON object that `--json` prints and the summary shows."""

from typing import Any

import numpy as np

from softmeans.cli.job import Job
from softmeans.encoding import Encoding, in_raw_units, number_columns
from softmeans.explain.records import Records
from softmeans.explain.tally import Tally
from softmeans.io.tables import roles
from softmeans.io.tables.loading import Numbers
from softmeans.values import Floats, Result
from softmeans.words import column_names, distinctive, listed, longest_text

Report = dict[str, Any]

DOMINANT_SHARE = 0.8
SKEWED = 2.0  # the skewness of an exponential distribution
MOST_COORDINATES = 1_000_000


def describe_table(numbers: Numbers, job: Job | None = None) -> Report:
    """Describe the rows and columns, with the doubts about them if they are to be fitted."""
    notes = list(numbers.table.notes)
    if job is not None:
        encoding = job.encoding or Encoding()
        chosen = bool(job.choice.columns) or any(column.group for column in numbers.columns)
        measures = numbers.sample[:, : len(numbers.names) - len(encoding.indicators)]
        names = numbers.names[: measures.shape[1]]
        notes += roles.doubts(names, encoding.unlogged(measures), chosen)
        # Scaling is no advice if the geometry refuses it, or learns the columns' scales itself.
        geometry = job.params.geometry
        if job.params.column_scales is None and geometry.shift_invariant and not geometry.arrays:
            notes += _dominance(numbers)
        if geometry.shift_invariant and not (encoding.log_units or numbers.columns[0].group):
            notes += _skew(names, measures)
    return {
        "input": numbers.table.label,
        "n_rows": numbers.n_rows,
        "columns": numbers.names,
        "ignored_columns": list(numbers.left_out),
        "ignored_because": numbers.left_out,
        "n_missing": int((numbers.n_rows - numbers.counts).sum()),
        "notes": notes,
    }


def describe_model(result: Result, tally: Tally) -> Report:
    """The centres are the model's. All else about a cluster is of the rows that were assigned."""
    encoding, names = result.encoding or Encoding(), column_names(result)
    scale = "none" if result.params.column_scales is None else "zscore"
    (means, overall_means), n_numbers = tally.means(), number_columns(result)[1]
    return {
        "algorithm": result.params.algorithm,
        "metric": result.params.metric,
        "scale": "log" if encoding.log_units else scale,
        "categorical": list(encoding.categories),
        "n_clusters": len(result.centers),
        **result.softness,
        "centers": in_raw_units(result, result.centers),
        "sizes": tally.sizes,
        "cores": tally.cores,
        "means": means,
        "overall_means": overall_means,
        "set_apart_by": [distinctive(names, own, n_numbers) for own in tally.contrasts()],
        "n_ambiguous": tally.n_ambiguous,
        "n_noise": tally.n_noise,
        "n_empty": tally.n_empty,
    }


def describe_texts(tally: Tally, records: Records) -> Report:
    """An embedding's columns mean nothing, so quote the row nearest each centre instead."""
    nearest = tally.typical.numbers[:, 0].tolist()
    cells = records.cells_at(n for n in nearest if n >= 0) if records.embedded else {}
    texts = [longest_text(cells.get(number, {})) for number in nearest]
    return {"typical_texts": texts if any(texts) else None}


def describe_fit(result: Result) -> Report:
    return {
        "objective": result.objective,
        "n_iter": result.n_iter,
        "converged": result.converged,
        "backend": result.backend,
    }


def without_bulk(report: Report) -> Report:
    """Leave out the centres and the means if they would fill the screen for minutes."""
    if report["centers"].size <= MOST_COORDINATES:
        return report
    note = "The centres and means are too many to print. --model writes the centres to a file."
    return report | {"centers": None, "means": None, "notes": [*report["notes"], note]}


def _skew(names: list[str], sample: Floats) -> list[str]:
    skewed = []
    for name, values in zip(names, sample[:: -(-len(sample) // 5000)].T, strict=True):
        values = values[values == values]
        if len(values) >= 30 and values.min() >= 0 and len(np.unique(values)) > 10:
            deviations = values / values.max() - (values / values.max()).mean()
            if (deviations**3).mean() > SKEWED * deviations.std() ** 3:
                skewed.append(name)
    note = (
        f"{listed(skewed)} {'is' if len(skewed) == 1 else 'are'} skewed, so a few large values "
        "decide the clusters. To compare values by their ratios, add --scale log"
    )
    return [note] * bool(skewed)


def _dominance(numbers: Numbers) -> list[str]:
    sample = np.ma.masked_invalid(numbers.sample)
    variances = (sample / (np.ma.abs(sample).max() or 1)).var(axis=0).filled(0)
    if np.count_nonzero(variances) < 2:
        return []
    widest = int(variances.argmax())
    share = variances[widest] / variances.sum()
    if share < (DOMINANT_SHARE if len(variances) > 2 else 0.95):
        return []
    return [
        f"{numbers.names[widest]} has {min(share, 0.999):.1%} of the variance, so its scale "
        "decides the clusters. To give every column the same influence, add --scale zscore"
    ]
