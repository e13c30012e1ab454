"""Choose m: the softest at which the clusters stay apart, but none at which noise would."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.models import UNUSED_M
from softmeans.models.base import unshaped
from softmeans.solver.descent import Observer, Stage, descend
from softmeans.solver.loop import Point, Run, stop_on_centers, stop_on_standard_error
from softmeans.solver.passes import separation
from softmeans.solver.prepare import MANY_CLUSTERS, Problem
from softmeans.solver.structure import HALVES_CONTRAST, Partition, cloud_exponent, linked
from softmeans.values import State

APART = 0.5  # the least distance between centres, as a share of that in a hard fit
TOUCHING = 0.25  # the same, as a share of the rows' distance to their centres
PROBE_TOL, PROBE_STEPS = 1e-3, 100
FEW_CLUSTERS = 32  # with more, a descent that is abandoned costs too much
# The first exponent to try, over `Partition.least_exponent`. For few clusters it is one that may
# work. For many it is one that will, though each centre is also drawn to all of the others.
HOPEFUL, SAFE = 0.5, 2.0
SAFE_PULL = 0.05  # of `Partition.pull`; mixtures of 100 to 500 clusters merge from about 0.1
CLOUD_MARGIN = 0.95  # at a cloud's very limit, its centres take for ever to meet
DRAWN_IN = 1 / 16  # of their offsets from its middle, at which the pieces of a cloud start
CLEAR_CONTRAST = 3  # no cloud, of any shape, has pieces this far apart


class Attempt(NamedTuple):
    """An m to try, and what a run at that m must keep."""

    m: float
    least_separation: float = 0.0  # squared, throughout
    n_distinct: int = 0  # centres, at its end
    start: State | None = None  # in the place of the hard fit


def softest_run(
    problem: Problem,
    stages: Sequence[Stage],
    hard: State,
    observer: Observer,
    resumed: State | None = None,
) -> Run:
    """Descend from a hard fit at each m in turn, and return the first run that stays apart.

    `resumed` is where an earlier call had got to in the last stage.
    """
    for m, least, n_distinct, start in _attempts(problem, hard):
        if resumed is None:
            run = descend(stages, problem.softened(start or hard, m), observer, least)
        elif m > resumed.m:
            continue
        else:  # `descend` halves the least separation after its first stage
            run = descend(stages[-1:], resumed, observer, least / min(len(stages), 2))
            resumed = None
        if run.ending != "abandoned" and (
            not n_distinct or _count_distinct(run.point.state, hard) >= n_distinct
        ):
            return run
    assert resumed is not None  # the last attempt never fails, so this m is below them all
    return descend(stages[-1:], resumed, observer)


def probe_m(problem: Problem, hard: State) -> float:
    """Return the m of `softest_run` with a single, short stage on the first sample."""
    return softest_run(problem, [_probe(problem, hard)], hard, Observer()).point.state.m


def stays_apart(problem: Problem, hard: State, softness: float) -> bool:
    """Whether, in the same short stage, a rule that has no m keeps the clusters apart."""
    state = replace(problem.softened(hard, UNUSED_M), softness=softness)
    run = descend([_probe(problem, hard)], state, Observer(), least_separation(hard))
    return run.ending != "abandoned"


def _probe(problem: Problem, hard: State) -> Stage:
    engine, n_rows = problem.samples[0].engine, len(problem.samples[0].rows)
    if len(hard.centers) < MANY_CLUSTERS:
        return Stage(engine, n_rows, stop_on_centers(PROBE_TOL), PROBE_STEPS, 0.0)
    return Stage(engine, n_rows, stop_on_standard_error(n_rows), PROBE_STEPS, 0.0, cheaper=engine)


def _attempts(problem: Problem, hard: State) -> Iterator[Attempt]:
    """Yield what to try, softest first. The last attempt asks for nothing."""
    candidates, least = problem.params.rule.m_candidates, least_separation(hard)
    count, tried = len(hard.centers), math.inf
    if count <= FEW_CLUSTERS:  # most fits end here
        yield Attempt(tried := candidates[0], least)

    partition = problem.partition_of(hard)
    floor = candidates[-1]
    if partition.least_contrast < CLEAR_CONTRAST:
        floor = max(floor, least_m(problem.survey.n_positive, partition.n_columns))
    floor = min(floor, softest_m := candidates[0])
    candidates = tuple(m for m in candidates if m > floor)

    clouds, start = _clouds(partition), None
    n_clouds = len(np.unique(clouds))
    if n_clouds == count:
        exponent = partition.least_exponent * (HOPEFUL if count <= FEW_CLUSTERS else SAFE)
        yield from (Attempt(m, least) for m in candidates if m < tried and exponent * (m - 1) <= 1)
    elif n_clouds > 1:  # surplus centres may merge
        joined = partition.joined(clouds)
        if n_clouds <= FEW_CLUSTERS:
            softest = probe_m(problem, joined.state)
            first = sum(m > softest for m in candidates)
        else:
            first = bisect_left(candidates, True, key=lambda m: joined.pull(m) <= SAFE_PULL)
        yield from (Attempt(m, n_distinct=n_clouds) for m in candidates[first:])
    else:
        # Each row draws its centre towards itself, so pieces of a cloud hold at an m at which they
        # would not form. As in the mean-field Potts model, that goes on as if the rows were fewer.
        n_rows = problem.survey.n_positive * min((1 + 1.5 * math.log(count)) / count, 1)
        floor = min(max(floor, least_m(n_rows, partition.n_columns)), softest_m)
        if floor < softest_m and not hard.n_fixed:  # and a centre on a lone row holds at any m
            middle = partition.joined(clouds).state.centers
            start = hard.moved(hard.geometry.normalize(middle + DRAWN_IN * (hard.centers - middle)))
    yield Attempt(floor, start=start)


def _clouds(partition: Partition) -> NDArray[np.intp]:
    """As `Partition.clouds`, and then again on those clouds, which may be pieces of one too."""
    clouds = partition.clouds()
    if len(np.unique(clouds)) == len(clouds) <= FEW_CLUSTERS:  # all are close: look for halves
        clouds = partition.clouds(HALVES_CONTRAST)
    names, numbers = np.unique(clouds, return_inverse=True)
    if not 1 < len(names) < len(clouds):
        return clouds
    return _clouds(partition.joined(clouds))[numbers]


def least_m(n_rows: float, n_columns: int) -> float:
    """Return the least m at which noise of this shape stays together, or 2 if none does."""
    exponent = max(CLOUD_MARGIN * cloud_exponent(n_rows, n_columns), 1)
    # Kernels are faster for a whole exponent, but from 1 to 2 is too long a step.
    return 1 + 1 / math.floor(exponent) if exponent >= 2 else math.ceil(10 + 10 / exponent) / 10


def least_separation(hard: State) -> float:
    """Return the squared distance between two centres below which they count as merged."""
    return APART**2 * separation(hard)


def count_supported(problem: Problem, state: State, hard: State, merged: bool) -> int:
    """Return how many clusters a fit that chose its m has found; `merged` if two centres have."""
    count = len(hard.centers)
    # A surplus centre need not merge: it can also settle between the clusters.
    if merged or (count <= FEW_CLUSTERS and state.m < state.rule.m_candidates[0]):
        count = len(np.unique(_clouds(problem.partition_of(hard))))
    return min(count, _count_distinct(state, hard)) if merged else count


def _count_distinct(state: State, hard: State) -> int:
    """Return the number of a fit's centres, with those that have merged counted as one."""
    least = least_separation(unshaped(hard))
    return len(np.unique(linked(unshaped(state), lambda _, squared: squared < least)))


def centers_touch(point: Point) -> bool:
    """Whether two centres are much closer to each other than rows are to their centres."""
    return separation(point.state) < TOUCHING**2 * point.spread
