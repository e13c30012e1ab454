"""`FuzzyCMedoids`, against the paper's two updates and a search of all medoids."""

import itertools
import json
import tracemalloc

import numpy as np
import oracle
import pandas as pd
import pytest
from data_sets import IRIS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import softmeans
from softmeans import FuzzyCMeans, FuzzyCMedoids
from softmeans.io.document import checksum
from softmeans.io.model_file import load_result

SETS = np.quantile(IRIS, 0.4, axis=0) < IRIS
SETS = np.column_stack([SETS, ~SETS])


def assert_fixed_point(model, matrix, weights=1.0):
    own = matrix[:, model.medoid_indices_]
    costs = (oracle.memberships(own, model.m_).T ** model.m_ * weights) @ matrix
    present = costs[np.arange(len(costs)), model.medoid_indices_]
    assert_allclose(present, costs.min(axis=1), rtol=1e-9)
    assert model.objective_ == pytest.approx(present.sum())


def blobs(n, d, count, apart):
    rng = np.random.default_rng(0)
    truth = rng.integers(count, size=n)
    return apart * rng.normal(size=(count, d))[truth] + rng.normal(size=(n, d)), truth


@pytest.mark.parametrize("m", [1, 1.5, 2])
@pytest.mark.parametrize(
    ("rows", "metric", "options"),
    [
        (IRIS, "minkowski", {"p": 3}),
        (IRIS, "cosine", {}),
        (IRIS, lambda a, b: np.abs(a - b).max(), {}),
        (SETS, "jaccard", {}),
    ],
)
def test_a_fit_ends_at_a_fixed_point_of_the_papers_updates(rows, metric, options, m):
    weights = np.random.default_rng(0).uniform(size=150)
    matrix = cdist(rows, rows, metric, **options).clip(0)
    model = FuzzyCMedoids(3, m, metric, metric_params=options).fit(rows, sample_weight=weights)
    assert_fixed_point(model, matrix, weights)
    own = matrix[:, model.medoid_indices_]
    assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])
    assert_array_equal(model.labels_, own.argmin(axis=1))
    assert_allclose(model.transform(rows), own)
    assert_allclose(model.predict_proba(rows), oracle.memberships(own, m), atol=1e-12)


def test_the_hard_fit_is_the_best_of_all_medoids():
    matrix = cdist(IRIS[::4], IRIS[::4])
    best = min(matrix[:, c].min(axis=1).sum() for c in itertools.combinations(range(38), 3))
    assert FuzzyCMedoids(3, 1, n_init=3).fit(IRIS[::4]).objective_ == pytest.approx(best)


def test_squared_distances_give_the_memberships_of_fuzzy_c_means():
    model = FuzzyCMedoids(3, 1.7, "sqeuclidean", output="memberships").fit(IRIS)
    means = FuzzyCMeans.from_centers(model.cluster_centers_, m=1.7)
    assert_allclose(model.transform(IRIS), means.predict_proba(IRIS), atol=1e-12)


@pytest.mark.parametrize("metric", ["cityblock", "seuclidean", "mahalanobis"])
def test_a_named_metric_and_its_matrix_agree_beyond_the_sample(metric, tmp_path):
    rows = blobs(1500, 3, 4, 4)[0]
    matrix, named = cdist(rows, rows, metric), FuzzyCMedoids(4, metric=metric).fit(rows)
    given = FuzzyCMedoids(4, metric="precomputed").fit(matrix)
    assert_fixed_point(given, matrix)
    assert_array_equal(named.medoid_indices_, given.medoid_indices_)
    for model, new in (named, rows[:2]), (given, matrix[:2]):
        softmeans.save(model, tmp_path / "model.json")
        loaded = softmeans.load(tmp_path / "model.json")
        assert loaded.get_params() == model.get_params()
        assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
        assert_allclose(loaded.transform(new), matrix[:2, model.medoid_indices_], rtol=1e-3)


def test_a_dissimilarity_need_not_be_symmetric():
    matrix = cdist(IRIS, IRIS) * np.random.default_rng(0).uniform(1, 2, (150, 150))
    assert_fixed_point(FuzzyCMedoids(3, 1.5, "precomputed").fit(matrix), matrix)


@pytest.mark.parametrize("m", [1, 1.5])
def test_narrowing_the_candidates_loses_next_to_nothing(m, monkeypatch):
    rows = blobs(3000, 10, 3, 2)[0]
    exact = FuzzyCMedoids(3, m).fit(rows)
    monkeypatch.setattr("softmeans.solver.medoids.step.MOST_EXACT_ROWS", 500)
    assert FuzzyCMedoids(3, m).fit(rows).objective_ == pytest.approx(exact.objective_, rel=1e-3)


def test_many_rows_take_little_memory_and_keep_a_small_far_cluster():
    rows, truth = blobs(30_000, 3, 3, 10)
    rows[:10], truth[:10] = rows[:10] % 1 + 1e4, 3
    tracemalloc.start()
    model = FuzzyCMedoids(4).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the matrix would take 7,200 MB
    assert adjusted_rand_score(truth, model.labels_) > 0.99 and 3 in truth[model.medoid_indices_]


@pytest.mark.parametrize(("d", "apart"), [(2, 20), (10, 3), (50, 1.2), (200, 1)])
def test_the_default_m_keeps_a_medoid_in_each_cluster(d, apart):
    rows, truth = blobs(400, d, 4, apart)
    assert adjusted_rand_score(truth, FuzzyCMedoids(4).fit(rows).labels_) > 0.95


def test_no_two_clusters_share_a_medoid_or_its_copy():
    model = FuzzyCMedoids(5, m=9).fit(np.repeat(IRIS, 2, axis=0))
    assert len(np.unique(model.cluster_centers_, axis=0)) == 5


def test_a_row_of_weight_0_is_as_if_absent():
    weights = np.ones(150)
    weights[FuzzyCMedoids(3).fit(IRIS).medoid_indices_] = 0
    found = FuzzyCMedoids(3).fit(IRIS, sample_weight=weights)
    assert weights[found.medoid_indices_].all()
    assert_fixed_point(FuzzyCMedoids(3).fit(IRIS[weights > 0]), cdist(*[IRIS[weights > 0]] * 2))


def test_sparse_rows_and_frames():
    want = FuzzyCMedoids(3, metric="jaccard").fit(SETS).medoid_indices_
    for rows in sparse.csr_array(SETS), pd.DataFrame(SETS, columns=[*"abcdefgh"]):
        assert_array_equal(FuzzyCMedoids(3, metric="jaccard").fit(rows).medoid_indices_, want)


@pytest.mark.parametrize(
    ("metric", "rows", "message"),
    [
        ("precomputed", IRIS, "must be square"),
        ("precomputed", np.exp(-cdist(IRIS, IRIS)), "similarities"),
        ("precomputed", -cdist(IRIS, IRIS), "0 or more"),
        ("cosine", np.vstack([IRIS, [0] * 4]), "nan between row 150"),
        ("cosine", np.outer(np.arange(1, 9), [0.1, 0.7]), "only 1 rows"),
        ("euclidian", IRIS, "euclidian"),
        ("euclidean", "rows.npy", "in memory"),
    ],
)
def test_refusals(metric, rows, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMedoids(3, metric=metric).fit(rows)


def test_what_cannot_be_saved_or_loaded(tmp_path):
    path, model = tmp_path / "model.json", FuzzyCMedoids(2).fit(IRIS)
    with pytest.raises(ValueError, match="pickle"):
        softmeans.save(FuzzyCMedoids(2, metric=lambda a, b: abs(a - b)[0]).fit(IRIS[::9]), path)
    for needs_means in softmeans.validity, softmeans.describe:
        with pytest.raises(TypeError, match="centres are means"):
            needs_means(model, IRIS)
    softmeans.save(model, path)
    with pytest.raises(ValueError, match="holds a FuzzyCMedoids"):
        load_result(path)
    document = json.loads(path.read_text())
    del document["sha256"], document["medoids"]["points"][0]
    path.write_text(json.dumps(document | {"sha256": checksum(document)}))
    with pytest.raises(ValueError, match=r'damaged: "points"'):
        softmeans.load(path)


@parametrize_with_checks(
    [FuzzyCMedoids(2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "it is seeded at random",
        "check_sample_weight_equivalence_on_sparse_data": "it is seeded at random",
        "check_estimator_sparse_array": "takes whatever has predict_proba for a classifier",
        "check_estimator_sparse_matrix": "takes whatever has predict_proba for a classifier",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
