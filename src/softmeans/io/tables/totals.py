"""Find the rows of a table that add up rows above them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softmeans.io.tables.arrays import to_numpy
from softmeans.io.tables.base import quoted
from softmeans.io.tables.cells import TOTAL
from softmeans.io.tables.parsing import standard
from softmeans.values import Floats

_LABEL = rf"(?i)(^|\s)({TOTAL})(:|\s|$)"
_DOUBT = (
    "Rows such as {} do not add up, so they were read as data. If they are totals, delete them."
)
_MOST_GROUPS = 200  # that one total may span, unless it spans the table


class Totals:
    """Follows one reading of a table. A label is no proof, as "Total Recall" shows; the sum is."""

    def __init__(self, width: int, numeric: list[int], mark: str) -> None:
        self._labels = [i for i in range(min(width, 3)) if i == 0 or i not in numeric]
        self._summed, self._mark = numeric[-20:], mark
        # The count and sums of the rows since the table's start, and since each labelled row.
        self._open = np.zeros((1, 1 + len(self._summed)))
        self._started = self._found = False
        self.doubts: list[str] = []

    def find(self, cells: list[pa.Array], is_last: bool) -> list[int]:
        """Return the rows of totals in the next batch. A table's last row needs no label."""
        if self._started and not self._found:
            return []  # a table with none in its first batch is not searched further
        whole_table, self._started = is_last and not self._started, True
        labels = {
            row: cells[i][row].as_py()
            for i in self._labels
            for row in pc.indices_nonzero(pc.match_substring_regex(cells[i], _LABEL)).to_pylist()
        }
        tail = abs(self._values(cells, -20)[:, 1:])
        many = len(tail) > 5 and tail.size >= 20  # fewer numbers may add up by chance
        last = {len(cells[0]) - 1} if whole_table and many and not (tail > tail[-1]).any() else ()
        if not (labels or last or self._found):
            return []
        values, start, rows = np.nan_to_num(self._values(cells)), 0, []
        for at in sorted({*labels, *last}):
            self._open += values[start:at].sum(axis=0)
            if self._adds_up(values[at], at in labels):
                self._found = True
                rows.append(at)
            else:
                self._open += values[at]
                self.doubts += [_DOUBT.format(quoted(labels[at]))] if at in labels else []
            if len(self.doubts) > _MOST_GROUPS and not self._found:
                break
            recent, start = self._open[1:][-_MOST_GROUPS:], at + 1
            self._open = np.vstack([self._open[0], recent, np.zeros_like(values[at])])
        self._open += values[start:].sum(axis=0)
        return rows

    def _adds_up(self, row: Floats, labelled: bool) -> bool:
        sums, given = self._open if labelled else self._open[:1], np.flatnonzero(row)[1:]
        equal = np.isclose(sums[:, given], row[given], rtol=1e-3, atol=0).sum(axis=1)
        # Means and shares do not add up, so half of the columns will do for a labelled group.
        needed = len(given) * np.where(labelled & (sums[:, 0] > 1), 0.5, 1)
        return bool((equal >= np.maximum(needed, 1)).any())

    def _values(self, cells: list[pa.Array], start: int = 0) -> Floats:
        numbers = [standard(cells[i][start:], self._mark).cast(pa.float64()) for i in self._summed]
        return np.column_stack([np.ones(len(numbers[0])), *map(to_numpy, numbers)])
