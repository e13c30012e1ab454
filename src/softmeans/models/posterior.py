"""Gath and Geva's (1989) memberships, inversely proportional to their exponential distance.

That makes them the posteriors of a Gaussian mixture, and the entropy rule at T = 2 over a
geometry whose offsets hold the volumes and priors. The weight is u.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from softmeans.models.base import HardFit
from softmeans.models.entropy import Entropy
from softmeans.values import Frame, State

if TYPE_CHECKING:
    from softmeans.params import Params

TEMPERATURE = 2.0  # a Gaussian's density falls as exp(−d / 2)


class Posterior(Entropy):
    parameter = None
    centers_may_coincide = True  # a narrow cluster inside a wide one, or two that cross

    def softnesses(
        self, frame: Frame, params: "Params", hard: Callable[[], HardFit]
    ) -> Sequence[float]:
        return [TEMPERATURE]

    def accepts(self, state: State) -> bool:
        return state.softness == TEMPERATURE
