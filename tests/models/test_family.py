"""Metrics, missing values, noise, typicalities and cluster shapes."""

import numpy as np
import oracle
import pytest
from data_sets import IRIS, IRIS_CENTERS, blobs, unmatched
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans, validity

pytestmark = pytest.mark.filterwarnings("error")
START = IRIS[[0, 50, 100]]


def with_gaps(x, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < 0.2, np.nan, x)


@pytest.mark.parametrize("m", [1, 1.4, 2])
@pytest.mark.parametrize(
    ("metric", "missing", "noise"),
    [("cosine", False, None), ("manhattan", False, None), ("euclidean", True, None),
     ("manhattan", True, None), ("euclidean", False, 1.5), ("euclidean", True, 1.5)],
)  # fmt: skip
def test_steps_match_the_oracle(backend_name, m, metric, missing, noise):
    x = IRIS + np.random.default_rng(0).uniform(0, 0.01, IRIS.shape)  # no ties
    x = with_gaps(x) if missing else x
    model = FuzzyCMeans(
        3, m=m, metric=metric, noise_distance=noise, init=START, solver="bezdek", tol=0, max_iter=4,
        backend=backend_name,
    ).fit(x, sample_weight=np.arange(150) % 3)  # fmt: skip
    same = {"metric": metric, "noise": (noise or np.inf) ** 2, "weights": np.arange(150) % 3}
    centers = oracle.iterate(
        x, oracle.unit_rows(START) if metric == "cosine" else START, m, 4, **same
    )
    want = oracle.one_pass(x, centers, m, **same)
    assert_allclose(model.cluster_centers_, centers, rtol=1e-10)
    assert model.objective_ == pytest.approx(want.objective)
    assert_allclose(model.predict_proba(x), want.memberships, atol=1e-10)
    assert_array_equal(model.labels_, want.labels)


@pytest.mark.parametrize("n", [600, 60_000])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        FuzzyCMeans(5), FuzzyCMeans(5, metric="cosine"), FuzzyCMeans(5, metric="manhattan"),
        FuzzyCMeans(5, noise_distance="auto"), KMeans(5, metric="cosine"),
        KMeans(5, metric="manhattan"), PossibilisticCMeans(5), PossibilisticCMeans(5, classic=True),
        PossibilisticCMeans(5, metric="cosine"), PossibilisticCMeans(5, metric="manhattan"),
        GustafsonKessel(5), GustafsonKessel(5, noise_distance="auto"),
    ],
    ids=str,
)  # fmt: skip
def test_defaults_serve_every_model(model, missing, n):
    x, classes, _ = blobs(n, 12, 5, dtype="f4")
    x = with_gaps(x) if missing else x
    if missing and not model.__sklearn_tags__().input_tags.allow_nan:
        with pytest.raises(ValueError, match=r"cannot take missing values.*row 0, column 2"):
            model.fit(x)
        return
    assert adjusted_rand_score(classes, model.fit_predict(x)) > 0.98
    assert validity(model, x)["fuzzy_silhouette"] > 0.6


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("decades", [1, 25, 36])
def test_cosine_ignores_lengths(backend_name, dtype, decades):
    x = (IRIS * 10 ** np.random.default_rng(0).uniform(-decades, decades, (150, 1))).astype(dtype)
    found, want = (FuzzyCMeans(3, metric="cosine", backend=backend_name).fit(v) for v in (x, IRIS))
    assert_array_equal(found.labels_, want.labels_)
    assert_allclose(found.cluster_centers_, want.cluster_centers_, atol=1e-5)
    assert_allclose(np.linalg.norm(found.cluster_centers_, axis=1), 1)


def test_cosine_names_a_zero_row_unless_its_weight_is_zero(backend_name):
    x, kept = IRIS.copy(), np.arange(150) != 9
    x[9] = 0
    model = FuzzyCMeans(3, metric="cosine", backend=backend_name)
    want = model.fit(x[kept]).objective_
    for call in model.fit, model.predict:
        with pytest.raises(ValueError, match="row 9 is all zeros"):
            call(x)
    assert model.fit(x, sample_weight=kept).objective_ == pytest.approx(want, rel=1e-6)
    assert np.flatnonzero(model.labels_ == -1).tolist() == [9]


def test_manhattan_k_means_stops_at_a_cycle():
    x = np.array([[6, -14, -8, 18], [-1, 3, -5, 5], [28, -4, 4, 14], [-5, -12, -3, 8],
                  [3, -16, 4, 6], [14, -7, 22, 9]]).repeat([2, 3, 2, 2, 5, 2], axis=0)  # fmt: skip
    side = np.repeat([0, 1, 0, 1, 0, 1], [2, 3, 2, 2, 5, 2])
    a = np.array([x[side == k].mean(axis=0) for k in (0, 1)])
    b = oracle.step(x, a, 1, metric="manhattan")
    assert not np.allclose(a, b)
    assert_allclose(oracle.step(x, b, 1, metric="manhattan"), a)
    with pytest.warns(ConvergenceWarning, match="cycle"):
        model = KMeans(2, metric="manhattan", init=a).fit(x)
    assert model.n_iter_ <= 4
    least = min(oracle.one_pass(x, v, 1, metric="manhattan").objective for v in (a, b))
    assert model.objective_ == pytest.approx(least)


@pytest.mark.parametrize("seed", range(5))
def test_partial_distances_beat_mean_imputation(seed):
    x = with_gaps(IRIS, seed)
    imputed = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    errors = [
        np.linalg.norm(FuzzyCMeans(3).fit(v).cluster_centers_ - IRIS_CENTERS) for v in (x, imputed)
    ]
    assert errors[0] < errors[1]


def test_a_row_with_no_values(backend_name):
    x = np.vstack([IRIS, [np.nan] * 4])
    for rows in x, IRIS:
        model = FuzzyCMeans(3, backend=backend_name).fit(rows)
        assert_allclose(model.cluster_centers_, IRIS_CENTERS, atol=1e-3)
        assert_allclose(model.predict_proba(x)[-1], 1 / 3)
        assert model.predict(x)[-1] == -1
        hard = FuzzyCMeans(3, m=1, backend=backend_name).fit(rows)
        assert hard.predict(x)[-1] == -1
        assert hard.predict_proba(x).sum(axis=1).tolist() == [1] * 150 + [0]
        typical = PossibilisticCMeans(3, backend=backend_name).fit(rows).predict_proba(x)
        assert typical[:-1].all() and not typical[-1].any()


@pytest.mark.parametrize("n", [150, 200_000])
def test_a_column_with_no_values(n):
    frame = pytest.importorskip("pandas").DataFrame(blobs(n, 3, 3)[0], columns=list("abc"))
    frame.loc[: n - 2, "b"] = np.nan
    assert np.isfinite(FuzzyCMeans(3).fit(frame).cluster_centers_).all()
    with pytest.raises(ValueError, match='no values in column "b"'):
        FuzzyCMeans(3).fit(frame[:-1])


@pytest.mark.parametrize("noise", ["auto", 3])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_outlier_goes_to_the_noise(backend_name, noise, dtype):
    x = np.vstack([IRIS, [1e9] * 4]).astype(dtype)
    model = FuzzyCMeans(3, noise_distance=noise, backend=backend_name).fit(x)
    assert np.flatnonzero(model.labels_ == -1).tolist() == [150]
    assert_allclose(model.cluster_centers_, IRIS_CENTERS, atol=0.1)


@pytest.mark.parametrize("n", [3000, 200_000])
def test_scattered_outliers_do_not_drag_the_centres(n):
    x, _, true = blobs(n, 4, 4, 0.5)
    x[: n // 20] = np.random.default_rng(1).uniform(0, 300, (n // 20, 4))
    model = FuzzyCMeans(4, noise_distance="auto").fit(x)
    assert np.abs(model.cluster_centers_ - true[true[:, 0].argsort()]).max() < 0.1
    assert ((model.labels_ == -1) == (np.arange(n) < n // 20)).mean() > 0.999


@pytest.mark.parametrize("seed", range(4))
def test_outliers_among_many_clusters(seed):
    rng, true = np.random.default_rng(seed), 12.0 * np.argwhere(np.ones((5, 4)))
    x = np.vstack([rng.uniform(-300, 300, (30, 2)), rng.normal(true.repeat(150, axis=0))])
    model = FuzzyCMeans(20, noise_distance="auto").fit(x)
    assert unmatched(model.cluster_centers_, true) == 0
    assert (model.labels_[:30] == -1).sum() >= 28


@pytest.mark.parametrize("noise", [5, "auto"])
def test_a_small_cluster_is_not_taken_for_noise(noise):
    x = np.random.default_rng(0).normal(np.repeat([[0, 0], [30, 0], [0, 30]], (900, 50, 50), 0))
    for seed in range(10):
        labels = FuzzyCMeans(3, noise_distance=noise, random_state=seed).fit_predict(x)
        assert sorted(np.bincount(labels + 1)) == [0, 50, 50, 900]
    assert FuzzyCMeans("auto", noise_distance=noise).fit(x).n_clusters_ == 3


def test_rows_with_no_values_change_no_noise_distance_and_no_index():
    x = blobs(1000, 3, 4, 0.5)[0]
    padded = np.vstack([x, np.full((1000, 3), np.nan)])
    found, want = (FuzzyCMeans(4, noise_distance="auto").fit(rows) for rows in (padded, x))
    assert_array_equal(found.labels_[:1000], want.labels_)
    assert validity(want, padded) == pytest.approx(validity(want, x))


@pytest.mark.parametrize("kind", [FuzzyCMeans, KMeans])
def test_a_column_that_one_cluster_lacks(kind):
    side = np.arange(3000) % 4
    x = np.random.default_rng(0).normal(np.column_stack([30 * side, 1000 + 10 * side]))
    x[side == 0, 1] = np.nan
    assert (np.abs(kind(4).fit(x).cluster_centers_[:, 1] - 1020) < 11).all()


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_directions(init):
    x = np.random.default_rng(0).integers(1, 4, (1000, 2))
    with pytest.raises(ValueError, match="only 7 distinct directions"):
        FuzzyCMeans(8, metric="cosine", init=init).fit(x)


def test_auto_stops_at_the_rows_that_can_be_told_apart():
    rng = np.random.default_rng(0)
    assert FuzzyCMeans("auto").fit(with_gaps(rng.integers(0, 2, (500, 4)))).n_clusters_ <= 16
    axes = rng.integers(1, 50, (400, 1)) * np.eye(3)[np.arange(400) % 3]
    assert FuzzyCMeans("auto", metric="cosine").fit(axes).n_clusters_ == 3


def test_possibilistic_default_matches_the_oracle(backend_name):
    model = PossibilisticCMeans(3, tol=1e-10, backend=backend_name).fit(IRIS)
    fuzzy = oracle.one_pass(IRIS, IRIS_CENTERS, 2)
    etas = np.average(fuzzy.squared, axis=0, weights=fuzzy.memberships**2)
    centers = oracle.iterate(IRIS, IRIS_CENTERS, 2, 300, rule="damped", etas=etas)
    assert_allclose(model.cluster_centers_, centers, atol=1e-6)
    want = oracle.one_pass(IRIS, centers, 2, rule="damped", etas=etas)
    assert_allclose(model.predict_proba(IRIS), want.memberships, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_dense_cluster_does_not_swallow_diffuse_ones(seed):
    rng, true = np.random.default_rng(seed), np.array([[0, 0], [5, 0], [0, 5]])
    x = np.vstack(
        [
            rng.normal(v, s, (n, 2))
            for v, s, n in zip(true, [0.3, 1.5, 1.5], [1000, 300, 300], strict=True)
        ]
    )
    centers = PossibilisticCMeans(3).fit(x).cluster_centers_
    assert unmatched(centers, true) == 0
    assert pdist(centers).min() > 4


@pytest.mark.parametrize("n", [400, 40_000])
@pytest.mark.parametrize("seed", range(8))
def test_gustafson_kessel_separates_stripes(n, seed):
    rng, side = np.random.default_rng(seed), np.arange(n) % 2
    x = np.column_stack([rng.uniform(-10, 10, n), 2 * side + rng.normal(0, 0.15, n)])
    x = x @ [[0.8, 0.6], [-0.6, 0.8]]
    assert adjusted_rand_score(side, GustafsonKessel(2, random_state=seed).fit_predict(x)) > 0.99
    assert adjusted_rand_score(side, FuzzyCMeans(2).fit_predict(x)) < 0.1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("extra", [np.full(150, 0.1), IRIS[:, 2]], ids=["constant", "repeated"])
def test_a_singular_covariance_does_no_harm(dtype, extra):
    model = GustafsonKessel(3).fit(np.column_stack([IRIS, extra]).astype(dtype))
    assert np.isfinite(model.covariances_).all()
    assert_array_equal(model.labels_, GustafsonKessel(3).fit(IRIS).labels_)


def test_gustafson_kessel_with_more_features_than_rows():
    x, classes, _ = blobs(30, 40, 2, 0.5)
    assert adjusted_rand_score(classes, GustafsonKessel(2).fit_predict(x)) == 1


@pytest.mark.parametrize("units", [[1, 1, 1, 1], [1e3, 1, 1e-2, 5]])
def test_quasi_newton_shapes_reach_the_textbook_optimum_sooner(backend_name, units):
    x, given = IRIS * units, {"m": 2, "init": START * units, "tol": 1e-7, "backend": backend_name}
    fast = GustafsonKessel(3, **given).fit(x)
    plain = GustafsonKessel(3, solver="bezdek", **given).fit(x)
    ours, theirs = (model.cluster_centers_[:, 0].argsort() for model in (fast, plain))
    assert_allclose(fast.cluster_centers_[ours], plain.cluster_centers_[theirs], rtol=1e-5)
    assert_allclose(fast.covariances_[ours], plain.covariances_[theirs], rtol=1e-3)
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-9)
    assert np.diff(fast.history_).max() <= 1e-12 * fast.objective_
    assert 2 * fast.n_iter_ < plain.n_iter_


def test_no_long_step_stretches_a_shape_past_its_bound():
    """Each digit leaves some pixels blank. There J can fall without end, and then jumps back."""
    x = load_digits(n_class=4).data[:, :32]
    given = {"m": 1.3, "init": x[:4], "tol": 0, "max_iter": 40}
    fast = GustafsonKessel(4, **given).fit(x)
    plain = GustafsonKessel(4, solver="bezdek", **given).fit(x)
    assert np.diff(fast.history_).max() < 1e-3 * fast.objective_
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-2)
