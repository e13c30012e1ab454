"""Tell when new rows are unlike anything that a model saw, and in which columns."""

from typing import Self

import numpy as np

from softmeans.encoding import in_raw_units
from softmeans.explain.assigned import Assigned
from softmeans.values import Extent, Floats, Result
from softmeans.words import column_names, counted, figure, listed

MARGIN = 0.5  # of a column's range, or of the farthest row's distance, that a new row may add
RADII = 6  # how far a model that kept no extent is taken to reach, in its clusters' radii
FEWEST_ROWS = 30  # fewer may all be small by chance
MOVED_SHARE = 0.4  # of a column's values; of those like N fitted ones, 2 / (N + 1) lie outside
SHRUNK = 0.5  # of the lower quartile; tells a change of units in a column that starts at 0
MOST_NAMED = 6


class Span:
    """The least and greatest value of each column, and the farthest that a row is from a centre."""

    def __init__(self, n_features: int) -> None:
        self.low, self.high = np.full((2, n_features), np.nan)
        self.reach, self.n_rows = 0.0, 0

    def add(self, piece: Assigned) -> None:
        rows = piece.rows.dense()
        self.low = np.fmin(self.low, np.fmin.reduce(rows))
        self.high = np.fmax(self.high, np.fmax.reduce(rows))
        self.reach = max(self.reach, float(piece.nearest.max()))
        self.n_rows += len(piece.rows)

    def extent(self, sample: Floats) -> Extent:
        """Return what a model should keep of the rows that it was fitted to."""
        ordered, counts = np.sort(sample, axis=0), (sample == sample).sum(axis=0)
        quartile = np.fmax(ordered[counts // 4, np.arange(len(counts))], self.low)
        return Extent(self.low, quartile, self.high, self.reach)


class Drift(Span):
    """Counts the rows that lie outside a model's extent, and those that lie well outside it."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.state.centers.shape[1])
        self._result, self._extent = result, result.extent or _likely_extent(result)
        # Under such a metric a row's level is no matter, and only its distance can be far.
        self._by_column = not result.state.geometry.normalizes
        self._outside, self._far = np.zeros((2, len(self.low)), np.int64)
        self.n_far = 0

    def add(self, piece: Assigned) -> None:
        super().add(piece)
        low, high = self._extent.low, self._extent.high
        far = piece.nearest > (1 + MARGIN) ** 2 * self._extent.reach
        odd = np.flatnonzero((self.low < low) | (self.high > high))
        if self._by_column and len(odd):
            rows, low, high = piece.rows.dense()[:, odd], low[odd], high[odd]
            beyond = np.maximum(low - rows, rows - high)
            # Stored as float32, a table's least and greatest values are a little different.
            self._outside[odd] += (beyond > 1e-6 * np.maximum(-low, high)).sum(axis=0)
            cells = beyond > np.maximum(MARGIN * (high - low), 1e-6 * np.maximum(-low, high))
            self._far[odd] += cells.sum(axis=0)
            far |= cells.any(axis=1)
        self.n_far += int(far.sum())

    def merge(self, other: Self) -> None:
        self.low, self.high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        for name in ("n_rows", "n_far", "_outside", "_far"):
            setattr(self, name, getattr(self, name) + getattr(other, name))

    @property
    def far_columns(self) -> list[str]:
        """The columns that the notes name; those with the most odd values first."""
        names = column_names(self._result)
        return [names[column] for column in dict.fromkeys(self._with_far() + self._moved())]

    def notes(self) -> list[str]:
        """Say how many rows are far, and which whole columns have moved, as by other units."""
        far, moved = self._with_far(), self._moved()
        findings = [
            f"{self.n_far:,} of {counted(self.n_rows, 'row')} lie{'s' * (self.n_far == 1)} far "
            "from anything that the model saw."
        ] * bool(self.n_far)
        if any(2 * self._far[at] < self.n_rows for at in moved):
            findings.append(
                f"In {counted(len(moved), 'column')}, the values as a whole are far above or "
                "below the model's."
            )
        advice = "Clusters mean little there: check the units, or fit again."
        ranges = self._ranges(list(dict.fromkeys(far + moved)))
        return [" ".join([*findings, advice]) + ranges] if findings else []

    def _with_far(self) -> list[int]:
        return np.argsort(-self._far, kind="stable")[: np.count_nonzero(self._far)].tolist()

    def _moved(self) -> list[int]:
        """Return the columns with many values outside the model's range, or with only low ones."""
        if not self._by_column or self.n_rows < FEWEST_ROWS:
            return []
        extent = self._extent
        shrunk = (self.low < self.high) & (self.high < extent.quartile)
        shrunk &= (self.low < extent.low) | (np.abs(self.high) < SHRUNK * extent.quartile)
        return np.flatnonzero(shrunk | (self._outside > MOVED_SHARE * self.n_rows)).tolist()

    def _ranges(self, columns: list[int]) -> str:
        names, extent = column_names(self._result), self._extent
        ends = np.array([self.low, self.high, extent.low, extent.high])
        ends = in_raw_units(self._result, ends).T
        seen = "saw" if self._result.extent else "covers about"
        said = [
            "\n  {}: {} to {}, where the model {} {} to {}".format(
                names[at], *map(figure, ends[at, :2]), seen, *map(figure, ends[at, 2:])
            )
            for at in columns[:MOST_NAMED]
        ]
        rest = [names[at] for at in columns[MOST_NAMED:]]
        return "".join(said) + f"\n  also {listed(rest, 5)}" * bool(rest)


def _likely_extent(result: Result) -> Extent:
    """Estimate the extent from the clusters' mean squared radius, which is J over their mass."""
    state, frame = result.state, result.state.frame
    mass = result.mass.mean(axis=1).sum() * frame.objective_in_units(1.0)
    # Only under the fuzzy rule is J a sum of distances. Other models flag no row.
    known = state.rule.name == "fuzzy" and mass > 0 and result.objective > 0
    radius = RADII * np.sqrt(result.objective / mass) if known else 1e100
    low = frame.outward(state.centers.min(axis=0) - radius)
    high = frame.outward(state.centers.max(axis=0) + radius)
    return Extent(low, low, high, radius**2 if known else np.inf)
