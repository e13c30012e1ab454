"""Tell when new rows are unlike anything that a model saw, and in which columns."""

import numpy as np

from softmeans.encoding import in_raw_units
from softmeans.explain.tally import Assigned
from softmeans.values import Extent, Floats, Result
from softmeans.words import column_names, counted, figure, listed

MARGIN = 0.5  # of a column's range, or of the farthest row's distance, that a new row may add
RADII = 6  # how far a model that kept no extent is taken to reach, in its clusters' radii
FEWEST_ROWS = 30  # fewer may all be small by chance
MOST_NAMED = 6


class Span:
    """The least and greatest value of each column, and the farthest that a row is from a centre."""

    def __init__(self, n_features: int) -> None:
        self.low, self.high = np.full((2, n_features), np.nan)
        self.reach, self.n_rows = 0.0, 0

    def add(self, piece: Assigned) -> None:
        self.low = np.fmin(self.low, np.fmin.reduce(piece.rows))
        self.high = np.fmax(self.high, np.fmax.reduce(piece.rows))
        self.reach = max(self.reach, float(piece.nearest.max()))
        self.n_rows += len(piece.rows)

    def extent(self, sample: Floats) -> Extent:
        """Return what a model should keep of the rows that it was fitted to."""
        ordered, counts = np.sort(sample, axis=0), (sample == sample).sum(axis=0)
        quartile = np.fmax(ordered[counts // 4, np.arange(len(counts))], self.low)
        return Extent(self.low, quartile, self.high, self.reach)


class Drift(Span):
    """Counts the rows that lie well outside a model's extent."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.state.centers.shape[1])
        self._result, self._extent = result, result.extent or _likely_extent(result)
        low, high = self._extent.low, self._extent.high
        self._bounds = low - MARGIN * (high - low), high + MARGIN * (high - low)
        # Under such a metric a row's level is no matter, and only its distance can be far.
        self._by_column = not result.state.geometry.normalizes
        self._outside, self.n_far = np.zeros(len(low), np.int64), 0

    def add(self, piece: Assigned) -> None:
        super().add(piece)
        (low, high), far = self._bounds, piece.nearest > (1 + MARGIN) ** 2 * self._extent.reach
        if self._by_column and ((self.low < low) | (self.high > high)).any():
            outside = (piece.rows < low) | (piece.rows > high)
            self._outside += outside.sum(axis=0)
            far |= outside.any(axis=1)
        self.n_far += int(far.sum())

    @property
    def far_columns(self) -> list[str]:
        """The columns with values far outside the model's range; those with the most first."""
        names = column_names(self._result)
        return [names[column] for column in self._far_order()]

    def notes(self) -> list[str]:
        """Say what is far, and whether whole columns have shrunk, as from cents to dollars."""
        names, extent, notes = column_names(self._result), self._extent, []
        ends = np.array([self.low, self.high, extent.low, extent.high])
        ends = in_raw_units(self._result, ends).T
        seen = "saw" if self._result.extent else "covers about"

        def ranges(columns: list[int]) -> str:
            said = [
                "\n  {}: {} to {}, where the model {} {} to {}".format(
                    names[at], *map(figure, ends[at, :2]), seen, *map(figure, ends[at, 2:])
                )
                for at in columns[:MOST_NAMED]
            ]
            rest = [names[at] for at in columns[MOST_NAMED:]]
            return "".join(said) + f"\n  also {listed(rest, 5)}" * bool(rest)

        if self.n_far:
            notes.append(
                f"{self.n_far:,} of {counted(self.n_rows, 'row')} lie{'s' * (self.n_far == 1)} far "
                "from anything that the model saw, where its clusters mean little. Check the "
                f"units, or fit again.{ranges(self._far_order())}"
            )
        shrunk = (self.low < self.high) & (self.high < extent.quartile) & (self.low < extent.low)
        if self._by_column and self.n_rows >= FEWEST_ROWS and shrunk.any():
            notes.append(
                "In some columns every value is among the lowest that the model saw, or below "
                f"them. Check the units.{ranges(np.flatnonzero(shrunk).tolist())}"
            )
        return notes

    def _far_order(self) -> list[int]:
        order = np.argsort(-self._outside, kind="stable")
        return order[: np.count_nonzero(self._outside)].tolist()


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
