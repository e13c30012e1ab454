"""Whole default fits of the correlation metric and of the rules that have no m, on a GPU."""

import numpy as np
import pytest
from data_sets import IRIS
from large_data import MODELS
from numpy.testing import assert_allclose
from scipy import sparse

import softmeans

ROWS = IRIS[::2]
SLOW = pytest.mark.slow  # each compiles kernels of its own


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("soft", np.array),
        pytest.param("polynomial", np.array, marks=SLOW),
        pytest.param("correlation", np.array, marks=SLOW),
        pytest.param("gath-geva", np.array, marks=SLOW),
        pytest.param("soft", sparse.csr_array, marks=SLOW),
        pytest.param("polynomial", sparse.csr_array, marks=SLOW),
    ],
)
def test_it_ends_where_the_cpus_does(cuda_backend, kind, form):
    (estimator, options), rows = MODELS[kind], form(ROWS)
    options = options | {"tol": 1e-8, "fixed_centers": ROWS[:1]}
    found, want = (estimator(3, backend=name, **options).fit(rows) for name in ("cuda", "cpu"))
    assert found.backend_ == "cuda"
    assert_allclose(found.cluster_centers_, want.cluster_centers_, atol=1e-6)
    assert_allclose(found.predict_proba(rows), want.predict_proba(rows), atol=1e-6)
    assert softmeans.validity(found, rows) == pytest.approx(softmeans.validity(want, rows), 1e-5)
