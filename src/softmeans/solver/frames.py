"""Choose the coordinates and the precision that a fit works in."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.params import Params
from softmeans.solver.sampling import GOLDEN
from softmeans.solver.survey import Survey
from softmeans.values import Frame, State, Stats, working_dtype

FLOAT64 = np.dtype(np.float64)
MEDIAN_ROWS = 255
# In binary orders of magnitude: how far rows may lie from the origin, and how small u^m may be.
MOST_REACH = {4: 50, 8: 490}
MOST_FUZZINESS = {4: 60, 8: 900}


def choose_frame(some: NDArray[Any], survey: Survey, params: Params, n_clusters: int) -> Frame:
    """Centre on the median of `some` rows, which a far row cannot drag, and scale to about 1."""
    d = some.shape[1]
    # Inverting a covariance squares its rounding errors.
    dtype = FLOAT64 if params.algorithm == "gk" else working_dtype(some.dtype)
    weight_scale = 1 / _power_of_two(survey.most_weight)
    if len(some) > MEDIAN_ROWS:  # at no fixed stride, which the rows' order may share
        fewer = some[(np.arange(MEDIAN_ROWS) * GOLDEN % 2**32) * len(some) >> 32]
        some = some if survey.missing and np.isnan(fewer).all(axis=0).any() else fewer
    values = some.astype(np.float64)
    if params.metric == "cosine":
        origin, scale, unit = np.zeros(d), np.ones(d), 1.0
        sizes = np.abs(values).max(axis=1)
        if not 1e-30 < sizes.min() <= max(-survey.low, survey.high) < 1e30:
            dtype = FLOAT64
    else:
        median = _median(values)
        gaps = np.abs(values - median)
        # A short origin keeps exact ties exact.
        grid = np.ldexp(1.0, np.frexp(_median(gaps) + np.spacing(np.abs(median)))[1] - 1)
        origin = np.round(median / grid) * grid
        stretch = _stretch(params, d)
        extents = np.sort(np.fmax.reduce(gaps * stretch, axis=1, initial=0))
        extents = extents[extents > 0]
        reach = max(survey.high - origin.min(), origin.max() - survey.low) * stretch.max()
        unit = _power_of_two(extents[len(extents) // 2] if len(extents) else reach)
        scale = stretch / unit
        in_range = (
            max(-survey.low, survey.high) < 1e37 and 1e-35 < scale.min() <= scale.max() < 1e35
        )
        if not (in_range and reach / unit * d < 2.0 ** MOST_REACH[4]):
            dtype = FLOAT64
        if not reach / unit * d < 2.0 ** MOST_REACH[8]:
            raise ValueError(
                f"The values run from {survey.low:g} to {survey.high:g}, but most rows lie within "
                f"{unit:g} of each other: too wide a range to square. Remove the extreme values."
            )
    if not isinstance(params.m, str):
        fuzziness = params.m * math.log2(n_clusters + 1)
        if fuzziness > MOST_FUZZINESS[8]:
            most = int(MOST_FUZZINESS[8] / math.log2(n_clusters + 1))
            raise ValueError(
                f"m must be at most {most} for {n_clusters} clusters, or u^m underflows; "
                f"got {params.m}."
            )
        dtype = FLOAT64 if fuzziness > MOST_FUZZINESS[4] else dtype
    origin, scale = (part.astype(dtype).astype(np.float64) for part in (origin, scale))
    return Frame(origin, scale, dtype, unit, weight_scale)


def widened(state: State) -> State:
    return replace(state, frame=replace(state.frame, dtype=FLOAT64))


def rounding_shows(state: State, stats: Stats) -> bool:
    """Whether a cluster is so tight and far out that its centre's float32 rounding changes J."""
    if state.frame.dtype == FLOAT64:
        return False
    rounding = float(np.vdot(stats.mass * state.centers, state.centers)) * 2.0**-46
    return rounding > 1e-6 * stats.objective > 0


def objective_in_units(frame: Frame, objective: float) -> float:
    return objective * frame.unit * frame.unit / frame.weight_scale


def _stretch(params: Params, n_features: int) -> NDArray[np.float64]:
    if params.column_scales is None:
        return np.ones(n_features)
    if len(params.column_scales) != n_features:
        raise ValueError(
            f"There are {len(params.column_scales)} column scales for {n_features} columns."
        )
    return 1 / np.array(params.column_scales, np.float64)


def _median(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A middle value of each column, NaN aside; 0 where there is none."""
    ordered = np.sort(values, axis=0)
    if not np.isnan(ordered[-1]).any():
        return ordered[len(ordered) // 2]
    middle = (~np.isnan(ordered)).sum(axis=0) // 2
    return np.nan_to_num(ordered[middle, np.arange(values.shape[1])])


def _power_of_two(size: float) -> float:
    return math.ldexp(1, math.frexp(size)[1] - 1) if 1e-300 < size < math.inf else 1.0
