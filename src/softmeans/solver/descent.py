"""Take a start to a fixed point on all rows, by way of the samples."""

import math
import time
from collections.abc import Callable

from softmeans.engine import Engine
from softmeans.solver import loop, moves
from softmeans.solver.curvature import Curvature
from softmeans.solver.frames import objective_in_units, rounding_shows, widened
from softmeans.solver.fuzzifier import closer_than
from softmeans.solver.loop import Run, Watch
from softmeans.solver.problem import Problem
from softmeans.values import Progress, State

SAMPLE_TOL = 0.05  # over the root of a sample's size: well inside its sampling error
# With few rows and m near 1, J is rugged, and a long step only lands in another hollow.
SMOOTH_ROWS, SMOOTH_M = 2048, 1.015


class Descent:
    """Runs the loop as the parameters ask, and reports each iteration."""

    def __init__(self, problem: Problem, progress: Callable[[Progress], None] | None) -> None:
        self.problem, self.params, self.progress = problem, problem.params, progress
        self.on_all_rows: Callable[[Run], None] | None = None

    def solve(self, state: State, least: float = 0, sampled: bool = True) -> Run:
        """Abandon the run if the centres' separation falls below `least`."""
        problem, params = self.problem, self.params
        abandon = closer_than(least)
        fast = params.solver == "auto"
        curvature, smooth = None, state.m > SMOOTH_M or problem.survey.n_rows > SMOOTH_ROWS
        if fast and loop.descends(state) and smooth:
            curvature = Curvature(moves.size(state))
        for sample in problem.levels if fast and sampled and params.tol > 0 else ():
            n_rows = len(sample.rows)
            if sample.source is not problem.all_rows and n_rows < problem.survey.n_rows:
                stop = loop.stop_on_centers(max(params.tol, SAMPLE_TOL / math.sqrt(n_rows)))
                run = self._iterate(sample.source, n_rows, state, stop, curvature, abandon)
                if run.ending == "abandoned":
                    return run
                # A close call is not worth starting again for, once passes are dear.
                state, abandon = run.point.stepped, closer_than(least / 2)

        source = problem.all_rows
        stop = loop.stop_on_centers(params.tol)
        if params.stop == "memberships":  # the textbook's rule is about the textbook's step
            stop, curvature = loop.stop_on_memberships(params.tol, source), None
        run = self._iterate(source, problem.survey.n_rows, state, stop, curvature, abandon)
        left = params.max_iter - len(run.history)
        if run.ending == "converged" and left and rounding_shows(run.point.state, run.point.stats):
            history, state = run.history, widened(run.point.state)
            run = self._iterate(
                source, problem.survey.n_rows, state, stop, curvature, abandon, left
            )
            run.history[:0] = history
        return run

    def _iterate(
        self,
        source: Engine,
        n_rows: int,
        state: State,
        stop: loop.Stop,
        curvature: Curvature | None,
        abandon: Watch,
        max_iter: int | None = None,
    ) -> Run:
        started = time.perf_counter()

        def watch(run: Run) -> bool:
            nonlocal started
            if self.progress is not None:
                objective = objective_in_units(state.frame, run.point.objective)
                seconds, started = time.perf_counter() - started, time.perf_counter()
                self.progress(Progress(len(run.history), n_rows, objective, seconds))
            if abandon(run):
                return True
            if self.on_all_rows is not None and source is self.problem.all_rows:
                self.on_all_rows(run)
            return False

        max_iter = max_iter or self.params.max_iter
        return loop.iterate(source, state, stop, max_iter, curvature, watch, self.params.tol > 0)
