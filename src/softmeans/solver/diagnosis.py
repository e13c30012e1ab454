"""Say what is wrong with a fit, and what to do about it."""

import sys
import warnings
from functools import partial

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.models.base import unshaped
from softmeans.params import Params
from softmeans.solver import passes, softness
from softmeans.solver.loop import Point, Run
from softmeans.solver.prepare import Problem
from softmeans.solver.starts import Start
from softmeans.solver.structure import MOST_CLOUD_CONTRAST, negligible
from softmeans.solver.survey import TooFewRows
from softmeans.values import Block, State

MOST_WILD_ROWS = 5  # in one cluster; more are a small cluster of their own
WILD_RADII = 10  # how far beyond the other clusters they lie
MOST_NAMED = 5
MOST_SHAPE_BYTES = 10**9  # unless `memory_limit` is more


class CollapseWarning(UserWarning):
    """Two or more clusters ended in the same place."""


def require_room(params: Params, n_features: int, n_clusters: int) -> None:
    """Raise ValueError if the clusters' shapes, of which a fit holds many copies, are too large."""
    size = sum(8 * n_clusters * n_features**axes for axes in params.geometry.arrays.values())
    if size > max(MOST_SHAPE_BYTES, params.memory_bytes):
        raise ValueError(
            f"{params.geometry.title} needs {size / 1e9:.1f} GB for the covariances of "
            f"{n_clusters} clusters in {n_features:,} columns, and several times that to fit "
            "them. Use fewer columns, as from PCA, or fuzzy c-means, or raise memory_limit."
        )


def warn(run: Run, start: Start, provisional: bool) -> None:
    """Give a fit's warnings; if more rows are to come, only that the user's m merges clusters."""
    problem, params = start.problem, start.problem.params
    if not problem.mode.stops_early:
        return
    if not (provisional or problem.mode.is_quick):
        _warn_if_unconverged(run, params)
    if not provisional or params.given_m is not None:
        _warn_if_collapsed(run, start)
    if not provisional:
        _warn_of_wild_rows(run, problem)


def _warn_if_unconverged(run: Run, params: Params) -> None:
    """Warn unless the run reached a fixed point."""
    if run.ending == "converged":
        return
    message = (
        "The centres go round in a cycle, as they can when means do not minimise the distances; "
        "the fit stopped at its best point. Try another start or another metric."
        if run.ending == "cycle"
        else f"The fit did not converge in max_iter={params.max_iter} iterations. "
        "Raise max_iter or tol."
    )
    # scikit-learn is slow to import, and only its users can be filtering on its category.
    category = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)
    warnings.warn(message, category, stacklevel=2)


def _warn_if_collapsed(run: Run, start: Start) -> None:
    """Warn if centres have merged or have no cluster of their own, and say how many have."""
    problem, state = start.problem, run.point.state
    if state.m == 1 or state.rule.centers_may_coincide:
        return
    merged = softness.centers_touch(run.point) and (
        passes.separation(unshaped(state)) < softness.least_separation(start.hard)
    )
    chose_m = problem.params.given_m is None
    count = len(state.centers)
    if chose_m and start.is_seeded:
        count = softness.count_supported(problem, state, start.hard, merged)
    if not merged and count == len(state.centers):
        return

    name = state.rule.parameter or "m"
    value = state.m if name == "m" else state.rule.softness_in_units(state)
    message = f"Clusters merged at {name}={value:.4g}: their centres nearly coincide."
    if merged and state.rule.collapse_advice is not None:
        message += f" {state.rule.collapse_advice}"
    elif count < len(state.centers):
        message = (
            f"The data supports {count} of the {len(state.centers)} clusters; ask for {count}."
            if count > 1
            else "The data shows no clusters."
        ) + f" At m={state.m:.4g} the other centres are copies or lie between clusters. "
        message += "A smaller m would keep them apart, as it would in pure noise."
    elif not chose_m and (m := softness.probe_m(problem, start.hard)) < state.m:
        message += f' Use m="auto", or m={m:.4g}, which suits the data.'
    elif not start.is_seeded:
        message += ' Use init="k-means++", or fewer clusters.'
    else:
        message += " The data may have fewer clusters; ask for fewer, or for a smaller m."
    warnings.warn(message, CollapseWarning, stacklevel=2)


def _warn_of_wild_rows(run: Run, problem: Problem) -> None:
    """Name the rows that are so far out that they take a centre from the real clusters."""
    wild = _wild_clusters(run.point, problem)
    if wild is None:
        return
    if problem.params.n_clusters != "auto" and not _has_clusters(problem, len(wild) + sum(wild)):
        return  # the other rows have no use for those centres
    rows = problem.engine.total(partial(_rows_in, run.point.state, wild))
    if not 0 < len(rows) <= MOST_WILD_ROWS * wild.sum():
        return
    names = ", ".join(map(problem.engine.locate, rows[:MOST_NAMED]))
    more = f" and {len(rows) - MOST_NAMED} more" if len(rows) > MOST_NAMED else ""
    noise = ', or set noise_distance="auto"' if problem.params.rule.takes_noise else ""
    warnings.warn(
        f"Rows far from all others took {wild.sum()} of the {len(wild)} clusters: {names}{more}. "
        f"If they are errors, correct them{noise}.",
        UserWarning,
        stacklevel=2,
    )


def _wild_clusters(point: Point, problem: Problem) -> NDArray[np.bool_] | None:
    """Flag the clusters of a few rows far beyond all others, if there are any."""
    state = point.state
    most_mass = MOST_WILD_ROWS * problem.survey.most_weight * state.frame.weight_scale
    if point.stats.mass.min() > most_mass:
        return None
    mass = point.stats.mass.mean(axis=1)
    tiny = (mass <= most_mass) & negligible(mass, mass * problem.survey.n_positive / mass.sum())
    if tiny.all() or not tiny.any():
        return None
    middle = state.centers[~tiny].mean(axis=0)
    offsets = np.sqrt(state.geometry.squared_distance(state.centers, middle))
    wild = tiny & (offsets > 2 * offsets[~tiny].max() + WILD_RADII * np.sqrt(point.spread))
    return wild if wild.any() else None


def _has_clusters(problem: Problem, count: int) -> bool:
    """Whether this many centres can each have a cluster, and not just a piece of one."""
    try:
        hard = Start(problem, count).hard
    except TooFewRows:
        return False
    return problem.partition_of(hard).least_contrast > MOST_CLOUD_CONTRAST


def _rows_in(
    state: State, clusters: NDArray[np.bool_], backend: Backend, block: Block
) -> list[int]:
    """Return the indices of these clusters' rows, or enough of them to show that they are many."""
    labels = backend.to_host(backend.assign(block, state, "labels"))
    members = (labels >= 0) & clusters[labels.clip(0)]
    if block.weights is not None:
        members &= backend.to_host(block.weights) > 0
    found = np.flatnonzero(members)[: MOST_WILD_ROWS * clusters.sum() + 1]
    return (block.offset + found).tolist()
