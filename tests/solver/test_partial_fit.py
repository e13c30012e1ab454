import pickle

import numpy as np
import oracle
import pytest
from grids import clusters, count_found, on_grid
from large_data import blobs, table
from scipy.sparse import csr_array
from sklearn.base import clone

import softmeans
from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans

pytestmark = pytest.mark.usefixtures("small_blocks")


def learn(model, rows, batch_rows):
    for start in range(0, len(rows), batch_rows):
        model.partial_fit(rows[start : start + batch_rows])
    return model


def overlapping(n_clusters, n_features, n=60_000):
    rng = np.random.default_rng(n_clusters)
    centers = rng.normal(scale=4, size=(n_clusters, n_features))
    sizes = rng.uniform(0.2, 1, n_clusters)
    return centers[rng.choice(n_clusters, n, p=sizes / sizes.sum())] + rng.normal(
        size=(n, n_features)
    )


@pytest.mark.filterwarnings("ignore:Clusters merged")
@pytest.mark.parametrize("m", [1, 1.3, 2])
@pytest.mark.parametrize(("c", "d", "batch_rows"), [(3, 2, 100), (10, 8, 100), (25, 3, 2000)])
def test_shuffled_batches_end_within_two_percent_of_a_full_fit(m, c, d, batch_rows):
    x = overlapping(c, d)
    model = KMeans(c) if m == 1 else FuzzyCMeans(c, m=m)

    online = oracle.one_pass(x, learn(model, x, batch_rows).cluster_centers_, m).objective

    assert online <= 1.02 * model.fit(x).objective_


@pytest.mark.parametrize("name", ["s1", "a3", "unbalance"])
def test_so_do_the_benchmark_sets(name, shared_data):
    x = np.loadtxt(shared_data / f"sipu_{name}.csv.gz", delimiter=",", skiprows=1)
    model = FuzzyCMeans(int(x[:, 2].max()), m=2)
    x = np.random.default_rng(0).permutation(x[:, :2])

    online = oracle.one_pass(x, learn(model, x, 250).cluster_centers_, 2).objective

    assert online <= 1.02 * model.fit(x).objective_


def test_gustafson_kessel_learns_its_shapes_from_batches():
    x = blobs(60_000) * [1, 1, 20, 0.1]
    state = learn(GustafsonKessel(3, m=2), x, 1000).result_.state
    online = oracle.one_pass(
        state.frame.inward(x), state.centers, 2, metric="mahalanobis", whiteners=state.whiteners
    )
    assert (
        online.objective * state.frame.unit**2 <= 1.02 * GustafsonKessel(3, m=2).fit(x).objective_
    )


def test_the_model_stops_growing():
    x, model = blobs(20_000), FuzzyCMeans(3)
    sizes = [len(pickle.dumps(learn(model, x, 2000))) for _ in range(8)]
    assert max(sizes) < 20_000 + 8192 * (x[0].nbytes + 8)  # the rows that it may keep, with weights


@pytest.mark.parametrize("model", [KMeans(6), FuzzyCMeans(6, m=2)], ids=["hard", "fuzzy"])
@pytest.mark.parametrize("order", ["column", "distance"])
@pytest.mark.filterwarnings("ignore:Clusters merged")
def test_sorted_rows_end_within_five_percent_across_saving(model, order, tmp_path):
    x = overlapping(6, 5, 30_000)
    x = x[np.argsort(x[:, 0] if order == "column" else (x * x).sum(axis=1))]

    softmeans.save(learn(clone(model), x[:12_000], 1000), tmp_path / "model.json")
    online = learn(softmeans.load(tmp_path / "model.json"), x[12_000:], 1000)

    objective = oracle.one_pass(x, online.cluster_centers_, online.m_).objective
    assert objective <= 1.05 * clone(model).fit(x).objective_


@pytest.mark.filterwarnings("ignore:Clusters merged")
@on_grid([2, 30], [3, 15], [3, 10], ["cluster", "column"], [1, 1.5], quick=2, share=0.95)
def test_any_order_ends_within_five_percent(d, count, gap, order, m, seed):
    sizes = np.random.default_rng(seed).dirichlet([2] * count) * 20_000
    x, truth = clusters(sizes.astype(int) + 20, d, gap, seed)
    x = x[np.argsort(truth if order == "cluster" else x[:, 0])]
    model = FuzzyCMeans(count, m=m, random_state=seed)
    objective = oracle.one_pass(x, learn(clone(model), x, 1000).cluster_centers_, m).objective
    return objective <= 1.05 * model.fit(x).objective_


@pytest.mark.parametrize("batch_rows", [250, 3000])
@pytest.mark.parametrize(("half_life", "want"), [(None, 0.5), (3000, 2 / 3)])
def test_a_row_counts_half_after_a_half_life(batch_rows, half_life, want):
    x = np.repeat([0.0, 1.0], 3000)[:, None]
    model = learn(KMeans(1, half_life=half_life), x, batch_rows)
    assert model.cluster_centers_[0, 0] == pytest.approx(want, rel=1e-6)


def test_with_a_half_life_a_new_cluster_takes_the_number_of_one_that_has_gone():
    rng, model = np.random.default_rng(0), FuzzyCMeans(3, half_life=1000)
    for corners in [[0, 10, 20]] * 10 + [[50, 10, 20]] * 15:
        model.partial_fit(rng.choice(corners, (1000, 1)) + rng.normal(size=(1000, 1)))
    np.testing.assert_allclose(model.cluster_centers_[:, 0], [50, 10, 20], atol=0.2)


@pytest.mark.parametrize("estimator", [PossibilisticCMeans, GustafsonKessel])
def test_other_models_find_clusters_that_come_one_after_another(estimator):
    x, truth = clusters([500] * 4, 3, 12, 0)
    model = learn(estimator(4), x[np.argsort(truth)], 200)
    assert count_found(truth, model.predict(x)) == 4


def test_sparse_batches_are_kept_and_saved(tmp_path):
    x = overlapping(3, 20, 3000).clip(0)
    x = x[np.argsort(x[:, 0])]
    softmeans.save(KMeans(3).partial_fit(csr_array(x[:500])), tmp_path / "model.json")
    model = softmeans.load(tmp_path / "model.json").partial_fit(csr_array(x[500:]))
    objective = oracle.one_pass(x, model.cluster_centers_, 1).objective
    assert objective <= 1.05 * KMeans(3).fit(x).objective_


def test_learning_goes_on_after_saving_and_takes_arrow_batches(tmp_path):
    first, second = table(blobs(20_000)).to_batches(5000), table(blobs(seed=1)).to_batches(1000)
    model = FuzzyCMeans(3)
    for batch in first:
        model.partial_fit(batch)
    softmeans.save(model, tmp_path / "model.json")
    loaded = softmeans.load(tmp_path / "model.json")

    for batch in second:
        model.partial_fit(batch)
        loaded.partial_fit(batch)

    np.testing.assert_array_equal(loaded.cluster_centers_, model.cluster_centers_)
