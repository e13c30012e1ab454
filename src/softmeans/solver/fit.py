"""A fit, step by step."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softmeans.engine import Engine
from softmeans.models.base import unshaped
from softmeans.params import Params
from softmeans.solver import passes, selection, softness
from softmeans.solver.checkpoint import Checkpoint
from softmeans.solver.descent import Observer, descend, exact_stage, stages_of
from softmeans.solver.loop import Run
from softmeans.solver.prepare import Problem, prepare
from softmeans.solver.starts import Start, checked_memberships
from softmeans.values import Progress, Result

SECONDS_BETWEEN_LINES = 0.5

Report = Callable[[Progress], None]


class CollapseWarning(UserWarning):
    """Two or more clusters ended in the same place."""


def fit(
    engine: Engine, params: Params, progress: Report | None = None, init_memberships: Any = None
) -> Result:
    """Fit a model to an engine's rows. `init_memberships`, (N, C), takes the place of `init`.

    `progress` is called after each iteration. Without it, `params.verbose` prints lines instead.
    """
    printing = progress is None and params.verbose
    progress = _line_printer() if printing else progress
    if params.n_clusters != "auto":
        problem = prepare(engine, params, int(params.n_clusters))
        result = _fit(problem, problem.most_clusters, progress, init_memberships)
    elif init_memberships is None:
        result = select(engine, params, None, progress)[0]
    else:
        raise ValueError(
            'init_memberships fixes the number of clusters; replace n_clusters="auto".'
        )
    if printing:
        _print_ending(result)
    return result


def _fit(
    problem: Problem, n_clusters: int, progress: Report | None, memberships: Any = None
) -> Result:
    params = problem.params
    problem.require_rows_for(n_clusters)
    start = Start(problem, n_clusters, checked_memberships(memberships, problem, n_clusters))

    # Make the first run, or take it up where a checkpoint left it.
    observer, checkpoint, saved = Observer(progress), None, None
    if params.checkpoint is not None:
        checkpoint = Checkpoint(params, problem.fingerprint())
        saved, write = checkpoint.resume(), checkpoint.write
        observer = Observer(progress, save=lambda run: write(_result(problem, run)))
    if saved is None:
        run = _run(start, params.given_m, observer)
    else:
        run = descend([exact_stage(problem, problem.engine)], saved.state, observer)
        run = _with_final_rule(problem, run, observer)

    run = _best_of_restarts(start, run, progress)

    if problem.mode.stops_early:
        if not problem.mode.is_quick:
            _warn_if_unconverged(run, params)
        _warn_if_collapsed(run, start)
    result = _result(problem, run) if start.fixes_order else _sorted(_result(problem, run))
    if checkpoint is not None:
        checkpoint.write(result, final=True)
    return result


def _run(start: Start, m: float | None, observer: Observer) -> Run:
    """Go from a start to a fixed point on all rows, at this m or at the softest that works."""
    problem, state = start.problem, start.state(m)
    if m is not None or not start.is_seeded:
        run = descend(stages_of(problem), state, observer)
    elif problem.mode.takes_shortcuts:
        run = softness.softest_run(problem, stages_of(problem), state, observer)
    else:  # the iterations on all rows must be those at one m, so choose it beforehand
        state = problem.softened(state, softness.probe_m(problem, state))
        run = descend(stages_of(problem), state, observer)
    return _with_final_rule(problem, run, observer)


def _with_final_rule(problem: Problem, run: Run, observer: Observer) -> Run:
    """A rule that starts from another's fit takes over from there."""
    rule, fitted = problem.params.rule, run.point.state
    if rule.starts_from is None or fitted.rule == rule:
        return run
    state = rule.start(fitted, passes.mean_costs(problem.all_rows, fitted))
    return descend(stages_of(problem), state, observer)


def _best_of_restarts(first: Start, run: Run, progress: Report | None) -> Run:
    """Make the rest of the `n_init` runs. They share the first one's m, since J falls with m."""
    for number in range(1, 1 if first.fixes_order else first.problem.params.n_init):
        other = _run(replace(first, number=number), run.point.state.m, Observer(progress))
        run = min(run, other, key=lambda run: run.point.objective)
    return run


def select(
    engine: Engine,
    params: Params,
    candidates: Iterable[int] | None = None,
    progress: Report | None = None,
) -> tuple[Result, selection.Table]:
    """Compare numbers of clusters; return the best one's model, and a row of indices for each.

    With no candidates, try 2 to 20, or to √N or the number of distinct rows if that is less.
    """
    counts = selection.checked_counts(candidates, params)
    problem = prepare(engine, params, counts[-1] if counts else selection.MOST_CLUSTERS)
    table = selection.compare(problem, counts, partial(_fit_candidate, progress))
    return _fit(problem, selection.best_count(table), progress), table


def _fit_candidate(progress: Report | None, start: Start, m: float) -> Result:
    run = _best_of_restarts(start, _run(start, m, Observer(progress)), progress)
    return _sorted(_result(start.problem, run))


def _result(problem: Problem, run: Run) -> Result:
    state, stats, frame = run.point.state, run.point.stats, run.point.state.frame
    covariances = state.geometry.covariances(state, stats)
    if covariances is not None:
        with np.errstate(over="ignore"):
            covariances = covariances / frame.scale / frame.scale[:, None]
    return Result(
        params=problem.params,
        state=state,
        objective=frame.objective_in_units(run.point.objective),
        mass=stats.mass.copy(),
        n_rows=problem.survey.n_rows,
        n_iter=len(run.history),
        converged=run.ending == "converged",
        history=tuple(map(frame.objective_in_units, run.history)),
        backend=problem.engine.backend_name,
        columns=problem.engine.columns,
        covariances=covariances,
    )


def _sorted(result: Result) -> Result:
    """Number the clusters by their centres, so that the seed does not show in the labels."""
    # As `lexsort` would, which takes 3 kB per column: these bytes sort as the floats do.
    bits = np.add(result.state.centers, 0.0, order="C").view(np.int64)
    keys = (bits ^ (bits >> 63 | np.int64(-(2**63)))).astype(">i8").view(f"V{bits[0].nbytes}")
    k = result.state.n_fixed
    return result.reordered(np.r_[:k, k + np.argsort(keys.ravel()[k:], kind="stable")])


def _warn_if_unconverged(run: Run, params: Params) -> None:
    if run.ending == "converged":
        return
    message = (
        "The centres go round in a cycle, as they can when means do not minimise the distances; "
        "the fit stopped at its best point. Try another start or another metric."
        if run.ending == "cycle"
        else f"The fit did not converge in max_iter={params.max_iter} iterations. "
        "Raise max_iter or tol."
    )
    # scikit-learn is slow to import, and only its users can be filtering on its category.
    category = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)
    warnings.warn(message, category, stacklevel=2)


def _warn_if_collapsed(run: Run, start: Start) -> None:
    problem, state = start.problem, run.point.state
    if state.m == 1 or state.rule.centers_may_coincide or not softness.centers_touch(run.point):
        return
    if passes.separation(unshaped(state)) >= softness.least_separation(start.hard):
        return
    if state.rule.collapse_advice is not None:
        advice = state.rule.collapse_advice
    elif problem.params.m != "auto" and (m := softness.probe_m(problem, start.hard)) < state.m:
        advice = f'Use m="auto", or m={m:.4g}, which keeps them apart.'
    elif not start.is_seeded:
        advice = 'Use init="k-means++", or fewer clusters.'
    else:
        advice = "The data may have fewer clusters; ask for fewer, or for a smaller m."
    name = state.rule.parameter or "m"
    value = state.m if name == "m" else state.rule.softness_in_units(state)
    message = f"Clusters merged at {name}={value:.4g}: their centres nearly coincide. {advice}"
    warnings.warn(message, CollapseWarning, stacklevel=2)


def _line_printer() -> Report:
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


def _print_ending(result: Result) -> None:
    print(
        f"{'converged' if result.converged else 'stopped'} after iteration {result.n_iter} on "
        f"{result.backend}: m = {result.state.m:.4g}, objective {result.objective:.8g}",
        file=sys.stderr,
    )
