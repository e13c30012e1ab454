"""The scikit-learn estimators. Each spells out its parameters, as scikit-learn requires."""

from typing import Any

from softmeans.estimators.base import Clusterer
from softmeans.params import Params
from softmeans.values import Floats, Result


class FuzzyCMeans(Clusterer):
    """Fuzzy c-means (Bezdek 1981): every row belongs to every cluster by degrees that sum to 1.

    Parameters
    ----------
    n_clusters : int, or "auto" to compare 2 to 20 by the fuzzy silhouette
    m : number ≥ 1, or "auto": 2, or the largest value below it that keeps the clusters apart
    metric : "euclidean", "cosine" or "manhattan"
    noise_distance : None, a number or "auto"; rows farther from every centre get the label −1
    init : "k-means++", "random", "random-partition" or a (C, D) array, whose order is kept
    n_init : the number of starts; the run with the least objective is kept
    max_iter : the most iterations on all rows
    tol : the bound of the stopping rule; 0 runs exactly `max_iter` iterations
    stop : "centers" (the step, against the rows' distance to their centres) or "memberships"
    solver : "bezdek" for the textbook iteration, or "auto" for a faster way to its fixed point
    backend : "auto", "cpu" or "cuda"
    n_threads : None for every core; the result does not depend on it
    memory_limit : the most memory spent on caching a file or an iterable
    checkpoint : a path that the fit writes as it goes, and resumes from
    random_state : an integer, a NumPy generator, or None for a new seed each time
    verbose : whether to print progress on standard error

    Attributes
    ----------
    cluster_centers_ : (C, D)
    labels_ : (N,), for arrays and frames
    objective_ : J at `cluster_centers_`, over all rows
    history_ : J after each of the `n_iter_` iterations on all rows
    m_, n_clusters_, n_iter_, converged_, backend_
    """

    _algorithm = "fcm"

    def __init__(
        self,
        n_clusters: int | str = Params.n_clusters,
        *,
        m: float | str = Params.m,
        metric: str = Params.metric,
        noise_distance: float | str | None = Params.noise_distance,
        init: Any = Params.init,
        n_init: int = Params.n_init,
        max_iter: int = Params.max_iter,
        tol: float = Params.tol,
        stop: str = Params.stop,
        solver: str = Params.solver,
        backend: str = Params.backend,
        n_threads: int | None = Params.n_threads,
        memory_limit: int | str = Params.memory_limit,
        checkpoint: Any = Params.checkpoint,
        random_state: Any = Params.random_state,
        verbose: bool = Params.verbose,
    ) -> None:
        self._store(locals())


class KMeans(Clusterer):
    """Hard k-means: `FuzzyCMeans` at m = 1, with its other parameters and its attributes."""

    _algorithm = "kmeans"

    def __init__(
        self,
        n_clusters: int | str = Params.n_clusters,
        *,
        metric: str = Params.metric,
        noise_distance: float | str | None = Params.noise_distance,
        init: Any = Params.init,
        n_init: int = Params.n_init,
        max_iter: int = Params.max_iter,
        tol: float = Params.tol,
        stop: str = Params.stop,
        solver: str = Params.solver,
        backend: str = Params.backend,
        n_threads: int | None = Params.n_threads,
        memory_limit: int | str = Params.memory_limit,
        checkpoint: Any = Params.checkpoint,
        random_state: Any = Params.random_state,
        verbose: bool = Params.verbose,
    ) -> None:
        self._store(locals())


class PossibilisticCMeans(Clusterer):
    """Clusters whose memberships are typicalities: each falls with distance, whatever the others.

    It starts from a `FuzzyCMeans` fit, which also gives each cluster's scale. By default a row
    pulls a centre by its fuzzy u^m times its squared typicality, which keeps the centres apart.
    `classic=True` is the form of Krishnapuram and Keller (1993), whose centres tend to coincide.
    """

    _algorithm = "pcm"

    def __init__(
        self,
        n_clusters: int | str = Params.n_clusters,
        *,
        m: float | str = Params.m,
        metric: str = Params.metric,
        classic: bool = Params.classic,
        init: Any = Params.init,
        n_init: int = Params.n_init,
        max_iter: int = Params.max_iter,
        tol: float = Params.tol,
        stop: str = Params.stop,
        solver: str = Params.solver,
        backend: str = Params.backend,
        n_threads: int | None = Params.n_threads,
        memory_limit: int | str = Params.memory_limit,
        checkpoint: Any = Params.checkpoint,
        random_state: Any = Params.random_state,
        verbose: bool = Params.verbose,
    ) -> None:
        self._store(locals())


class GustafsonKessel(Clusterer):
    """Fuzzy clusters of equal volume, each with its own shape (Gustafson and Kessel 1979).

    The parameters and attributes are those of `FuzzyCMeans`, with `covariances_`.
    """

    _algorithm = "gk"

    def __init__(
        self,
        n_clusters: int | str = Params.n_clusters,
        *,
        m: float | str = Params.m,
        noise_distance: float | str | None = Params.noise_distance,
        init: Any = Params.init,
        n_init: int = Params.n_init,
        max_iter: int = Params.max_iter,
        tol: float = Params.tol,
        stop: str = Params.stop,
        solver: str = Params.solver,
        backend: str = Params.backend,
        n_threads: int | None = Params.n_threads,
        memory_limit: int | str = Params.memory_limit,
        checkpoint: Any = Params.checkpoint,
        random_state: Any = Params.random_state,
        verbose: bool = Params.verbose,
    ) -> None:
        self._store(locals())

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
