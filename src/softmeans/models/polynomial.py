"""Klawonn and Höppner's (2003) fuzzifier: the weight is g(u) = ((1 − β) u² + 2 β u) / (1 + β).

The cost is Σ g(u) d. With r = d_min / d, the memberships that minimise it are in proportion to
max(r − θ, 0), where θ = β Σr / (1 + (k − 1) β) over the k clusters with r > θ. Kernels find θ
without sorting: from θ = β it only rises as clusters drop out, and settles in a few rounds.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from softmeans.models.base import HardFit, Rule
from softmeans.values import Floats, Frame, State

if TYPE_CHECKING:
    from softmeans.params import Params

MOST_BETA = 0.99  # closer to 1, float32 cannot tell θ from the nearest cluster's r
BETAS = (0.5, 0.7, 0.8, 0.9, 0.95, MOST_BETA)  # what "auto" tries; the first is the paper's


class Polynomial(Rule):
    kernel = "polynomial"
    parameter = "beta"
    usual_softness = BETAS[0]
    gradient_step = True
    collapse_advice = 'Use beta="auto" or a larger beta, or ask for fewer clusters.'

    def softnesses(
        self, frame: Frame, params: "Params", hard: Callable[[], HardFit]
    ) -> Sequence[float]:
        if not isinstance(params.beta, str):
            return [float(params.beta)]
        safe = _safe_beta(hard())
        return BETAS[: 1 + sum(beta < safe for beta in BETAS)]

    def weights(self, memberships: Floats, state: State) -> Floats:
        beta = state.softness
        return memberships * ((1 - beta) * memberships + 2 * beta) / (1 + beta)

    def accepts(self, state: State) -> bool:
        return 0 <= state.softness <= MOST_BETA


def _safe_beta(hard: HardFit) -> float:
    """Return the least β at which typical rows have only one cluster, so that none can merge.

    In many dimensions a row's d to the next centre is about its own plus that between the centres.
    """
    return float((hard.mean_costs / (hard.mean_costs + hard.separations + 1e-300)).max())
