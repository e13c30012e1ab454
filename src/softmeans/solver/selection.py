"""Choose the number of clusters."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.solver.descent import Descent
from softmeans.solver.distinct import TooFewRows
from softmeans.solver.fitting import fit_problem
from softmeans.solver.fuzzifier import LADDER, probe_m
from softmeans.solver.problem import Problem
from softmeans.solver.starts import Attempt
from softmeans.solver.validity import indices, silhouette_sample
from softmeans.values import Progress, Result

MOST_CLUSTERS = 20
DECIDING_INDEX = "fuzzy_silhouette"


def select(
    source: Engine,
    params: Params,
    candidates: Iterable[int] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> tuple[Result, list[dict[str, Any]]]:
    """Fit each candidate at one m; return the best model and a row of indices for each.

    With no candidates, try 2 to 20, or to √N or the number of distinct rows if that is less.
    """
    if not isinstance(params.init, str):
        raise ValueError("An init array fixes the number of clusters; name a way to seed instead.")
    counts = None if candidates is None else _checked(candidates, params)
    problem = Problem(source, params, MOST_CLUSTERS if counts is None else counts[-1])
    most = max(min(MOST_CLUSTERS, math.isqrt(problem.survey.n_positive)), 2)
    while True:
        try:
            table = _compare(problem, counts or range(2, most + 1), progress)
            break
        except TooFewRows as error:
            most = min(error.n_rows, most - 1)
            if counts or most < 2:
                raise
    best = max(table, key=lambda row: row[DECIDING_INDEX])["n_clusters"]
    return fit_problem(problem, best, progress), table


def _compare(
    problem: Problem, counts: Sequence[int], progress: Callable[[Progress], None] | None
) -> list[dict[str, Any]]:
    problem.require_rows_for(counts[-1])
    # The indices move with m, so candidates at different m could not be compared.
    params = replace(problem.params, m=_common_m(problem, counts), checkpoint=None)
    shared, table = problem.with_params(params), []
    sample = silhouette_sample(problem.source, problem.survey, params, counts[-1])
    for count in counts:
        result = fit_problem(shared, count, progress, warn=False)
        row = {"n_clusters": count, "m": result.state.m, "objective": result.objective}
        table.append(row | indices(problem.all_rows, result.state, sample))
    return table


def _checked(candidates: Iterable[int], params: Params) -> list[int]:
    if not isinstance(candidates, Iterable):
        raise ValueError(
            f"Give the numbers of clusters to compare, like range(2, 9); got {candidates}."
        )
    counts = sorted({int(replace(params, n_clusters=count).n_clusters) for count in candidates})
    if not counts or counts[0] < 2:
        raise ValueError(f"The numbers of clusters to compare must be 2 or more; got {counts}.")
    return counts


def _common_m(problem: Problem, counts: Sequence[int]) -> Any:
    params = problem.params
    if params.m != "auto" or params.algorithm == "kmeans":
        return params.m
    ends = (Attempt(Descent(problem, None), count, 0, None) for count in {counts[0], counts[-1]})
    return max(min(probe_m(attempt.sample, attempt.hard) for attempt in ends), LADDER[-1])
