"""Find the rows of a table that add up rows above them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softmeans.io.tables.arrays import to_numpy
from softmeans.io.tables.base import quoted
from softmeans.io.tables.cells import TOTAL
from softmeans.io.tables.parsing import standard
from softmeans.values import Floats

_LABEL = rf"(?i)(^|\PL)({TOTAL})(\PL|$)"
_DOUBT = "Rows such as {} do not add up, so were read as data. If they are totals, delete them."
_MOST_GROUPS, _MOST_ROWS = 200, 1000  # that one total may span, unless it spans the table


class Totals:
    """Follows one reading of a table. A label is no proof, as "Total Recall" shows; the sum is."""

    def __init__(self, width: int, numeric: list[int], mark: str) -> None:
        self._labels = [i for i in range(min(width, 3)) if i == 0 or i not in numeric]
        self._summed, self._mark, self.doubts = numeric[-20:], mark, list[str]()
        # The count and sums of the rows since the table's start, and since each labelled row.
        self._open = np.zeros((1, 1 + len(self._summed)))
        self._found: bool | None = None  # in the first batch; if not, the others are not searched

    def find(self, cells: list[pa.Array], is_last: bool) -> list[int]:
        """Return the rows of totals in the next batch. In a small table they need no label."""
        rows = [] if self._found is False else self._labelled(cells)
        if self._found is None:
            # Where the word names a category, some of its many rows will add up by chance.
            rows = rows if len(rows) >= 3 * len(self.doubts) else []
            if is_last and len(rows) < 2 and (groups := self._unlabelled(cells)):
                rows, self.doubts = groups, []
            self._found = bool(rows)
        return rows

    def _labelled(self, cells: list[pa.Array]) -> list[int]:
        labels = {
            row: cells[i][row].as_py()
            for i in self._labels
            for row in pc.indices_nonzero(pc.match_substring_regex(cells[i], _LABEL)).to_pylist()
        }
        if not (labels or self._found):
            return []
        values, start, rows = self._values(cells), 0, []
        for at in sorted(labels):
            self._open += np.nansum(values[start:at], axis=0)
            # Means and shares do not add up, so half of the columns will do.
            if _equal_sums(self._open, values[at], 0.5):
                rows.append(at)
            else:
                self._open += np.nan_to_num(values[at])
                self.doubts.append(_DOUBT.format(quoted(labels[at])))
            if len(self.doubts) > _MOST_GROUPS + len(rows) and not self._found:
                break
            recent, start = self._open[1:][-_MOST_GROUPS:], at + 1
            self._open = np.vstack([self._open[0], recent, np.zeros_like(values[at])])
        self._open += np.nansum(values[start:], axis=0)
        return rows

    def _unlabelled(self, cells: list[pa.Array]) -> list[int]:
        """Return the totals if all rows fall into groups that each begin, or each end, with one."""
        if (count := len(cells[0])) < max(6, 20 / len(self._summed)):  # these may add up by chance
            return []
        for step, edge in (1, slice(3)), (-1, slice(-3, None)):
            first, *members = np.nan_to_num(abs(self._values(cells, edge)[::step, 1:]))
            if np.mean((first >= members).all(axis=0) & (first > 0)) < 0.75:
                continue
            values, heads, at = self._values(cells)[::step], [], 0
            while at < count:
                sums = np.nancumsum(values[at + 1 :][: _MOST_ROWS if at else None], axis=0)
                heads.append(at)
                at += 2 + max(_equal_sums(sums, values[at], 1), default=count)
                if len(heads) == _MOST_GROUPS and not _could_be_totals(values[heads], at):
                    break  # or a long file of repeated rows would be searched to its end
            if at == count and _could_be_totals(values[heads], count):
                return sorted(np.arange(count)[::step][heads])
        return []

    def _values(self, cells: list[pa.Array], part: slice = slice(None)) -> Floats:
        numbers = [standard(cells[i][part], self._mark).cast(pa.float64()) for i in self._summed]
        return np.column_stack([np.ones(len(numbers[0])), *map(to_numpy, numbers)])


def _could_be_totals(heads: Floats, n_rows: int) -> bool:
    """Rows that repeat, or are numbered 1, 2, 3, also add up."""
    varied = len(heads) == 1 or np.ptp(heads[:, 1:], axis=0).all()
    return bool(len(heads) < 0.4 * n_rows and varied)


def _equal_sums(sums: Floats, row: Floats, share: float) -> list[int]:
    """Return which (k, 1 + D) counts and sums equal a row, in this share of its filled cells."""
    given = (~np.isnan(row) & ((row != 0) | (sums != 0)))[:, 1:]
    equal = (given & np.isclose(sums, row, rtol=1e-3, atol=0)[:, 1:]).sum(axis=1)
    needed = given.sum(axis=1) * np.where(sums[:, 0] > 1, share, 1)
    return np.flatnonzero(equal >= np.maximum(needed, 1)).tolist()
