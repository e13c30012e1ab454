"""Learn from batches that are seen once, in constant memory."""

from dataclasses import dataclass, replace

import numpy as np

from softmeans.backends import Backend
from softmeans.data.rows import Rows
from softmeans.engine import Engine
from softmeans.params import SOFTNESS_PARAMETERS, Params
from softmeans.solver import passes
from softmeans.solver.fit import fit
from softmeans.solver.predict import state_for
from softmeans.solver.prepare import LEAST_SAMPLE, ROWS_PER_CLUSTER, SAMPLE_BYTES
from softmeans.values import Block, Floats, Result, Stats

MODEL_PARAMETERS = ("n_clusters", "m", "metric", "noise_distance", "classic", *SOFTNESS_PARAMETERS)
# The sums of the first n of N rows count (n / N)² as much, since their centres were poorer.
FORGETTING = 2


@dataclass(frozen=True)
class Learner:
    """A model, and the first rows for as long as they are too few to trust a start from."""

    result: Result
    early: list[tuple[Rows, Floats]] | None = None
    seeded_at: int = 0  # the number of rows at the last fit from scratch


def partial_fit(learner: Learner | None, engine: Engine, params: Params) -> Learner:
    """Take in one batch. The objective is that of the batch."""
    params = replace(params, checkpoint=None)
    if learner is None:
        result = fit(engine, params)
        return _with_early_rows(Learner(result, [], result.n_rows), engine, params)
    for name in MODEL_PARAMETERS:
        if getattr(params, name) != getattr(learner.result.params, name):
            raise ValueError(f"{name} has changed since the last batch. Call fit, or set it back.")
    learner = _with_early_rows(
        replace(learner, result=_step(learner.result, engine)), engine, params
    )
    seen = learner.result.n_rows
    if learner.early is None or seen < 2 * learner.seeded_at:
        return learner
    rows, weights = zip(*learner.early, strict=True)
    early = engine.over(Rows.joined(rows).values, np.concatenate(weights))
    result = replace(fit(early, params), columns=engine.columns)
    objective = passes.sweep(engine, state_for(result, engine)[0]).objective
    result = replace(result, objective=result.state.frame.objective_in_units(objective))
    return Learner(result, learner.early, seen)


def _with_early_rows(learner: Learner, engine: Engine, params: Params) -> Learner:
    result = learner.result
    enough = 4 * max(LEAST_SAMPLE, ROWS_PER_CLUSTER * len(result.state.centers))
    if learner.early is None or result.n_rows > min(
        enough, SAMPLE_BYTES // (8 * engine.n_features)
    ):
        return replace(learner, early=None)
    return replace(learner, early=learner.early + engine.total(_copy_rows))


def _copy_rows(backend: Backend, block: Block) -> list[tuple[Rows, Floats]]:
    weights = np.ones(len(block)) if block.weights is None else backend.to_host(block.weights)
    return [(Rows(block.rows, backend).on_host(copy=True), weights.astype(np.float64))]


def _step(result: Result, engine: Engine) -> Result:
    """One step on the batch's sums together with the faded sums of the rows before it."""
    state, survey = state_for(result, engine)
    frame, n_rows = state.frame, result.n_rows + survey.n_rows
    mass = result.mass * (result.n_rows / n_rows) ** FORGETTING
    units, scatter = np.outer(frame.scale, frame.scale), None
    if result.covariances is not None:
        scatter = result.covariances * units * mass[:, :, None]
    stats = Stats(state.centers * mass, mass, 0.0, scatter) + passes.sweep(engine, state)
    covariances = state.geometry.covariances(state, stats)
    state = state.geometry.update(state, stats)[0]
    objective = frame.objective_in_units(passes.sweep(engine, state).objective)
    return replace(
        result,
        state=replace(state, missing=stats.mass.shape[1] > 1 or state.missing),
        objective=objective,
        mass=stats.mass,
        n_rows=n_rows,
        n_iter=result.n_iter + 1,
        converged=False,
        history=(objective,),
        covariances=None if covariances is None else covariances / units,
    )
