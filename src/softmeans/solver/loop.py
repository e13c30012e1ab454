"""The one solver loop, for every model, backend and source."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from softmeans.engine import Engine
from softmeans.solver import moves, passes
from softmeans.solver.curvature import Curvature
from softmeans.solver.update import step_from
from softmeans.values import Floats, State, Stats

# By the size of a float: its epsilon, and how many of those a mean may be off by.
ROUNDING = {4: (2.0**-23, 2), 8: (2.0**-52, 32)}


class Slope(NamedTuple):
    gradient: Floats  # of J, as a move, up to a factor
    stiffness: Floats  # Bezdek's step is −gradient / stiffness
    longest_shift: float  # in that step


class Point:
    """A model, the pass made at it, and where Bezdek's step leads from there."""

    def __init__(self, source: Engine, state: State) -> None:
        self.state, self.stats = state, passes.sweep(source, state)
        self.objective = self.stats.objective
        if not math.isfinite(self.objective + self.stats.sums.sum()):
            raise ValueError(
                "A pass met distances that are not finite: either the data changed during the "
                "fit, or a start centre is too far from it."
            )
        self.epsilon, roundings = ROUNDING[state.frame.dtype.itemsize]
        self.stepped, self.bounded = step_from(state, self.stats)
        self.step = self.stepped.centers - state.centers
        # A step that is only rounding is not taken, so a centre on far, equal rows stays on them.
        rounding = np.abs(self.step) < roundings * self.epsilon * np.abs(state.centers)
        self.step[rounding] = 0
        np.copyto(self.stepped.centers, state.centers, where=rounding)
        self.empty: Any = None  # a flag per cluster, if any has no rows
        if not self.stats.mass.all():
            empty = ~self.stats.mass.any(axis=1)
            self.empty = empty if empty.any() else None

    @cached_property
    def slope(self) -> Slope:
        move = moves.between(self.state, self.stepped)
        stiffness = moves.stiffness(self.state, self.stats)
        shift = move[:, : self.state.centers.shape[1]]
        return Slope(move * -stiffness, stiffness, float(np.abs(shift).max()))

    def is_fixed(self, tol: float) -> bool:
        """Whether the step is below tol × the rows' distance to their centres, or is rounding."""
        if self.empty is not None:
            return False
        bound = max(tol * tol, len(self.step) * self.epsilon**2) * spread(self.stats)
        if (self.step * self.step).sum() > bound:
            return False
        before, after = self.state.whiteners, self.stepped.whiteners
        if before is None or after is None:
            return True
        # The shapes can go on turning while the centres stand still.
        change = np.linalg.norm(after @ np.linalg.inv(before), axis=2) - 1
        return bool(np.abs(change).max() <= max(10 * tol, 1e-7))


def spread(stats: Stats) -> float:
    """The rows' mean squared distance to their centres."""
    return stats.objective * stats.mass.shape[1] / max(float(stats.mass.sum()), 1e-300)


@dataclass
class Run:
    point: Point
    history: list[float] = field(default_factory=list)
    ending: Literal["converged", "max_iter", "cycle", "abandoned"] = "max_iter"


Stop = Callable[[Point, Point], bool]  # (before, after) an iteration
Watch = Callable[[Run], bool]  # called after each iteration; true abandons the run


def stop_on_centers(tol: float) -> Stop:
    return lambda before, after: tol > 0 and after.is_fixed(tol)


def stop_on_memberships(tol: float, source: Engine) -> Stop:
    def stop(before: Point, after: Point) -> bool:
        if tol == 0 or after.empty is not None:
            return False
        agree = passes.memberships_agree(source, before.state, after.state, tol)
        return agree or before.is_fixed(0)

    return stop


def descends(state: State) -> bool:
    """Whether Bezdek's step is a scaled gradient step on J, which quasi-Newton steps build on."""
    return state.metric != "manhattan" and state.rule != "damped"


def iterate(
    source: Engine,
    state: State,
    stop: Stop,
    max_iter: int,
    curvature: Curvature | None = None,
    watch: Watch | None = None,
    stop_cycles: bool = True,
) -> Run:
    """Take Bezdek's steps, or with `curvature` quasi-Newton steps that never raise J."""
    run = Run(Point(source, state))
    visited: dict[int, int] = {}
    while len(run.history) < max_iter:
        before = run.point
        if before.empty is not None:
            run.point = Point(source, passes.relocate(source, before.stepped, before.empty))
        elif curvature is None or before.bounded:  # past the bound J falls without end
            run.point = Point(source, before.stepped)
        else:
            run.point = _quasi_newton_step(source, before, curvature)
        run.history.append(run.point.objective)
        if watch is not None and watch(run):
            run.ending = "abandoned"
        elif stop(before, run.point):
            run.ending = "converged"
        elif stop_cycles and state.metric == "manhattan" and _closes_cycle(run, visited):
            run.ending = "cycle"
        else:
            continue
        break
    return run


def _quasi_newton_step(source: Engine, here: Point, curvature: Curvature) -> Point:
    (gradient, stiffness, longest_shift), there = here.slope, None
    if curvature.count:
        # Past a few cluster radii the quadratic model says nothing.
        most = 4 * math.sqrt(spread(here.stats)) + longest_shift
        there = Point(source, moves.applied(here.state, -curvature.step(gradient, stiffness), most))
        worse = there.objective > here.objective * (1 + here.epsilon)
        if worse or there.bounded or there.empty is not None:
            curvature.forget()
            there = None
    there = there or Point(source, here.stepped)
    curvature.learn(moves.between(here.state, there.state), there.slope.gradient - gradient)
    return there


def _closes_cycle(run: Run, visited: dict[int, int]) -> bool:
    """Whether the run has come round again to the best point of a cycle.

    Means do not minimise Manhattan distances, so there the iteration need not settle.
    """
    now = len(run.history) - 1
    first = visited.setdefault(hash(run.point.state.centers.tobytes()), now)
    return first < now and not run.point.is_fixed(0) and run.history[-1] <= min(run.history[first:])
