"""Klawonn and Höppner's (2003) fuzzifier: the weight is g(u) = ((1 − β) u² + 2 β u) / (1 + β).

The cost is Σ g(u) d. With r = d_min / d, the memberships that minimise it are in proportion to
max(r − θ, 0), where θ = β Σr / (1 + (k − 1) β) over the k clusters with r > θ. Kernels find θ
without sorting: from θ = β it only rises as clusters drop out, and settles in a few rounds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from softmeans.models.base import HardFit, Rule
from softmeans.values import Floats, State

if TYPE_CHECKING:
    from softmeans.params import Params

USUAL_BETA = 0.5
MOST_BETA = 0.99  # closer to 1, float32 cannot tell θ from the nearest cluster's r


class Polynomial(Rule):
    kernel = "polynomial"
    parameter = "beta"
    gradient_step = True
    collapse_advice = 'Use beta="auto" or a larger beta, or ask for fewer clusters.'

    def soften(self, state: State, params: "Params", hard: Callable[[], HardFit]) -> State:
        beta = _beta_of(hard()) if isinstance(params.beta, str) else params.beta
        return replace(state, softness=float(beta))

    def weights(self, memberships: Floats, state: State) -> Floats:
        beta = state.softness
        return memberships * ((1 - beta) * memberships + 2 * beta) / (1 + beta)

    def accepts(self, state: State) -> bool:
        return 0 <= state.softness <= MOST_BETA


def _beta_of(hard: HardFit) -> float:
    """Return the least β, from the usual one up, at which typical rows have only one cluster.

    In many dimensions a row's d to the next centre is about its own plus that between the centres.
    """
    ratios = hard.mean_costs / (hard.mean_costs + hard.separations)
    return min(max(float(ratios.max()), USUAL_BETA), MOST_BETA)
