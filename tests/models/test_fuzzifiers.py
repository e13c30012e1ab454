"""Whole fits of `SoftKMeans` and `PolynomialCMeans`, against the oracle and other derivations."""

import numpy as np
import oracle
import pytest
from data_sets import IRIS
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import softmeans
from softmeans import CollapseWarning, FuzzyCMeans, KMeans, PolynomialCMeans, SoftKMeans

START = IRIS[[0, 50, 100]]
MODELS = [
    (SoftKMeans(3, temperature=0.7), {"rule": "entropy", "softness": 0.7}),
    (PolynomialCMeans(3, beta=0.3), {"rule": "polynomial", "softness": 0.3}),
]


def few_in_many_dimensions(d, apart):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    return apart * rng.normal(size=(3, d))[truth] + rng.normal(size=(600, d)), truth


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("model", "rule"), MODELS)
def test_a_fit_ends_at_a_fixed_point_of_the_oracle(model, rule, form):
    weights = np.random.default_rng(0).uniform(size=150)
    model.set_params(tol=1e-9).fit(form(IRIS), sample_weight=weights)
    want = oracle.one_pass(IRIS, model.cluster_centers_, 2, weights, **rule)
    assert_allclose(model.cluster_centers_, want.sums / want.mass, atol=1e-7)
    assert_allclose(model.predict_proba(form(IRIS)), want.memberships, atol=1e-9)
    assert model.objective_ == pytest.approx(want.objective)


def test_soft_memberships_are_the_posteriors_of_round_gaussians():
    model = SoftKMeans(3).fit(IRIS)
    mixture = GaussianMixture(3, covariance_type="spherical")
    mixture.weights_, mixture.means_ = np.full(3, 1 / 3), model.cluster_centers_
    mixture.precisions_cholesky_ = np.full(3, (model.temperature_ / 2) ** -0.5)
    assert_allclose(model.predict_proba(IRIS), mixture.predict_proba(IRIS), atol=1e-10)
    assert model.temperature_ == pytest.approx(2 * KMeans(3).fit(IRIS).objective_ / 600, rel=0.01)


def test_validity_counts_distances_and_not_the_entropy():
    model = SoftKMeans(3, temperature=2).fit(IRIS)
    within = (model.predict_proba(IRIS) * model.transform(IRIS) ** 2).sum()
    separation = pdist(model.cluster_centers_, "sqeuclidean").min()
    assert softmeans.validity(model, IRIS)["xie_beni"] == pytest.approx(within / 150 / separation)


def test_clusters_merge_at_roses_critical_temperature():
    critical = 2 * np.linalg.eigvalsh(np.cov(IRIS.T, bias=True))[-1]
    below = SoftKMeans(2, temperature=0.9 * critical).fit(IRIS)
    with pytest.warns(CollapseWarning, match="temperature"):
        above = SoftKMeans(2, temperature=1.1 * critical).fit(IRIS)
    assert np.ptp(above.cluster_centers_, axis=0).max() < 0.01
    assert np.ptp(below.cluster_centers_, axis=0).max() > 1


@pytest.mark.parametrize("beta", [0.1, 0.5, 0.9])
def test_polynomial_memberships_minimise_the_papers_objective(beta):
    model = PolynomialCMeans.from_centers(START, beta=beta)
    rows = IRIS[::10] + 0.3
    for d, found in zip(model.transform(rows) ** 2, model.predict_proba(rows), strict=True):
        best = optimize.minimize(
            lambda u, d=d: ((1 - beta) * u**2 + 2 * beta * u) @ d / d.min(),
            np.full(3, 1 / 3),
            bounds=[(0, 1)] * 3,
            constraints={"type": "eq", "fun": lambda u: u.sum() - 1},
            tol=1e-13,
        )
        assert_allclose(found, best.x, atol=1e-4)


def test_beta_0_is_fuzzy_c_means():
    found = PolynomialCMeans(3, beta=0, tol=1e-9).fit(IRIS)
    want = FuzzyCMeans(3, m=2, tol=1e-9).fit(IRIS)
    assert_allclose(found.predict_proba(IRIS), want.predict_proba(IRIS), atol=1e-7)


@pytest.mark.parametrize("kind", [SoftKMeans, PolynomialCMeans])
@pytest.mark.parametrize(("d", "apart"), [(20, 1.5), (50, 1), (70, 0.8), (100, 0.6), (500, 0.4)])
def test_the_default_softness_keeps_clusters_apart(kind, d, apart):
    rows, truth = few_in_many_dimensions(d, apart)
    model = kind(3).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert model.predict_proba(rows).max(axis=1).mean() > 0.6


def test_beta_is_the_papers_unless_clusters_would_merge():
    rows = few_in_many_dimensions(500, 0.4)[0]
    assert PolynomialCMeans(3).fit(IRIS).beta_ == 0.5 < PolynomialCMeans(3).fit(rows).beta_
    with pytest.warns(CollapseWarning, match="beta=0.5"):
        PolynomialCMeans(3, beta=0.5).fit(rows)


def test_restarts_share_a_temperature():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    one, several = (SoftKMeans(7, n_init=count).fit(rows) for count in (1, 6))
    assert several.temperature_ == one.temperature_
    assert several.objective_ <= one.objective_


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SoftKMeans(3, temperature=0), "temperature must be"),
        (PolynomialCMeans(3, beta=1), "beta must be"),
        (SoftKMeans(3, output="labels"), "output must be"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(IRIS)
