"""Typicalities that keep centres apart: t_i = 1 / (1 + d_i / η_i).

With the fuzzy memberships u, the weight is u^m t² and the cost Σ u^m t d. Clusters compete for
rows through u, so they do not merge; but those weights are not the gradient of that cost.
"""

from softmeans.models.possibilistic import Possibilistic


class Damped(Possibilistic):
    kernel = "damped"
    gradient_step = False
    collapse_advice = None
