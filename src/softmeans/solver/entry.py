"""`fit`: what the estimators and the command line call."""

import sys
import time
from collections.abc import Callable
from typing import Any

from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.solver.fitting import fit_problem
from softmeans.solver.problem import Problem
from softmeans.solver.selection import select
from softmeans.values import Progress, Result

SECONDS_BETWEEN_LINES = 0.5


def fit(
    source: Engine,
    params: Params,
    progress: Callable[[Progress], None] | None = None,
    init_memberships: Any = None,
) -> Result:
    """Fit a model. With `params.verbose` and no `progress`, progress goes to standard error."""
    printing = progress is None and params.verbose
    progress = _line_printer() if printing else progress
    if params.n_clusters != "auto":
        problem = Problem(source, params)
        result = fit_problem(problem, problem.n_clusters, progress, init_memberships)
    elif init_memberships is None:
        result = select(source, params, None, progress)[0]
    else:
        raise ValueError(
            'init_memberships fixes the number of clusters; replace n_clusters="auto".'
        )
    if printing:
        ending = "converged" if result.converged else "stopped"
        print(
            f"{ending} after iteration {result.n_iter} on {result.backend}: "
            f"m = {result.state.m:.4g}, objective {result.objective:.8g}",
            file=sys.stderr,
        )
    return result


def _line_printer() -> Callable[[Progress], None]:
    last = -float("inf")

    def show(progress: Progress) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(
                f"iteration {progress.iteration} on {progress.n_rows:,} rows: objective "
                f"{progress.objective:.8g}, {progress.n_rows / progress.seconds:,.0f} rows/s",
                file=sys.stderr,
            )

    return show
