"""Seeded rows, and the textbook iteration on them by our estimators and by scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.cluster import KMeans

from softmeans.benchmark.timing import Run
from softmeans.estimators import FuzzyCMeans
from softmeans.estimators.base import Clusterer
from softmeans.values import Array


def noise(n: int, d: int, dtype: DTypeLike = np.float32, seed: int = 0) -> NDArray[Any]:
    """Rows with no clusters: an iteration neither converges soon nor finds work to skip."""
    return np.random.default_rng(seed).standard_normal((n, d), np.float32).astype(dtype, copy=False)


def blobs(n: int, d: int, c: int, apart: float = 3.0, seed: int = 0) -> NDArray[np.float32]:
    """Shuffled rows of c unit Gaussians, whose means have standard deviation `apart`."""
    rng = np.random.default_rng((seed, 1))
    means = apart * rng.standard_normal((c, d), np.float32)
    rows = noise(n, d, seed=seed)
    for start in range(0, n, 1 << 16):
        piece = rows[start : start + (1 << 16)]
        piece += means.take(rng.integers(c, size=len(piece)), axis=0)
    return rows


def textbook_run(
    rows: Array, start: NDArray[Any], kind: type[Clusterer] = FuzzyCMeans, **params: Any
) -> Run:
    """Return a whole `fit` from these centres, which makes just as many iterations as asked."""
    params |= {"n_clusters": len(start), "init": start, "solver": "bezdek", "tol": 0}
    return lambda max_iter: kind(**params, max_iter=max_iter).fit(rows).n_iter_


def scikit_learn_run(rows: NDArray[Any], start: NDArray[Any]) -> Run:
    """The same for scikit-learn's hard `KMeans`, which stops early if no label changes."""

    def run(max_iter: int) -> int:
        made = KMeans(len(start), init=start, n_init=1, tol=0, max_iter=max_iter).fit(rows).n_iter_
        return made + (made == max_iter)  # unless it converged, it labels the rows once more

    return run
