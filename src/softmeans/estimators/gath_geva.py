"""The estimator of clusters with their own covariances, volumes and priors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softmeans.estimators.base import Clusterer
from softmeans.estimators.docstrings import documented
from softmeans.models.gaussian import log_volumes, priors_of
from softmeans.solver.predict import objective_on
from softmeans.values import Floats


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GathGeva(Clusterer):
    """Fuzzy clusters that differ in shape, volume and size (Gath and Geva 1989).

    Memberships are the posteriors of a Gaussian mixture, and J is −2 × its log-likelihood.
    `transform` gives Mahalanobis distances. It takes no missing values.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    covariances_ : ndarray of shape (C, D, D)
        Each cluster's fuzzy covariance, in the input's units.
    volumes_ : ndarray of shape (C,)
        The square roots of their determinants. The sum is the paper's fuzzy hypervolume.
    priors_ : ndarray of shape (C,)
        Each cluster's share of the rows.

    Examples
    --------
    >>> from softmeans import GathGeva
    >>> narrow, wide = [[x / 10] for x in range(10)], [[x] for x in range(5, 35)]
    >>> model = GathGeva(2).fit(narrow + wide)
    >>> model.priors_.round(2).tolist()
    [0.25, 0.75]
    >>> model.predict([[1], [5]]).tolist()  # both are nearer to the first centre
    [0, 1]
    """

    _algorithm = "gg"

    @property
    def covariances_(self) -> Floats | None:
        """The fuzzy covariance of each cluster, (C, D, D), in the input's units."""
        return self._fitted().covariances

    @property
    def volumes_(self) -> Floats:
        """The square root of each covariance's determinant, (C,)."""
        return np.exp(log_volumes(self._fitted().state))

    @property
    def priors_(self) -> Floats:
        """Each cluster's share of the rows, (C,)."""
        return priors_of(self._fitted().state)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the log-likelihood, summed over the rows."""
        result = self._fitted()
        return -objective_on(result, self._engine(X, sample_weight, self._params(), sweeps=2)) / 2
