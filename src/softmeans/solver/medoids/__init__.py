"""Fuzzy c-medoids (Krishnapuram, Joshi, Nasraoui and Yi 2001): each centre is one of the rows.

J = Σ w u^m r, where r is a dissimilarity and u is the fuzzy rule's membership for d = r.
"""

from softmeans.solver.medoids.fit import MedoidFit, fit_medoids

__all__ = ["MedoidFit", "fit_medoids"]
