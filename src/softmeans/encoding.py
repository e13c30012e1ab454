"""How a table's raw columns become the columns that a model clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.values import Floats, Result


@dataclass(frozen=True)
class Encoding:
    """The columns of numbers come first, then a column of 0 and 1 for each level of a category.

    With `log_units`, a number x becomes sign(x) log(1 + |x| / unit), with its column's unit.
    """

    log_units: tuple[float, ...] | None = None
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # levels, by column

    @property
    def indicators(self) -> list[str]:
        """The names of the columns of 0 and 1."""
        return [f"{name}={level}" for name, levels in self.categories.items() for level in levels]

    def encode(self, numbers: NDArray[Any], codes: Sequence[NDArray[Any]]) -> Floats:
        """Return rows from their numbers and, per category, their levels' indices; −1 is a gap."""
        parts = [numbers.astype(np.float64)]
        for levels, found in zip(self.categories.values(), codes, strict=True):
            found = found[:, None]
            parts.append(np.where(found < 0, np.nan, found == np.arange(len(levels))))
        return self.logged(np.hstack(parts))

    def logged(self, points: NDArray[Any]) -> Floats:
        """Return (n, D) points, given in the table's units, as the model sees them."""
        points = np.array(points, np.float64)
        if self.log_units is not None:
            numbers = points[:, : len(self.log_units)]
            np.copysign(np.log1p(np.abs(numbers) / self.log_units), numbers, out=numbers)
        return points

    def unlogged(self, points: NDArray[Any]) -> Floats:
        """The inverse of `logged`."""
        points = np.array(points, np.float64)
        if self.log_units is not None:
            numbers = points[:, : len(self.log_units)]
            np.copysign(np.expm1(np.abs(numbers)) * self.log_units, numbers, out=numbers)
        return points


def log_unit(values: Floats) -> float:
    """Return the magnitude below which the logarithm of a column like this turns linear.

    It is 1, as in log1p, unless the values are smaller: then log1p would change nothing. Around
    zero the logarithm is steep, so it would cut a column of both signs in two; there the unit is
    larger.
    """
    sizes = np.abs(values[np.abs(values) > 0])
    if not len(sizes):
        return 1.0
    if (values < 0).any() and (values > 0).any():
        return float(np.median(sizes))
    return min(1.0, float(np.quantile(sizes, 0.01)))


def in_raw_units(result: Result, points: Floats) -> Floats:
    """Return points of a model's space, such as its centres, in the units of its table."""
    return points if result.encoding is None else result.encoding.unlogged(points)


def number_columns(result: Result) -> tuple[tuple[str, ...] | None, int]:
    """Return the names, if any, and the count of the columns of numbers that a model reads."""
    count = result.state.centers.shape[1] - len((result.encoding or Encoding()).indicators)
    return result.columns and result.columns[:count], count
