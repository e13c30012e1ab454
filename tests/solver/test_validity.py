"""The validity indices against their formulas, and the choice of the number of clusters."""

import tracemalloc

import numpy as np
import oracle
import pytest
from data_sets import IRIS, blobs, real
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_samples

from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, select, validity


def by_formula(x, centers, m):
    found, c = oracle.one_pass(x, centers, m), len(centers)
    u, n = found.memberships, len(x)
    second, first = np.sort(u, axis=1)[:, -2:].T
    coefficient = (u**2).sum() / n
    return {
        "partition_coefficient": coefficient,
        "partition_entropy": -(u * np.log(np.where(u > 0, u, 1))).sum() / n,
        "modified_partition_coefficient": (c * coefficient - 1) / (c - 1),
        "xie_beni": (u**m * found.squared).sum() / (n * pdist(centers).min() ** 2),
        "fukuyama_sugeno": (u**m * (found.squared - ((centers - x.mean(0)) ** 2).sum(1))).sum(),
        "fuzzy_silhouette": np.average(silhouette_samples(x, found.labels), weights=first - second),
    }


@pytest.mark.parametrize("m", [1, 1.5, 2])
def test_indices_follow_their_formulas(backend_name, m):
    model = FuzzyCMeans(4, m=m, backend=backend_name).fit(IRIS)
    assert validity(model, IRIS) == pytest.approx(by_formula(IRIS, model.cluster_centers_, m))


def test_weights_repeat_rows():
    model, weights = FuzzyCMeans(3).fit(IRIS), np.arange(150) % 4
    want = by_formula(IRIS.repeat(weights, axis=0), model.cluster_centers_, 2)
    assert validity(model, IRIS, weights) == pytest.approx(want)
    for scale in 1e-200, 1e40:
        found = validity(model, IRIS.astype("f4"), weights * scale)
        found["fukuyama_sugeno"] /= scale
        assert found == pytest.approx(want, rel=1e-5)


def test_known_memberships():
    model = FuzzyCMeans(2, m=2).fit([[0], [2]])
    found = validity(model, [[0], [1]])  # memberships (1, 0) and (½, ½)
    assert found["partition_coefficient"] == pytest.approx(0.75)
    assert found["partition_entropy"] == pytest.approx(np.log(2) / 2)


def test_one_cluster_has_no_separation():
    found = validity(FuzzyCMeans(1).fit(IRIS), IRIS)
    assert found["partition_coefficient"] == 1
    assert np.isnan([found["xie_beni"], found["fuzzy_silhouette"]]).all()


def test_the_sampled_silhouette_of_a_million_rows():
    x = blobs(1_000_000, 3, 5, 2)[0]
    model = FuzzyCMeans(5).fit(x)
    want = by_formula(x[:5000], model.cluster_centers_, model.m_)["fuzzy_silhouette"]
    assert validity(model, x)["fuzzy_silhouette"] == pytest.approx(want, abs=0.015)


@pytest.mark.parametrize(("name", "count"), [("s1", 15), ("banknote", 2)])
def test_auto_on_real_data(shared_data, name, count):
    model = FuzzyCMeans("auto").fit(real(shared_data, name)[0])
    assert (model.n_clusters_, model.m_) == (count, 2)


@pytest.mark.parametrize(("d", "count"), [(2, 3), (2, 6), (5, 2), (8, 11), (64, 7), (16, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_auto_on_blobs(d, count, seed):
    spread = pdist(blobs(1, d, count, seed=seed)[2]).min() / (8 + 2 * d**0.5)
    x = blobs(1500, d, count, spread, seed)[0]
    assert FuzzyCMeans("auto").fit(x).n_clusters_ == count


@pytest.mark.parametrize("kind", [KMeans, GustafsonKessel])
def test_auto_serves_the_other_models(kind):
    assert kind("auto").fit(blobs(100, 3, 3, 0.5)[0]).n_clusters_ == 3


def test_select():
    x = blobs(30_000, 4, 5, 0.5)[0]
    selection = select(x, range(2, 8))
    assert selection.best_n_clusters == selection.best_model.n_clusters == 5
    assert len(set(selection.best_model.labels_)) == 5
    assert [row["n_clusters"] for row in selection.table] == [2, 3, 4, 5, 6, 7]
    assert len({row["m"] for row in selection.table}) == 1


def test_the_default_range_respects_the_data():
    assert select(IRIS).table[-1]["n_clusters"] == 12
    assert select(np.arange(900)[:, None] % 4).table[-1]["n_clusters"] == 4
    for bad in [], [1, 2], [2.5], 5:
        with pytest.raises(ValueError, match="clusters"):
            select(IRIS, bad)


def test_memory_does_not_grow_as_the_square_of_the_clusters():
    x = np.random.default_rng(0).random((12_000, 4))
    validity(FuzzyCMeans.from_centers(x[:600], m=2), x[:700])  # compiles
    model = FuzzyCMeans.from_centers(x[:4000] + 1e-3, m=2)
    tracemalloc.start()
    validity(model, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 2
