"""Krishnapuram and Keller's (1993) typicalities: t_i = 1 / (1 + (d_i / η_i)^(1/(m−1))).

The weight is t^m and the cost Σ t^(m−1) d. A cluster's scale η is its mean d under a fuzzy fit.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from softmeans.models.base import Rule, with_rule
from softmeans.values import Floats, State

LEAST_SCALE = 1e-12  # squared, in the frame: for a cluster whose rows all coincide


class Possibilistic(Rule):
    kernel = "possibilistic"
    arrays: ClassVar[Mapping[str, int]] = {"etas": 0}
    starts_from = "fuzzy"
    gradient_step = True
    collapse_advice: ClassVar[str | None] = (
        "The classic possibilistic form does this to clusters that touch; use classic=False."
    )

    def start(self, fitted: State, mean_costs: Floats) -> State:
        state = with_rule(fitted, self, etas=np.maximum(mean_costs, LEAST_SCALE))
        return replace(state, m=max(state.m, self.m_candidates[-1]))

    def accepts(self, state: State) -> bool:
        return bool((state.arrays["etas"] > 0).all())
