"""Published results and confirmed optima, through the estimators, on every backend."""

import numpy as np
import oracle
import pytest
from data_sets import EXPECTED, IRIS, in_order, real, wine
from numpy.testing import assert_allclose

from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans, validity

# Singh and Mahajan (2013), IJERT 2(5).
STUDENTS = np.array([(5, 10), (6, 8), (4, 5), (7, 10), (8, 12), (10, 9), (12, 11), (4, 6)])
CARS = np.column_stack([
    [12, 11.5, 11, 12, 10.5, 10, 9, 8.5, 10, 8.5, 10, 8, 9.5, 10, 15, 15.5, 15.5, 16],
    [3504, 3693, 3436, 3433, 3449, 4341, 4354, 4312, 4425, 3850, 3563, 3609, 3761, 3086, 2372,
     2833, 2774, 2587],
])  # fmt: skip
CARS_START = [(6, 1379), (5, 817)]


def assert_is_optimum(model, x, case):
    assert model.converged_
    assert model.objective_ == pytest.approx(case["objective"], rel=1e-8)
    gaps = in_order(model.cluster_centers_) - in_order(np.array(case["centers"]))
    assert (np.abs(gaps) / x.std(axis=0)).max() < 1e-5


@pytest.mark.parametrize(
    ("params", "centers"),
    [
        ({"max_iter": 1, "tol": 0}, [(4.75, 7.25), (7.5, 11), (11, 10)]),
        ({}, [(14 / 3, 19 / 3), (20 / 3, 32 / 3), (11, 10)]),
        # Row 5 ties between the last two centres: the paper gives it to the later, we the earlier.
        (
            {"max_iter": 1, "tol": 0, "metric": "manhattan"},
            [(4.75, 7.25), (25 / 3, 31 / 3), (12, 11)],
        ),
    ],
)
def test_students(backend_name, params, centers):
    model = KMeans(3, init=STUDENTS[[0, 3, 6]], backend=backend_name, **params).fit(STUDENTS)
    assert_allclose(model.cluster_centers_, centers, rtol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "bezdek"])
def test_cars(backend_name, solver):
    model = FuzzyCMeans(2, m=1.25, init=CARS_START, tol=1e-9, solver=solver, backend=backend_name)
    found = in_order(model.fit(CARS).cluster_centers_)
    assert_allclose(found, [(10.0354, 3826.2518), (14.3984, 2731.2324)], atol=6e-5, rtol=0)


def test_first_memberships_of_the_cars():
    model = FuzzyCMeans(2, m=1.5).fit(CARS)
    model.cluster_centers_ = CARS_START
    assert_allclose(model.predict_proba(CARS[:2])[:, 0], [0.72, 0.70], atol=0.006)


def test_all_cars(shared_data):
    cars = pytest.importorskip("pandas").read_csv(shared_data / "cars.csv")
    model = FuzzyCMeans(2, m=1.25, init=CARS_START, tol=1e-8)
    found = in_order(model.fit(cars[["Acceleration", "Weight_in_lbs"]]).cluster_centers_)
    assert_allclose(found, [(14.327, 3904.34), (16.253, 2393.98)], rtol=4e-5)


def test_banknotes(shared_data, backend_name):
    x, status = real(shared_data, "banknote")
    model = FuzzyCMeans(2, tol=1e-9, backend=backend_name).fit(x)
    assert_is_optimum(model, x, EXPECTED["banknote"])
    genuine, doubtful = status == "genuine", [102, 110, 115, 160]
    assert np.flatnonzero((model.labels_ == 1) != genuine).tolist() == doubtful
    assert_allclose(model.predict_proba(x)[doubtful, 1], [0.539, 0.515, 0.513, 0.5], atol=6e-4)
    assert (KMeans(2, backend=backend_name).fit_predict(x) == genuine).all()


@pytest.mark.parametrize("name", ["iris", "wine"])
def test_optima_and_their_indices(backend_name, name):
    x, case = IRIS if name == "iris" else wine()[0], EXPECTED[name]
    model = FuzzyCMeans(3, tol=1e-9, backend=backend_name).fit(x)
    assert_is_optimum(model, x, case)
    assert model.m_ == 2
    assert model.backend_ == backend_name
    assert np.bincount(model.labels_).tolist() == case["cluster_sizes"]
    assert_allclose(model.predict_proba(x)[0], case["memberships_first_row"], atol=1e-7)
    found = validity(model, x)
    for index in "partition_coefficient", "xie_beni":
        assert found[index] == pytest.approx(case[index], rel=1e-6)


@pytest.mark.parametrize("name", ["s1", "a3", "unbalance"])
def test_benchmark_optima(shared_data, name):
    x, case = real(shared_data, name)[0], EXPECTED[name]
    model = FuzzyCMeans(case["c"], m=2, init=case["start_centers"], tol=1e-9)
    assert_is_optimum(model.fit(x), x, case)


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_brain_voxels(shared_data, dtype):
    volume = np.asarray(
        pytest.importorskip("nibabel").load(shared_data / "mni152_t1.nii.gz").dataobj
    )
    x, case = volume[volume > 0].astype(dtype)[:, None], EXPECTED["mni152"]
    model = FuzzyCMeans(3, tol=1e-9).fit(x)
    assert model.objective_ == pytest.approx(case["objective"], rel=1e-8 if dtype == "f8" else 1e-6)
    assert_allclose(model.cluster_centers_, case["centers"], atol=1e-5 * x.std())
    assert np.bincount(model.labels_).tolist() == case["cluster_sizes"]


def test_weighted_iris(backend_name):
    case = EXPECTED["iris_weighted"]
    model = FuzzyCMeans(3, m=2, init=case["start_centers"], tol=1e-9, backend=backend_name)
    assert_is_optimum(model.fit(IRIS, sample_weight=case["weights"]), IRIS, case)


def test_gustafson_kessel_on_iris(backend_name):
    case = EXPECTED["iris_gustafson_kessel"]
    start = oracle.one_pass(IRIS, case["start_centers"], 2).memberships
    model = GustafsonKessel(3, m=2, tol=1e-9, max_iter=1000, backend=backend_name)
    assert_is_optimum(model.fit(IRIS, init_memberships=start), IRIS, case)
    norms = [np.linalg.det(f) ** 0.25 * np.linalg.inv(f) for f in model.covariances_]
    assert_allclose(norms, case["norm_matrices"], atol=1e-5)
    assert_allclose(model.predict_proba(IRIS)[0], case["memberships_first_row"], atol=1e-6)


def test_classic_possibilistic_on_iris(backend_name):
    case = EXPECTED["iris_possibilistic"]
    model = PossibilisticCMeans(
        3, m=2, classic=True, init=case["start_centers"], tol=1e-10, backend=backend_name
    )
    with pytest.warns(UserWarning, match="classic=False"):
        model.fit(IRIS)
    assert_is_optimum(model, IRIS, case)
    assert_allclose(model.predict_proba(IRIS)[0], case["typicalities_first_row"], atol=1e-6)
