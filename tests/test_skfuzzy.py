"""The drop-in against scikit-fuzzy itself."""

import numpy as np
import pytest
from borrowed_tests import run_borrowed
from data_sets import IRIS, IRIS_CENTERS, blobs

from softmeans import skfuzzy as ours

theirs = pytest.importorskip("skfuzzy")
METRICS = ["euclidean", "cityblock", "cosine", "chebyshev", "seuclidean", "mahalanobis"]


def assert_same(name, *args, **kwargs):
    found, want = (getattr(module, name)(*args, **kwargs) for module in (ours, theirs))
    assert found[-2] == want[-2]
    for a, b in zip(found, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-8, strict=True, equal_nan=False)
    return found


@pytest.mark.parametrize("m", [1.1, 2, 2.7, 9])
@pytest.mark.parametrize("metric", METRICS)
def test_metrics(metric, m):
    assert_same("cmeans", IRIS.T, 3, m, 1e-5, 200, metric=metric, seed=1)
    rows = np.vstack([IRIS, IRIS_CENTERS]).T
    assert_same("cmeans_predict", rows, IRIS_CENTERS, m, 1e-5, 200, metric=metric, seed=1)


def test_its_own_tests_pass():
    outcomes = run_borrowed("skfuzzy.cluster.tests.test_cmeans", {"fuzz": "softmeans.skfuzzy"})
    assert len(outcomes) >= 4 and set(outcomes.values()) == {"passed"}, outcomes


def test_both_sets_of_names_and_an_m_in_an_array():
    assert ours.cluster.cmeans is ours.cmeans and ours.cluster.cmeans_predict is ours.cmeans_predict
    assert_same("cmeans", IRIS.T, 3, np.array([2.0]), 1e-4, 99, seed=1)
    assert_same("cmeans_predict", IRIS.T, IRIS_CENTERS, np.array(2.5), 1e-4, 99, seed=1)


@pytest.mark.parametrize("values", [[0], [7], [0, 255], [0, 3, 200]])
@pytest.mark.parametrize("seed", range(3))
def test_an_image_with_fewer_grey_levels_than_clusters(values, seed):
    pixels = np.resize(values, (1, 402))
    centers, u, *_ = ours.cmeans(pixels, 4, 2, 0.005, 100, seed=seed)
    want = theirs.cmeans(pixels, 4, 2, 0.005, 100, seed=seed)[0]
    np.testing.assert_allclose(centers, want, atol=1e-3)
    np.testing.assert_allclose(u.sum(axis=0), 1)


def test_a_callable_metric():
    assert_same("cmeans", IRIS.T, 2, 2, 1e-3, 5, lambda a, b: np.abs(a - b).max(), seed=0)


@pytest.mark.parametrize(("error", "maxiter"), [(0, 7), (1e-3, 1), (1e-3, 2), (1e3, 9)])
def test_stopping(error, maxiter):
    assert_same("cmeans", IRIS.T, 3, 2, error, maxiter, seed=0)
    assert_same("cmeans_predict", IRIS.T, IRIS_CENTERS, 2, error, maxiter, seed=0)


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1"])
def test_many_rows_of_other_dtypes(dtype):
    x = (blobs(30_000, 5, 4)[0] * 5 + 100).astype(dtype)
    assert_same("cmeans", np.ascontiguousarray(x.T), 4, 2, 1e-3, 50, seed=3)


@pytest.mark.parametrize("seed", range(4))
def test_clusters_that_lose_all_their_rows(seed):
    assert_same("cmeans", blobs(200, 2, 3, 0.1)[0].T, 8, 1.01, 1e-4, 60, seed=seed)


def test_init_is_returned_and_overrides_c():
    init = np.random.default_rng(0).random((4, 150))
    init[:, 0] = 0
    assert assert_same("cmeans", IRIS.T, 2, 2, 1e-4, 100, init=init)[2] is init


def test_the_global_generator_moves_alike():
    draws = []
    for module in ours, theirs:
        np.random.seed(5)
        draws.append((module.cmeans(IRIS.T, 3, 2, 1e-2, 3)[2].tolist(), np.random.rand()))
    assert draws[0] == draws[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 1}, "m must"), ({"m": 2000}, "too large"), ({"maxiter": 0}, "maxiter"),
        ({"c": 0}, "n_clusters"), ({"data": IRIS[0]}, r"\(features, n\)"),
        ({"data": IRIS.T * np.nan}, "NaN"), ({"data": IRIS.T * np.inf}, "infinite"),
        ({"data": IRIS.T * 1e200}, "overflow"), ({"init": np.ones((150, 3))}, "init must"),
        ({"data": IRIS.T * (np.arange(150) != 4), "metric": "cosine"}, "point 4"),
    ],
)  # fmt: skip
def test_clear_errors(change, message):
    with pytest.raises(ValueError, match=message):
        ours.cmeans(**{"data": IRIS.T, "c": 3, "m": 2, "error": 1e-3, "maxiter": 9} | change)
