"""What the estimators share: scikit-learn's conventions around the solver."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
    clone,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils._set_output import _get_output_config

from softmeans import models
from softmeans.backends import from_device, on_device
from softmeans.backends.csr import SPARSE_METRICS
from softmeans.data import in_memory, is_dask
from softmeans.encoding import in_raw_units, number_columns
from softmeans.engine import Engine, open_engine
from softmeans.estimators.tables import checked_table
from softmeans.params import Params, checked_choice
from softmeans.raw import encoded
from softmeans.solver import fit, partial_fit, predict_all, score
from softmeans.solver.given import from_centers
from softmeans.values import Array, Floats, Output, Result

# `KMeans` has an `algorithm` too, but in scikit-learn's sense.
_PARAMETERS = {field.name for field in fields(Params)} - {"algorithm"}


@dataclass(eq=False, repr=False)
class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """The common parameters and all methods. A dataclass has the signature scikit-learn reads."""

    _algorithm: ClassVar[str]  # its key in `models.ALGORITHMS`

    n_clusters: int | str = Params.n_clusters
    _: KW_ONLY
    init: Any = Params.init
    fixed_centers: Any = Params.fixed_centers
    n_init: int | str = Params.n_init
    max_iter: int = Params.max_iter
    tol: float | str = Params.tol
    stop: str = Params.stop
    solver: str = Params.solver
    backend: str = Params.backend
    n_threads: int | None = Params.n_threads
    memory_limit: int | str = Params.memory_limit
    checkpoint: Any = Params.checkpoint
    half_life: float | None = Params.half_life
    random_state: Any = Params.random_state
    verbose: bool = Params.verbose
    output: str = Params.output

    @classmethod
    def from_centers(cls, centers: Any, **params: Any) -> Self:
        """Return a model that predicts by these centres, with no fit.

        Parameters
        ----------
        centers : array or frame of shape (C, D)
            In the input's units. They keep their order, and a frame's columns name the features.
        **params
            The estimator's other parameters. "auto" is 2 for m and 0.5 for beta; temperature
            and noise_distance need numbers.

        Returns
        -------
        estimator
        """
        checker = cls()
        points = np.array(checked_table(checker, centers, reset=True), np.float64)
        if not np.isfinite(points).all():
            raise ValueError("The centres must be finite; they hold NaN or infinity.")
        if params.setdefault("n_clusters", len(points)) != len(points):
            raise ValueError(f"There are {len(points)} centres; leave out n_clusters.")
        names = getattr(checker, "feature_names_in_", None)
        estimator = cls(**params)
        columns = None if names is None else tuple(names.tolist())
        estimator._adopt(from_centers(points, estimator._params(), columns))
        return estimator

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, init_memberships: Any = None
    ) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : data of shape (N, D)
            An array or frame, a sparse matrix, a GPU array, a memmap, an HDF5 or Zarr array, the
            path of a file, a re-iterable of batches, or a Dask collection. NaN means missing.
        y : ignored
        sample_weight : array of shape (N,), default=None
            How many rows each row counts as; 0 or more.
        init_memberships : array of shape (N, C), default=None
            A partition to start from, in the place of `init`.

        Returns
        -------
        self
        """
        params = self._params()
        engine = self._engine(X, sample_weight, params, reset=True)
        self._check_given_columns(engine)
        self._adopt(self._solve(engine, params, init_memberships))
        self._label(X, engine)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, in any order; `objective_` and `labels_` are its own."""
        params, fitted = self._params(), hasattr(self, "result_")
        engine = self._engine(X, sample_weight, params, reset=not fitted, sweeps=3)
        self._check_given_columns(engine)
        self._adopt(partial_fit(self.result_ if fitted else None, engine, params))
        self._label(X, engine)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **more: Any) -> Array:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight, **more)
        return self.labels_ if in_memory(X) else self.predict(X)

    def predict(self, X: Any) -> Array:
        """Return each row's cluster, (N,): that of its largest membership, or −1 for noise."""
        return self._predict(X, "labels")

    def predict_proba(self, X: Any) -> Array:
        """Return the memberships, (N, C)."""
        return self._predict(X, "memberships")

    def top_memberships(self, X: Any, k: int) -> Any:
        """Return each row's k largest memberships, not rescaled, as a SciPy CSR array (N, C)."""
        from softmeans.top import top_memberships

        result = self._predictor()
        return top_memberships(result, self._engine(X, None, result.params, sweeps=1), k)

    def transform(self, X: Any) -> Array:
        """Return the distances to the centres, (N, C), not squared; or see `output`."""
        found = self._predict(X, checked_choice("output", self.output))
        # set_output makes a frame of the result, and frames are on the host.
        framed = on_device(X) and _get_output_config("transform", self)["dense"] != "default"
        return from_device(found) if framed else found

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the sum of squared distances to the nearest centres."""
        return score(self._fitted(), self._engine(X, sample_weight, self._params(), sweeps=2))

    @property
    def cluster_centers_(self) -> Floats:
        """The centres, (C, D), in the input's units. To move them, assign a whole array."""
        centers = in_raw_units(self._fitted(), self.result_.centers)
        centers.flags.writeable = False
        return centers

    @cluster_centers_.setter
    def cluster_centers_(self, centers: Any) -> None:
        self._adopt(with_centers(self._fitted(), from_device(centers)))

    @classmethod
    def _from_result(cls, result: Result) -> Self:
        names = _PARAMETERS.intersection(cls._get_param_names())
        estimator = cls(**{name: getattr(result.params, name) for name in names})
        estimator._adopt(result)
        return estimator

    def _params(self) -> Params:
        given = {name: value for name, value in vars(self).items() if name in _PARAMETERS}
        given |= {name: from_device(given[name]) for name in ("init", "fixed_centers")}
        return Params(algorithm=self._algorithm, **given)

    def _check_given_columns(self, engine: Engine) -> None:
        """Given centres are read by position, which a frame's names must not contradict."""
        for name in ("init", "fixed_centers"):
            given, columns = tuple(getattr(getattr(self, name), "columns", ())), engine.columns
            if columns and given != columns and set(given) == set(columns):
                raise ValueError(
                    f"{name} has the columns of X in another order. Put them in X's order."
                )

    def _solve(self, engine: Engine, params: Params, init_memberships: Any) -> Result:
        return fit(engine, params, init_memberships=init_memberships)

    def _fitted(self) -> Result:
        if not hasattr(self, "result_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self.result_

    def _engine(
        self, X: Any, weights: Any, params: Params, reset: bool = False, **sweeps: int
    ) -> Engine:
        if not reset and self.result_.encoding is not None:
            return open_engine(encoded(self.result_, X), weights, params, None, **sweeps)
        if on_device(X) or not in_memory(X):
            columns = None if reset else self.result_.columns
            return open_engine(X, weights, params, columns, **sweeps)
        checker = clone(self) if reset and hasattr(X, "columns") else self
        engine = open_engine(checked_table(checker, X, reset), weights, params, None, **sweeps)
        # A fit records the columns only once it succeeds, so a failed one leaves the model whole.
        if (checker is not self or not reset) and hasattr(checker, "feature_names_in_"):
            engine.columns = tuple(checker.feature_names_in_.tolist())
        return engine

    def _adopt(self, result: Result) -> None:
        self.result_: Result = result
        self.n_clusters_, self.n_features_in_ = result.state.centers.shape
        self._n_features_out = self.n_clusters_
        self.objective_, self.backend_ = result.objective, result.backend
        if result.params.has_m:
            self.m_ = result.state.m
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.history_ = np.array(result.history)
        self.__dict__.pop("feature_names_in_", None)
        if result.columns is not None:
            self.feature_names_in_ = np.array(result.columns, object)
        if result.encoding is not None and result.encoding.categories:
            names = [*(number_columns(result)[0] or ()), *result.encoding.categories]
            self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)

    def _label(self, X: Any, engine: Engine) -> None:
        self.__dict__.pop("labels_", None)
        if in_memory(X):
            self.labels_ = predict_all(self.result_, engine, "labels", not on_device(X))

    def _predictor(self) -> Result:
        """Return the fitted model, with the parameters that need no new fit as they are now."""
        result, now = self._fitted(), (self.backend, self.n_threads, self.output)
        if (result.params.backend, result.params.n_threads, result.params.output) == now:
            return result
        params = replace(result.params, backend=now[0], n_threads=now[1], output=now[2])
        return replace(result, params=params)

    def _predict(self, X: Any, output: Output) -> Array:
        result = self._predictor()
        if is_dask(X):
            from softmeans.streaming import predict_lazily

            return predict_lazily(result, X, output)
        engine = self._engine(X, None, result.params, sweeps=1)
        return predict_all(result, engine, output, not on_device(X))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must load where there is no GPU."""
        return {name: from_device(value) for name, value in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        name = models.ALGORITHMS[self._algorithm].geometry or getattr(self, "metric", Params.metric)
        with suppress(ValueError):  # scikit-learn leaves it to `fit` to refuse a bad metric
            geometry = models.geometry_named(name)
            tags.input_tags.allow_nan = geometry.takes_missing
            tags.input_tags.sparse = geometry.kernel in SPARSE_METRICS
        return tags


def with_centers(result: Result, centers: Any) -> Result:
    """Return the model with a user's centres, which are in the input's units."""
    state = result.state
    if np.shape(centers) != state.centers.shape or not np.isfinite(centers).all():
        raise ValueError(f"cluster_centers_ must be finite, of shape {state.centers.shape}.")
    if result.encoding is not None:
        centers = result.encoding.logged(centers)
    # With its summary, `partial_fit` would soon go back to the old centres.
    return replace(result, state=state.moved(state.given_centers(centers)), summary=None)
