"""Keep the few rows with the lowest scores, as pieces of the rows go by."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from softmeans.top import compiled

NOBODY = -1


class Lowest:
    """In each group, the numbers of the rows with the lowest scores below a limit, lowest first."""

    def __init__(self, n_groups: int, size: int, limit: float) -> None:
        self.scores = np.full((n_groups, size), limit)
        self.numbers = np.full((n_groups, size), NOBODY)

    def offer(self, offset: int, groups: NDArray[Any], scores: NDArray[Any]) -> None:
        """Take in consecutive rows. Those of a negative group are passed over."""
        compiled(_insert_lowest)(offset, groups, scores, self.scores, self.numbers)

    def merge(self, later: Self) -> None:
        scores = np.concatenate([self.scores, later.scores], axis=1)
        kept = np.arange(len(scores))[:, None], scores.argsort(kind="stable")[:, : self.size]
        self.scores = scores[kept]
        self.numbers = np.concatenate([self.numbers, later.numbers], axis=1)[kept]

    @property
    def size(self) -> int:
        return self.scores.shape[1]


def _insert_lowest(offset: int, groups: Any, scores: Any, kept: Any, numbers: Any) -> None:
    last = kept.shape[1] - 1
    for i in range(len(scores)):
        group = groups[i]
        if group >= 0 and scores[i] < kept[group, last]:
            at = last
            while at > 0 and kept[group, at - 1] > scores[i]:
                kept[group, at], numbers[group, at] = kept[group, at - 1], numbers[group, at - 1]
                at -= 1
            kept[group, at], numbers[group, at] = scores[i], offset + i
