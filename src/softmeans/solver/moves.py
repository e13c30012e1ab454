"""A change of the model as a (C, K) array, in which Bezdek's step is a scaled gradient step.

For round clusters that is the centres' shift. For Gustafson-Kessel it is the shift as each cluster
measures it, W Δv, and then the lower triangle of W₂W₁⁻¹ with its diagonal as logarithms. So a sum
of moves keeps each cluster's volume, and nothing depends on the columns' units.
"""

import numpy as np

from softmeans.solver.passes import unit_length
from softmeans.values import Floats, State, Stats

MOST_RESHAPING = 1.0  # in one move: a shear of 45°, or a stretch by e


def size(state: State) -> int:
    count, d = state.centers.shape
    return count * (d if state.whiteners is None else d + d * (d + 1) // 2)


def between(here: State, there: State) -> Floats:
    shift = there.centers - here.centers
    if here.whiteners is None or there.whiteners is None:
        return shift
    rows, columns = np.tril_indices(shift.shape[1])
    reshaping = (there.whiteners @ np.linalg.inv(here.whiteners))[:, rows, columns]
    reshaping[:, rows == columns] = np.log(np.abs(reshaping[:, rows == columns]))
    return np.hstack([np.einsum("cij,cj->ci", here.whiteners, shift), reshaping])


def applied(state: State, move: Floats, most_shift: float) -> State:
    """Return the model after as much of the move as shifts no coordinate by more than that."""
    d = state.centers.shape[1]
    share = min(1, most_shift / (np.abs(move[:, :d]).max() + 1e-300))
    if state.whiteners is None:
        centers = state.centers + share * move
        return state.moved(unit_length(centers) if state.metric == "cosine" else centers, None)
    move = move * min(share, MOST_RESHAPING / (np.abs(move[:, d:]).max() + 1e-300))
    rows, columns = np.tril_indices(d)
    reshaping = np.zeros_like(state.whiteners)
    reshaping[:, rows, columns] = np.where(rows == columns, np.exp(move[:, d:]), move[:, d:])
    shift = np.linalg.solve(state.whiteners, move[:, :d, None])[:, :, 0]
    return state.moved(state.centers + shift, reshaping @ state.whiteners)


def stiffness(state: State, stats: Stats) -> Floats:
    """Return J's curvature at fixed memberships, up to a factor; 1 where there is none."""
    found = stats.mass
    if state.metric == "cosine":
        found = np.linalg.norm(stats.sums, axis=1, keepdims=True)
    elif state.whiteners is not None and stats.scatter is not None:
        d = state.centers.shape[1]
        costs = np.einsum("cij,cij->c", state.whiteners @ stats.scatter, state.whiteners)
        rows, columns = np.tril_indices(d)
        found = np.hstack([found.repeat(d, 1), np.outer(costs / d, 1 + (rows == columns))])
    return found if found.min() > 0 else np.where(found > 0, found, 1)
