"""The functions that work on fitted estimators."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from softmeans import solver
from softmeans.estimators import FuzzyCMeans, estimator_for
from softmeans.estimators.base import Clusterer
from softmeans.estimators.medoids import FuzzyCMedoids
from softmeans.io.document import read_document
from softmeans.io.medoid_file import Medoids, read_medoids, save_medoids
from softmeans.io.model_file import MEDOIDS, result_in, save_result

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Selection:
    """`table` has a dict per candidate: n_clusters, m, objective, the validity indices, and
    the `score` and `separated` that decide, and whether it was `chosen`.
    """

    best_n_clusters: int
    best_model: Clusterer
    table: list[dict[str, Any]]

    @property
    def verdict(self) -> str:
        """What the best candidate's silhouette means, in words."""
        return solver.verdict(self.table)


def validity(model: Clusterer, X: Any, sample_weight: Any = None) -> dict[str, float]:
    """Return six indices of how well the model's clusters fit the rows of X.

    Parameters
    ----------
    model : fitted estimator
    X : data of shape (N, D)
        Anything that `fit` takes.
    sample_weight : array of shape (N,), default=None

    Returns
    -------
    dict
        Higher is better for "partition_coefficient", "modified_partition_coefficient" and
        "fuzzy_silhouette", and lower for "partition_entropy", "xie_beni" and "fukuyama_sugeno".
    """
    return solver.validity(
        model._fitted(), model._engine(X, sample_weight, model._params(), sweeps=5)
    )


def select(
    X: Any, n_clusters: Iterable[int] | None = None, sample_weight: Any = None, **params: Any
) -> Selection:
    """Fit `FuzzyCMeans(c, **params)` for each c at one m, and choose by the silhouette.

    Parameters
    ----------
    X : data of shape (N, D)
        Anything that `fit` takes.
    n_clusters : iterable of int, default=None
        The values of c. None stands for those that `n_clusters="auto"` tries.
    sample_weight : array of shape (N,), default=None
    **params
        The other parameters of `FuzzyCMeans`.

    Returns
    -------
    Selection
        With `best_n_clusters`, the fitted `best_model`, a `table` of the candidates, and a
        `verdict` in words.
    """
    template = FuzzyCMeans("auto", **params)
    engine = template._engine(X, sample_weight, template._params(), reset=True)
    result, table = solver.select(engine, template._params(), n_clusters)
    chosen = replace(result.params, n_clusters=len(result.state.centers))
    best = estimator_for(replace(result, params=chosen))
    best._label(X, engine)
    selection = Selection(best.n_clusters_, best, table)
    if selection.best_n_clusters > 1 and not any(row["separated"] for row in table):
        warnings.warn(selection.verdict, UserWarning, stacklevel=2)
    return selection


def save(model: Clusterer | FuzzyCMedoids, path: FilePath) -> None:
    """Write a fitted model as JSON, atomically."""
    if isinstance(model, FuzzyCMedoids):
        save_medoids(model._medoids(), path)
    else:
        save_result(model._predictor(), path)


def load(path: FilePath) -> Clusterer | FuzzyCMedoids:
    """Return the estimator in a model file or a checkpoint."""
    with read_document(path) as document:
        found = read_medoids(document) if MEDOIDS in document else result_in(document)
    if isinstance(found, Medoids):
        return FuzzyCMedoids(**found.params)._adopt(found)
    return estimator_for(found)


def predict_file(model: Clusterer, source: Any, out: FilePath) -> None:
    """Stream the cluster and memberships of each row of `source` to a file, in row order."""
    from softmeans import streaming

    streaming.predict_file(model._predictor(), source, out)
