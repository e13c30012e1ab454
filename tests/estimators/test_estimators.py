"""The estimators as scikit-learn's users meet them."""

import ast
import doctest
import pickle
import re

import numpy as np
import oracle
import pandas as pd
import pytest
from data_sets import IRIS, IRIS_J, IRIS_SPECIES, blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags

from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans

KINDS = [FuzzyCMeans, KMeans, PossibilisticCMeans, GustafsonKessel]
START = IRIS[[0, 50, 100]]
SEEDED_AT_RANDOM = "replaced by test_integer_weights_repeat_rows"
NO_CLASSIFIER = "takes whatever has predict_proba for a classifier; replaced by test_sparse.py"


def expected_failures(estimator):
    reasons = {"check_sample_weight_equivalence_on_dense_data": SEEDED_AT_RANDOM}
    if get_tags(estimator).input_tags.sparse:
        reasons["check_sample_weight_equivalence_on_sparse_data"] = SEEDED_AT_RANDOM
        reasons["check_estimator_sparse_array"] = NO_CLASSIFIER
        reasons["check_estimator_sparse_matrix"] = NO_CLASSIFIER
    return reasons


@pytest.mark.filterwarnings("ignore")
@checks.parametrize_with_checks(
    [kind(2) for kind in KINDS], expected_failed_checks=expected_failures, xfail_strict=True
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_dataframe_column_names_consistency,
        checks.check_transformer_get_feature_names_out,
    ],
)
def test_scikit_learn_checks_of_frames(kind, check):
    check(kind.__name__, kind(2))


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), FuzzyCMeans(2))
    grid = {"fuzzycmeans__n_clusters": [2, 3], "fuzzycmeans__m": [1.5, 2]}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=folds)
    assert search.fit(IRIS, IRIS_SPECIES).best_params_["fuzzycmeans__n_clusters"] == 3
    assert search.predict_proba(IRIS).shape == (150, 3)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_and_pickle(library):
    frame = pytest.importorskip(library).DataFrame(dict(zip("abcd", IRIS.T, strict=True)))
    model = pickle.loads(pickle.dumps(FuzzyCMeans(3).fit(frame)))
    assert model.objective_ == pytest.approx(IRIS_J)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(model.predict(frame), model.labels_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("dcba")])


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    "column", [np.arange(150).astype("M8[ms]"), ["a"] * 150], ids=["time", "text"]
)
def test_a_column_of_other_things_is_named(library, column):
    frame = pytest.importorskip(library).DataFrame({"length": IRIS[:, 0], "other": column})
    with pytest.raises(ValueError, match='do not hold numbers: "other"'):
        FuzzyCMeans(3).fit(frame)


def test_none_is_missing():
    assert KMeans(2).fit_predict([[1, None], [2, 3], [14, 5], [16, 7]]).tolist() == [0, 0, 1, 1]


def test_partial_fit_keeps_to_its_model():
    model = FuzzyCMeans(3).fit(IRIS.astype("f4"))
    model.partial_fit(IRIS.astype("f4"), sample_weight=np.full(150, 1e40))
    assert model.objective_ == pytest.approx(IRIS_J * 1e40, rel=1e-5)
    with pytest.raises(ValueError, match="n_clusters has changed"):
        model.set_params(n_clusters=5).partial_fit(IRIS)


def test_nullable_pandas_columns():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(IRIS).astype("Float64")
    frame.iloc[3, 1] = pandas.NA
    want = FuzzyCMeans(3).fit(frame.to_numpy(float, na_value=np.nan))
    assert_array_equal(FuzzyCMeans(3).fit(frame).cluster_centers_, want.cluster_centers_)


@pytest.mark.parametrize("m", [1, 1.3, 2])
def test_bezdek_is_the_textbook_step_for_step(backend_name, m):
    model = FuzzyCMeans(
        3, m=m, init=START, solver="bezdek", tol=0, max_iter=5, backend=backend_name
    )
    steps = [oracle.iterate(IRIS, START, m, k) for k in range(1, 6)]
    assert_allclose(model.fit(IRIS).cluster_centers_, steps[-1], rtol=1e-11)
    assert_allclose(model.history_, [oracle.one_pass(IRIS, v, m).objective for v in steps])
    want = oracle.one_pass(IRIS, steps[-1], m)
    assert_allclose(model.transform(IRIS) ** 2, want.squared)
    assert model.score(IRIS) == pytest.approx(-want.squared.min(axis=1).sum())


def test_the_membership_rule_stops_when_the_textbook_does(backend_name):
    centers, before, steps = START, oracle.one_pass(IRIS, START, 2).memberships, 0
    while True:
        centers, steps = oracle.step(IRIS, centers, 2), steps + 1
        after = oracle.one_pass(IRIS, centers, 2).memberships
        if np.linalg.norm(after - before) < 1e-3:
            break
        before = after
    model = FuzzyCMeans(
        3, m=2, init=START, solver="bezdek", stop="memberships", tol=1e-3, backend=backend_name
    )
    assert model.fit(IRIS).n_iter_ == steps


def test_a_start_from_memberships(backend_name):
    start = np.random.default_rng(0).dirichlet([1, 1, 1], 150)
    centers = start.T**2 @ IRIS / (start**2).sum(axis=0)[:, None]
    model = FuzzyCMeans(3, m=2, solver="bezdek", tol=0, max_iter=1, backend=backend_name)
    model.fit(IRIS, init_memberships=start)
    assert_allclose(model.cluster_centers_, oracle.step(IRIS, centers, 2))
    for bad in start.T, -start, start * [1, 1, 0]:
        with pytest.raises(ValueError, match="init_memberships"):
            model.fit(IRIS, init_memberships=bad)


@pytest.mark.parametrize("init", ["k-means++", "random", "random-partition"])
@pytest.mark.parametrize("solver", ["auto", "bezdek"])
@pytest.mark.parametrize("seed", [1, None, np.random.RandomState(0), np.random.default_rng(0)])
def test_every_start_reaches_the_optimum(init, solver, seed):
    model = FuzzyCMeans(3, init=init, solver=solver, random_state=seed, n_init=5).fit(IRIS)
    assert model.objective_ == pytest.approx(IRIS_J, rel=1e-6)


def test_k_means_equals_scikit_learns():
    x = blobs(20_000, 20, 30, 6)[0]
    want = cluster.KMeans(30, init=x[:30], n_init=1, tol=0).fit(x)
    found = KMeans(30, init=x[:30], solver="bezdek", tol=1e-12).fit(x)
    assert_allclose(found.cluster_centers_, want.cluster_centers_, atol=1e-9)
    assert found.objective_ == pytest.approx(want.inertia_)


def test_verbose(capsys):
    FuzzyCMeans(3).fit(IRIS)
    assert capsys.readouterr() == ("", "")
    FuzzyCMeans(3, verbose=True).fit(IRIS)
    out, err = capsys.readouterr()
    assert out == ""
    assert "rows/s" in err
    assert "objective 60.5057" in err


@pytest.mark.parametrize("kind", KINDS)
def test_the_docstring_is_complete_and_its_example_is_true(kind):
    entries = dict(re.findall(r"^(\w+) : (.*)", kind.__doc__, re.M))
    for name, default in kind().get_params().items():
        assert ast.literal_eval(entries.pop(name).split("default=")[1]) == default
    model = kind(2).fit(pd.DataFrame(IRIS, columns=list("abcd")))
    assert [name for name in entries if not hasattr(model, name)] == []

    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert failed == 0 < attempted
