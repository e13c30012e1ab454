"""`from_centers`, `fixed_centers` and `output`."""

import numpy as np
import oracle
import pandas as pd
import pytest
from data_sets import IRIS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import softmeans
from softmeans import (
    FuzzyCMeans,
    GathGeva,
    GustafsonKessel,
    KMeans,
    PolynomialCMeans,
    PossibilisticCMeans,
    SoftKMeans,
)

CENTERS = IRIS[[100, 0, 50]] + 0.01
KINDS = FuzzyCMeans, KMeans, PossibilisticCMeans, GustafsonKessel, SoftKMeans, PolynomialCMeans


def reloaded(model, folder):
    softmeans.save(model, folder / "model.json")
    return softmeans.load(folder / "model.json")


@pytest.mark.parametrize(
    ("kind", "params", "formula"),
    [
        (FuzzyCMeans, {}, {"m": 2}),
        (FuzzyCMeans, {"m": 1.5, "noise_distance": 1.5}, {"m": 1.5, "noise": 2.25}),
        (KMeans, {}, {"m": 1}),
        (SoftKMeans, {"temperature": 3}, {"m": 2, "rule": "entropy", "softness": 3}),
        (PolynomialCMeans, {}, {"m": 2, "rule": "polynomial", "softness": 0.5}),
    ],
)
def test_from_centers_predicts_with_no_fit(kind, params, formula, tmp_path):
    model = reloaded(kind.from_centers(CENTERS, **params), tmp_path)
    want = oracle.one_pass(IRIS, CENTERS, **formula)
    assert_array_equal(model.cluster_centers_, CENTERS)
    assert_array_equal(model.predict(IRIS), want.labels)
    assert_allclose(model.predict_proba(IRIS), want.memberships, atol=1e-12)


def test_from_centers_takes_its_columns_from_a_frame():
    model = KMeans.from_centers(pd.DataFrame(CENTERS, columns=[*"abcd"]))
    assert model.feature_names_in_.tolist() == [*"abcd"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame(IRIS, columns=[*"abdc"]))


def test_given_centres_can_go_on_learning():
    model = FuzzyCMeans.from_centers(CENTERS).partial_fit(IRIS)
    assert_allclose(model.cluster_centers_, oracle.step(IRIS, CENTERS, 2))


@pytest.mark.parametrize(
    ("kind", "centers", "params", "message"),
    [
        (KMeans, [[np.nan, 1]], {}, "finite"),
        (KMeans, CENTERS, {"n_clusters": 2}, "3 centres"),
        (KMeans, [[0, 0], [1, 1]], {"metric": "cosine"}, "all zeros"),
        (SoftKMeans, CENTERS, {}, "temperature.*Give a number"),
        (GathGeva, CENTERS, {}, "fixed_centers"),
    ],
)
def test_from_centers_refuses(kind, centers, params, message):
    with pytest.raises(ValueError, match=message):
        kind.from_centers(centers, **params)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("init", ["k-means++", "random", "random-partition", CENTERS])
def test_free_centres_reach_a_fixed_point_around_fixed_ones(init, form):
    model = FuzzyCMeans(3, m=2, init=init, fixed_centers=CENTERS[:1], tol=1e-9).fit(form(IRIS))
    centers = model.cluster_centers_
    assert_array_equal(centers[:1], CENTERS[:1])
    assert_allclose(centers[1:], oracle.step(IRIS, centers, 2)[1:], atol=1e-7)


@pytest.mark.parametrize("kind", [*KINDS, GathGeva])
@pytest.mark.parametrize("fixed", [CENTERS[:2], CENTERS, [[99.1, 0, 0, 0]]], ids=[*"23", "far"])
def test_fixed_centres_stay_through_saving_and_more_batches(kind, fixed, tmp_path):
    model = reloaded(kind(3, fixed_centers=fixed).fit(IRIS), tmp_path).partial_fit(IRIS[::2])
    assert_array_equal(model.cluster_centers_[: len(fixed)], fixed)
    assert len(set(model.labels_)) >= 2


@pytest.mark.parametrize(("n", "d", "count"), [(60_000, 4, 5), (4000, 200, 110)])
@pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])
def test_fixed_centres_through_samples_and_shortlists(kind, n, d, count):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(count, d)) * 10
    rows = means[np.arange(n) % count] + rng.normal(size=(n, d))
    centers = kind(count, fixed_centers=means[:2] + 0.1).fit(rows).cluster_centers_
    assert_array_equal(centers[:2], means[:2] + 0.1)
    assert oracle.squared_distances(means, centers).min(axis=1).max() < 0.1 * d


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fixed_centers": CENTERS, "n_clusters": 2}, "k from 1 to n_clusters"),
        ({"fixed_centers": CENTERS[:, :2]}, "fixed_centers must have shape"),
        ({"fixed_centers": CENTERS[[0, 0]]}, "two equal rows"),
        ({"fixed_centers": CENTERS, "n_clusters": "auto"}, "needs a number of clusters"),
    ],
)
def test_bad_fixed_centres(params, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMeans(**params).fit(IRIS)


def test_a_pipeline_can_pass_on_memberships(tmp_path):
    pipeline = make_pipeline(StandardScaler(), FuzzyCMeans(3, output="memberships"))
    found = pipeline.set_output(transform="pandas").fit_transform(IRIS)
    assert_array_equal(found, pipeline.predict_proba(IRIS))
    model = FuzzyCMeans(3).fit(IRIS).set_params(output="memberships")
    assert_array_equal(reloaded(model, tmp_path).transform(IRIS), model.predict_proba(IRIS))


@pytest.mark.parametrize("name", ["init", "fixed_centers"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_frame_of_centres_in_another_order_is_refused(name, method):
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    centers = frame.iloc[[0, 50, 100]]
    assert getattr(FuzzyCMeans(3, **{name: centers}), method)(frame).labels_[0] == 0
    with pytest.raises(ValueError, match=f"{name} has the columns of X in another order"):
        getattr(FuzzyCMeans(3, **{name: centers[list("dcba")]}), method)(frame)
