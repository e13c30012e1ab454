"""The estimator whose centres are rows, under any dissimilarity."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
    clone,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from softmeans.backends import from_device
from softmeans.data import in_memory
from softmeans.data.dissimilarities import Given, Measured, Metric, dense_rows, fixed_options
from softmeans.io.medoid_file import COMMON_PARAMETERS, Medoids
from softmeans.models.fuzzy import memberships
from softmeans.params import Params, checked_choice
from softmeans.solver.medoids import fit_medoids
from softmeans.values import Array, Floats


@dataclass(eq=False, repr=False)
class FuzzyCMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fuzzy clusters around medoids (Krishnapuram, Joshi, Nasraoui and Yi 2001).

    It minimises J = Σ w u^m r, where r is a row's dissimilarity to a medoid, as the metric gives
    it and not squared. At m = 1 that is k-medoids. It runs on the CPU, on rows in memory.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, C.
    m : float or "auto", default="auto"
        The fuzzifier: 1 is hard, and more is softer. "auto" is 2, or the largest value below
        it that keeps the clusters apart.
    metric : str or callable, default="euclidean"
        Any that SciPy's `cdist` takes, or "precomputed". X is then (N, N) in `fit`, and elsewhere
        holds new rows' dissimilarities to those N.
    metric_params : dict or None, default=None
        Keywords for the metric, such as {"p": 3} for "minkowski".
    n_init : int, default=1
        The number of starts. The run with the least objective is kept.
    max_iter : int, default=300
        The most iterations on all rows.
    random_state : int, NumPy generator or None, default=0
        Seeds the samples and the first medoids. None gives a new seed each time.
    output : {"distances", "memberships"}, default="distances"
        What `transform` returns.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (C,)
        The medoids' row numbers, in rising order.
    cluster_centers_ : ndarray of shape (C, D)
        The medoids' rows. Not set with "precomputed".
    labels_ : ndarray of shape (N,)
        Each row's cluster.
    objective_, history_, n_iter_, converged_, m_, n_features_in_, feature_names_in_
        As in `FuzzyCMeans`.

    Examples
    --------
    >>> from softmeans import FuzzyCMedoids
    >>> model = FuzzyCMedoids(2, metric="cityblock").fit([[0], [1], [2], [8], [9], [10]])
    >>> model.medoid_indices_.tolist()
    [1, 4]
    >>> model.predict_proba([[3]]).tolist()
    [[0.75, 0.25]]
    """

    n_clusters: int = 8
    m: float | str = Params.m
    metric: Metric = Params.metric
    _: KW_ONLY
    metric_params: Mapping[str, Any] | None = None
    n_init: int | str = Params.n_init
    max_iter: int = Params.max_iter
    random_state: Any = Params.random_state
    output: str = Params.output

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X: an array, a frame, a memmap or a sparse matrix."""
        params, checker = self._params(), clone(self)  # so a failed fit leaves the model whole
        rows = checker._checked(X, reset=True)
        weights = _check_sample_weight(sample_weight, rows, dtype=np.float64)
        if weights.min() < 0 or not weights.any():
            raise ValueError("sample_weight must be 0 or more, and not all zero.")
        options = fixed_options(rows, self.metric, self.metric_params or {})
        given = self.metric == "precomputed"
        among = Given.checked(rows, True) if given else Measured(rows, rows, self.metric, options)
        fit = fit_medoids(among, weights, params)
        if not fit.converged:
            message = f"The fit did not converge in max_iter={self.max_iter} iterations. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        names = getattr(checker, "feature_names_in_", None)
        self._adopt(
            Medoids(
                self.get_params(), fit.medoids, None if given else dense_rows(rows, fit.medoids),
                options, fit.m, fit.history, fit.converged, rows.shape[1],
                None if names is None else tuple(names),
            )
        )  # fmt: skip
        self.labels_ = self._each(rows, _labels)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's cluster, (N,): that of its nearest medoid."""
        return self._each(self._checked(X), _labels)

    def predict_proba(self, X: Any) -> Floats:
        """Return the memberships, (N, C)."""
        return self._each(self._checked(X), lambda r: memberships(r, self.m_))

    def top_memberships(self, X: Any, k: int) -> Any:
        """Return each row's k largest memberships, not rescaled, as a SciPy CSR array (N, C)."""
        from softmeans.top import as_sparse, checked_k, largest

        k, tiles = checked_k(k), self._tiles(self._checked(X))
        parts = [largest(memberships(tile, self.m_), k) for tile in tiles]
        return as_sparse(parts, self.n_clusters_)

    def transform(self, X: Any) -> Floats:
        """Return the dissimilarities to the medoids, (N, C); or see `output`."""
        if checked_choice("output", self.output) == "memberships":
            return self.predict_proba(X)
        return self._each(self._checked(X), lambda r: r)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the sum of dissimilarities to the nearest medoids."""
        nearest = self._each(self._checked(X), lambda r: r.min(axis=1))
        return -float(_check_sample_weight(sample_weight, nearest) @ nearest)

    def _params(self) -> Params:
        if isinstance(self.n_clusters, str):
            raise ValueError(f"FuzzyCMedoids needs a number of clusters; got {self.n_clusters!r}.")
        return Params(**{name: getattr(self, name) for name in COMMON_PARAMETERS})

    def _checked(self, X: Any, reset: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        if not in_memory(X):
            raise ValueError(
                "FuzzyCMedoids needs its rows in memory. Load them, or map a .npy file with "
                'numpy.load(path, mmap_mode="r").'
            )
        sparse = self.metric != "precomputed" and "csr"
        finite = not callable(self.metric)  # a function may take NaN, as padding or as a gap
        return validate_data(
            self, from_device(X), reset=reset, accept_sparse=sparse, ensure_all_finite=finite
        )

    def _each(self, rows: Array, of_tile: Callable[[Floats], Array]) -> Array:
        """Return a function of the rows' dissimilarities to the medoids, tile by tile."""
        return np.concatenate([of_tile(tile) for tile in self._tiles(rows)])

    def _tiles(self, rows: Array) -> Iterator[Floats]:
        model, every = self.result_, np.arange(rows.shape[0])
        if model.points is None:
            tiles = Given.checked(rows, False).tiles(every, model.indices)
        else:
            among = Measured(rows, model.points, model.params["metric"], model.options)
            tiles = among.tiles(every, np.arange(len(model.points)))
        return (tile for _, tile in tiles)

    def _adopt(self, model: Medoids) -> Self:
        for stale in ("cluster_centers_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        self.result_ = model
        self.medoid_indices_, self.m_, self.converged_ = model.indices, model.m, model.converged
        self.history_, self.objective_ = np.array(model.history), model.history[-1]
        self.n_iter_, self.n_features_in_ = len(model.history), model.n_features
        self.n_clusters_ = self._n_features_out = len(model.indices)
        if model.points is not None:
            self.cluster_centers_ = model.points
        if model.columns is not None:
            self.feature_names_in_ = np.array(model.columns, object)
        return self

    def _medoids(self) -> Medoids:
        check_is_fitted(self)
        return replace(self.result_, params=self.result_.params | {"output": self.output})

    def _fitted(self) -> NoReturn:
        """Refuse the functions that ask a `Clusterer` for its centres and its kernels."""
        raise TypeError(
            "This needs a model whose centres are means, which FuzzyCMedoids is not. "
            "Work from its predict_proba and transform instead."
        )

    _predictor = _fitted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = given
        tags.input_tags.sparse, tags.input_tags.allow_nan = not given, callable(self.metric)
        return tags


def _labels(dissimilarities: Floats) -> Array:
    return dissimilarities.argmin(axis=1).astype(np.int32)
