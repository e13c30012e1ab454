"""Sparse rows give what the same rows give as an array, and are never made dense."""

import tracemalloc

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import softmeans
from softmeans import (
    FuzzyCMeans,
    GustafsonKessel,
    KMeans,
    PolynomialCMeans,
    PossibilisticCMeans,
    SoftKMeans,
)


def documents(n=300, words=60, topics=3, seed=0):
    """Return counts of eight words each, most of them from one topic's, and the topics."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(topics, size=n)
    columns = 6 * labels[:, None] + rng.integers(6, size=(n, 8))
    columns[:, -1] = rng.integers(words, size=n)
    counts = sparse.coo_array(
        (np.ones(8 * n), (np.arange(n).repeat(8), columns.ravel())), (n, words)
    )
    return counts.tocsr(), labels


X, TOPICS = documents()
START = X.toarray()[[np.argmax(topic == TOPICS) for topic in range(3)]] + 0.01


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("m", [1, 1.4])
def test_iterations_match_the_oracle(metric, m):
    model = FuzzyCMeans(3, m=m, metric=metric, init=START, solver="bezdek", tol=0, max_iter=4)
    start = oracle.unit_rows(START) if metric == "cosine" else START
    centers = oracle.iterate(X.toarray(), start, m, 4, metric=metric)
    want = oracle.one_pass(X.toarray(), centers, m, metric=metric)
    np.testing.assert_allclose(model.fit(X).cluster_centers_, centers, atol=1e-12)
    np.testing.assert_array_equal(model.labels_, want.labels)
    np.testing.assert_allclose(model.predict_proba(X), want.memberships, atol=1e-12)
    np.testing.assert_allclose(model.transform(X) ** 2, want.squared, atol=1e-12)
    assert model.score(X) == pytest.approx(-want.squared.min(axis=1).sum())
    assert model.objective_ == pytest.approx(want.objective)


def test_a_default_fit_finds_the_topics_on_each_backend(backend_name):
    model = KMeans(3, backend=backend_name).fit(X)
    assert model.backend_ == backend_name and adjusted_rand_score(TOPICS, model.labels_) == 1


@pytest.mark.parametrize(
    "model",
    [
        FuzzyCMeans(3, m=1.3, init="random-partition", metric="cosine"),
        FuzzyCMeans(3, m=1.3, init="random-partition"),
        FuzzyCMeans(3, m=1.3, stop="memberships", noise_distance=4.0),
        FuzzyCMeans(3, m=1.3, noise_distance="auto"),
        PossibilisticCMeans(3, m=1.3),
    ],
)
def test_fits_agree_with_those_of_the_array(model):
    weights = np.random.default_rng(0).uniform(size=X.shape[0])
    dense = model.set_params(tol=1e-8).fit(X.toarray(), sample_weight=weights)
    want = dense.cluster_centers_, dense.predict_proba(X.toarray())
    np.testing.assert_allclose(dense.predict_proba(X), want[1], atol=1e-10)
    found = model.fit(X, sample_weight=weights).cluster_centers_
    np.testing.assert_allclose(found, want[0], atol=1e-5)


def untidy(matrix):
    """Store each value as two halves, and a zero beside them."""
    parts = (
        np.outer(matrix.data, [0.5, 0, 0.5]).ravel(),
        matrix.indices.repeat(3),
        3 * matrix.indptr,
    )
    return sparse.csr_matrix(parts, matrix.shape)


@pytest.mark.parametrize(
    "form",
    [
        sparse.csc_matrix,
        sparse.lil_array,
        untidy,
        lambda x: x.astype(np.int64),
        lambda x: [x[:70], x[:0], x[70:]],
        lambda x: pytest.importorskip("dask.array").from_array(sparse.csr_matrix(x), (99, -1)),
    ],
)
def test_every_form_gives_one_result(form, small_blocks):
    model = FuzzyCMeans(3, m=1.3, metric="cosine", init=START)
    want = model.fit(X).cluster_centers_
    np.testing.assert_allclose(model.fit(form(X)).cluster_centers_, want, atol=1e-12)


def test_the_users_matrix_is_left_as_it_is():
    given = untidy(X)
    KMeans(3).fit(given)
    np.testing.assert_array_equal(given.data, untidy(X).data)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: [x[:150], x[150:]]])
def test_empty_documents_get_no_cluster_and_change_nothing(form):
    padded = sparse.vstack([sparse.csr_array((200, 60)), X], "csr")
    plain = FuzzyCMeans(3, m=1.3, metric="cosine", tol=1e-8).fit(X)
    model = FuzzyCMeans(3, m=1.3, metric="cosine", tol=1e-8).fit(form(padded))
    np.testing.assert_allclose(model.cluster_centers_, plain.cluster_centers_, atol=1e-6)
    np.testing.assert_array_equal(model.predict(form(padded)), [-1] * 200 + [*plain.labels_])
    found, want = softmeans.validity(model, form(padded)), softmeans.validity(plain, X)
    assert found == pytest.approx(want, rel=1e-4)


def test_validity_select_and_partial_fit_take_sparse_rows():
    chosen = softmeans.select(X, range(2, 6), m=1.3)
    assert chosen.best_n_clusters == 3
    want = softmeans.validity(chosen.best_model, X.toarray())
    assert softmeans.validity(chosen.best_model, X) == pytest.approx(want)
    online = FuzzyCMeans(3, m=1.3)
    for start in range(0, 300, 50):
        online.partial_fit(X[start : start + 50])
    assert adjusted_rand_score(TOPICS, online.predict(X)) == 1


@pytest.mark.parametrize("metric", [pytest.param("euclidean", marks=pytest.mark.slow), "cosine"])
def test_every_method_on_each_backend_gives_what_the_array_does(backend_name, metric):
    def results(rows, backend):
        given = {"m": 1.3, "metric": metric, "backend": backend, "tol": 1e-7}
        model = FuzzyCMeans(3, init=START, **given)
        distances = model.fit_transform(rows)
        assert model.backend_ == backend
        chosen = softmeans.select(rows, [2, 3, 4], **given)
        online = FuzzyCMeans(3, init=START, **given).partial_fit(rows[:50]).partial_fit(rows[50:70])
        return (
            *(distances, model.predict(rows), model.predict_proba(rows), model.score(rows)),
            model.top_memberships(rows, 2).toarray(),
            list(softmeans.validity(model, rows).values()),
            chosen.best_model.predict_proba(rows),
            online.cluster_centers_,
        )

    pairs = zip(results(X[:90], backend_name), results(X[:90].toarray(), "cpu"), strict=True)
    for found, want in pairs:
        np.testing.assert_allclose(found, want, atol=1e-5, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("model", [SoftKMeans(3, temperature=2), PolynomialCMeans(3, beta=0.3)])
def test_other_rules_on_each_backend_give_what_the_array_does(backend_name, model):
    model.set_params(init=START, solver="bezdek", tol=0, max_iter=3, backend="cpu")
    want = model.fit(X.toarray()).predict_proba(X.toarray())
    found = model.set_params(backend=backend_name).fit(X).predict_proba(X)
    np.testing.assert_allclose(found, want, atol=1e-10, equal_nan=False)


def test_memory_is_of_the_order_of_the_centres(tmp_path):
    wide, topics = documents(30_000, 50_000)  # 12 GB as an array
    FuzzyCMeans(3, metric="cosine").fit(X)  # compiles
    tracemalloc.start()
    try:
        model = FuzzyCMeans(3, metric="cosine", checkpoint=tmp_path / "fit.json").fit(wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert adjusted_rand_score(topics, model.labels_) == 1 and peak < 80e6


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (GustafsonKessel(2), X, "cannot take sparse rows"),
        (FuzzyCMeans(2, metric="manhattan"), X, "toarray"),
        (FuzzyCMeans(2), sparse.csr_array([[1, 0], [0, np.nan]]), "nan in row 1, column 1"),
        (FuzzyCMeans(2), sparse.csr_array(([1.0], [7], [0, 1, 1]), (2, 2)), "outside its shape"),
        (FuzzyCMeans(2), [X, X.toarray()], "one is sparse and one is dense"),
        (FuzzyCMeans(3), sparse.csr_array([[1.0, 0], [0, 0]] * 9), "only 2 distinct rows"),
        (FuzzyCMeans(2, metric="cosine"), sparse.csr_array([[1.0, 2], [2, 4]]), "only 1 distinct"),
    ],
)
def test_what_cannot_be_clustered_is_named(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows)


def with_rare_words(matrix):
    """Give each row a word of its own, among many columns."""
    own = sparse.eye_array(matrix.shape[0], 100_000)
    return sparse.hstack([matrix, own], "csr")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_small_topic_is_found_among_rare_words(metric):
    rows, topics = documents(3000, 200, 8)
    # About 50 rows of the first topic. With half as many, splitting another lowers J more.
    kept = (topics > 0) | (np.arange(3000) < 400)
    rows = with_rare_words(sparse.vstack([rows[kept], sparse.csr_array((1, 200))]))
    labels = KMeans(8, metric=metric).fit(rows).labels_
    assert adjusted_rand_score(topics[kept], labels[:-1]) > 0.999


def test_rows_that_differ_only_in_rare_words_are_clustered():
    model = KMeans(4).fit(with_rare_words(sparse.csr_array(np.ones((40, 5)))))
    assert model.inertia_ == pytest.approx(40 - 4)


def test_a_rare_column_of_large_values_takes_a_cluster():
    column = sparse.csr_array(([100.0] * 2, ([5, 9], [0, 0])), (300, 1))
    with pytest.warns(UserWarning, match="row 5, row 9"):
        labels = KMeans(4).fit(with_rare_words(sparse.hstack([X, column]))).labels_
    assert np.flatnonzero(labels == labels[5]).tolist() == [5, 9]


@pytest.mark.slow
def test_the_intents_of_real_queries_are_found(shared_data):
    table = pd.read_csv(shared_data / "clinc_text.csv.gz")
    rows = TfidfVectorizer().fit_transform(table["text"])
    labels = FuzzyCMeans(150, metric="cosine").fit_predict(rows)
    assert adjusted_rand_score(table["intent"], labels) > 0.35


def test_a_batch_of_empty_documents_does_not_end_a_stream():
    x = sparse.csr_array(documents()[0])
    model, empty = FuzzyCMeans(3, metric="cosine").partial_fit(x), sparse.csr_array((2, x.shape[1]))
    before = model.cluster_centers_
    model.partial_fit(empty)
    np.testing.assert_array_equal(model.cluster_centers_, before)
    assert (model.labels_.tolist(), model.objective_) == ([-1, -1], 0)
    with pytest.raises(ValueError, match="An empty sparse row has no weight"):
        model.fit(empty)
