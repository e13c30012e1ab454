import tracemalloc

import numpy as np
import oracle
import pytest
from large_data import FORMS, MODELS, blobs
from scipy import sparse

from softmeans import FuzzyCMeans, FuzzyCMedoids

X = blobs()


def kept(u, k):
    """All memberships, with zeros for those outside each row's k largest."""
    return np.where(np.argsort(np.argsort(-u, kind="stable")) < k, u, 0)


def want(x, centers, k):
    return kept(oracle.memberships(oracle.squared_distances(x, centers), 2), k)


@pytest.mark.parametrize("k", [1, 3, 128, 129, 500])
def test_they_are_the_largest_and_not_rescaled(k):
    top = FuzzyCMeans.from_centers(X[:200]).top_memberships(X[190:400], k)
    assert top.format == "csr" and top.has_canonical_format
    np.testing.assert_allclose(top.toarray(), want(X[190:400], X[:200], k), rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("form", [*FORMS, "sparse", "generator"])
def test_every_source(form, tmp_path, small_blocks):
    others = {
        "sparse": lambda x, _: sparse.csr_array(x),
        "generator": lambda x, _: iter([x[:9], x[9:]]),
    }
    data, centers = (FORMS | others)[form](X, tmp_path), X[:5] + 0.1
    top = FuzzyCMeans.from_centers(centers).top_memberships(data, 2)
    np.testing.assert_allclose(top.toarray(), want(X, centers, 2), rtol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_every_model(name):
    kind, params = MODELS[name]
    model = kind(3, **params).fit(X)
    np.testing.assert_allclose(
        model.top_memberships(X, 2).toarray(), kept(model.predict_proba(X), 2)
    )


def test_medoids():
    model = FuzzyCMedoids(4).fit(X[:100])
    np.testing.assert_allclose(
        model.top_memberships(X, 2).toarray(), kept(model.predict_proba(X), 2)
    )


def test_on_every_backend(backend_name):
    top = FuzzyCMeans.from_centers(X[:5], backend=backend_name).top_memberships(X[5:300], 2)
    np.testing.assert_allclose(top.toarray(), want(X[5:300], X[:5], 2), rtol=1e-9)


def test_no_array_of_all_memberships_is_made(monkeypatch):
    monkeypatch.setattr("softmeans.streaming.OUTPUT_BYTES", 1 << 20)
    model = FuzzyCMeans.from_centers(X[:2000], n_threads=1)
    model.top_memberships(X[:9], 2)
    tracemalloc.start()
    try:
        model.top_memberships(X, 2)
        assert tracemalloc.get_traced_memory()[1] < len(X) * 2000 * 8 / 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("k", [0, 1.5, True, None])
def test_k_is_a_count(k):
    with pytest.raises(ValueError, match="k must be"):
        FuzzyCMeans.from_centers(X[:3]).top_memberships(X, k)
