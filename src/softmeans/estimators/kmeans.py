"""Hard k-means, with what programs written for scikit-learn's `KMeans` expect of it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from softmeans.backends import from_device
from softmeans.encoding import in_raw_units
from softmeans.engine import Engine
from softmeans.estimators.base import Clusterer, with_centers
from softmeans.estimators.docstrings import documented
from softmeans.params import Params
from softmeans.solver import fit
from softmeans.solver.survey import TooFewRows
from softmeans.values import Array, Result

ALGORITHMS = ("lloyd", "elkan")


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class KMeans(Clusterer):
    """Hard k-means: `FuzzyCMeans` at m = 1, where each row belongs to its nearest centre alone.

    It can take the place of scikit-learn's `KMeans`.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    inertia_ : float
        scikit-learn's name for `objective_`.

    Examples
    --------
    >>> from softmeans import KMeans
    >>> model = KMeans(2).fit([[0], [1], [9], [10]])
    >>> model.cluster_centers_.tolist()
    [[0.5], [9.5]]
    >>> model.predict([[2], [7]]).tolist()
    [0, 1]
    """

    _algorithm = "kmeans"

    n_init: int | str = "auto"
    metric: str = Params.metric
    noise_distance: float | str | None = Params.noise_distance
    algorithm: str = ALGORITHMS[0]
    copy_x: bool = True

    @property
    def cluster_centers_(self) -> Array:
        """The centres, (C, D), in the precision of the fit. Writing to them moves the centres."""
        self._fitted()
        return self._shown

    @cluster_centers_.setter
    def cluster_centers_(self, centers: Any) -> None:
        self._adopt(with_centers(self._fitted(), from_device(centers)))

    @property
    def result_(self) -> Result:
        """The fitted model, with whatever has been written to `cluster_centers_`."""
        self._take_up_writes()
        return self._result

    @result_.setter
    def result_(self, result: Result) -> None:
        self._result: Result = result
        centers = in_raw_units(result, result.centers)
        self._shown: Array = centers.astype(result.state.frame.dtype, copy=False)
        self._unwritten: Array = self._shown.copy()

    def _take_up_writes(self) -> None:
        if not np.array_equal(self._shown, self._unwritten):
            self._result = with_centers(self._result, self._shown)
            self._unwritten = self._shown.copy()

    def _params(self) -> Params:
        if self.algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {ALGORITHMS}; got {self.algorithm!r}.")
        if not isinstance(self.copy_x, bool | np.bool_):
            raise ValueError(f"copy_x must be True or False; got {self.copy_x!r}.")
        return super()._params()

    def _solve(self, engine: Engine, params: Params, init_memberships: Any) -> Result:
        if params.has_given_centers and params.n_runs > 1:
            message = "Explicit initial center position passed: performing only one init"
            warnings.warn(f"{message}, not n_init={params.n_init}.", RuntimeWarning, stacklevel=3)
        try:
            return _as_shown(super()._solve(engine, params, init_memberships))
        except TooFewRows as error:
            if params.fixed_centers is not None:
                raise
            n_distinct = error.n_rows
        warnings.warn(
            f"Number of distinct clusters ({n_distinct}) found smaller than n_clusters "
            f"({params.n_clusters}). Possibly due to duplicate points in X. The other centres "
            "repeat the last one, and have no rows.",
            ConvergenceWarning,
            stacklevel=3,
        )
        return _with_spare_centers(engine, params, n_distinct)

    def _adopt(self, result: Result) -> None:
        super()._adopt(result)
        self.inertia_ = self.objective_
        params = result.params
        if result.converged and self.n_iter_ < params.max_iter and params.solver != "bezdek":
            # scikit-learn counts the last sweep too, which finds that the centres stay.
            self.n_iter_, self.history_ = self.n_iter_ + 1, np.append(self.history_, self.inertia_)


def _with_spare_centers(engine: Engine, params: Params, n_distinct: int) -> Result:
    """Return a centre on each distinct row, and copies of the last for the other clusters."""
    fewer = replace(params, n_clusters=n_distinct, init=Params.init, n_init=1, checkpoint=None)
    order = np.arange(int(params.n_clusters))
    result = fit(engine, fewer).reordered(order.clip(max=n_distinct - 1))
    mass = result.mass * (order < n_distinct)[:, None]
    return replace(result, params=params, mass=mass, n_iter=0, history=(), converged=True)


def _as_shown(result: Result) -> Result:
    """Round the centres as the input's units do, so that each is at distance 0 from itself."""
    state = result.state
    return replace(result, state=state.moved(state.frame.inward(result.centers)))
