"""Apply a fitted model to rows that nothing has checked yet. Every prediction goes through here."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from softmeans.backends import Backend
from softmeans.backends.dispatch import device_of, on_device
from softmeans.data.rows import HOST, Rows
from softmeans.engine import Engine
from softmeans.models.base import hardened
from softmeans.solver import passes
from softmeans.solver.frame import MOST_REACH
from softmeans.solver.survey import Survey, survey_all, survey_block
from softmeans.values import (
    FLOAT64,
    INVALID,
    NOISE,
    Array,
    Block,
    Output,
    Result,
    State,
    working_dtype,
)


def predict(result: Result, block: Block, output: Output, backend: Backend) -> Array:
    """Return `Backend.assign`'s labels, memberships or distances, in the input's precision.

    The rows are surveyed only if some result is not finite, so clean rows are read once.
    """
    state, dtype = result.state, working_dtype(block.rows.dtype)
    require_features(result, block.rows.shape[1])
    if dtype == FLOAT64 != state.frame.dtype:
        state = state.widened()
    with device_of(block.rows):
        found = backend.assign(block, state, output)
        if len(block) and not _all_valid(found, backend):
            survey = survey_block(state.geometry, backend, block)
            if survey.fault is not None:
                raise survey.fault.error(f"row {survey.fault.row}", result.columns)
            found = backend.assign(block, state := _adapted(state, survey), output)
            if output == "labels":  # what is left are undefined rows of weight 0
                found[found == INVALID] = NOISE
        if state.missing and _misleads_on_empty_rows(result, output):
            # The results are where the rows are, which may be the host.
            holder = HOST if isinstance(found, np.ndarray) else backend
            if (empty := Rows(block.rows, holder).all_missing()) is not None:
                found[empty] = NOISE if output == "labels" else 0
        return found if output == "labels" else found.astype(dtype, copy=False)


def _misleads_on_empty_rows(result: Result, output: Output) -> bool:
    """A row with no values lies on every centre: the first would win, or it is typical of all."""
    if output != "memberships":
        return output == "labels"
    return is_hard(result) or result.state.rule.starts_from is not None


def is_hard(result: Result) -> bool:
    """Whether the labels say all that the memberships would."""
    return result.state.m == 1 and result.state.rule == hardened(result.state).rule


def predict_all(result: Result, engine: Engine, output: Output, to_host: bool = True) -> Array:
    """Return `predict`'s result for all of an engine's rows, as one array."""
    known = passes.known_labels(engine, result.state) if output == "labels" else None
    if known is not None and working_dtype(engine.dtype) == result.state.frame.dtype:
        return known
    parts = engine.total(partial(_predict_part, result, output, to_host))
    if len(parts) == 1:
        return parts[0]
    # Each part is freed once it is copied, so the result is never in memory twice.
    stop = sum(map(len, parts))
    found = np.empty((stop, *parts[0].shape[1:]), np.result_type(*{part.dtype for part in parts}))
    while parts:
        start = stop - len(parts[-1])
        found[start:stop], stop = parts.pop(), start
    return found


def _predict_part(
    result: Result, output: Output, to_host: bool, backend: Backend, block: Block
) -> list[Array]:
    found = predict(result, block, output, backend)
    return [backend.to_host(found) if to_host else found]


def score(result: Result, engine: Engine) -> float:
    """Return minus the weighted sum of squared distances to the nearest centres."""
    hard = replace(hardened(state_for(result, engine)[0]), noise=np.inf)
    return -hard.frame.objective_in_units(passes.sweep(engine, hard).objective)


def objective_on(result: Result, engine: Engine) -> float:
    """Return the model's J on these rows."""
    state = state_for(result, engine)[0]
    return state.frame.objective_in_units(passes.sweep(engine, state).objective)


def state_for(result: Result, engine: Engine) -> tuple[State, Survey]:
    """Survey new rows, and return the model as it must be to sweep them."""
    require_features(result, engine.n_features)
    survey, state = survey_all(engine, result.state.geometry), result.state
    state = state.widened() if working_dtype(engine.dtype) == FLOAT64 else state
    return _adapted(state, survey), survey


def require_features(result: Result, n_features: int) -> None:
    """Raise ValueError unless the model has this many columns."""
    expected = result.state.centers.shape[1]
    if n_features != expected:
        raise ValueError(f"X has {n_features} features, but the model is expecting {expected}.")


def _adapted(state: State, survey: Survey) -> State:
    """Return the model with missing values and the precision that the surveyed rows need."""
    frame = state.frame
    reach = max(survey.high - frame.origin.min(), frame.origin.max() - survey.low)
    reach *= frame.scale.max() * len(frame.scale)
    if reach > 2.0 ** MOST_REACH[8] and not state.geometry.normalizes:
        raise ValueError(
            f"The values run from {survey.low:g} to {survey.high:g}: too far from the centres to "
            "square their distances. Remove the extreme values."
        )
    if reach > 2.0 ** MOST_REACH[4] or not 1e-9 < survey.most_weight * frame.weight_scale < 1e9:
        state = state.widened()
    return replace(state, missing=survey.missing)


def _all_valid(found: Array, backend: Backend) -> bool:
    with backend.working():
        if found.dtype.kind == "i":
            return int(found.min()) > INVALID
        column = found if found.ndim == 1 else found[:, 0]
        # CuPy would reduce a strided view in a single thread block.
        return math.isfinite(float((column.copy() if on_device(column) else column).max()))
