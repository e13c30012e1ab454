"""Apply a fitted model to rows that nothing has checked yet."""

import math
from dataclasses import replace

import numpy as np

from softmeans.backends import Backend
from softmeans.backends.dispatch import device_of, on_device
from softmeans.engine import Engine
from softmeans.solver import passes
from softmeans.solver.frames import FLOAT64, MOST_REACH, objective_in_units, widened
from softmeans.solver.survey import Survey, survey_block, survey_source
from softmeans.values import INVALID, Array, Block, Output, Result, State, working_dtype


def predict(
    result: Result, block: Block, output: Output, backend: Backend, out: Array = None
) -> Array:
    """Return `Backend.assign`'s labels, memberships or distances, in the input's precision.

    The rows are surveyed only if some result is not finite, so clean rows are read once.
    """
    with device_of(block.rows):
        return _predict(result, block, output, backend, out)


def _predict(result: Result, block: Block, output: Output, backend: Backend, out: Array) -> Array:
    state, dtype = result.state, working_dtype(block.rows.dtype)
    require_features(result, block.rows.shape[1])
    if dtype == FLOAT64 != state.frame.dtype:
        state = widened(state)
    direct = out is not None and (output == "labels" or out.dtype == state.frame.dtype)
    found = backend.assign(block, state, output, out if direct else None)
    if len(block) and not _all_valid(found):
        survey = survey_block(result.params, backend, block)
        if survey.fault is not None:
            raise survey.fault.error(f"row {survey.fault.row}", result.columns)
        found, direct = backend.assign(block, adapted(state, survey), output), False
        if output == "labels":  # what is left are rows of weight 0 with no direction
            found[found == INVALID] = 0
    if out is None:
        return found if output == "labels" else found.astype(dtype, copy=False)
    if not direct:
        out[...] = found
    return out


def score(result: Result, source: Engine) -> float:
    """Return minus the weighted sum of squared distances to the nearest centres."""
    hard = replace(state_for(result, source)[0], m=1.0, rule="fuzzy", etas=None, noise=np.inf)
    return -objective_in_units(hard.frame, passes.sweep(source, hard).objective)


def state_for(result: Result, source: Engine) -> tuple[State, Survey]:
    """Survey a new source, and return the model as it must be to pass over it."""
    require_features(result, source.n_features)
    survey, state = survey_source(source, result.params), result.state
    state = widened(state) if working_dtype(source.dtype) == FLOAT64 else state
    return adapted(state, survey), survey


def adapted(state: State, survey: Survey) -> State:
    """Return the model with missing values and the precision that the surveyed rows need."""
    frame = state.frame
    reach = max(survey.high - frame.origin.min(), frame.origin.max() - survey.low)
    reach *= frame.scale.max() * len(frame.scale)
    if reach > 2.0 ** MOST_REACH[8] and state.metric != "cosine":
        raise ValueError(
            f"The values run from {survey.low:g} to {survey.high:g}: too far from the centres to "
            "square their distances. Remove the extreme values."
        )
    if reach > 2.0 ** MOST_REACH[4] or not 1e-9 < survey.most_weight * frame.weight_scale < 1e9:
        state = widened(state)
    return replace(state, missing=survey.missing)


def require_features(result: Result, n_features: int) -> None:
    expected = result.state.centers.shape[1]
    if n_features != expected:
        raise ValueError(f"X has {n_features} features, but the model is expecting {expected}.")


def _all_valid(found: Array) -> bool:
    if found.dtype.kind == "i":
        return int(found.min()) > INVALID
    column = found if found.ndim == 1 else found[:, 0]
    # CuPy would reduce a strided view in a single thread block.
    return math.isfinite(float((column.copy() if on_device(column) else column).max()))
