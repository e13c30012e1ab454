"""The scikit-learn estimators. Each adds its own parameters to those of `Clusterer`."""

from dataclasses import dataclass

from softmeans.estimators.base import Clusterer
from softmeans.estimators.docstrings import documented
from softmeans.estimators.fuzzifiers import PolynomialCMeans as PolynomialCMeans
from softmeans.estimators.fuzzifiers import SoftKMeans as SoftKMeans
from softmeans.estimators.gath_geva import GathGeva as GathGeva
from softmeans.estimators.kmeans import KMeans as KMeans
from softmeans.estimators.medoids import FuzzyCMedoids as FuzzyCMedoids
from softmeans.params import Params
from softmeans.values import Floats, Result


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class FuzzyCMeans(Clusterer):
    """Fuzzy c-means (Bezdek 1981): every row belongs to every cluster by degrees that sum to 1.

    For N rows of D columns it minimises J = Σ w u^m d, over rows and clusters, where w is a row's
    weight, u its membership and d its squared distance to the centre.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from softmeans import FuzzyCMeans
    >>> model = FuzzyCMeans(2).fit([[0], [1], [9], [10]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    >>> model.predict_proba([[2], [5]]).round(2).tolist()
    [[0.96, 0.04], [0.5, 0.5]]
    """

    _algorithm = "fcm"

    m: float | str = Params.m
    metric: str = Params.metric
    noise_distance: float | str | None = Params.noise_distance


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class PossibilisticCMeans(Clusterer):
    """Clusters whose memberships are typicalities: each falls with distance, whatever the others.

    It starts from a `FuzzyCMeans` fit, which also gives each cluster's scale. By default a row's
    weight in a centre is its fuzzy u^m times its squared typicality, which keeps centres apart.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from softmeans import PossibilisticCMeans
    >>> model = PossibilisticCMeans(2).fit([[0], [1], [2], [8], [9], [10]])
    >>> model.predict_proba([[1], [100]]).round(1).tolist()  # the second is typical of neither
    [[1.0, 0.0], [0.0, 0.0]]
    """

    _algorithm = "pcm"

    m: float | str = Params.m
    metric: str = Params.metric
    classic: bool = Params.classic


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GustafsonKessel(Clusterer):
    """Fuzzy clusters of equal volume, each with its own shape (Gustafson and Kessel 1979).

    Each cluster measures distances by its own covariance. It takes no missing values.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    covariances_ : ndarray of shape (C, D, D)
        Each cluster's fuzzy covariance, in the input's units.

    Examples
    --------
    >>> from softmeans import GustafsonKessel
    >>> lines = [[x, y + x % 2 / 10] for y in (0, 2) for x in range(20)]  # long, and side by side
    >>> model = GustafsonKessel(2).fit(lines)
    >>> sorted(model.cluster_centers_[:, 1].round().tolist())
    [0.0, 2.0]
    >>> model.covariances_.shape
    (2, 2, 2)
    """

    _algorithm = "gk"

    m: float | str = Params.m
    noise_distance: float | str | None = Params.noise_distance

    @property
    def covariances_(self) -> Floats | None:
        """The fuzzy covariance of each cluster, (C, D, D), in the input's units."""
        return self._fitted().covariances


def estimator_for(result: Result) -> Clusterer:
    """Return a fitted estimator of the result's kind."""
    for kind in Clusterer.__subclasses__():
        if kind._algorithm == result.params.algorithm:
            return kind._from_result(result)
    raise ValueError(f"No estimator fits {result.params.algorithm!r}. Import the one that does.")
