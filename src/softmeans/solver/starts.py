"""Where a run begins: seeded, random or given centres, and the clusters' first shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend, from_device
from softmeans.data.rows import Rows
from softmeans.data.sparse import is_sparse
from softmeans.engine import Engine
from softmeans.models.base import HardFit, hardened, unshaped
from softmeans.solver import anchors, columns, outliers, passes, swaps
from softmeans.solver.given import checked_centers
from softmeans.solver.loop import Point, iterate, stop_on_centers
from softmeans.solver.prepare import Problem
from softmeans.solver.sampling import Sample
from softmeans.solver.softness import probe_m, stays_apart
from softmeans.values import Block, Floats, State, Stats

SEEDING, RANDOM_START = 1, 2  # the purposes of `Problem.rng`
SHAPE_STARTS = 3  # of each random kind
SHAPE_TOL, SHAPE_STEPS = 3e-3, 40
ROWS_PER_DIMENSION = 5


@dataclass(frozen=True, eq=False)
class Start:
    """The start of the `number`th of a fit's `n_init` runs."""

    problem: Problem
    n_clusters: int
    memberships: NDArray[Any] | None = None  # (N, C), in the place of `init`
    number: int = 0
    softness: float | None = None  # as in `State`, if an earlier run has chosen it

    @property
    def fixes_order(self) -> bool:
        """Whether the user gave centres or memberships, and so numbered the clusters."""
        return self.memberships is not None or not isinstance(self.problem.params.init, str)

    @property
    def is_given(self) -> bool:
        """Whether every run would have the same start."""
        return self.memberships is not None or self.problem.params.has_given_centers

    @property
    def is_seeded(self) -> bool:
        """Whether it is the default start, from `hard`."""
        return self.memberships is None and self.problem.params.is_seeded

    @cached_property
    def hard(self) -> State:
        """A hard fit of the first sample: the default start, and the yardstick of a collapse."""
        problem, rng = self.problem, self.problem.rng(SEEDING, self.number)
        finds_noise = problem.params.noise_distance == "auto"
        rough = problem.has_many_clusters and problem.params.given_m != 1  # softness does the rest
        seed: Callable[..., State] = partial(columns.hard_fit, rough=rough)
        seed = outliers.hard_fit_with_noise if finds_noise else seed
        if problem.seeds_by_tree(problem.samples[0].engine, self.n_clusters):
            seed = swaps.quick_fit if problem.mode.is_quick else swaps.hard_fit
        free = seed(problem.samples[0], problem.blank, self.n_clusters, rng)
        if self._fixed is None:
            return free
        return anchors.hard_fit_around(problem.samples[0], free, self._fixed, rng)

    def state(self, m: float | None) -> State:
        """Return the first model at this m.

        With no m, the default start stays hard, for the run to choose one. Any other start
        takes the m that works on the sample.
        """
        problem = self.problem
        if not self.is_seeded:
            return self._unseeded(m or probe_m(problem, self.hard))
        if not problem.params.geometry.arrays:
            return self.hard if m is None else self._softened(self.hard, m)
        if not problem.params.rule.takes_m_of_1:  # it has no hard form
            m = m or problem.params.given_m
        return self._best_shapes(m or probe_m(problem, self.hard), harden=m is None)

    def _unseeded(self, m: float) -> State:
        problem, params = self.problem, self.problem.params
        noise = self.hard.noise if params.noise_distance == "auto" else problem.blank.noise
        state = self._softened(replace(problem.blank, noise=noise), m)
        if self.memberships is not None:
            state = _from_memberships(problem.engine, state, self.memberships)
            state = self._without_duplicates(self._pinned(state))
            return _with_shapes(problem, state, self.memberships)
        if isinstance(params.init, str):
            draw = _random_rows if params.init == "random" else _random_partition
            rng = problem.rng(RANDOM_START, self.number)
            state = draw(problem.samples[0], state, self.n_clusters, rng)
        else:
            centers = self._called() if callable(params.init) else params.init
            given = self._pinned(state.moved(checked_centers(centers, "init", state)))
            return params.geometry.start(self._without_duplicates(given))
        return self._pooled_shapes(self._without_duplicates(self._pinned(state)))

    def _called(self) -> Any:
        """Return what the user's function makes of all rows, or if not in memory, of a sample."""
        problem, engine = self.problem, self.problem.engine
        rows = (Sample.whole(engine) if engine.in_memory else problem.samples[0]).rows
        generator = np.random.RandomState(problem.rng(RANDOM_START, self.number).integers(2**32))
        centers = problem.params.init(rows.exported(), self.n_clusters, random_state=generator)
        centers = centers.toarray() if is_sparse(centers) else from_device(centers)
        return replace(problem.params, init=np.asarray(centers)).init  # which checks them

    def _softened(self, state: State, m: float) -> State:
        return replace(self.problem.softened(state, m), softness=self._softness)

    @cached_property
    def _softness(self) -> float:
        if self.softness is not None:
            return self.softness
        problem, params = self.problem, self.problem.params
        *softer, last = params.rule.softnesses(problem.blank.frame, params, self._hard_fit)
        return next((each for each in softer if stays_apart(problem, self.hard, each)), last)

    def _hard_fit(self) -> HardFit:
        hard, engine = self.hard, self.problem.samples[0].engine
        masses = np.maximum(passes.sweep(engine, hard).mass.mean(axis=1), 1e-300)
        with np.errstate(invalid="ignore"):  # a fixed centre may have no rows
            costs = np.nan_to_num(passes.mean_costs(engine, hard))
        neighbors, separations = np.empty(len(masses), np.intp), np.empty(len(masses))
        for panel in passes.panels(hard):
            squared = passes.center_distances(hard, panel)
            neighbors[panel], separations[panel] = squared.argmin(axis=1), squared.min(axis=1)
        return HardFit(hard, masses, costs, neighbors, separations)

    @cached_property
    def _fixed(self) -> Floats | None:
        given = self.problem.params.fixed_centers
        if given is None:
            return None
        return checked_centers(given, "fixed_centers", self.problem.blank)

    def _pinned(self, state: State) -> State:
        return state if self._fixed is None else anchors.pinned(state, self._fixed)

    def _without_duplicates(self, state: State) -> State:
        """Move duplicate centres apart, as the iteration never would."""
        while passes.separation(state) == 0 and state.m > 1:
            duplicates = np.ones(self.n_clusters, bool)
            duplicates[np.unique(state.centers, axis=0, return_index=True)[1]] = False
            if not duplicates.any():
                break
            state = passes.relocate(self.problem.all_rows, state, duplicates)
        return state

    def _pooled_shapes(self, state: State) -> State:
        """Give every cluster the shape of the whole data, which is what a random partition has."""
        geometry = self.problem.params.geometry
        if not geometry.arrays:
            return state
        whole = geometry.start(replace(state.selected([0]), noise=np.inf))
        whole = geometry.update(whole, passes.sweep(self.problem.samples[0].engine, whole))[0]
        copies = whole.selected([0] * len(state.centers))
        return replace(copies, centers=state.centers, noise=state.noise, n_fixed=state.n_fixed)

    def _best_shapes(self, m: float, harden: bool) -> State:
        """Try random starts beside `hard`, which cuts long clusters across and would stay so.

        With `harden` they are compared, and returned, as hard fits, since blurring lowers J.
        """
        problem, sample = self.problem, self.problem.samples[0]
        seeded, rng = self._softened(self.hard, m), problem.rng(RANDOM_START, self.number)

        def settle(state: State) -> Point:
            return iterate(sample.engine, state, stop_on_centers(SHAPE_TOL), SHAPE_STEPS).point

        points = [settle(problem.params.geometry.start(self.hard if harden else seeded))]
        # With few rows for each dimension, any partition is flat, and has next to no cost.
        if len(sample.rows) >= ROWS_PER_DIMENSION * seeded.centers.size:
            pooled = self._pooled_shapes(seeded)
            for draw in (_random_partition, _random_rows) * SHAPE_STARTS:
                point = settle(self._pinned(draw(sample, pooled, self.n_clusters, rng)))
                points.append(settle(hardened(point.stepped)) if harden else point)
        fits = [(point.state, point.stats) for point in points]
        rows = sample.as_centers(seeded, np.flatnonzero(sample.weights))
        return points[problem.params.geometry.best_start(fits, rows)].stepped


def checked_memberships(given: Any, problem: Problem, n_clusters: int) -> NDArray[Any] | None:
    """Return `init_memberships` as an (N, C) array, or raise ValueError."""
    if given is None:
        return None
    memberships, shape = np.asarray(from_device(given)), (problem.survey.n_rows, n_clusters)
    if memberships.shape != shape:
        raise ValueError(
            f"init_memberships must have shape (n_samples, n_clusters) = {shape}; "
            f"got {memberships.shape}."
        )
    if memberships.dtype.kind not in "biuf" or not 0 <= memberships.min() <= memberships.max() <= 1:
        raise ValueError("init_memberships must be numbers from 0 to 1.")
    return memberships


def _random_rows(sample: Sample, state: State, count: int, rng: np.random.Generator) -> State:
    """Draw rows by weight, without replacement."""
    with np.errstate(divide="ignore"):
        order = np.argsort(rng.exponential(size=len(sample.rows)) / sample.weights)
    order = order[: np.count_nonzero(sample.weights)]
    return state.moved(sample.as_centers(state, np.resize(order, count)))


def _random_partition(sample: Sample, state: State, count: int, rng: np.random.Generator) -> State:
    """The textbook's start, on the sample: over many more rows all centres would be the mean."""
    memberships = rng.random((len(sample.rows), count))
    memberships /= memberships.sum(axis=1, keepdims=True)
    return _from_memberships(sample.engine, state, memberships)


def _from_memberships(engine: Engine, state: State, memberships: NDArray[Any]) -> State:
    """Return the model with the centres of an (N, C) partition."""
    stats = engine.total(partial(_partition_sums, state, memberships))
    if not stats.mass.any(axis=1).all():
        empty = int(stats.mass.any(axis=1).argmin())
        raise ValueError(f"init_memberships gives no row to cluster {empty}; each needs one.")
    blank = unshaped(state).moved(np.zeros_like(stats.sums))
    return state.moved(blank.geometry.update(blank, stats)[0].centers)


def _with_shapes(problem: Problem, state: State, memberships: NDArray[Any]) -> State:
    """Give the clusters the shapes that they have in an (N, C) partition."""
    geometry = problem.params.geometry
    if not geometry.arrays:
        return state
    shaped = geometry.start(state)
    stats = problem.engine.total(partial(_partition_sums, shaped, memberships, scatter=True))
    return geometry.update(shaped, stats)[0].moved(state.centers)


def _partition_sums(
    state: State, memberships: NDArray[Any], backend: Backend, block: Block, scatter: bool = False
) -> Stats:
    def of_piece(piece: Block) -> Stats:
        rows = Rows(piece.rows, backend).on_host()
        weights = memberships[piece.offset : piece.offset + len(piece)].astype(np.float64)
        weights = state.rule.weights(weights, state)
        if piece.weights is not None:
            weights *= backend.to_host(piece.weights)[:, None]
        mass = weights.T @ ~rows.missing() if state.missing else weights.sum(axis=0)[:, None]
        stats = Stats(rows.weighted_sums(weights, state), mass, 0.0)
        if not scatter:
            return stats
        points = np.where(weights.any(axis=1, keepdims=True), state.as_centers(rows.dense()), 0)
        pairs = zip(state.centers, weights.T, strict=True)
        scatters = [(points - v).T * a @ (points - v) for v, a in pairs]
        return replace(stats, scatter=np.array(scatters))

    return backend.total(of_piece, block, 8 * (Rows(block.rows).row_values + memberships.shape[1]))
