"""`describe` and `cores` against pandas, over the model's own labels and memberships."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from large_data import FORMS, MODELS, NAMES, blobs, npy, parquet, vectors
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline

import softmeans
from softmeans import FuzzyCMeans, KMeans, cores, describe

X = blobs()
FRAME = pd.DataFrame(X, columns=NAMES)
LABELLED = FRAME.assign(
    name=[f"n{i}" for i in range(len(X))], side=np.where(X[:, 0] > 1, "east", "west")
)


@pytest.fixture(scope="module")
def model():
    return FuzzyCMeans(3, m=2).fit(X)


def numbers(rows):
    return [row.number for row in rows]


def assert_counts_and_means(found, x, labels):
    groups = pd.DataFrame(x)[labels >= 0].groupby(labels[labels >= 0])
    assert found.sizes.tolist() == groups.size().tolist()
    assert found.n_unassigned == (labels < 0).sum()
    np.testing.assert_allclose(found.means, groups.mean(), rtol=1e-6, atol=1e-9, equal_nan=False)


def test_every_finding(model):
    found, u, labels = describe(model, X), model.predict_proba(X), model.labels_
    second, first = np.sort(u)[:, -2:].T
    assert_counts_and_means(found, X, labels)
    assert found.cores.tolist() == (u > 0.5).sum(axis=0).tolist()
    np.testing.assert_allclose(found.contrasts, (found.means - X.mean(axis=0)) / X.std(axis=0))
    np.testing.assert_allclose(found.overlap, u.T @ u / u.sum(axis=0)[:, None])
    assert found.n_ambiguous == (second > 2 / 3 * first).sum() > 0
    close = np.flatnonzero(second > 2 / 3 * first)
    assert numbers(found.ambiguous) == close[np.argsort(-second[close])][:20].tolist()
    centers = model.cluster_centers_
    assert list(map(numbers, found.typical)) == cdist(centers, X).argsort()[:, :5].tolist()
    assert found.rivals.tolist() == cdist(centers, centers).argsort()[:, 1].tolist()
    row = found.ambiguous[0]
    assert row.values.tolist() == X[row.number].tolist()
    assert row.memberships == pytest.approx({c: u[row.number, c] for c in row.memberships})
    assert found.to_frame()["size"].tolist() == found.sizes.tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_source_gives_the_same(model, form, tmp_path, small_blocks):
    found, want = describe(model, FORMS[form](X, tmp_path)), describe(model, X)
    assert_counts_and_means(found, X, model.labels_)
    assert list(map(numbers, found.typical)) == list(map(numbers, want.typical))
    assert numbers(found.ambiguous) == numbers(want.ambiguous)


@pytest.mark.parametrize("name", MODELS)
def test_every_model(name):
    kind, params = MODELS[name]
    model = kind(3, **params).fit(X)
    found = describe(model, X)
    assert_counts_and_means(found, X, model.labels_)
    assert found.cores.sum() == ((model.predict_proba(X) > 0.5).any(1) & (model.labels_ >= 0)).sum()
    for cluster, rows in enumerate(found.typical):
        assert model.labels_[numbers(rows)].tolist() == [cluster] * 5


def test_on_every_backend(backend_name):
    model = FuzzyCMeans.from_centers(X[:3], backend=backend_name)
    assert_counts_and_means(describe(model, X[:300]), X[:300], cdist(X[:300], X[:3]).argmin(axis=1))


def test_gaps_are_left_out_of_the_means_and_of_the_typical_rows(model):
    x = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    empty = np.isnan(x).all(axis=1)
    found = describe(model, x)
    assert empty.any()
    assert_counts_and_means(found, x, np.where(empty, -1, model.predict(x)))
    assert np.isfinite([row.values for rows in found.typical for row in rows]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_are_described_as_dense_ones(metric):
    x = np.where(X > 0.5, X, 0)[(X > 0.5).any(axis=1)]
    model = FuzzyCMeans(3, metric=metric).fit(x)
    found = describe(model, sparse.csr_array(x))
    assert_counts_and_means(found, x, model.labels_)
    np.testing.assert_allclose(found.contrasts, describe(model, x).contrasts, atol=1e-9)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", ["frame", "polars", "parquet", "embedding"])
def test_the_other_columns_give_shares_and_texts(form, tmp_path, small_blocks):
    model = KMeans(3).fit(X if form == "embedding" else FRAME)
    data = {
        "frame": lambda: LABELLED,
        "polars": lambda: pytest.importorskip("polars").from_pandas(
            LABELLED.astype({"side": "category"})
        ),
        "parquet": lambda: parquet(LABELLED, tmp_path),
        "embedding": lambda: parquet({"v": vectors(X), **LABELLED[["name", "side"]]}, tmp_path),
    }[form]()
    found = describe(model, data)
    want = pd.crosstab(model.labels_, LABELLED["side"], normalize="index")
    assert list(found.shares) == ["side"]
    np.testing.assert_allclose(pd.DataFrame(found.shares["side"])[want.columns].fillna(0), want)
    for row in found.typical[0]:
        assert row.cells == LABELLED.loc[row.number, ["name", "side"]].to_dict()
    assert repr(f"n{found.typical[0][0].number}") in repr(found)


def test_an_array_model_borrows_names_and_any_column_gives_shares(model):
    odd = FRAME.assign(mixed=([1, "a"] * len(X))[: len(X)], band=pd.cut(FRAME["a"], [-9, 3, 19]))
    found = describe(model, odd)
    assert found.columns == list(NAMES)
    assert set(found.shares["mixed"][0]) == {"1", "a"}
    assert found.shares["band"][0]["(-9, 3]"] == (X[model.labels_ == 0, 0] <= 3).mean()


def test_cores_are_named_by_the_index_or_else_numbered(model):
    u = model.predict_proba(X)
    want = [np.argsort(-own)[: (own > 0.7).sum()].tolist() for own in u.T]
    assert [[number for number, _ in core] for core in cores(model, X, 0.7)] == want
    named = cores(FuzzyCMeans(3, m=2).fit(FRAME), LABELLED.set_index("name"), 0.7)
    assert [name for name, _ in named[1]] == [f"n{number}" for number in want[1]]
    np.testing.assert_allclose([value for _, value in named[1]], u[want[1], 1])


@pytest.mark.parametrize("call", [describe, partial(softmeans.stability, n_resamples=1)])
def test_memory_does_not_grow_with_the_file(call, model, tmp_path, small_blocks):
    def peak(n):
        path = npy(blobs(n), tmp_path, f"{n}.npy")
        tracemalloc.start()
        try:
            call(model, path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10_000)  # compiles
    assert peak(100_000) < peak(20_000) + 4 * 80_000  # the bytes of their labels alone


def test_mistakes_are_named(model):
    with pytest.raises(ValueError, match="Call fit first"):
        describe(FuzzyCMeans(3), X)
    with pytest.raises(ValueError, match=r"pipeline\[-1\]"):
        describe(make_pipeline(model), X)
    with pytest.raises(ValueError, match="features"):
        describe(model, X[:, :2])
    with pytest.raises(ValueError, match="min_membership"):
        cores(model, X, 50)
