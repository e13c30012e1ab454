"""Take a start to a fixed point through a list of stages, from cheap ones to all rows."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from softmeans.engine import Engine
from softmeans.solver import loop, shortlists, spacing, swaps
from softmeans.solver.lbfgs import LBFGS
from softmeans.solver.loop import Run
from softmeans.solver.prepare import Problem
from softmeans.solver.surrogates import Surrogate
from softmeans.values import Progress, State

SAMPLE_TOL = 0.05  # over the root of a sample's size: well inside its sampling error
LEAST_SAVING = 8  # the largest sample that is so much smaller than all rows stands in for them
LEAST_HARD_SAVING = 16  # a hard fit is spared few sweeps, so its stand-in must be cheaper still
# With few rows and m near 1, J has many local minima, and a long step only lands in another.
SMOOTH_ROWS, SMOOTH_M = 2048, 1.015
MOST_REFINEMENTS = 6
REFINING = 5  # a purpose of `Problem.rng`


class Stage(NamedTuple):
    """One run of the loop: the rows that it sweeps, and when it stops."""

    engine: Engine
    n_rows: int  # that a sweep stands for, in reports of progress
    stop: loop.Stop
    max_iter: int
    accelerate_above: float  # the m above which it takes quasi-Newton steps
    exact: bool = False  # its sums are those of all rows, and its end is the fit's
    stops_cycles: bool = True
    may_stand: bool = False  # `stop` can judge a start, which may then need no step at all
    cheaper: Engine | None = None  # a sample, or `engine` itself, from which to make a surrogate
    refine: Callable[[State], State | None] | None = None  # a cheap way on from a hard start


class Observer(NamedTuple):
    """Who hears of each iteration."""

    progress: Callable[[Progress], None] | None = None
    save: Callable[[Run], None] | None = None  # is called in exact stages only


def stages_of(problem: Problem) -> list[Stage]:
    """Return a fit's stages: each sample in turn if its mode allows, and then all rows."""
    last = exact_stage(problem, problem.all_rows)
    if not problem.mode.takes_shortcuts:
        return [last]
    params, n_all, stages = problem.params, problem.survey.n_rows, []
    for sample in problem.samples:
        engine, n_rows = sample.engine, len(sample.rows)
        if engine is not last.engine and n_rows < n_all:
            stop = loop.stop_on_centers(max(params.tolerance, SAMPLE_TOL / math.sqrt(n_rows)))
            if problem.has_many_clusters:
                stop = loop.stop_on_standard_error(n_rows)
            above = _smooth_m(problem)
            stages.append(Stage(engine, n_rows, stop, params.max_iter, above, cheaper=engine))
    is_free, count = params.is_seeded and params.fixed_centers is None, problem.most_clusters
    if problem.mode.is_quick and (stages or problem.has_many_clusters):
        # Centres that are not yet a fit of any rows still get one run on shortlists.
        is_fitted = bool(stages) or (params.given_m == 1 and params.is_seeded)
        last = last._replace(max_iter=0 if is_fitted else 1)
    elif stages and last.may_stand and is_free and problem.seeds_by_tree(last.engine, count):
        last = last._replace(refine=partial(swaps.refined, last.engine, problem.rng(REFINING)))
    return [*stages, last._replace(cheaper=_cheaper(problem, stages))]


def _cheaper(problem: Problem, sampled: Sequence[Stage]) -> Engine:
    """Return the rows that stand in for all rows between exact sweeps."""
    engine, n_rows = problem.all_rows, problem.survey.n_rows
    saves_time = shortlists.save_time(problem.most_clusters, engine.n_features)
    if not sampled or (saves_time and shortlists.available(engine, problem.blank)):
        return engine
    small = [stage for stage in sampled if stage.n_rows * LEAST_SAVING <= n_rows]
    stage = (small or sampled[:1])[-1]
    if problem.params.given_m == 1 and stage.n_rows * LEAST_HARD_SAVING > n_rows:
        return engine
    return stage.engine


def exact_stage(problem: Problem, engine: Engine) -> Stage:
    """Return the last stage, which stops as the user asked. `engine` stands for all rows."""
    params, stops_early = problem.params, problem.mode.stops_early
    stop, above = loop.stop_on_centers(params.tolerance), _smooth_m(problem)
    within_error = problem.has_many_clusters and problem.mode.stops_within_error
    within_error &= params.stop != "memberships"
    if params.stop == "memberships":  # the textbook's rule is about the textbook's step
        stop, above = loop.stop_on_memberships(params.tolerance, engine), math.inf
    elif within_error:
        stop = loop.stop_on_standard_error(problem.survey.n_positive)
    if not stops_early:  # a hard fit reaches its fixed point exactly, and would only repeat itself
        settles = params.given_m == 1 and problem.mode.accelerates
        stop = loop.stop_on_centers(0) if settles else loop.never_stop
    n_rows, cheaper = problem.survey.n_rows, engine if problem.mode.takes_shortcuts else None
    limits = stop, params.max_iter, above
    return Stage(engine, n_rows, *limits, True, stops_early, within_error, cheaper)


def _smooth_m(problem: Problem) -> float:
    if not problem.mode.accelerates:
        return math.inf
    return 0.0 if problem.survey.n_rows > SMOOTH_ROWS else SMOOTH_M


def descend(
    stages: Sequence[Stage], state: State, observer: Observer, least_separation: float = 0.0
) -> Run:
    """Run the stages in turn, handing on the model and what L-BFGS has learnt.

    The run is abandoned once two centres come within a squared distance of `least_separation`.
    """
    lbfgs, least = LBFGS(), least_separation
    for stage in stages:
        run = _iterate(stage, state, lbfgs, observer, least)
        if run.ending == "abandoned" or stage is stages[-1]:
            break
        # Later sweeps cost more, so from here only a clear collapse is worth a new start.
        state, least = run.point.stepped, least_separation / 2

    if not run.history:  # a quick fit's only sweep of all rows
        return run._replace(history=[run.point.objective])
    left = stage.max_iter - len(run.history)
    if stage.exact and run.ending == "converged" and left and run.point.needs_float64():
        stage = stage._replace(max_iter=left)
        rest = _iterate(stage, run.point.state.widened(), lbfgs, observer, least)
        return rest._replace(history=[*run.history, *rest.history])
    return run


def _iterate(stage: Stage, state: State, lbfgs: LBFGS, observer: Observer, least: float) -> Run:
    started = time.perf_counter()
    are_close = spacing.watcher(state, stage.engine.sparse)

    def watch(run: Run) -> bool:
        nonlocal started
        if observer.progress is not None:
            objective = state.frame.objective_in_units(run.point.objective)
            seconds, started = time.perf_counter() - started, time.perf_counter()
            observer.progress(Progress(len(run.history), stage.n_rows, objective, seconds))
        if least > 0 and are_close(run.point.state, least):
            return True
        if stage.exact and observer.save is not None:
            observer.save(run)
        return False

    has_gradient = state.geometry.gradient_step and state.rule.gradient_step
    memory = lbfgs if has_gradient and state.m > stage.accelerate_above else None
    surrogate = None
    if stage.cheaper is not None and memory is not None:
        surrogate = Surrogate.of(stage.engine, stage.cheaper, state)
    sweep = stage.engine if surrogate is None else surrogate.exact
    first = loop.Point(sweep, state)
    # A sample stands in badly for a hard fit of many clusters, as few of its rows are near a tie.
    for _ in range(MOST_REFINEMENTS if state.m == 1 and not state.arrays else 0):
        if stage.refine is None or stage.stop(first, first):
            break
        if (refined := stage.refine(first.stepped)) is None:
            break
        first = loop.Point(sweep, refined)
    if stage.may_stand and stage.max_iter and stage.stop(first, first):
        run = Run(first, [first.objective], "converged")
        return run._replace(ending="abandoned") if watch(run) else run
    limits = stage.stop, stage.max_iter
    return loop.iterate(stage.engine, first, *limits, memory, watch, stage.stops_cycles, surrogate)
