"""From 100 clusters: the tree start, its swaps, the cheap sweeps and the stopping rule."""

import importlib

import numpy as np
import oracle
import pytest
from data_sets import blobs, unmatched
from grids import count_found
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from softmeans import FuzzyCMeans, KMeans
from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cpu.processor import int8_product

predict = importlib.import_module("softmeans.solver.predict")
pytestmark = pytest.mark.filterwarnings("error")


def noise(n, d):
    return np.random.default_rng(0).standard_normal((n, d), "f4")


def distances(x, centers):
    x, centers = x.astype("f8"), centers.astype("f8")
    return (x * x).sum(axis=1)[:, None] - 2 * x @ centers.T + (centers * centers).sum(axis=1)


@pytest.mark.parametrize(("d", "spread"), [(8, 0.1), (64, 0.01), (64, 4)])
def test_every_cluster_is_found(d, spread):
    x, _, centers = blobs(5000, d, 120, spread, dtype="f4")
    assert unmatched(KMeans(120).fit(x).cluster_centers_, centers) == 0


@pytest.mark.parametrize("seed", range(3))
def test_small_clusters_of_wide_rows_are_told_apart(seed):
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, 101) ** 0.8
    truth = rng.choice(100, 12_000, p=shares / shares.sum())
    x = noise(12_000, 768) + 0.55 * rng.standard_normal((100, 768), "f4")[truth]
    assert count_found(truth, KMeans(100, random_state=seed).fit(x).labels_) == 100


def test_the_error_is_below_that_of_scikit_learn():
    x = noise(4000, 64)
    assert KMeans(100).fit(x).objective_ < cluster.KMeans(100, random_state=0).fit(x).inertia_


@pytest.mark.parametrize("m", [1, 1.03])
def test_the_next_step_is_within_a_tenth_of_the_standard_error(m):
    x = noise(6000, 40)
    model = FuzzyCMeans(110, m=m).fit(x)
    d = distances(x, model.cluster_centers_)
    weights = oracle.memberships(d, m) ** m
    mass, objective = weights.sum(axis=0), (weights * d).sum()
    step = weights.T @ x / mass[:, None] - model.cluster_centers_
    assert model.converged_
    assert model.objective_ == pytest.approx(objective, rel=1e-5)
    assert mass @ (step * step).sum(axis=1) <= 0.1**2 * objective * 110 / 6000


def test_a_quick_fit_has_exact_labels_and_objective():
    x = noise(4000, 64)
    model = KMeans(100, solver="quick").fit(x)
    d = distances(x, model.cluster_centers_)
    assert_array_equal(model.labels_, d.argmin(axis=1))
    assert model.objective_ == pytest.approx(d.min(axis=1).sum(), rel=1e-5)
    assert not model.converged_


@pytest.mark.parametrize("solver", ["auto", "quick"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_the_last_sweep_gives_the_labels_that_predict_would(solver, dtype, monkeypatch):
    x = np.random.default_rng(0).integers(2, size=(2100, 96)).astype(dtype)  # with many ties
    with monkeypatch.context() as patch:
        patch.delattr(predict, "_predict_part")
        model = KMeans(260, solver=solver).fit(x)
    assert_array_equal(model.labels_, model.predict(x))
    d = distances(x, model.cluster_centers_)
    assert_allclose(d[np.arange(2100), model.labels_], d.min(axis=1), atol=1e-4)


@pytest.mark.parametrize(("solver", "most_sweeps"), [("auto", 4), ("quick", 1)])
def test_rows_beyond_the_memory_limit_are_read_few_times(solver, most_sweeps):
    x, reads = blobs(400_000, 8, 8, 4, dtype="f4")[0], []

    class Batches:
        def __iter__(self):
            yield from np.split(x, 8)
            reads.append(len(x))

    FuzzyCMeans(8, solver=solver, memory_limit="4MB").fit(Batches())
    assert 1 < len(reads) <= 3 + most_sweeps


@pytest.mark.skipif(int8_product() is None, reason="needs int8 dot products")
def test_a_hard_fit_of_a_sample_needs_few_sweeps_of_all_rows(monkeypatch):
    x, sizes, sweep = noise(110_000, 32), [], CpuBackend.sweep

    def counted(backend, block, state):
        sizes.append(len(block))
        return sweep(backend, block, state)

    monkeypatch.setattr(CpuBackend, "sweep", counted)
    model = KMeans(100).fit(x)
    means = np.array([x[model.labels_ == k].mean(axis=0, dtype="f8") for k in range(100)])
    gain = np.bincount(model.labels_) @ ((means - model.cluster_centers_) ** 2).sum(axis=1)
    assert gain <= 0.1**2 * model.objective_ * 100 / 110_000
    assert 1 < sizes.count(len(x)) <= 6  # plain steps take over 40


def test_a_period_in_the_order_of_rows_hides_no_cluster():
    rng = np.random.default_rng(0)
    centers = rng.uniform(-10, 10, (20, 40)).astype("f4")
    x = noise(40_000, 40) + np.tile(centers, (2000, 1))
    assert unmatched(KMeans(100, solver="quick").fit(x).cluster_centers_, centers) == 0
