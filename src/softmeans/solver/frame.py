"""Choose the coordinates and the precision that a fit works in."""

import math

import numpy as np

from softmeans.data.rows import Rows
from softmeans.params import Params
from softmeans.solver.reductions import greatest, least
from softmeans.solver.sampling import GOLDEN
from softmeans.solver.survey import Survey
from softmeans.values import FLOAT64, Floats, Frame, working_dtype

MEDIAN_ROWS = 255
FILL_RATIO = 2**12  # a fill value is this many times the others' size: half of float32's digits
FILL_RARITY = 16  # one in fewer rows than this moves no median
# By the size of a float, as powers of 2: how far rows may lie from the origin, and how small
# u^m may be.
MOST_REACH = {4: 50, 8: 490}
MOST_FUZZINESS = {4: 60, 8: 900}


def choose_frame(some: Rows, survey: Survey, params: Params, n_clusters: int) -> Frame:
    """Return the coordinates and the precision that the fit works in."""
    stored = _few(some, survey).packed()
    values, d = stored.astype(np.float64), some.n_features
    if params.geometry.shift_invariant:
        if max(-survey.low, survey.high) >= FILL_RATIO and not some.is_sparse:
            values = _without_fill_values(values, some)
        # Shifting sparse rows would fill in their zeros.
        origin, gaps = (np.zeros(d), np.abs(values)) if some.is_sparse else _centred(values)
        scale, unit, float32_will_do = _scaled(origin, gaps, survey, _stretch(params, d))
    else:
        origin, scale, unit = np.zeros(d), np.ones(d), 1.0
        shortest = np.fmin.reduce(np.fmax.reduce(np.abs(values), axis=1))
        float32_will_do = bool(1e-30 < shortest <= max(-survey.low, survey.high) < 1e30)

    fuzziness = 0.0 if isinstance(params.m, str) else params.m * math.log2(n_clusters + 1)
    if fuzziness > MOST_FUZZINESS[8]:
        most = int(MOST_FUZZINESS[8] / math.log2(n_clusters + 1))
        raise ValueError(
            f"m must be at most {most} for {n_clusters} clusters, or u^m underflows; "
            f"got {params.m}."
        )
    narrow = float32_will_do and params.geometry.takes_float32 and fuzziness <= MOST_FUZZINESS[4]
    dtype = working_dtype(stored.dtype) if narrow else FLOAT64
    origin, scale = (part.astype(dtype).astype(np.float64) for part in (origin, scale))
    return Frame(origin, scale, dtype, unit, 1 / _power_of_two(survey.most_weight))


def _few(some: Rows, survey: Survey) -> Rows:
    """Return enough rows for a median, at no fixed stride, which the rows' order may share."""
    if len(some) <= MEDIAN_ROWS:
        return some
    fewer = some.select((np.arange(MEDIAN_ROWS) * GOLDEN % 2**32) * len(some) >> 32)
    return some if survey.missing and fewer.missing().all(axis=0).any() else fewer


def _without_fill_values(values: Floats, more: Rows) -> Floats:
    """Replace the columns in which a huge value repeats, such as 1e20, by their other values.

    As the origin or the unit, such a value would round the others away. Those may be rare, so
    they are looked for in `more` rows.
    """
    sizes = np.abs(values)
    largest = np.fmax.reduce(sizes, axis=0)
    repeats = (sizes == largest).sum(axis=0) > len(values) / FILL_RARITY
    for column in np.flatnonzero(repeats & (largest >= FILL_RATIO)):
        kept = more.dense()[:, column].astype(np.float64)
        kept = kept[~np.isnan(kept)]
        while len(others := kept[np.abs(kept) < np.abs(kept).max()]):
            if not 0 < FILL_RATIO * np.median(np.abs(others)) < np.abs(kept).max():
                break
            values[:, column], kept = np.resize(others, len(values)), others
    return values


def _centred(values: Floats) -> tuple[Floats, Floats]:
    """Return an origin near the median, which a far row cannot drag, and the gaps from that."""
    median = _median(values)
    gaps = np.abs(values - median)
    # An origin with few binary digits is subtracted exactly, so exact ties stay ties.
    grid = np.ldexp(1.0, np.frexp(_median(gaps) + np.spacing(np.abs(median)))[1] - 1)
    return np.rint(median / grid) * grid, gaps


def _scaled(
    origin: Floats, gaps: Floats, survey: Survey, stretch: Floats
) -> tuple[Floats, float, bool]:
    """Return a scale that takes typical rows to about 1, the unit, and whether float32 will do."""
    # The gaps of sparse rows are not in their own columns.
    gaps = gaps * (stretch if gaps.shape[1] == len(stretch) else stretch.max())
    extents = np.sort(np.fmax.reduce(gaps, axis=1, initial=0))
    extents = extents[extents > 0]
    reach = max(survey.high - least(origin), greatest(origin) - survey.low) * greatest(stretch)
    unit = _power_of_two(extents[len(extents) // 2] if len(extents) else reach)
    scale, reach = stretch / unit, reach / unit * len(origin)
    if not reach < 2.0 ** MOST_REACH[8]:
        raise ValueError(
            f"The values run from {survey.low:g} to {survey.high:g}, but most rows lie within "
            f"{unit:g} of each other: too wide a range to square. Remove the extreme values."
        )
    in_range = 1e-35 < least(scale) <= greatest(scale) < 1e35
    in_range &= max(-survey.low, survey.high) < 1e37
    return scale, unit, in_range and reach < 2.0 ** MOST_REACH[4]


def _stretch(params: Params, n_features: int) -> Floats:
    if params.column_scales is None:
        return np.ones(n_features)
    if len(params.column_scales) != n_features:
        raise ValueError(
            f"There are {len(params.column_scales)} column scales for {n_features} columns."
        )
    return 1 / np.array(params.column_scales, np.float64)


def _median(values: Floats) -> Floats:
    """A middle value of each column, NaN aside; 0 where there is none."""
    ordered = np.sort(values, axis=0)
    if not math.isnan(greatest(ordered[-1])):
        return ordered[len(ordered) // 2]
    middle = (~np.isnan(ordered)).sum(axis=0) // 2
    return np.nan_to_num(ordered[middle, np.arange(values.shape[1])])


def _power_of_two(size: float) -> float:
    return math.ldexp(1, math.frexp(size)[1] - 1) if 1e-300 < size < math.inf else 1.0
