"""A whole fit for a known number of clusters: the best of its runs, checked and put in order."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.solver import passes, update
from softmeans.solver.descent import Descent
from softmeans.solver.frames import objective_in_units
from softmeans.solver.fuzzifier import APART, probe_m, touching
from softmeans.solver.loop import Run
from softmeans.solver.problem import Problem
from softmeans.solver.starts import Attempt
from softmeans.values import Progress, Result


class CollapseWarning(UserWarning):
    """Two or more clusters ended in the same place."""


def fit_problem(
    problem: Problem,
    n_clusters: int,
    progress: Callable[[Progress], None] | None = None,
    memberships: Any = None,
    warn: bool = True,
) -> Result:
    params = problem.params
    problem.require_rows_for(n_clusters)
    if memberships is not None:
        memberships = _checked_memberships(memberships, problem.survey.n_rows, n_clusters)
    descent = Descent(problem, progress)
    first = Attempt(descent, n_clusters, 0, memberships)
    m = 1.0 if params.algorithm == "kmeans" else None if params.m == "auto" else float(params.m)

    checkpoint, resumed = None, None
    if params.checkpoint is not None:
        from softmeans.solver.checkpoint import Checkpoint

        checkpoint = Checkpoint(params, problem.fingerprint())
        resumed = checkpoint.resume()
        write = checkpoint.write
        descent.on_all_rows = lambda run: write(as_result(problem, run))
    if resumed is None:
        best = first.run(m)
    else:
        best = first.finish(descent.solve(resumed.state, sampled=False))

    descent.on_all_rows = None
    given_start = first.kind in ("array", "memberships")
    for number in range(1, 1 if given_start else params.n_init):
        run = Attempt(descent, n_clusters, number, None).run(best.point.state.m)
        best = min(best, run, key=lambda run: run.point.objective)

    if warn and params.tol > 0:
        _warn_of_trouble(first, best)
    result = as_result(problem, best)
    result = result if given_start else _in_order(result)
    if checkpoint is not None:
        checkpoint.write(result, final=True)
    return result


def as_result(problem: Problem, run: Run) -> Result:
    state, stats, frame = run.point.state, run.point.stats, run.point.state.frame
    covariances = None
    if stats.scatter is not None:
        with np.errstate(over="ignore"):
            covariances = update.covariances(state, stats) / frame.scale / frame.scale[:, None]
    return Result(
        params=problem.params,
        state=state,
        objective=objective_in_units(frame, run.point.objective),
        mass=stats.mass.copy(),
        n_rows=problem.survey.n_rows,
        n_iter=len(run.history),
        converged=run.ending == "converged",
        history=tuple(objective_in_units(frame, objective) for objective in run.history),
        backend=problem.source.backend_name,
        columns=problem.source.columns,
        covariances=covariances,
    )


def _in_order(result: Result) -> Result:
    state = result.state
    order = np.lexsort(state.centers.T[::-1])

    def ordered(per_cluster: Any) -> Any:
        return None if per_cluster is None else per_cluster[order]

    state = replace(
        state.moved(state.centers[order], ordered(state.whiteners)), etas=ordered(state.etas)
    )
    return replace(
        result, state=state, mass=result.mass[order], covariances=ordered(result.covariances)
    )


def _checked_memberships(memberships: Any, n_rows: int, n_clusters: int) -> NDArray[Any]:
    memberships = np.asarray(memberships)
    if memberships.shape != (n_rows, n_clusters):
        raise ValueError(
            f"init_memberships must have shape (n_samples, n_clusters) = ({n_rows}, {n_clusters}); "
            f"got {memberships.shape}."
        )
    if memberships.dtype.kind not in "biuf" or not 0 <= memberships.min() <= memberships.max() <= 1:
        raise ValueError("init_memberships must be numbers from 0 to 1.")
    return memberships


def _warn_of_trouble(first: Attempt, run: Run) -> None:
    params, state = first.params, run.point.state
    if run.ending != "converged":
        message = (
            "The centres go round in a cycle, as they can with Manhattan distances and means; "
            "the fit stopped at its best point. Try another start or the Euclidean metric."
            if run.ending == "cycle"
            else f"The fit did not converge in max_iter={params.max_iter} iterations. "
            "Raise max_iter or tol."
        )
        # scikit-learn is slow to import, and only its users can be filtering on its category.
        category = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)
        warnings.warn(message, category, stacklevel=2)
    if state.m == 1 or not touching(run.point):
        return
    euclidean = replace(state, metric=first.hard.metric, whiteners=None)
    if passes.separation(euclidean) >= APART**2 * passes.separation(first.hard):
        return
    if state.rule == "possibilistic":
        advice = (
            "The classic possibilistic form does this to clusters that touch; use classic=False."
        )
    elif params.m != "auto" and (working := probe_m(first.sample, first.hard)) < state.m:
        advice = f'Use m="auto", or m={working:.4g}, which keeps them apart.'
    elif first.kind != "k-means++":
        advice = 'Use init="k-means++", or fewer clusters.'
    else:
        advice = "The data may have fewer clusters; ask for fewer, or for a smaller m."
    message = f"Clusters merged at m={state.m:.4g}: their centres nearly coincide. {advice}"
    warnings.warn(message, CollapseWarning, stacklevel=2)
