"""Centres that a user gives: to start from, to keep, or to predict with and not fit at all."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from softmeans.data.rows import Rows
from softmeans.models.base import HardFit
from softmeans.params import Params
from softmeans.values import FLOAT64, Floats, Frame, Result, State


def checked_centers(given: Any, name: str, like: State) -> Floats:
    """Return the centres of the parameter `name` in the frame of `like`, or raise ValueError."""
    centers, d = np.asarray(given, np.float64), like.centers.shape[1]
    if centers.shape[1] != d:
        raise ValueError(
            f"{name} must have shape (n_clusters, n_features) = ({len(centers)}, {d}). "
            f"The shape of the {'initial' if name == 'init' else 'given'} centers {centers.shape} "
            "does not match the number of features of the data."
        )
    undefined = like.geometry.undefined(Rows(centers))
    if undefined is not None and undefined.any():
        raise ValueError(like.geometry.undefined_because.format(row=f"a row of {name}"))
    # A centre this far out attracts nothing either way, and its distances stay finite.
    farthest = np.finfo(like.frame.dtype).max ** 0.45 / d
    return like.given_centers(centers).clip(-farthest, farthest)


def from_centers(centers: Floats, params: Params, columns: tuple[str, ...] | None) -> Result:
    """Return a model that has seen no rows. With none to judge by, m="auto" is 2."""
    geometry, rule, (count, d) = params.geometry, params.rule, centers.shape
    if geometry.arrays or rule.arrays:
        raise ValueError(
            f"{params.title} learns more of each cluster than its "
            "centre. Fit it with fixed_centers=centers instead."
        )
    if params.noise_distance == "auto":
        raise _needs_rows("noise_distance")
    # With no origin and a power of two for the scale, the centres come back to the last bit.
    unit = math.ldexp(1, math.frexp(np.abs(centers).max())[1] - 1)
    unit = unit if geometry.shift_invariant and unit > 1e-300 else 1.0
    frame = Frame(np.zeros(d), np.full(d, 1 / unit), FLOAT64, unit)
    noise = np.inf if params.noise_distance is None else float(params.noise_distance) / unit
    state = State(frame, centers, geometry, rule, params.given_m or 2.0, noise=noise * noise)

    def no_fit() -> HardFit:
        raise _needs_rows(str(rule.parameter))

    state = state.moved(checked_centers(centers, "centers", state))
    softness = rule.usual_softness if params.chooses_softness else None
    state = replace(state, softness=softness or rule.softnesses(frame, params, no_fit)[0])
    if params.fixed_centers is not None:
        fixed = checked_centers(params.fixed_centers, "fixed_centers", state)
        if not np.array_equal(fixed, state.centers[: len(fixed)]):
            raise ValueError("fixed_centers must be the first rows of the centres.")
        state = replace(state, n_fixed=len(fixed))
    mass = np.zeros((count, 1))
    return Result(params, state, math.nan, mass, 0, 0, False, (), "cpu", columns)


def _needs_rows(name: str) -> ValueError:
    return ValueError(f'{name}="auto" needs rows to judge by. Give a number, or call fit.')
