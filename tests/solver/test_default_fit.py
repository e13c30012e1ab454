"""With defaults, a fit finds the clusters that are there, and ends at a fixed point."""

import re

import numpy as np
import oracle
import pytest
from data_sets import blobs, real, unmatched
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn import cluster
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from softmeans import CollapseWarning, FuzzyCMeans
from softmeans.backends.cpu import CpuBackend
from softmeans.solver.lbfgs import LBFGS

pytestmark = pytest.mark.filterwarnings("error")


def assert_as_good_as_k_means(x, classes):
    c = len(set(classes))
    peers = [cluster.KMeans(c, random_state=seed).fit(x) for seed in range(9)]
    median = np.median([adjusted_rand_score(classes, peer.labels_) for peer in peers])
    model = FuzzyCMeans(c).fit(x)
    assert adjusted_rand_score(classes, model.labels_) >= median - 0.05
    least = min(pdist(peer.cluster_centers_).min() for peer in peers)
    assert pdist(model.cluster_centers_).min() > 0.4 * least
    return model


def test_digits():
    x, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, assert_as_good_as_k_means(x, digits).labels_) >= 0.6


def test_an_explicit_m_is_honoured_with_advice_that_works():
    x, digits = load_digits(return_X_y=True)
    with pytest.warns(CollapseWarning, match="merged at m=2") as caught:
        assert FuzzyCMeans(10, m=2).fit(x).m_ == 2
    advised = float(re.search(r"or m=([\d.]+),", str(caught[0].message))[1])
    assert adjusted_rand_score(digits, FuzzyCMeans(10, m=advised).fit_predict(x)) >= 0.6


@pytest.mark.parametrize("name", ["clinc_minilm", "coffee_ftir", "yeast"])
def test_real_data_of_many_dimensions(shared_data, name):
    assert_as_good_as_k_means(*real(shared_data, name))


@pytest.mark.parametrize(("n", "spread"), [(2000, 1), (2000, 8), (30_000, 12)])
def test_blobs_in_128_dimensions(n, spread):
    assert_as_good_as_k_means(*blobs(n, 128, 10, spread, dtype="f4")[:2])


@pytest.mark.parametrize("name", ["s1", "a3", "unbalance"])
def test_every_seed_finds_every_cluster(shared_data, name):
    x, classes = real(shared_data, name)
    true = np.array([x[classes == k].mean(axis=0) for k in np.unique(classes)])
    for seed in range(20):
        model = FuzzyCMeans(len(true), random_state=seed).fit(x)
        assert (unmatched(model.cluster_centers_, true), model.m_) == (0, 2)


def test_every_seed_finds_a_grid_of_clusters():
    true = 7.0 * np.argwhere(np.ones((7, 7)))
    x = true.repeat(600, axis=0) + np.random.default_rng(0).standard_normal((49 * 600, 2))
    for seed in range(10):
        assert unmatched(FuzzyCMeans(49, random_state=seed).fit(x).cluster_centers_, true) == 0


@pytest.mark.parametrize(("n_far", "distance"), [(40, 1e3), (1, 1e6), (400, 1e9), (3000, 1e3)])
def test_a_small_distant_cluster_survives_sampling(n_far, distance):
    x = blobs(2_000_000, 3, 3, dtype="f4")[0]
    x[1234 : 1234 + n_far] += distance
    for seed in range(5):
        labels = FuzzyCMeans(4, random_state=seed).fit_predict(x)
        assert np.flatnonzero(labels == 3).tolist() == list(range(1234, 1234 + n_far))


def test_more_starts_keep_the_best():
    x = blobs(3000, 2, 20, 0.3)[0]
    found = [FuzzyCMeans(20, m=2, init="random", n_init=n).fit(x).objective_ for n in (1, 3, 12)]
    assert found[0] >= found[1] >= found[2]
    assert found[0] > found[2]


@pytest.mark.parametrize("m", [1, 1.3, "auto"])
@pytest.mark.parametrize("kind", ["plain", "weighted", "repeated"])
def test_the_result_is_a_fixed_point_on_all_rows(m, kind):
    x = blobs(150_000, 3, 6, 3)[0]
    x = np.round(x / 4) if kind == "repeated" else x
    weights = np.random.default_rng(0).exponential(size=len(x)) if kind != "plain" else None
    model = FuzzyCMeans(6, m=m).fit(x, sample_weight=weights)
    want = oracle.one_pass(x, model.cluster_centers_, model.m_, weights)
    step = np.linalg.norm(want.sums / want.mass - model.cluster_centers_)
    assert step <= 1e-4 * np.sqrt(want.objective / want.mass[:, 0].sum())
    assert model.objective_ == pytest.approx(want.objective, rel=1e-10)
    assert (model.labels_ == want.labels).all()
    assert (np.diff(model.history_) <= 1e-12 * model.objective_).all()


def test_the_fast_solver_sweeps_under_a_third_of_the_rows_that_bezdek_does(monkeypatch):
    x, sweep, sizes = blobs(400_000, 8, 8, 5, dtype="f4")[0], CpuBackend.sweep, []

    def counted_sweep(backend, block, state):
        sizes.append(len(block))
        return sweep(backend, block, state)

    def rows_swept(name):
        sizes.clear()
        model = FuzzyCMeans(8, m=1.5, init=x[:8], solver=name, backend="cpu").fit(x)
        assert sum(sizes) > model.n_iter_ * len(x)
        return sum(sizes), model.objective_

    monkeypatch.setattr(CpuBackend, "sweep", counted_sweep)
    (fast, fast_objective), (plain, objective) = rows_swept("auto"), rows_swept("bezdek")
    assert 3 * fast < plain
    assert fast_objective <= objective * (1 + 1e-5)


def test_compact_lbfgs_equals_the_bfgs_formula():
    rng = np.random.default_rng(0)
    hessian = np.cov(rng.normal(size=(6, 30)))
    masses, lbfgs, moves = rng.uniform(1, 2, (3, 1)), LBFGS(), rng.normal(size=(30, 6))
    for move in moves:
        lbfgs.learn(move, hessian @ move)
    inverse = np.diag(1 / masses.repeat(2))
    for s in moves[-24:]:
        y = hessian @ s
        left = np.eye(6) - np.outer(s, y) / (s @ y)
        inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
    gradient = rng.normal(size=(3, 2))
    assert_allclose(lbfgs.step(gradient, masses).ravel(), inverse @ gradient.ravel())
