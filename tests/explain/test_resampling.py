import numpy as np
import pytest
from large_data import FORMS, blobs
from scipy.cluster.vq import kmeans, vq

from softmeans import FuzzyCMeans, KMeans, stability

RNG = np.random.default_rng(0)
# One real cluster, and a round cloud that any cut divides as well as another.
X = np.concatenate([RNG.normal(size=(100, 5)) + 30, RNG.normal(size=(300, 5))])


def hennig(x, labels, n_resamples):
    """The bootstrap of Hennig (2007), with sets of row numbers and the best of SciPy's k-means."""
    count, rng, found = labels.max() + 1, np.random.default_rng(1), []
    for _ in range(n_resamples):
        drawn = rng.integers(len(x), size=len(x))
        again = vq(x[drawn], kmeans(x[drawn], count, 8, seed=rng)[0])[0]
        ours, theirs = (
            [set(drawn[of == c]) for c in range(count)] for of in (labels[drawn], again)
        )
        found.append([max(len(a & b) / len(a | b) for b in theirs) for a in ours])
    return np.mean(found, axis=0)


def test_it_agrees_with_the_papers_bootstrap():
    model = KMeans(4, n_init=8).fit(X)  # the best of as many runs as the oracle makes
    found, real = stability(model, X, 40), model.labels_[0]
    np.testing.assert_allclose(found, hennig(X, model.labels_, 40), atol=0.1)
    assert found[real] == 1 and np.delete(found, real).max() < 0.75


@pytest.mark.parametrize("form", ["npy", "parquet-folder", "arrays", "dask-array"])
def test_every_source_gives_the_same(form, tmp_path, small_blocks):
    x = blobs()
    model = FuzzyCMeans(4).fit(x)
    np.testing.assert_allclose(
        stability(model, FORMS[form](x, tmp_path), 3), stability(model, x, 3)
    )


def test_a_small_far_cluster_of_many_rows_is_stable():
    x = np.concatenate([blobs(60_000), RNG.normal(size=(12, 4)) + 300])
    assert stability(FuzzyCMeans(4).fit(x), x, 5).min() > 0.95


def test_a_cluster_with_no_rows_has_none():
    model = KMeans(2).fit(X)
    assert np.isnan(stability(model, X[100:], 2)).tolist() == [
        c == model.labels_[0] for c in (0, 1)
    ]
    with pytest.raises(ValueError, match="n_resamples"):
        stability(model, X, 0)


@pytest.mark.parametrize("m", [1, 2])
def test_a_column_may_have_no_value_in_a_resample(m):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 3)) + 50 * (np.arange(90) % 3)[:, None]
    model = FuzzyCMeans(3, m=m).fit(x)
    for first in 1, 0:
        x[first:, 2] = np.nan
        assert stability(model, x, 8).tolist() == [1, 1, 1]


def test_a_resample_may_have_fewer_rows_than_the_model_has_fixed_centres():
    x = np.array([[0.0], [10], [20]])
    found = stability(KMeans(3, fixed_centers=x).fit(x), x)
    assert found[0] == 1 and (found >= 0.5).all()
