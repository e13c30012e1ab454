"""Compare numbers of clusters."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from softmeans.params import Params
from softmeans.solver.prepare import Problem
from softmeans.solver.softness import probe_m
from softmeans.solver.starts import Start
from softmeans.solver.survey import TooFewRows
from softmeans.solver.validity import indices, silhouette_sample
from softmeans.values import Result

MOST_CLUSTERS = 20
DECIDING_INDEX = "fuzzy_silhouette"

Table = list[dict[str, Any]]  # per candidate: n_clusters, m, objective and the validity indices
Fit = Callable[[Start, float], Result]  # from this start, at this m


def checked_counts(candidates: Iterable[int] | None, params: Params) -> list[int] | None:
    """Return the user's numbers of clusters in rising order, or raise ValueError."""
    if not isinstance(params.init, str):
        raise ValueError("An init array fixes the number of clusters; name a way to seed instead.")
    if candidates is None:
        return None
    if not isinstance(candidates, Iterable):
        raise ValueError(
            f"Give the numbers of clusters to compare, like range(2, 9); got {candidates}."
        )
    counts = sorted({int(replace(params, n_clusters=count).n_clusters) for count in candidates})
    if not counts or counts[0] < 2:
        raise ValueError(f"The numbers of clusters to compare must be 2 or more; got {counts}.")
    return counts


def compare(problem: Problem, counts: Sequence[int] | None, fit: Fit) -> Table:
    """Fit and rate each of `counts`, or by default as many as the rows allow."""
    most = max(min(MOST_CLUSTERS, math.isqrt(problem.survey.n_positive)), 2)
    while True:
        try:
            return _table(problem, counts or range(2, most + 1), fit)
        except TooFewRows as error:
            most = min(error.n_rows, most - 1)
            if counts or most < 2:
                raise


def best_count(table: Table) -> int:
    """Return the number of clusters that the deciding index prefers."""
    return max(table, key=lambda row: row[DECIDING_INDEX])["n_clusters"]


def _table(problem: Problem, counts: Sequence[int], fit: Fit) -> Table:
    problem.require_rows_for(counts[-1])
    m, table = problem.params.given_m or _common_m(problem, counts), []
    sample = silhouette_sample(problem.engine, problem.survey, counts[-1])
    for count in counts:
        result = fit(Start(problem, count), m)
        row = {"n_clusters": count, "m": result.state.m, "objective": result.objective}
        table.append(row | indices(problem.all_rows, result.state, sample))
    return table


def _common_m(problem: Problem, counts: Sequence[int]) -> float:
    """The indices move with m, so all candidates get one that suits the fewest and the most."""
    ends = [probe_m(problem, Start(problem, count).hard) for count in {counts[0], counts[-1]}]
    return max(min(ends), problem.params.rule.m_candidates[-1])
