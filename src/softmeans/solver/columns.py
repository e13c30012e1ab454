"""Seed sparse rows on their common columns.

Each step on C centres costs C × D however few values the rows have, and most columns of a text are
rare words. These also trap k-means, as a row that brings one to a centre is then held there by it.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from softmeans.data.rows import SparseRows
from softmeans.solver import seeding, swaps
from softmeans.solver.loop import Point
from softmeans.solver.sampling import Sample
from softmeans.solver.survey import TooFewRows
from softmeans.values import State

# A column is rare if it is in fewer than this share of an average cluster's rows, within limits.
RARE_SHARE, RARE_ROWS = 1 / 12, (2, 10)
LEAST_SAVING = 2  # in columns
LEAST_VALUES = 2**18  # of C × D; fewer cost little


def hard_fit(
    sample: Sample, blank: State, count: int, rng: Generator, rough: bool = False
) -> State:
    """As `seeding.hard_fit`, but from the common columns if the rows are sparse and that pays.

    A `rough` fit of sparse rows ends its swaps as soon as they gain little.
    """
    rows, d = sample.rows, sample.rows.n_features
    enough = swaps.LEAST_GAIN if rough and rows.is_sparse else 0.0
    if isinstance(rows, SparseRows) and count * d >= LEAST_VALUES and blank.noise == np.inf:
        kept = rows.common_columns(float(np.clip(RARE_SHARE * len(rows) / count, *RARE_ROWS)))
        if count <= len(kept) <= d / LEAST_SAVING:
            with suppress(TooFewRows):  # the rows differ only in their rare columns
                narrow = _narrowed(sample, rows, blank, kept)
                fitted = seeding.hard_fit(*narrow, count, rng, enough)
                frame = replace(blank.frame, dtype=fitted.frame.dtype)
                centers = np.zeros((count, d))
                centers[:, kept] = fitted.centers
                return Point(sample.engine, replace(blank, frame=frame, centers=centers)).stepped
    return seeding.hard_fit(sample, blank, count, rng, enough)


def _narrowed(
    sample: Sample, rows: SparseRows, blank: State, kept: NDArray[np.intp]
) -> tuple[Sample, State]:
    narrow, weights, frame = rows.with_columns(kept), sample.weights, blank.frame
    if (undefined := blank.geometry.undefined(narrow)) is not None:
        weights = weights * ~undefined
    if not weights.any():
        raise TooFewRows(0, 1, "rows with a common column")
    frame = replace(frame, origin=frame.origin[kept], scale=frame.scale[kept])
    start = replace(blank, frame=frame, centers=blank.centers[:, kept])
    return Sample.of(narrow, weights, sample.engine), start
