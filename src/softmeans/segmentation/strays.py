"""Keep stray extremes, such as hot voxels, from taking a class that real pixels need.

Least squares gives a class to a few values if they are far enough away. What tells a fault from a
small bright object is not its value but its place: an object's pixels touch each other.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans import solver
from softmeans.engine import open_engine
from softmeans.io.images.base import Mask
from softmeans.segmentation.pixels import sample_positions
from softmeans.solver.survey import TooFewRows
from softmeans.values import Floats, Result

SAMPLE_PIXELS = 8192
TAIL = 0.02  # the share of pixels, at each end, that has no say in what is extreme
CHANCE = 0.01  # that scattered extremes make a group large enough to pass for an object
LEAST_PAIRS = 64
# Two classes are halves of one if neighbours agree no more than by chance, and no gap parts them.
MOST_CORRELATION = 0.1
MOST_EXPLAINED = 0.7  # of the variance; cutting a normal distribution in two explains 2 / π


class Fences(NamedTuple):
    """For each channel, the values beyond which a pixel is extreme."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: NDArray[Any], inside: Mask) -> "Fences":
        """Widen the range of most pixels by its own length on each side."""
        rows = values[sample_positions(inside, SAMPLE_PIXELS)].astype(np.float64)
        if not len(rows):
            rows = np.zeros((1, values.shape[-1]))
        low, high = np.quantile(rows, [TAIL, 1 - TAIL], axis=0)
        width = np.where(high > low, high - low, np.inf)
        return cls(low - width, high + width)

    def extremes(self, values: NDArray[Any], inside: Mask) -> Mask | None:
        """Return the pixels inside that are extreme, or None if there are none."""
        found = np.zeros_like(inside)
        for channel, low, high in zip(np.moveaxis(values, -1, 0), *self, strict=True):
            if math.isfinite(low) and channel.dtype.kind != "b":
                if channel.dtype.kind in "iu":  # compared with a float, each would be converted
                    low, high = math.ceil(low), math.floor(high)
                if not channel.min() >= low:
                    found |= channel < np.asarray(low).item()
                if not channel.max() <= high:
                    found |= channel > np.asarray(high).item()
        found &= inside
        return found if found.any() else None

    def count_beyond(self, centers: Floats) -> int:
        return int(((centers < self.low) | (centers > self.high)).any(axis=1).sum())


def without_strays(extremes: Mask | None, inside: Mask) -> Mask:
    """Return `inside`, less the extremes in groups that one pixel, or chance, could have made."""
    if extremes is None:
        return inside
    from scipy import ndimage  # slow to import, and most images have no extremes

    turned = np.transpose if np.isfortran(inside) else np.asarray
    flags = turned(extremes)
    groups = ndimage.label(flags)[0][flags]
    sizes = np.bincount(groups)
    # Linear resampling, as in registration, spreads one pixel over two along each axis.
    largest_speck = 2**inside.ndim
    specks = sizes[(sizes > 0) & (sizes <= largest_speck)]
    if not len(specks):
        return inside
    # Each further speck makes a group rarer by about their density, times the ways to add one.
    rarer = min(math.e * (2 * inside.ndim - 1) * specks.sum() / np.count_nonzero(inside), 0.7)
    by_chance = np.median(specks) * (1 + math.log(CHANCE / len(specks), rarer))
    in_objects = sizes[groups] >= max(largest_speck + 1, by_chance)
    trusted = inside.copy("K")
    turned(trusted)[flags] = in_objects
    return trusted


def fit_around_strays(
    fit: Callable[[bool], Result], fences: Fences, values: NDArray[Any], trusted: Mask
) -> tuple[Result, bool]:
    """Return a fit, and whether it left the strays out; `fit(True)` is one that does.

    They are let in only for classes that the other pixels have no use for, as when single stars
    stand on an even sky.
    """
    try:
        without = fit(True)
    except TooFewRows:
        return fit(False), False
    if spare := _count_spare_classes(without, values, trusted):
        every = fit(False)
        if fences.count_beyond(every.centers) <= fences.count_beyond(without.centers) + spare:
            return every, False
    return without, True


def _count_spare_classes(result: Result, values: NDArray[Any], trusted: Mask) -> int:
    """Count the classes that only cut another one's noise in two."""
    here = sample_positions(trusted, SAMPLE_PIXELS)
    axis = int(np.argmax(trusted.shape))
    beside = (*here[:axis], (here[axis] + 1) % trusted.shape[axis], *here[axis + 1 :])
    pairs = np.stack([values[here], values[beside]])[:, trusted[beside]]
    if pairs.shape[1] < LEAST_PAIRS:
        return 0
    engine = open_engine(np.concatenate(pairs), None, result.params, sweeps=1)
    labels = solver.predict_all(result, engine, "labels").reshape(2, -1)
    points, centers = result.state.frame.inward(pairs[0]), result.state.centers
    common = np.flatnonzero(np.bincount(labels[0][labels[0] >= 0]) >= LEAST_PAIRS)
    spare = set()
    for a, b in combinations(common, 2):
        either = (labels == a) | (labels == b)
        sides = labels[:, either.all(axis=0)] == b
        if sides.shape[1] < LEAST_PAIRS or not sides.std(axis=1).all():
            continue
        along = points[either[0]] @ (centers[b] - centers[a])
        explained = np.corrcoef(along, labels[0, either[0]])[0, 1] ** 2
        if explained < MOST_EXPLAINED and np.corrcoef(sides)[0, 1] < MOST_CORRELATION:
            spare.add(b)
    return len(spare)
