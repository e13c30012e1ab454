"""Choose m: the first of the rule's candidates at which the clusters stay apart."""

from collections.abc import Sequence

from softmeans.models.base import hardened
from softmeans.solver.descent import Observer, Stage, descend
from softmeans.solver.loop import Point, Run, stop_on_centers
from softmeans.solver.passes import separation
from softmeans.solver.prepare import Problem
from softmeans.values import State

APART = 0.5  # the least distance between centres, as a share of that in a hard fit
TOUCHING = 0.25  # the same, as a share of the rows' distance to their centres
PROBE_TOL, PROBE_STEPS = 1e-3, 100


def softest_run(problem: Problem, stages: Sequence[Stage], hard: State, observer: Observer) -> Run:
    """Descend from a hard fit at each m in turn, and return the first run that stays apart."""
    least = least_separation(hard)
    for m in problem.params.rule.m_candidates:
        run = descend(stages, problem.softened(hard, m), observer, least)
        if run.ending != "abandoned":
            return run
    return descend(stages, hardened(hard), observer)


def probe_m(problem: Problem, hard: State) -> float:
    """Return the m of `softest_run` with a single, short stage on the first sample."""
    sample = problem.samples[0]
    stage = Stage(sample.engine, len(sample.rows), stop_on_centers(PROBE_TOL), PROBE_STEPS, 0.0)
    return softest_run(problem, [stage], hard, Observer()).point.state.m


def least_separation(hard: State) -> float:
    """Return the squared distance between two centres below which they count as merged."""
    return APART**2 * separation(hard)


def centers_touch(point: Point) -> bool:
    """Whether two centres are much closer to each other than rows are to their centres."""
    return separation(point.state) < TOUCHING**2 * point.spread
