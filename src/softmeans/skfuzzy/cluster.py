"""scikit-fuzzy 0.5's `cmeans` and `cmeans_predict`, with its conventions and its results.

Data is (features, n) and memberships are (c, n). Distances are not squared. Everything is float64.
"""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from softmeans.backends import Backend, from_device
from softmeans.backends.textbook import EPSILON, TextbookBackend
from softmeans.engine import Engine, open_engine
from softmeans.models import geometry_named, rule_named
from softmeans.params import Params
from softmeans.solver import loop, passes
from softmeans.solver.survey import survey_all
from softmeans.values import Block, Floats, Frame, Output, State

Metric = str | Callable[..., float]
FUSED = {"euclidean": "euclidean", "cityblock": "manhattan"}
MOST_FUSED_M = 4  # above it, scikit-fuzzy's floor on distances shows in the memberships


def cmeans(
    data: Any, c: int, m: float, error: float, maxiter: int, metric: Metric = "euclidean",
    init: Any = None, seed: Any = None,
) -> tuple[Floats, Floats, Any, Floats, Floats, int, float]:  # fmt: skip
    """Return the centres, final and first memberships, distances, objectives, iterations and
    partition coefficient. It stops when the memberships change by less than `error`."""
    call = _Call(data, c, m, maxiter, metric, init, seed)
    weights = call.start**call.m
    sums = weights @ call.rows
    state = call.state(sums / weights.sum(axis=1, keepdims=True))
    u, d = call.memberships_and_distances(state)
    objectives = [_cost(weights, d)]
    del weights
    if maxiter > 1 and not _change(u, call.given) < error:
        del u, d
        state, later = call.iterate(state, error, maxiter - 1)
        objectives += later
        u, d = call.memberships_and_distances(state)
    return state.centers, u, call.u0, d, np.array(objectives), len(objectives), _coefficient(u)


def cmeans_predict(
    test_data: Any, cntr_trained: Any, m: float, error: float, maxiter: int,
    metric: Metric = "euclidean", init: Any = None, seed: Any = None,
) -> tuple[Floats, Any, Floats, Floats, int, float]:  # fmt: skip
    """As `cmeans`, with the centres fixed and not returned."""
    centers = np.asarray(from_device(cntr_trained), np.float64)
    call = _Call(test_data, len(centers), m, maxiter, metric, init, seed)
    if centers.shape != (len(call.start), call.engine.n_features) or not np.isfinite(centers).all():
        raise ValueError(
            f"cntr_trained must be finite, of shape (c, features) = "
            f"({len(call.start)}, {call.engine.n_features}); got {centers.shape}."
        )
    state = call.state(centers)
    u, d = call.memberships_and_distances(state)
    objectives = [_cost(call.start**call.m, d)]
    if maxiter > 1 and not _change(u, call.given) < error:
        # The memberships are final after one step, so only error ≤ 0 goes past the second.
        objectives += [passes.sweep(call.engine, state).objective] * (
            1 if error > 0 else maxiter - 1
        )
    return u, call.u0, d, np.array(objectives), len(objectives), _coefficient(u)


class _Call:
    """The checked arguments that both functions share."""

    rows: Any  # on the host, wherever the engine keeps them
    engine: Engine
    m: float
    metric: Metric
    u0: Any  # as the caller gets it back
    given: Floats  # u0 above the floor, which the first change is measured from
    start: Floats  # the same with columns that sum to 1

    def __init__(
        self, data: Any, c: int, m: Any, maxiter: int, metric: Metric, init: Any, seed: Any
    ) -> None:
        if isinstance(m, np.ndarray) and m.size == 1:  # as optimisers pass it
            m = m.item()
        if not (isinstance(m, Real) and 1 < float(m) < np.inf):
            raise ValueError(f"m must be a finite number above 1; got {m!r}.")
        if not maxiter >= 1:
            raise ValueError(f"maxiter must be at least 1; got {maxiter!r}.")
        data = np.asarray(from_device(data))
        if data.ndim != 2:
            raise ValueError(f"The data must have shape (features, n); got {data.shape}.")
        self.m, self.metric = float(m), metric
        params = Params(c if init is None else len(init))
        self.rows = data.T
        self.engine = open_engine(self.rows, None, params)
        if survey_all(self.engine, params.geometry).missing:
            raise ValueError(
                "The data holds NaN, for which scikit-fuzzy returns NaN. Remove it, or use "
                "softmeans.FuzzyCMeans, which takes NaN as a missing value."
            )
        if not (isinstance(metric, str) and metric in FUSED and m <= MOST_FUSED_M):
            self._use_textbook()

        n = len(self.engine.block)
        if init is None:
            if seed is not None:
                np.random.seed(seed)
            init = np.random.rand(c, n)
            init /= init.sum(axis=0)
        self.u0, start = init, np.asarray(from_device(init), np.float64)
        if start.shape[1:] != (n,):
            raise ValueError(f"init must have shape (c, n) = (c, {n}); got {start.shape}.")
        if not np.isfinite(start.max()):
            raise ValueError("init must be finite.")
        if m * np.log2(len(start)) > 900:
            raise ValueError(f"m={m} is too large for {len(start)} clusters: u**m underflows.")
        self.given = np.maximum(start, EPSILON)
        self.start = self.given / self.given.sum(axis=0)
        np.maximum(self.start, EPSILON, out=self.start)

    def state(self, centers: Floats) -> State:
        d = self.engine.n_features
        frame = Frame(np.zeros(d), np.ones(d), np.dtype(np.float64))
        metric = "euclidean" if self._by_textbook() else FUSED[str(self.metric)]
        return State(frame, centers, geometry_named(metric), rule_named("fuzzy"), self.m)

    def memberships_and_distances(self, state: State) -> tuple[Floats, Floats]:
        def assign(output: Output, backend: Backend, block: Block) -> Floats:
            return backend.to_host(backend.assign(block, state, output)).T

        u = self.engine.total(partial(assign, "memberships"))
        d = self.engine.total(partial(assign, "distances"))
        if not np.isfinite(d.max()):
            raise ValueError("The distances overflow. Scale the data down.")
        return u, np.maximum(d, EPSILON, out=d)

    def iterate(self, state: State, error: float, max_iter: int) -> tuple[State, list[float]]:
        """Return the last model, and each iteration's J of old memberships and new centres."""
        engine, objectives = self.engine, []
        # scikit-fuzzy raises every membership to ε. That shows only in a cluster with next to no
        # rows, and then the textbook backend, which does the same, starts again.
        least_mass = 0 if self._by_textbook() else 1e10 * len(engine.block) * EPSILON**self.m
        starved = False

        def stop(before: loop.Point, after: loop.Point) -> bool:
            nonlocal starved
            objectives.append(self._objective_between(before, after))
            starved = float(min(before.stats.mass.min(), after.stats.mass.min())) < least_mass
            return starved or passes.memberships_agree(engine, before.state, after.state, error)

        # Given a sweep and no engine, the loop leaves an empty cluster where it is.
        run = loop.iterate(partial(passes.sweep, engine), state, stop, max_iter, stop_cycles=False)
        if starved:
            self._use_textbook()
            return self.iterate(self.state(state.centers), error, max_iter)
        return run.point.state, objectives

    def _objective_between(self, before: loop.Point, after: loop.Point) -> float:
        if self.metric == "euclidean":  # moving to the weighted mean takes off mass × step²
            return before.objective - float((before.stats.mass * before.step**2).sum())
        return self.engine.total(partial(_cost_between, before.state, after.state))

    def _by_textbook(self) -> bool:
        return isinstance(self.engine.backend, TextbookBackend)

    def _use_textbook(self) -> None:
        rows = self.rows
        self.engine = open_engine(
            np.ascontiguousarray(rows, np.float64), None, Params(backend="cpu")
        )
        self.engine.backend = TextbookBackend(self.engine.block.rows, self.metric)


def _cost_between(before: State, after: State, backend: Backend, block: Block) -> float:
    def of_piece(piece: Block) -> float:
        weights = backend.assign(piece, before, "memberships") ** before.m
        return float((weights * backend.assign(piece, after, "squared")).sum())

    return backend.total(of_piece, block, 16 * len(after.centers))


def _cost(weights: Floats, distances: Floats) -> float:
    return float(np.einsum("ij,ij,ij->", weights, distances, distances))


def _change(u: Floats, before: Floats) -> float:
    return float(np.linalg.norm(u - before))


def _coefficient(u: Floats) -> float:
    return float(np.einsum("ij,ij->", u, u) / u.shape[1])
