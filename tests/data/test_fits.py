"""Whole fits and predictions through the public names."""

import re

import numpy as np
import oracle
import pandas as pd
import pyarrow.dataset as ds
import pytest
from large_data import (
    BATCHES,
    DASK,
    FILES,
    FORMS,
    MODELS,
    NAMES,
    blobs,
    dask_array,
    npy,
    parquet,
    table,
)

import softmeans
from softmeans import FuzzyCMeans

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
MANY = blobs(40_000)  # enough for the solver to work up from samples


@pytest.fixture(scope="module")
def model():
    return FuzzyCMeans(3, m=1.7).fit(pd.DataFrame(X, columns=NAMES))


@pytest.fixture(scope="module")
def want(model):
    return oracle.one_pass(X, model.cluster_centers_, 1.7)


@pytest.mark.parametrize("form", FORMS)
def test_a_fit_ends_at_the_oracles_fixed_point(form, tmp_path):
    model = FuzzyCMeans(3, m=2, tol=1e-8, memory_limit=0).fit(FORMS[form](X, tmp_path))

    found = oracle.one_pass(X, model.cluster_centers_, 2)
    np.testing.assert_allclose(model.cluster_centers_, found.sums / found.mass, atol=1e-7)
    assert model.objective_ == pytest.approx(FuzzyCMeans(3, m=2).fit(X).objective_, rel=1e-7)
    if form.startswith("memmap"):
        np.testing.assert_array_equal(model.labels_, found.labels)
    else:
        assert not hasattr(model, "labels_")


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("form", ["npy", "parquet-folder", "arrays", "dask"])
def test_every_model_ends_where_it_does_in_memory(kind, form, tmp_path):
    estimator, options = MODELS[kind]
    weights = np.random.default_rng(0).uniform(size=len(MANY))
    data = dask_array(MANY, (15_000, 4)) if form == "dask" else FORMS[form](MANY, tmp_path)

    got, want = (
        estimator(3, memory_limit=0, **options).fit(rows, sample_weight=weights)
        for rows in (data, MANY)
    )

    np.testing.assert_allclose(got.cluster_centers_, want.cluster_centers_, atol=1e-6)


def test_an_infinite_value_is_located_by_file_row_and_column(tmp_path):
    x = X.copy()
    x[2507, 1] = np.inf
    with pytest.raises(ValueError, match=r'part-12\.parquet, row 7, column "b"'):
        FuzzyCMeans(3).fit(FILES["parquet-folder"](x, tmp_path))


def test_verbose_shows_rows_per_second_and_the_objective(tmp_path, capsys):
    FuzzyCMeans(3).fit(npy(X, tmp_path))
    assert capsys.readouterr() == ("", "")

    model = FuzzyCMeans(3, verbose=True).fit(npy(X, tmp_path))

    *lines, last = capsys.readouterr().err.splitlines()
    assert re.search(r"objective [\d.]+, [\d,]+ rows/s", lines[0])
    assert float(last.split()[-1]) == pytest.approx(model.objective_)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("form", FORMS)
def test_predictions_are_in_row_order(model, want, form, tmp_path):
    data = FORMS[form](X, tmp_path)
    labels, memberships = model.predict(data), model.predict_proba(data)

    assert isinstance(
        labels, pytest.importorskip("dask.array").Array if form in DASK else np.ndarray
    )
    np.testing.assert_array_equal(np.asarray(labels), want.labels)
    np.testing.assert_allclose(np.asarray(memberships), want.memberships, atol=1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_predict_file_takes_every_form(model, want, form, tmp_path):
    softmeans.predict_file(model, FORMS[form](X, tmp_path), tmp_path / "out.npy")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), want.memberships, atol=1e-9)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_file_takes_a_generator_and_replaces_its_own_output(model, want, suffix, tmp_path):
    for rows in (X[:9], X):
        softmeans.predict_file(
            model, iter(np.array_split(rows, 4)), out := tmp_path / f"o.{suffix}"
        )

    written = getattr(pd, f"read_{suffix}")(out)
    assert list(written) == ["cluster", "membership_0", "membership_1", "membership_2"]
    np.testing.assert_array_equal(written["cluster"], want.labels)
    np.testing.assert_allclose(written.iloc[:, 1:], want.memberships, atol=1e-9)


@pytest.mark.parametrize("kind", ["parquet", "csv", "frame", "batches", "dask"])
def test_columns_are_found_by_name_and_a_missing_one_is_named(model, want, kind, tmp_path):
    def stored(frame):
        if kind in ("parquet", "csv"):
            getattr(frame, f"to_{kind}")(tmp_path / f"x.{kind}", index=False)
            return tmp_path / f"x.{kind}"
        if kind == "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(frame, 3)
        return frame if kind == "frame" else [frame[:5], frame[5:]]

    frame = pd.DataFrame(X, columns=NAMES).assign(extra=1.5)[["d", "extra", "b", "a", "c"]]
    softmeans.predict_file(model, stored(frame), tmp_path / "out.npy")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), want.memberships, atol=1e-9)

    with pytest.raises(ValueError, match=r'column "?b'):
        softmeans.predict_file(model, stored(frame.drop(columns="b")), tmp_path / "other.npy")


def test_score_finds_columns_by_name(model, want, tmp_path):
    path = parquet(table(X).select(NAMES[::-1]), tmp_path)
    assert model.score(path) == pytest.approx(-want.squared.min(axis=1).sum())


def test_a_lazy_prediction_computes_nothing_until_asked(model):
    def refuse(rows):
        raise ZeroDivisionError

    data = dask_array(X.astype(np.float32), (1000, 4)).map_blocks(refuse, meta=np.float32(X[:0]))
    distances = model.transform(data)

    assert (distances.chunks, distances.dtype) == (((1000, 1000, 1000, 1), (3,)), np.float32)
    with pytest.raises(ZeroDivisionError):
        distances.compute()
    with pytest.raises(ValueError, match="3 features"):
        model.predict(data[:, :3])


@pytest.mark.parametrize("form", ["npy", "memmap", "parquet", "parquet-folder", "arrow-dataset"])
def test_predict_file_never_replaces_an_input(model, form, tmp_path):
    data = (FILES | BATCHES)[form](X, tmp_path)
    file = max(tmp_path.rglob("*.[np][pa][yr]*"))
    before = file.read_bytes()
    with pytest.raises(ValueError, match=file.name):
        softmeans.predict_file(model, data, file)
    assert file.read_bytes() == before


def test_a_failed_prediction_leaves_the_old_output(model, tmp_path):
    x = X.copy()
    x[2900, 2] = np.inf
    path, out = npy(x, tmp_path), tmp_path / "out.csv"
    out.write_text("earlier")
    with pytest.raises(ValueError, match="row 2900"):
        softmeans.predict_file(model, path, out)
    assert out.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [out, path]


def test_a_scanner_picks_the_columns(tmp_path):
    scanner = ds.dataset(parquet(table(X), tmp_path)).scanner(columns=["b", "a"])
    model = FuzzyCMeans(3, memory_limit=0).fit(scanner)
    assert list(model.feature_names_in_) == ["b", "a"]
    assert model.objective_ == pytest.approx(FuzzyCMeans(3).fit(X[:, [1, 0]]).objective_)


@pytest.mark.slow
def test_a_file_of_more_than_two_billion_values(tmp_path, monkeypatch):
    monkeypatch.undo()  # blocks of the real size
    rows = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (2**26 + 4096, 32))
    rows[2**26 :] = 200  # the rest is a hole, which takes no disk
    rows.flush()
    for data in (tmp_path / "x.npy", rows):
        model = FuzzyCMeans(2, m=2).fit(data)
        np.testing.assert_allclose(model.cluster_centers_, [[0] * 32, [200] * 32], atol=1e-3)
    assert np.count_nonzero(model.labels_) == model.labels_[2**26 :].sum() == 4096
