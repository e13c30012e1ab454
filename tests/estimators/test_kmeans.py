"""`KMeans` in the place of scikit-learn's."""

import pickle

import numpy as np
import pytest
from borrowed_tests import run_borrowed
from data_sets import IRIS, blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import softmeans
from softmeans import FuzzyCMeans, KMeans

# Each is in docs/scikit-learn.md.
DIFFERENCES = {
    "test_kmeans_relocated_clusters",
    "test_kmeans_verbose",
    "test_score_max_iter",
    "test_warning_elkan_1_cluster",
}
SPIES_ON_ITS_OWN_KERNEL = "test_kmeans_blas_limited_in_openmp_loop"
PRIVATE = "object has no attribute '_"


@pytest.mark.slow
def test_the_tests_of_scikit_learn_pass(monkeypatch):
    monkeypatch.setenv("SKLEARN_RUN_FLOAT32_TESTS", "1")
    outcomes = run_borrowed("sklearn.cluster.tests.test_k_means", {"KMeans": "softmeans.KMeans"})
    failed = {
        case.partition("[")[0]
        for case, outcome in outcomes.items()
        if outcome not in ("passed", "skipped") and PRIVATE not in outcome
    }
    assert failed <= DIFFERENCES | {SPIES_ON_ITS_OWN_KERNEL}
    assert list(outcomes.values()).count("passed") > 140


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_from_one_start_it_is_scikit_learns(form, dtype):
    x, weights = form(IRIS.astype(dtype)), np.arange(150) % 3 + 1
    given = {"init": IRIS[[0, 1, 60]], "tol": 0, "algorithm": "elkan", "copy_x": False}
    found = KMeans(3, **given).fit(x, sample_weight=weights)
    want = cluster.KMeans(3, **given).fit(x, sample_weight=weights)
    assert_allclose(found.cluster_centers_, want.cluster_centers_, rtol=1e-5, strict=True)
    assert_array_equal(found.labels_, want.labels_, strict=True)
    assert found.inertia_ == pytest.approx(want.inertia_, rel=1e-5)
    assert found.n_iter_ == want.n_iter_ == len(found.history_)
    assert found.score(x) == pytest.approx(want.score(x), rel=1e-5)


def test_it_takes_every_parameter_of_scikit_learns():
    assert KMeans(**cluster.KMeans(3).get_params()).fit(IRIS).inertia_ < 78.86
    for bad in {"algorithm": "full"}, {"copy_x": "no"}, {"n_init": "warn"}:
        with pytest.raises(ValueError, match=next(iter(bad))):
            KMeans(3, **bad).fit(IRIS)


@pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_function_as_init_is_tried_ten_times(kind, form, tmp_path):
    draws = []

    def init(x, n_clusters, random_state):
        assert x.shape == IRIS.shape and sparse.issparse(x) == (form is sparse.csr_array)
        draws.append(random_state.randint(50))
        return x[[100 + draws[-1], 50 + draws[-1], draws[-1]][:n_clusters]]

    model = kind(3, init=init, n_init="auto").fit(form(IRIS))
    assert len(draws) == 10 and len(set(draws)) > 1
    assert model.labels_[0] == 2
    softmeans.save(model, tmp_path / "model.json")
    assert_array_equal(softmeans.load(tmp_path / "model.json").predict(IRIS), model.labels_)


def test_a_function_as_init_gets_a_sample_of_a_file(tmp_path):
    x, sizes = blobs(40_000, 2, 3)[0], []
    np.save(tmp_path / "rows.npy", x)

    def init(rows, n_clusters, random_state):
        sizes.append(len(rows))
        return cluster.kmeans_plusplus(rows, n_clusters, random_state=random_state)[0]

    found = KMeans(3, init=init).fit(tmp_path / "rows.npy")
    assert max(sizes) < len(x)
    assert found.inertia_ == pytest.approx(cluster.KMeans(3, n_init=5).fit(x).inertia_, rel=1e-4)


@pytest.mark.parametrize("centers", [IRIS[:2], IRIS[:3, :2], IRIS[:3] * np.nan, None])
def test_what_the_function_returns_is_checked(centers):
    with pytest.raises(ValueError, match="init must"):
        KMeans(3, init=lambda x, n_clusters, random_state: centers).fit(IRIS)


def test_writing_to_the_centres_moves_them(tmp_path):
    with pytest.raises(NotFittedError):
        KMeans().cluster_centers_  # noqa: B018
    model = pickle.loads(pickle.dumps(KMeans(3).fit(IRIS)))
    centers = model.cluster_centers_
    for shift in 0.5, -2:
        centers[1] += shift
        softmeans.save(model, tmp_path / "model.json")
        for each in softmeans.load(tmp_path / "model.json"), model:
            assert_allclose(each.transform(IRIS), cdist(IRIS, centers))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_centre_is_at_no_distance_from_itself(dtype):
    model = KMeans(8).fit((IRIS / 7 + 1 / 3).astype(dtype))
    assert model.transform(model.cluster_centers_).diagonal().max() <= (dtype == "f4") * 1e-7


def test_fewer_distinct_rows_than_clusters():
    x = np.repeat([[0.0, 1], [5, 5], [9, 0]], 4, axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5).fit(x)
    assert model.cluster_centers_.shape == (5, 2) and model.inertia_ == 0
    assert_array_equal(model.cluster_centers_[model.labels_], x)
    with pytest.raises(ValueError, match="n_samples=12"):
        KMeans(13).fit(x)
