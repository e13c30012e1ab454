import pickle

import numpy as np
import oracle
import pytest
from large_data import blobs, table

import softmeans
from softmeans import FuzzyCMeans, GustafsonKessel, KMeans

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
    x, model = blobs(40_000), FuzzyCMeans(3)
    sizes = [len(pickle.dumps(learn(model, x, 2000))) for _ in range(3)]
    assert max(sizes) - min(sizes) < 100
    assert max(sizes) < 20_000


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
