"""Inputs on which other clustering packages go wrong."""

import numpy as np
import oracle
import pytest
from data_sets import IRIS, IRIS_CENTERS, IRIS_J, blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from softmeans import FuzzyCMeans, GustafsonKessel, KMeans

START = IRIS[[0, 50, 100]]
IRIS_LABELS = oracle.one_pass(IRIS, IRIS_CENTERS, 2).labels


@pytest.fixture
def fcm(backend_name):
    return lambda c=3, **params: FuzzyCMeans(c, backend=backend_name, **params)


def test_m_near_one_is_k_means(fcm):
    model = fcm(m=1.001, init=START * 1000).fit(IRIS * 1000)
    assert_array_equal(
        model.labels_, oracle.one_pass(IRIS, oracle.iterate(IRIS, START, 1, 50), 1).labels
    )


@pytest.mark.parametrize("c", [3, 8])
@pytest.mark.filterwarnings("ignore:The fit did not converge", "ignore:Clusters merged")
def test_huge_m(fcm, c):
    x = IRIS.astype("f4")
    model = fcm(c, m=60).fit(x)
    assert np.isfinite(model.cluster_centers_).all()
    assert_allclose(model.predict_proba(x).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("m", m) for m in (0.5, np.nan, np.inf, "two", 1e4)),
        *(("n_clusters", c) for c in (0, 2.5, True, "many")),
        *(("init", init) for init in (START[:2], START[:, :3], START * np.nan, "best", [1, 2, 3])),
        ("tol", -1), ("max_iter", 0), ("n_init", 0), ("n_threads", 0), ("stop", "never"),
        ("solver", "newton"), ("backend", "tpu"), ("metric", "l7"), ("noise_distance", 0),
        ("memory_limit", "lots"), ("random_state", -1),
    ],
)  # fmt: skip
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must "):
        FuzzyCMeans(**{"n_clusters": 3, name: value}).fit(IRIS)


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(1e-20, 0, "f4"), (1e20, 0, "f4"), (3e37, 0, "f4"), (1e-38, 0, "f4"), (1, 1e4, "f4"),
     (1, 1.7e9, "f8"), (1e-200, 0, "f8"), (1e150, 0, "f8")],
)  # fmt: skip
def test_units_and_offsets_change_nothing(fcm, scale, offset, dtype):
    x = (IRIS * scale + offset).astype(dtype)
    model = fcm().fit(x)
    assert_array_equal(model.labels_, IRIS_LABELS)
    assert_allclose((model.cluster_centers_ - offset) / scale, IRIS_CENTERS, atol=1e-3)


def test_rows_on_the_centres(fcm):
    x = [[0], [0], [10], [10]]
    model = fcm(2, init=[[0], [10]]).fit(x)
    assert model.predict_proba(x).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert model.objective_ == 0


@pytest.mark.parametrize("init", ["k-means++", "random", "random-partition", [[0], [1], [2]]])
@pytest.mark.parametrize("n", [100, 100_000])
def test_too_few_distinct_rows(init, n):
    with pytest.raises(ValueError, match=r"only 2 distinct rows.*n_clusters=3"):
        FuzzyCMeans(3, init=init).fit(np.arange(n)[:, None] % 2)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("n", [50, 300_000])
def test_just_enough_distinct_rows(init, n):
    x = np.zeros((n, 2))
    x[[7, 30]] = [[1, 1], [1e4, 0]]
    model = FuzzyCMeans(3, init=init).fit(x)
    assert_allclose(model.cluster_centers_, [[0, 0], [1, 1], [1e4, 0]], atol=1e-6)


def test_a_transposed_array():
    with pytest.raises(ValueError, match=r"2 rows.*transposed"):
        FuzzyCMeans(3).fit(np.random.default_rng(0).random((2, 500)))


@pytest.mark.parametrize("m", [1, 1.05])
@pytest.mark.parametrize("far", [1e6, 1e300])
def test_a_far_start_centre_is_moved_to_the_data(fcm, m, far):
    model = fcm(m=m, init=[*START[:2], [far] * 4]).fit(IRIS.astype("f4"))
    assert np.bincount(model.labels_, minlength=3).min() > 10
    assert_allclose(oracle.step(IRIS, model.cluster_centers_, m), model.cluster_centers_, atol=1e-3)


def test_duplicate_start_centres_part(fcm):
    assert fcm(m=2, init=IRIS[[0, 0, 100]]).fit(IRIS).objective_ == pytest.approx(IRIS_J)


@pytest.mark.parametrize("dtype", ["u1", "i8", "?", "f2"])
def test_other_dtypes(fcm, dtype):
    x = (255 * (IRIS.mean(axis=0) < IRIS)).astype(dtype)
    found, want = fcm().fit(x), fcm().fit(x.astype(float))
    assert_allclose(found.cluster_centers_, want.cluster_centers_, atol=1e-4 * float(x.max()))
    assert_array_equal(found.labels_, want.labels_)


@pytest.mark.parametrize("n", [300, 60_000])
def test_layouts_give_the_same_bits(n):
    wide = blobs(2 * n, 10, 4)[0]
    wide.flags.writeable = False
    view = wide[::2, ::2]
    want = FuzzyCMeans(4).fit(view.copy()).cluster_centers_
    for x in view, np.asfortranarray(view):
        assert_array_equal(FuzzyCMeans(4).fit(x).cluster_centers_, want)


@pytest.mark.parametrize("m", [1, 1.4, 2])
@pytest.mark.parametrize("stop", ["centers", "memberships"])
def test_integer_weights_repeat_rows(fcm, m, stop):
    weights = np.arange(150) % 4
    found = fcm(m=m, init=START, stop=stop).fit(IRIS, sample_weight=weights)
    want = fcm(m=m, init=START, stop=stop).fit(IRIS.repeat(weights, axis=0))
    assert_allclose(found.cluster_centers_, want.cluster_centers_, rtol=1e-9)
    assert found.objective_ == pytest.approx(want.objective_, rel=1e-9)
    assert found.n_iter_ == want.n_iter_


@pytest.mark.parametrize("init", ["k-means++", "random", "random-partition"])
@pytest.mark.parametrize("n_far", [5, 50_000])
def test_rows_of_weight_zero_are_absent(init, n_far):
    x = np.vstack([np.full((n_far, 4), 1e12), IRIS]).astype("f4")
    model = FuzzyCMeans(3, init=init).fit(x, sample_weight=np.arange(len(x)) >= n_far)
    assert model.objective_ == pytest.approx(IRIS_J, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_of_the_weights_changes_only_the_objective(fcm, scale):
    model = fcm().fit(IRIS.astype("f4"), sample_weight=np.full(150, scale))
    assert model.objective_ / scale == pytest.approx(IRIS_J, rel=1e-5)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1] * 149 + [-1], "row 149 is negative"), ([np.nan] * 150, "row 0"), ([0] * 150, "zero"),
     ([1, 2], r"shape \(150,\)")],
)  # fmt: skip
def test_bad_weights(fcm, weights, message):
    with pytest.raises(ValueError, match=message):
        fcm().fit(IRIS, sample_weight=weights)


@pytest.mark.parametrize("n", [3_000_000, pytest.param(50_000_000, marks=pytest.mark.slow)])
def test_long_float32_sums(n):
    x = np.random.default_rng(0).standard_normal((n, 1), "f4")
    x[::2] += 1000.1
    x[1::2] += 2000.1
    means = [[x[side::2].mean(dtype="f8")] for side in (0, 1)]
    assert_allclose(FuzzyCMeans(2).fit(x).cluster_centers_, means, atol=1e-3, rtol=0)


@pytest.mark.slow
def test_more_values_than_a_32_bit_index_counts(tmp_path):
    x = np.memmap(tmp_path / "rows", "u1", "w+", shape=(2**26 + 1000, 33))
    x[-500:] = 200
    model = KMeans(2).fit(x)
    assert_array_equal(model.cluster_centers_, [[0] * 33, [200] * 33])
    assert model.labels_.sum() == model.labels_[-500:].sum() == 500


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("far", [1e6, 1e9, 1e30])
@pytest.mark.parametrize("copies", [1, 3, 7, 100])
def test_a_far_row_gets_its_own_cluster(fcm, dtype, far, copies):
    model = fcm(4, m=2).fit(np.vstack([IRIS, [[far] * 4] * copies]).astype(dtype))
    assert_array_equal(model.labels_, [*IRIS_LABELS, *[3] * copies])
    assert model.objective_ == pytest.approx(IRIS_J, rel=1e-5)


def test_one_cluster(fcm):
    model = fcm(1).fit(IRIS)
    assert_allclose(model.cluster_centers_[0], IRIS.mean(axis=0))
    assert model.objective_ == pytest.approx(150 * IRIS.var(axis=0).sum())


def test_300_clusters():
    x = blobs(6000, 3, 300, 0.1)[0]
    model = FuzzyCMeans(300, tol=1e-4).fit(x)
    assert len(set(model.labels_)) == 300
    assert_allclose(
        oracle.step(x, model.cluster_centers_, model.m_), model.cluster_centers_, atol=1e-3
    )


def test_infinity_is_located(fcm):
    frame = pytest.importorskip("pandas").DataFrame(IRIS.copy(), columns=list("abcd"))
    model = fcm().fit(frame)
    frame.loc[7, "b"] = -np.inf
    for call in model.fit, model.predict, model.predict_proba, model.transform, model.score:
        with pytest.raises(ValueError, match='infinite value in row 7, column "b"'):
            call(frame)
    assert model.objective_ == pytest.approx(IRIS_J)


def test_prediction_far_outside_the_data(fcm):
    model = fcm().fit(IRIS.astype("f4"))
    assert_allclose(model.transform(np.full((1, 4), 1e30, "f4")), [[2e30] * 3], rtol=1e-6)


def test_running_out_of_iterations(fcm):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = fcm(max_iter=2).fit(IRIS)
    assert (model.converged_, model.n_iter_) == (False, 2)


def test_a_masked_value_is_missing():
    mask = np.arange(600).reshape(150, 4) % 7 == 0
    found = FuzzyCMeans(3).fit(np.ma.array(np.where(mask, -999, IRIS), mask=mask))
    want = FuzzyCMeans(3).fit(np.where(mask, np.nan, IRIS))
    assert_array_equal(found.cluster_centers_, want.cluster_centers_)


def test_covariances_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(ValueError, match=r"needs 25\.6 GB .* 20,000 columns"):
        GustafsonKessel(8).fit(np.random.default_rng(0).random((10, 20_000)))
