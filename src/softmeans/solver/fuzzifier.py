"""Choose m: the largest, up to 2, at which the clusters stay apart."""

from collections.abc import Callable
from dataclasses import replace

from softmeans.solver import moves
from softmeans.solver.curvature import Curvature
from softmeans.solver.loop import Point, Run, Watch, descends, iterate, spread, stop_on_centers
from softmeans.solver.passes import separation
from softmeans.solver.sampling import Sample
from softmeans.values import State

# 1 / (m − 1) is whole on every rung, so the kernels multiply instead of taking logarithms.
LADDER = tuple(1 + 1 / k for k in (1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 100))
APART = 0.5  # the least distance between centres, as a share of that under k-means
TOUCHING = 0.25  # the same, as a share of the rows' distance to their centres
PROBE_TOL, PROBE_STEPS = 1e-3, 100


def fuzziest(hard: State, solve: Callable[[State, float], Run]) -> Run:
    """Solve from k-means centres at each m on the ladder, until a run keeps them apart.

    `solve` abandons a run whose separation falls below its second argument.
    """
    least = APART**2 * separation(hard)
    for m in LADDER:
        run = solve(replace(hard, m=m), least)
        if run.ending != "abandoned":
            return run
    return solve(replace(hard, m=1.0), 0)


def closer_than(least: float) -> Watch:
    return lambda run: least > 0 and separation(run.point.state) < least


def probe_m(sample: Sample, hard: State) -> float:
    """Return the m that `fuzziest` finds on a sample."""

    def solve(state: State, least: float) -> Run:
        curvature = Curvature(moves.size(state)) if descends(state) else None
        stop = stop_on_centers(PROBE_TOL)
        return iterate(sample.source, state, stop, PROBE_STEPS, curvature, closer_than(least))

    return fuzziest(hard, solve).point.state.m


def touching(point: Point) -> bool:
    """Whether two centres are much closer to each other than rows are to their centres."""
    return separation(point.state) < TOUCHING**2 * spread(point.stats)
