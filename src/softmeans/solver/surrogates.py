"""Iterate on a cheap stand-in for the sweep, and correct it by exact sweeps.

After an exact sweep S at the centres v₀, the loop runs on S̃(v) + [S(v₀) − S̃(v₀)], where S̃ sweeps a
sample, or shortlists, or both. The bracket is the defect. As the corrected sums are exact at v₀,
centres that they leave in place are a fixed point on all rows.
"""

import numpy as np

from softmeans.engine import Engine
from softmeans.solver import passes, shortlists
from softmeans.solver.shortlists import Listed
from softmeans.values import State, Stats


class Surrogate:
    """Stands in for the rows of `whole`: with those of `part`, with shortlists, or with both."""

    def __init__(self, whole: Engine, part: Engine, listed: bool) -> None:
        self._whole, self._part = whole, part
        self._listed = Listed(part) if listed else None
        self._anchor: tuple[State, Stats]
        self._cheap_at_anchor: Stats | None = None

    @classmethod
    def of(cls, whole: Engine, part: Engine, state: State) -> "Surrogate | None":
        """Return a stand-in for this model's sweeps, or None if none is both right and cheap."""
        geometry = state.geometry
        if geometry.arrays or not (geometry.gradient_step and state.rule.gradient_step):
            return None
        listed = shortlists.save_time(*state.centers.shape) and shortlists.available(part, state)
        return cls(whole, part, listed) if listed or part is not whole else None

    @property
    def is_listed(self) -> bool:
        return self._listed is not None

    def exact(self, state: State) -> Stats:
        """Sweep all rows, and make this model the v₀ of `corrected`."""
        may_label = self.is_listed and self._part is self._whole
        sweep = passes.labelling_sweep if may_label else passes.sweep
        stats, self._cheap_at_anchor = sweep(self._whole, state), None
        self._anchor = state, stats
        self._defect: _Defect | None = None
        return stats

    def corrected(self, state: State) -> Stats:
        """Return the stand-in's sums, plus the defect."""
        anchor, exact = self._anchor
        if self._cheap_at_anchor is None:  # not before now, as the last exact sweep needs none
            renew = self._cheap if self._listed is None else self._listed.renew
            self._cheap_at_anchor = renew(anchor)
            self._defect = _Defect(anchor, exact, self._cheap_at_anchor)
        cheap = self._cheap(state)
        return cheap if self._defect is None else self._defect.added_to(cheap, state)

    def _cheap(self, state: State) -> Stats:
        return (
            passes.sweep(self._part, state) if self._listed is None else self._listed.sweep(state)
        )


class _Defect:
    """What a cheap sweep lacks at v₀. It acts as rows whose weights never change."""

    def __init__(self, anchor: State, exact: Stats, cheap: Stats) -> None:
        self._centers = anchor.centers
        self._sums, self._mass = exact.sums - cheap.sums, exact.mass - cheap.mass
        self._objective = exact.objective - cheap.objective
        self._gradient = 2 * (self._mass * anchor.centers - self._sums)

    def added_to(self, cheap: Stats, state: State) -> Stats:
        move = state.centers - self._centers
        change = float(np.einsum("ij,ij->", move, self._mass * move + self._gradient))
        # A cluster whose mass is used up counts as empty, which ends the run on these sums.
        mass = np.maximum(cheap.mass + self._mass, 0)
        return Stats(cheap.sums + self._sums, mass, cheap.objective + self._objective + change)
