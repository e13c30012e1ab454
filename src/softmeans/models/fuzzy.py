"""Bezdek's memberships: u_i ∝ d_i^(−1/(m−1)), summing to 1. The weight is u^m, the cost Σ u^m d.

At m = 1 a row belongs to the first of its nearest centres, which is k-means.
"""

import numpy as np

from softmeans.models.base import Rule
from softmeans.values import Floats


class Fuzzy(Rule):
    kernel = "fuzzy"
    takes_m_of_1 = takes_noise = gradient_step = True


def memberships(d: Floats, m: float) -> Floats:
    """Return the rule's (n, C) memberships, for distances that no kernel measures."""
    if m == 1:
        return 1.0 * (d.argmin(axis=1)[:, None] == np.arange(d.shape[1]))
    # Ratios lie in [0, 1] and one is 1, so no m can overflow the power or zero the sum.
    ratios = np.divide(d.min(axis=1, keepdims=True), d, out=np.ones_like(d), where=d > 0)
    shares = ratios ** (1 / (m - 1))
    return shares / shares.sum(axis=1, keepdims=True)
