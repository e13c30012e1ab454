"""C-means whose memberships are softened by something other than the exponent m."""

from dataclasses import dataclass

from softmeans.estimators.base import Clusterer
from softmeans.estimators.docstrings import documented
from softmeans.params import Params


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class SoftKMeans(Clusterer):
    """Soft k-means: the memberships are softmax(−d / temperature), and centres are their means.

    It minimises J = Σ w (u d + temperature u ln(C u)). Memberships depend on differences of
    squared distances, not on ratios, so a far row still belongs firmly to the nearest centre.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    temperature_ : float
        The temperature that was used.

    Examples
    --------
    >>> from softmeans import SoftKMeans
    >>> model = SoftKMeans(2).fit([[0], [2], [10], [12]])
    >>> model.temperature_
    2.0
    >>> model.predict_proba([[5.9], [100]]).round(2).tolist()
    [[0.73, 0.27], [0.0, 1.0]]
    """

    _algorithm = "soft"

    temperature: float | str = Params.temperature
    metric: str = Params.metric

    @property
    def temperature_(self) -> float:
        """The temperature that was used, in the units of a squared distance."""
        state = self._fitted().state
        return state.rule.softness_in_units(state)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class PolynomialCMeans(Clusterer):
    """Fuzzy c-means in which far clusters get exactly 0 (Klawonn and Höppner 2003).

    It minimises J = Σ w g(u) d, with g(u) = ((1 − beta) u² + 2 beta u) / (1 + beta) in place of
    u^m. Only rows near a border are shared, so clusters do not draw each other's centres.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    beta_ : float
        The beta that was used.

    Examples
    --------
    >>> from softmeans import PolynomialCMeans
    >>> model = PolynomialCMeans(2).fit([[0], [2], [10], [12]])
    >>> model.predict_proba([[5], [5.5]]).round(2).tolist()
    [[1.0, 0.0], [0.8, 0.2]]
    """

    _algorithm = "polynomial"

    beta: float | str = Params.beta
    metric: str = Params.metric

    @property
    def beta_(self) -> float:
        """The beta that was used."""
        return self._fitted().state.softness
