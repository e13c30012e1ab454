"""Bezdek's memberships: u_i ∝ d_i^(−1/(m−1)), summing to 1. The weight is u^m, the cost Σ u^m d.

At m = 1 a row belongs to the first of its nearest centres, which is k-means.
"""

from softmeans.models.base import Rule


class Fuzzy(Rule):
    kernel = "fuzzy"
    takes_m_of_1 = takes_noise = gradient_step = True
