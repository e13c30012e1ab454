"""A fit of medoids, and its section of the model file, which takes the place of all others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.io.atomic import StrPath
from softmeans.io.document import Document, count, exactly, floats, require, write_document
from softmeans.io.model_file import MEDOIDS, plain
from softmeans.params import Params

# Those of `FuzzyCMedoids`' parameters that mean what they do in the other estimators.
COMMON_PARAMETERS = ("n_clusters", "m", "n_init", "max_iter", "random_state", "output")


@dataclass(frozen=True, eq=False)
class Medoids:
    """Enough to predict and to save."""

    params: dict[str, Any]  # the estimator's
    indices: NDArray[np.intp]  # (C,)
    points: NDArray[Any] | None  # (C, D), unless the dissimilarities were given
    options: dict[str, Any]  # the metric's keywords, with any that came from the rows
    m: float
    history: tuple[float, ...]
    converged: bool
    n_features: int
    columns: tuple[str, ...] | None


def save_medoids(model: Medoids, path: StrPath) -> None:
    """Write the model atomically."""
    if not isinstance(model.params["metric"], str):
        raise ValueError(
            "A model file holds no code, so it cannot hold a metric that is a function. "
            "Save this model with pickle."
        )
    write_document({MEDOIDS: plain(model) | {"indices": model.indices.tolist()}}, path)


def read_medoids(document: Document) -> Medoids:
    """Return the model in a file's JSON."""
    saved = exactly(dict, document, MEDOIDS)
    params, options = exactly(dict, saved, "params"), exactly(dict, saved, "options")
    require(set(params) == {*COMMON_PARAMETERS, "metric", "metric_params"}, "params")
    c = Params(**{name: params[name] for name in COMMON_PARAMETERS}).n_clusters
    d, given = count(saved, "n_features"), exactly(str, params, "metric") == "precomputed"
    indices = floats(saved, "indices", (int(c),)).astype(np.intp)
    require(indices.min() >= 0 and (not given or indices.max() < d), "indices")
    m, history = float(floats(saved, "m", ())), tuple(floats(saved, "history", (None,)).tolist())
    require(m >= 1, "m")
    require(history, "history")
    columns = saved["columns"] and tuple(map(str, exactly(list, saved, "columns")))
    require(columns is None or len(columns) == d, "columns")
    require("out" not in options, "options")
    options = {name: np.array(value, np.float64)[()] for name, value in options.items()}
    points = None if given else floats(saved, "points", (int(c), d))
    converged = exactly(bool, saved, "converged")
    return Medoids(params, indices, points, options, m, history, converged, d, columns)
