"""The entropy fuzzifier: u = softmax(−d / T), where T is the temperature. The weight is u.

The cost is Σ u d + T Σ u ln(C u), which is −T ln(mean of exp(−d / T)). Counting the entropy from
that of equal memberships keeps it between the least d and the mean d.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from softmeans.models.base import HardFit, Rule
from softmeans.values import Floats, Frame, State

if TYPE_CHECKING:
    from softmeans.params import Params

TEMPERATURES = (1e-30, 1e30)  # in the frame; float32 holds these and their reciprocals


class Entropy(Rule):
    kernel = "entropy"
    parameter: ClassVar[str | None] = "temperature"
    gradient_step = adds_penalty = True
    collapse_advice = "Lower the temperature, or ask for fewer clusters."

    def softnesses(
        self, frame: Frame, params: "Params", hard: Callable[[], HardFit]
    ) -> Sequence[float]:
        if isinstance(params.temperature, str):
            temperature = _temperature_of(hard())
        else:
            temperature = params.temperature / frame.unit / frame.unit
        return [float(np.clip(temperature, *TEMPERATURES))]

    def weights(self, memberships: Floats, state: State) -> Floats:
        return memberships

    def softness_in_units(self, state: State) -> float:
        return state.softness * state.frame.unit * state.frame.unit

    def accepts(self, state: State) -> bool:
        return TEMPERATURES[0] <= state.softness <= TEMPERATURES[1]


def _temperature_of(hard: HardFit) -> float:
    """Return twice the variance of a column within clusters, or less if two would merge at that.

    Memberships are then the posteriors of round Gaussians that are as wide as the clusters. Two
    clusters merge above twice their joint variance along the line between them (Rose 1998), so
    the limit counts the part that lies between their centres only once.
    """
    variances = hard.mean_costs / hard.state.centers.shape[1]
    shares, other = hard.masses / hard.masses.sum(), hard.neighbors
    own = shares / (shares + shares[other])
    within = own * variances + (1 - own) * variances[other]
    limits = 2 * within + own * (1 - own) * hard.separations
    return float(min(2 * shares @ variances, limits.min()))
