"""A fit, step by step."""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.solver import diagnosis, passes, selection, softness
from softmeans.solver.checkpoint import Checkpoint, fingerprints
from softmeans.solver.descent import Observer, descend, exact_stage, stages_of
from softmeans.solver.loop import Run
from softmeans.solver.prepare import Problem, prepare
from softmeans.solver.starts import Start, checked_memberships
from softmeans.solver.validity import indices
from softmeans.values import Progress, Result
from softmeans.words import softness_in_words

SECONDS_BETWEEN_LINES = 0.5

Report = Callable[[Progress], None]


def fit(
    engine: Engine,
    params: Params,
    progress: Report | None = None,
    init_memberships: Any = None,
    provisional: bool = False,
) -> Result:
    """Fit a model to an engine's rows. `init_memberships`, (N, C), takes the place of `init`.

    `progress` is called after each iteration. Without it, `params.verbose` prints lines instead.
    A `provisional` fit is one of a stream so far, so it warns only of what more rows will not mend.
    """
    printing = progress is None and params.verbose
    progress = _line_printer() if printing else progress
    if params.n_clusters != "auto":
        diagnosis.require_room(params, engine.n_features, int(params.n_clusters))
        problem = prepare(engine, params, int(params.n_clusters))
        result = _fit(problem, problem.most_clusters, progress, init_memberships, provisional)
    elif init_memberships is None:
        search = selection.Search(engine, params, None)
        result = _fit(search.problem_for(search.best), search.best, progress, None, provisional)
    else:
        raise ValueError(
            'init_memberships fixes the number of clusters; replace n_clusters="auto".'
        )
    if printing:
        _print_ending(result)
    return result


def _fit(
    problem: Problem,
    n_clusters: int,
    progress: Report | None,
    memberships: Any = None,
    provisional: bool = False,
) -> Result:
    params = problem.params
    problem.require_rows_for(n_clusters)
    start = Start(problem, n_clusters, checked_memberships(memberships, problem, n_clusters))

    # Make the first run, or take it up where a checkpoint left it.
    observer, checkpoint, saved = Observer(progress), None, None
    if params.checkpoint is not None:
        checkpoint = Checkpoint(params, fingerprints(problem))
        saved, write = checkpoint.resume(), checkpoint.write
        observer = Observer(progress, save=lambda run: write(_result(problem, run)))
    run = (
        _run(start, params.given_m, observer) if saved is None else _resumed(start, saved, observer)
    )

    run = _with_final_rule(problem, _best_of_restarts(start, run, progress), observer)

    diagnosis.warn(run, start, provisional)
    result = _result(problem, run) if start.fixes_order else _sorted(_result(problem, run))
    if checkpoint is not None:
        checkpoint.write(result, final=True)
    return result


def _run(start: Start, m: float | None, observer: Observer) -> Run:
    """Go from a start to a fixed point on all rows, at this m or at the softest that works."""
    problem, state = start.problem, start.state(m)
    if m is None and start.is_seeded:
        if problem.mode.takes_shortcuts:
            return softness.softest_run(problem, stages_of(problem), state, observer)
        # The iterations on all rows must be those at one m, so choose it beforehand.
        state = problem.softened(state, softness.probe_m(problem, state))
    return descend(stages_of(problem), state, observer)


def _resumed(start: Start, saved: Result, observer: Observer) -> Run:
    """Go on from a checkpoint, whose m may be one that the fit has yet to give up."""
    problem, params = start.problem, start.problem.params
    chooses_m = params.given_m is None and start.is_seeded and problem.mode.takes_shortcuts
    if chooses_m and not saved.converged and saved.state.rule == params.rule.partition:
        hard = start.state(None)
        return softness.softest_run(problem, stages_of(problem), hard, observer, saved.state)
    return descend([exact_stage(problem, problem.engine)], saved.state, observer)


def _with_final_rule(problem: Problem, run: Run, observer: Observer) -> Run:
    """A rule that starts from another's fit takes over from there."""
    rule, fitted = problem.params.rule, run.point.state
    if rule.starts_from is None or fitted.rule == rule:
        return run
    state = rule.start(fitted, passes.mean_costs(problem.all_rows, fitted))
    return descend(stages_of(problem), state, observer)


def _best_of_restarts(first: Start, run: Run, progress: Report | None) -> Run:
    """Make the rest of the `n_init` runs, at the first one's softness and noise, so J compares.

    A final rule has scales of its own in each run, so it follows the best run alone.
    """
    problem, shared = first.problem, run.point.state
    if first.is_given or shared.rule != problem.params.rule.partition:
        return run
    for number in range(1, problem.params.n_runs):
        state = replace(first, number=number, softness=shared.softness).state(shared.m)
        state = replace(state, noise=shared.noise)
        other = descend(stages_of(problem), state, Observer(progress))
        run = min(run, other, key=lambda run: run.point.objective)
    return run


def select(
    engine: Engine,
    params: Params,
    candidates: Iterable[int] | None = None,
    progress: Report | None = None,
) -> tuple[Result, selection.Table]:
    """Compare numbers of clusters; return the best one's model, and a row of indices for each.

    With no candidates, they are those that `n_clusters="auto"` tries, and the best may be 1.
    """
    search, table = selection.Search(engine, params, candidates), []
    m, observer = search.common_m() if search.starts else 1.0, Observer(progress)
    for count, start in sorted(search.starts.items()):
        run = _best_of_restarts(start, _run(start, m, observer), progress)
        result = _result(start.problem, _with_final_rule(start.problem, run, observer))
        rating = search.ratings[count]
        row = {"n_clusters": count, **result.softness, "objective": result.objective}
        row |= indices(start.problem.all_rows, result.state, search.sample)
        row |= {"score": rating.score, "separated": rating.separated}
        table.append(row | {"chosen": count == search.best})
    return _fit(search.problem_for(search.best), search.best, progress), table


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
    return result.reordered(passes.sorted_order(result.state))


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
    figures = [*softness_in_words(result.softness, 4), f"objective {result.objective:.8g}"]
    print(
        f"{'converged' if result.converged else 'stopped'} after iteration {result.n_iter} on "
        f"{result.backend}: {', '.join(figures)}",
        file=sys.stderr,
    )
