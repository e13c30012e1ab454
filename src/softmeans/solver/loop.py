"""The one solver loop, for every model, backend and source."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from softmeans.engine import Engine
from softmeans.solver import passes
from softmeans.solver.lbfgs import LBFGS
from softmeans.solver.passes import Sweep
from softmeans.solver.reductions import greatest, inner, least
from softmeans.solver.surrogates import Surrogate
from softmeans.values import FLOAT64, Floats, State

# By the size of a float: its epsilon, and how many of those a mean may be off by.
ROUNDING = {4: (2.0**-23, 2), 8: (2.0**-52, 32)}
# This far from the origin, in the frame, float64 has no digits left for a cluster's width. Rows
# there are equal, as with a fill value, and the errors in their sum pile up and do not cancel.
NO_DIGITS, PILED_ROUNDING = 2.0**44, 2.0**-40
TRUSTED_RADII = 4  # J is near a quadratic only within a few cluster radii
STANDARD_ERRORS = 0.1  # a step that is this share of the centres' standard error cannot matter
# A run on corrected sums ends when its step gains this share of what the first did. Lists go stale
# sooner than a sample does.
LISTED_SHARE, SAMPLED_SHARE = 0.02, 1e-4
MOST_CHEAP_STEPS = 25
LEAST_PROGRESS = 4  # a sample must divide the step's gain by this much, or it is given up


class Slope(NamedTuple):
    gradient: Floats  # of J, as a move, up to a factor
    preconditioner: Floats  # Bezdek's step is −gradient / preconditioner
    move: Floats  # that step


class Point:
    """A model, the sweep made at it, and `stepped`: the model after Bezdek's step from there."""

    def __init__(self, rows: Engine | Sweep, state: State) -> None:
        self.state = state
        self.stats = rows(state) if callable(rows) else passes.sweep(rows, state)
        self.objective = self.stats.objective
        if not math.isfinite(self.objective + greatest(np.abs(self.stats.sums))):
            raise ValueError(
                "A pass met distances that are not finite: either the data changed during the "
                "fit, or a start centre is too far from it."
            )
        self.epsilon, roundings = ROUNDING[state.frame.dtype.itemsize]
        self.stepped, self.bounded = state.geometry.update(state, self.stats)
        self.step = self.stepped.centers - state.centers
        # A step that is only rounding is not taken, so a centre on far, equal rows stays on them.
        steps, sizes, usual = np.abs(self.step), np.abs(state.centers), roundings * self.epsilon
        rounding = steps < max(usual, PILED_ROUNDING) * sizes
        if np.count_nonzero(rounding):
            rounding &= (steps < usual * sizes) | (sizes > NO_DIGITS)
            self.step[rounding] = 0
            np.copyto(self.stepped.centers, state.centers, where=rounding)
        self.empty: Any = None  # a flag per cluster, if any has no rows
        if self.stats.lacks_mass():
            empty = ~self.stats.mass.any(axis=1) & (np.arange(len(self.step)) >= state.n_fixed)
            self.empty = empty if empty.any() else None

    @cached_property
    def slope(self) -> Slope:
        geometry = self.state.geometry
        move = geometry.move_between(self.state, self.stepped)
        preconditioner = geometry.preconditioner(self.state, self.stats)
        if not least(preconditioner) > 0:
            preconditioner = np.where(preconditioner > 0, preconditioner, 1)
        return Slope(move * -preconditioner, preconditioner, move)

    @cached_property
    def spread(self) -> float:
        """The rows' mean squared distance to their centres."""
        return max(self.state.geometry.spread(self.state, self.stats), 0)

    @cached_property
    def gain(self) -> float:
        """What Bezdek's step takes off J before the memberships follow: Σ mass × step²."""
        return inner(self.stats.mass * self.step, self.step)

    def is_worse_than(self, other: "Point") -> bool:
        """Whether J, which may be negative, is higher here by more than rounding."""
        return self.objective > other.objective + other.epsilon * abs(other.objective)

    def is_fixed(self, tol: float) -> bool:
        """Whether the step is below tol × the rows' distance to their centres, or is rounding."""
        if self.empty is not None:
            return False
        bound = max(tol * tol, len(self.step) * self.epsilon**2) * self.spread
        if inner(self.step, self.step) > bound:
            return False
        # Clusters' shapes can go on turning while their centres stand still.
        return self.state.geometry.arrays_settled(self.state, self.stepped, tol)

    def needs_float64(self) -> bool:
        """Whether a cluster is so tight and far out that rounding its centre changes J."""
        if self.state.frame.dtype == FLOAT64:
            return False
        centers = self.state.centers
        rounding = inner(self.stats.mass * centers, centers) * self.epsilon**2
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


def negligible_share(n_clusters: int, n_rows: int) -> float:
    """Return the share of J that a step gains if it is small beside the centres' standard error.

    A mean of k rows has a squared standard error of spread / k. Summed by mass, that is J C / n.
    """
    return STANDARD_ERRORS**2 * n_clusters / n_rows


def stop_on_standard_error(n_rows: int) -> Stop:
    """Stop when Bezdek's next step is small beside the error of estimating centres from n rows."""

    def stop(before: Point, after: Point) -> bool:
        share = negligible_share(len(after.step), n_rows)
        error = share * after.spread * float(after.stats.mass.mean(axis=1).sum())
        if after.empty is not None or after.gain > error:
            return False
        shape_tol = math.sqrt(share) / 10  # shapes are held to ten times their tolerance
        return after.state.geometry.arrays_settled(after.state, after.stepped, shape_tol)

    return stop


def stop_on_share(share: float, first: Point) -> Stop:
    """Stop when Bezdek's next step gains this share of what it did at `first`."""
    return lambda before, after: after.gain <= share * first.gain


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
    rows: Engine | Sweep,
    start: State | Point,
    stop: Stop,
    max_iter: int,
    lbfgs: LBFGS | None = None,
    watch: Watch | None = None,
    stop_cycles: bool = True,
    surrogate: Surrogate | None = None,
) -> Run:
    """Take Bezdek's steps, or with `lbfgs` quasi-Newton steps that never raise J.

    With a `surrogate`, and for as long as it helps, a step is a whole run on its corrected sums.
    An empty cluster moves to a far row if `rows` is an engine, and otherwise stays.
    """
    sweep = rows if surrogate is None else surrogate.exact
    point = start if isinstance(start, Point) else Point(sweep, start)
    history, visited = list[float](), dict[int, int]()
    may_cycle = stop_cycles and not point.state.geometry.gradient_step
    while len(history) < max_iter:
        before = point
        if before.empty is not None and not callable(rows):
            point = Point(sweep, passes.relocate(rows, before.stepped, before.empty))
        elif surrogate is not None:
            point, helps = _corrected_step(surrogate, before, stop, lbfgs)
            if not helps:
                sweep, surrogate = rows, None
        elif lbfgs is None or before.bounded:  # past the bound J falls without end
            point = Point(sweep, before.stepped)
        else:
            point = _quasi_newton_step(sweep, before, lbfgs)
        history.append(point.objective)
        if watch is not None and watch(Run(point, history)):
            return Run(point, history, "abandoned")
        if stop(before, point):
            return Run(point, history, "converged")
        if may_cycle and _closes_cycle(point, history, visited):
            return Run(point, history, "cycle")
    return Run(point, history)


def _corrected_step(
    surrogate: Surrogate, here: Point, stop: Stop, lbfgs: LBFGS | None
) -> tuple[Point, bool]:
    """Run on the corrected sums, and sweep exactly where that ends. Say whether to do so again."""
    has_settled = stop_on_share(LISTED_SHARE if surrogate.is_listed else SAMPLED_SHARE, here)

    def stop_cheap(before: Point, after: Point) -> bool:
        return after.empty is not None or has_settled(before, after) or stop(before, after)

    end = iterate(surrogate.corrected, here, stop_cheap, MOST_CHEAP_STEPS, lbfgs).point
    there = Point(surrogate.exact, end.stepped if end.empty is None else end.state)
    if there.is_worse_than(here):
        if lbfgs is not None:
            lbfgs.forget()
        return Point(surrogate.exact, here.stepped), False
    return there, surrogate.is_listed or LEAST_PROGRESS * there.gain < here.gain


def _quasi_newton_step(rows: Engine | Sweep, here: Point, lbfgs: LBFGS) -> Point:
    """Try the step that L-BFGS proposes, and take Bezdek's if that one does not lower J."""
    (gradient, preconditioner, plain), there = here.slope, None
    geometry, d = here.state.geometry, here.state.centers.shape[1]
    if lbfgs.count:
        move = -lbfgs.step(gradient, preconditioner)
        most_shift = TRUSTED_RADII * math.sqrt(here.spread) + greatest(np.abs(plain[:, :d]))
        share = min(1, most_shift / (greatest(np.abs(move[:, :d])) + 1e-300))
        there = Point(rows, geometry.apply_move(here.state, move, share))
        worse = there.is_worse_than(here)
        if worse or there.bounded or there.empty is not None:
            lbfgs.forget()
            there = None
    there = there or Point(rows, here.stepped)
    lbfgs.learn(geometry.move_between(here.state, there.state), there.slope.gradient - gradient)
    return there


def _closes_cycle(point: Point, history: list[float], visited: dict[int, int]) -> bool:
    """Whether the run has come round again to the best point of a cycle.

    Where the update does not minimise the distances, the iteration need not settle.
    """
    now = len(history) - 1
    first = visited.setdefault(hash(point.state.centers.tobytes()), now)
    return first < now and not point.is_fixed(0) and history[-1] <= min(history[first:])
