"""What a command found, as the JSON object that `--json` prints and the summary shows."""

from typing import Any

import numpy as np

from softmeans.cli.assign import Tally
from softmeans.cli.job import Job
from softmeans.io.tables import roles
from softmeans.io.tables.loading import Numbers
from softmeans.values import Result

Report = dict[str, Any]

DOMINANT_SHARE = 0.8


def describe_table(numbers: Numbers, job: Job | None = None) -> Report:
    """Describe the rows and columns, with the doubts about them if they are to be fitted."""
    notes = list(numbers.table.notes)
    if job is not None:
        chosen = bool(job.choice.columns) or any(column.group for column in numbers.columns)
        notes += roles.doubts(numbers.names, numbers.sample, chosen)
        # Scaling is no advice if the geometry refuses it, or learns the columns' scales itself.
        geometry = job.params.geometry
        if job.params.column_scales is None and geometry.shift_invariant and not geometry.arrays:
            notes += _dominance(numbers)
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
    return {
        "algorithm": result.params.algorithm,
        "metric": result.params.metric,
        "scale": "none" if result.params.column_scales is None else "zscore",
        "n_clusters": len(result.centers),
        "m": result.state.m,
        "centers": result.centers,
        "sizes": tally.sizes,
        "n_ambiguous": tally.n_ambiguous,
        "n_noise": tally.n_noise,
        "n_empty": tally.n_empty,
    }


def describe_fit(result: Result) -> Report:
    return {
        "objective": result.objective,
        "n_iter": result.n_iter,
        "converged": result.converged,
        "backend": result.backend,
    }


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
