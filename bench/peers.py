"""The peers, each set up as it runs fastest.

A `*_run` takes rows and starting centres, and returns a function that makes as many iterations as
it is asked for and returns how many it made. A `*_fit` has the peer's defaults, and returns
centres and labels.
"""

import os
import warnings
from functools import cache, partial
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from settings import THREADS
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_info


@cache
def import_faiss():
    """Its wheel's old OpenBLAS takes a new processor for one without AVX, unless it is told."""
    known = {"Haswell": "Haswell", "Zen": "Zen"}
    known |= dict.fromkeys(("SkylakeX", "Cooperlake", "SapphireRapids"), "SkylakeX")
    kernels = [
        known[name] for pool in threadpool_info() if (name := pool.get("architecture")) in known
    ]
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": kernels[0]} if kernels else {}):
        return pytest.importorskip("faiss")


def faiss_run(rows, start):
    faiss = import_faiss()
    no_sampling = {"max_points_per_centroid": len(rows), "min_points_per_centroid": 1}

    def run(max_iter):
        model = faiss.Kmeans(rows.shape[1], len(start), niter=max_iter, **no_sampling)
        model.train(rows, init_centroids=start)
        return len(model.iteration_stats)

    return run


def faiss_fit(table, seed):
    (rows, c), faiss = table, import_faiss()

    def fit():
        model = faiss.Kmeans(rows.shape[1], c, seed=seed)
        model.train(rows)
        return model.centroids, model.assign(rows)[1]

    return fit


def super_k_means_fit(table, seed, hierarchical):
    (rows, c), kind = table, pytest.importorskip("superkmeans").SuperKMeans

    def fit():
        model = kind(c, rows.shape[1], hierarchical, n_threads=THREADS, seed=seed)
        centers = model.train(rows)
        return centers, model.assign_training_points(rows, centers)

    return fit


def scikit_learn_predict(rows, centers):
    centers = centers.astype(np.float32)
    model = KMeans(len(centers), init=centers, n_init=1, max_iter=1).fit(centers)
    return partial(model.predict, rows)


def gaussian_mixture_run(rows, start):
    """In float64, as `GathGeva` is, and with no k-means before the iterations."""
    rows, options = rows.astype(np.float64), {"init_params": "random_from_data", "tol": 0}
    options |= {"precisions_init": np.tile(np.eye(rows.shape[1]), (len(start), 1, 1))}

    def run(max_iter):
        model = GaussianMixture(len(start), max_iter=max_iter, means_init=start, **options)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(rows).n_iter_

    return run


def fuzzy_c_means(rows, start, m, kind="FCM"):
    """Return a function from a number of iterations to the centres and labels after them."""

    class Started(getattr(pytest.importorskip("fcmeans"), kind)):
        def _seed_centers(self, X):
            return start.astype(X.dtype)

    def fit(max_iter):
        # With "k-means++" it computes in the rows' precision; with its default start, in float64.
        model = Started(n_clusters=len(start), m=m, init="k-means++", error=1e-9, max_iter=max_iter)
        model.fit(rows)
        return model.centers, model.u.argmax(axis=1)

    return fit


def scikit_fuzzy(rows, start, m):
    """The same for scikit-fuzzy, which starts from memberships and computes only in float64."""
    cmeans = pytest.importorskip("skfuzzy").cmeans
    rows = rows.astype(np.float64)
    first = memberships(cdist(rows, start, "sqeuclidean"), m).T.copy()

    def fit(max_iter):
        centers, u, *_ = cmeans(rows.T, len(start), m, 0, max_iter, init=first)
        return centers, u.argmax(axis=0)

    return fit


def package_run(rows, start, package, **options):
    """An FCM package at m = 2. Its tolerance is too small to end a short run."""
    fit = package(rows, start, 2, **options)

    def run(max_iter):
        fit(max_iter)
        return max_iter

    return run


def memberships(squared_distances, m):
    distances = np.fmax(squared_distances, 1e-300)
    shares = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (m - 1))
    return shares / shares.sum(axis=1, keepdims=True)
