"""Learn from batches that are seen once, in any order and in bounded memory.

Each batch makes one step on running sums, which is cheap and precise but cannot rearrange the
clusters. So a sample of the stream is kept too, and is fitted afresh when the stream has changed.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.rows import HOST, Rows
from softmeans.engine import Engine
from softmeans.models.base import for_centers, hardened, unshaped, with_rule
from softmeans.params import SOFTNESS_PARAMETERS, Params
from softmeans.solver import coreset
from softmeans.solver.coreset import Ageing
from softmeans.solver.fit import fit
from softmeans.solver.predict import objective_on, state_for
from softmeans.solver.survey import NoWeight, TooFewRows
from softmeans.values import Block, Floats, Result, State, Stats, Summary

MODEL_PARAMETERS = ("n_clusters", "m", "metric", "noise_distance", "classic", *SOFTNESS_PARAMETERS)
# A fit of n sampled rows has a J about C / n above the best.
LEAST_ROWS, ROWS_PER_CLUSTER, LEAST_ROWS_PER_CLUSTER = 4096, 128, 48
SUMMARY_BYTES = 2**24  # unless that leaves too few rows for each cluster
# The summary is fitted again once the rows since its last fit have this share of the weight, or
# have cost this share of J more or less than was expected.
MOST_RECENT, MOST_SURPRISE = 1 / 3, 0.01


def partial_fit(result: Result | None, engine: Engine, params: Params) -> Result:
    """Take in one batch. The objective is that of the batch.

    A model that was not made here has no summary, and its clusters only move.
    """
    params = replace(params, checkpoint=None)
    if result is None:
        return _first(engine, params)
    for name in MODEL_PARAMETERS:
        if getattr(params, name) != getattr(result.params, name):
            raise ValueError(f"{name} has changed since the last batch. Call fit, or set it back.")
    params = replace(params, column_scales=result.params.column_scales)  # no estimator has them
    try:
        state, survey = state_for(result, engine)
    except NoWeight:  # as of one empty document, which should not end a stream
        return replace(result, objective=0.0, history=(0.0,), converged=False)
    ageing, summary = Ageing(survey.n_rows, params.half_life), result.summary
    stats = engine.total(partial(_aged_sweep, ageing, state))
    result = _stepped(replace(result, params=params, state=state), stats, ageing)
    if summary is not None:
        objective = state.frame.objective_in_units(stats.objective)
        summary = _extended(summary, *_sample(result, engine, ageing), objective, ageing)
        result = _refreshed(replace(result, summary=summary), engine)
    return _on_batch(result, engine)


def _first(engine: Engine, params: Params) -> Result:
    result = fit(engine, params, provisional=True)
    rows, weights = _sample(result, engine, Ageing(result.n_rows, params.half_life))
    # With a half-life that fit counted the early rows too much, so all of the weight is still new.
    recent = 0.0 if params.half_life is None else weights.sum()
    summary = Summary((rows.values,), weights, result.objective / weights.sum(), recent)
    result = replace(result, summary=summary)
    return _on_batch(_refreshed(result, engine), engine) if recent else result


def _on_batch(result: Result, engine: Engine) -> Result:
    objective = objective_on(result, engine)
    return replace(result, objective=objective, history=(objective,), converged=False)


def _aged_sweep(ageing: Ageing, state: State, backend: Backend, block: Block) -> Stats:
    if ageing.half_life is None:
        return backend.sweep(block, state)
    return backend.total(lambda piece: backend.sweep(ageing(backend, piece), state), block, 16)


def _stepped(result: Result, batch: Stats, ageing: Ageing) -> Result:
    """Make one step on a batch's sums together with those of the rows before it."""
    state, mass = result.state, result.mass * ageing.after(ageing.n_rows)
    scale, scatter = state.frame.scale, None
    if result.covariances is not None:
        scatter = result.covariances * scale * scale[:, None] * mass[:, :, None]
    stats = Stats(state.centers * mass, mass, 0.0, scatter) + batch
    covariances = state.geometry.covariances(state, stats)
    state = state.geometry.update(state, stats)[0]
    return replace(
        result,
        state=replace(state, missing=stats.mass.shape[1] > 1 or state.missing),
        mass=stats.mass,
        n_rows=result.n_rows + ageing.n_rows,
        n_iter=result.n_iter + 1,
        covariances=None if covariances is None else covariances / scale / scale[:, None],
    )


def _size(result: Result, engine: Engine) -> int:
    """Return the number of rows to thin a summary to."""
    count = len(result.state.centers)
    if result.params.n_clusters == "auto":  # more may come
        count *= 2
    size = min(max(LEAST_ROWS, ROWS_PER_CLUSTER * count), SUMMARY_BYTES // 2 // engine.row_bytes)
    return max(size, LEAST_ROWS_PER_CLUSTER * count)


def _sample(result: Result, engine: Engine, ageing: Ageing) -> tuple[Rows, Floats]:
    """Return rows and weights that stand for a batch."""
    size = _size(result, engine)
    if ageing.n_rows <= size:
        return coreset.weighted_rows(engine, ageing)
    return coreset.thinned(engine, ageing, result.state, size, result.n_rows)


def _extended(
    summary: Summary, rows: Rows, weights: Floats, objective: float, ageing: Ageing
) -> Summary:
    """Add a batch's rows, on which the model had this objective before it saw them."""
    left, parts = float(ageing.after(ageing.n_rows)), (*summary.parts, rows.values)
    if Rows(parts[0]).is_sparse != rows.is_sparse:
        parts = tuple(Rows(part).dense() for part in parts)
    return Summary(
        parts,
        np.concatenate([summary.weights * left, weights]),
        summary.mean_cost,
        summary.recent_weight * left + weights.sum(),
        summary.surprise * left + objective - summary.mean_cost * weights.sum(),
    )


def _refreshed(result: Result, engine: Engine) -> Result:
    """Fit the summary if the stream has changed, and then thin it if it is too long."""
    summary, size = result.summary, _size(result, engine)
    assert summary is not None
    weight = summary.weights.sum()
    changed = summary.recent_weight >= MOST_RECENT * weight or (
        abs(summary.surprise) > MOST_SURPRISE * abs(summary.mean_cost) * weight
    )
    too_long = len(summary.weights) > coreset.SLACK * size
    if not (changed or too_long):
        return result

    rows, weights = Rows.joined([Rows(part) for part in summary.parts]), summary.weights
    own = engine.over(rows.values, weights)
    if changed:
        with suppress(TooFewRows):  # as when all rows of the last half-lives are alike
            result = _refitted(result, own, len(weights))
        summary = Summary((), weights, objective_on(result, own) / weight)
    if too_long:
        state, ageing = state_for(result, own)[0], Ageing(len(weights), None)
        rows, weights = coreset.thinned(own, ageing, state, size, result.n_rows + 1)
    return replace(result, summary=replace(summary, parts=(rows.values,), weights=weights))


def _refitted(old: Result, summary: Engine, n_kept: int) -> Result:
    """Return a fit of the summary, with the old numbers, and the old centres if they are as good.

    Those come from all rows, while the new ones fit the sample C / n too well and all rows as much
    too badly.
    """
    new = fit(summary, replace(old.params, verbose=False), provisional=True)
    new = replace(new, params=old.params, n_rows=old.n_rows, n_iter=old.n_iter, columns=old.columns)
    if len(new.state.centers) != len(old.state.centers):
        return new
    centers = new.state.given_centers(old.centers)
    new = new.reordered(_matching(new.state, centers))
    centers[: new.state.n_fixed] = new.state.centers[: new.state.n_fixed]
    kept = replace(new, state=new.state.moved(centers))
    before, after = (_partition_objective(each, summary) for each in (kept, new))
    margin = 2 * len(centers) * (1 / n_kept - 1 / old.n_rows) * abs(after)
    return kept if before <= after + margin else new


def _partition_objective(result: Result, engine: Engine) -> float:
    """Return J under memberships that sum to 1: by typicalities, centres gain by coinciding."""
    if result.state.rule.starts_from is not None:
        result = replace(result, state=with_rule(result.state, result.state.rule.partition))
    return objective_on(result, engine)


def _matching(state: State, old: Floats) -> NDArray[np.intp]:
    """Return for each old centre the cluster that takes its number, nearest pairs first."""
    state = replace(for_centers(hardened(unshaped(state))).widened(), noise=np.inf)
    order = np.full(len(old), -1)
    while len(waiting := np.flatnonzero(order < 0)):
        free = np.setdiff1d(np.arange(len(old)), order)
        block, rest = Block(state.frame.outward(old[waiting])), state.selected(free)
        closest = np.argsort(HOST.assign(block, rest, "nearest"), kind="stable")
        labels = HOST.assign(block, rest, "labels").clip(0)[closest]
        taken, first = np.unique(labels, return_index=True)
        order[waiting[closest[first]]] = free[taken]
    return order
