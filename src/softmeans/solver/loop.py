"""The one solver loop, for every model, backend and source."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from softmeans.engine import Engine
from softmeans.solver import passes
from softmeans.solver.lbfgs import LBFGS
from softmeans.values import FLOAT64, Floats, State

# By the size of a float: its epsilon, and how many of those a mean may be off by.
ROUNDING = {4: (2.0**-23, 2), 8: (2.0**-52, 32)}
TRUSTED_RADII = 4  # J is near a quadratic only within a few cluster radii


class Slope(NamedTuple):
    gradient: Floats  # of J, as a move, up to a factor
    preconditioner: Floats  # Bezdek's step is −gradient / preconditioner
    longest_shift: float  # of any coordinate in that step


class Point:
    """A model, the sweep made at it, and `stepped`: the model after Bezdek's step from there."""

    def __init__(self, engine: Engine, state: State) -> None:
        self.state, self.stats = state, passes.sweep(engine, state)
        self.objective = self.stats.objective
        if not math.isfinite(self.objective + self.stats.sums.sum()):
            raise ValueError(
                "A pass met distances that are not finite: either the data changed during the "
                "fit, or a start centre is too far from it."
            )
        self.epsilon, roundings = ROUNDING[state.frame.dtype.itemsize]
        self.stepped, self.bounded = state.geometry.update(state, self.stats)
        self.step = self.stepped.centers - state.centers
        # A step that is only rounding is not taken, so a centre on far, equal rows stays on them.
        rounding = np.abs(self.step) < roundings * self.epsilon * np.abs(state.centers)
        if np.count_nonzero(rounding):
            self.step[rounding] = 0
            np.copyto(self.stepped.centers, state.centers, where=rounding)
        self.empty: Any = None  # a flag per cluster, if any has no rows
        if self.stats.lacks_mass():
            empty = ~self.stats.mass.any(axis=1)
            self.empty = empty if empty.any() else None

    @cached_property
    def slope(self) -> Slope:
        geometry = self.state.geometry
        move = geometry.move_between(self.state, self.stepped)
        preconditioner = geometry.preconditioner(self.state, self.stats)
        if not preconditioner.min() > 0:
            preconditioner = np.where(preconditioner > 0, preconditioner, 1)
        shift = move[:, : self.state.centers.shape[1]]
        return Slope(move * -preconditioner, preconditioner, float(np.abs(shift).max()))

    @cached_property
    def spread(self) -> float:
        """The rows' mean squared distance to their centres."""
        mass = self.stats.mass
        return self.objective * mass.shape[1] / max(float(mass.sum()), 1e-300)

    def is_fixed(self, tol: float) -> bool:
        """Whether the step is below tol × the rows' distance to their centres, or is rounding."""
        if self.empty is not None:
            return False
        bound = max(tol * tol, len(self.step) * self.epsilon**2) * self.spread
        if (self.step * self.step).sum() > bound:
            return False
        # Clusters' shapes can go on turning while their centres stand still.
        return self.state.geometry.arrays_settled(self.state, self.stepped, tol)

    def needs_float64(self) -> bool:
        """Whether a cluster is so tight and far out that rounding its centre changes J."""
        if self.state.frame.dtype == FLOAT64:
            return False
        centers = self.state.centers
        rounding = float(np.vdot(self.stats.mass * centers, centers)) * self.epsilon**2
        return rounding > 1e-6 * self.objective > 0


class Run(NamedTuple):
    """Where the loop has got to, J after each iteration, and why it ended."""

    point: Point
    history: Sequence[float]
    ending: Literal["converged", "max_iter", "cycle", "abandoned"] = "max_iter"


Stop = Callable[[Point, Point], bool]  # (before, after) an iteration
Watch = Callable[[Run], bool]  # called after each iteration; true abandons the run


def stop_on_centers(tol: float) -> Stop:
    """Stop when Bezdek's next step is below `tol`, as in `Point.is_fixed`."""
    return lambda before, after: after.is_fixed(tol)


def stop_on_memberships(tol: float, engine: Engine) -> Stop:
    """Stop when the memberships change by less than `tol`, or the step was only rounding."""
    return lambda before, after: (
        after.empty is None
        and (passes.memberships_agree(engine, before.state, after.state, tol) or before.is_fixed(0))
    )


def never_stop(before: Point, after: Point) -> bool:
    """Go on until `max_iter`."""
    return False


def iterate(
    engine: Engine,
    state: State,
    stop: Stop,
    max_iter: int,
    lbfgs: LBFGS | None = None,
    watch: Watch | None = None,
    stop_cycles: bool = True,
) -> Run:
    """Take Bezdek's steps, or with `lbfgs` quasi-Newton steps that never raise J."""
    point, history, visited = Point(engine, state), list[float](), dict[int, int]()
    may_cycle = stop_cycles and not state.geometry.gradient_step
    while len(history) < max_iter:
        before = point
        if before.empty is not None:
            point = Point(engine, passes.relocate(engine, before.stepped, before.empty))
        elif lbfgs is None or before.bounded:  # past the bound J falls without end
            point = Point(engine, before.stepped)
        else:
            point = _quasi_newton_step(engine, before, lbfgs)
        history.append(point.objective)
        if watch is not None and watch(Run(point, history)):
            return Run(point, history, "abandoned")
        if stop(before, point):
            return Run(point, history, "converged")
        if may_cycle and _closes_cycle(point, history, visited):
            return Run(point, history, "cycle")
    return Run(point, history)


def _quasi_newton_step(engine: Engine, here: Point, lbfgs: LBFGS) -> Point:
    """Try the step that L-BFGS proposes, and take Bezdek's if that one does not lower J."""
    (gradient, preconditioner, longest_shift), there = here.slope, None
    geometry, d = here.state.geometry, here.state.centers.shape[1]
    if lbfgs.count:
        move = -lbfgs.step(gradient, preconditioner)
        most_shift = TRUSTED_RADII * math.sqrt(here.spread) + longest_shift
        share = min(1, most_shift / (np.abs(move[:, :d]).max() + 1e-300))
        there = Point(engine, geometry.apply_move(here.state, move, share))
        worse = there.objective > here.objective * (1 + here.epsilon)
        if worse or there.bounded or there.empty is not None:
            lbfgs.forget()
            there = None
    there = there or Point(engine, here.stepped)
    lbfgs.learn(geometry.move_between(here.state, there.state), there.slope.gradient - gradient)
    return there


def _closes_cycle(point: Point, history: list[float], visited: dict[int, int]) -> bool:
    """Whether the run has come round again to the best point of a cycle.

    Where the update does not minimise the distances, the iteration need not settle.
    """
    now = len(history) - 1
    first = visited.setdefault(hash(point.state.centers.tobytes()), now)
    return first < now and not point.is_fixed(0) and history[-1] <= min(history[first:])
