"""Learn from batches that are seen once, in constant memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.engine import Engine, open_engine
from softmeans.params import Params
from softmeans.solver import passes, update
from softmeans.solver.entry import fit
from softmeans.solver.frames import objective_in_units
from softmeans.solver.prediction import state_for
from softmeans.solver.problem import LEAST_SAMPLE, ROWS_PER_CLUSTER, SAMPLE_BYTES
from softmeans.values import Block, Floats, Result, Stats

MODEL_PARAMETERS = ("n_clusters", "m", "metric", "noise_distance", "classic")
FORGETTING = (
    2  # the sums of the first n of N rows count (n / N)² as much: their centres were poorer
)


@dataclass(frozen=True)
class Learner:
    """A model, and the first rows for as long as they are too few to trust a start from."""

    result: Result
    early: list[tuple[NDArray[Any], Floats]] | None = None
    seeded_at: int = 0  # the number of rows at the last fit from scratch


def partial_fit(learner: Learner | None, source: Engine, params: Params) -> Learner:
    """Take in one batch. The objective is that of the batch."""
    params = replace(params, checkpoint=None)
    if learner is None:
        result = fit(source, params)
        return _with_early_rows(Learner(result, [], result.n_rows), source, params)
    for name in MODEL_PARAMETERS:
        if getattr(params, name) != getattr(learner.result.params, name):
            raise ValueError(f"{name} has changed since the last batch. Call fit, or set it back.")
    learner = _with_early_rows(
        replace(learner, result=_step(learner.result, source)), source, params
    )
    seen = learner.result.n_rows
    if learner.early is None or seen < 2 * learner.seeded_at:
        return learner
    rows, weights = (np.concatenate(part) for part in zip(*learner.early, strict=True))
    early = open_engine(rows, weights, params)
    result = replace(fit(early, params), columns=source.columns)
    objective = passes.sweep(source, state_for(result, source)[0]).objective
    result = replace(result, objective=objective_in_units(result.state.frame, objective))
    return Learner(result, learner.early, seen)


def _with_early_rows(learner: Learner, source: Engine, params: Params) -> Learner:
    result = learner.result
    enough = 4 * max(LEAST_SAMPLE, ROWS_PER_CLUSTER * len(result.state.centers))
    if learner.early is None or result.n_rows > min(
        enough, SAMPLE_BYTES // (8 * source.n_features)
    ):
        return replace(learner, early=None)
    return replace(learner, early=learner.early + source.total(_copy_rows))


def _copy_rows(backend: Backend, block: Block) -> list[tuple[NDArray[Any], Floats]]:
    weights = np.ones(len(block)) if block.weights is None else backend.to_host(block.weights)
    return [(backend.to_host(block.rows).copy(), weights.astype(np.float64))]


def _step(result: Result, source: Engine) -> Result:
    """One step on the batch's sums together with the faded sums of the rows before it."""
    state, survey = state_for(result, source)
    frame, n_rows = state.frame, result.n_rows + survey.n_rows
    mass = result.mass * (result.n_rows / n_rows) ** FORGETTING
    units, scatter = np.outer(frame.scale, frame.scale), None
    if result.covariances is not None:
        scatter = result.covariances * units * mass[:, :, None]
    stats = Stats(state.centers * mass, mass, 0.0, scatter) + passes.sweep(source, state)
    covariances = None if scatter is None else update.covariances(state, stats) / units
    state = update.next_state(state, stats)
    objective = objective_in_units(frame, passes.sweep(source, state).objective)
    return replace(
        result,
        state=replace(state, missing=stats.mass.shape[1] > 1 or state.missing),
        objective=objective,
        mass=stats.mass,
        n_rows=n_rows,
        n_iter=result.n_iter + 1,
        converged=False,
        history=(objective,),
        covariances=covariances,
    )
