"""Whole fits under the correlation metric."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from softmeans import FuzzyCMeans, KMeans, validity


def profiles(n, d, count):
    """Rows of a few shapes, each at a level and a size of its own."""
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(count, d))[rng.integers(count, size=n)]
    shapes += 0.3 * rng.normal(size=(n, d))
    return shapes * rng.uniform(1, 50, (n, 1)) + rng.uniform(-99, 99, (n, 1))


def test_it_is_the_euclidean_fit_of_standardised_rows():
    rows = profiles(300, 8, 4)
    standard = zscore(rows, axis=1, ddof=1)
    found = FuzzyCMeans(4, metric="correlation", tol=1e-9).fit(rows)
    want = FuzzyCMeans(4, tol=1e-9).fit(standard)
    assert_allclose(found.cluster_centers_, want.cluster_centers_, atol=1e-7)
    assert_allclose(found.predict_proba(rows), want.predict_proba(standard), atol=1e-7)
    assert validity(found, rows) == pytest.approx(validity(want, standard), rel=1e-6)


def test_between_rows_it_is_pearsons_distance():
    rows = profiles(20, 8, 4)
    model = KMeans.from_centers(rows[:3], metric="correlation")
    want = 2 * 7 * cdist(rows, rows[:3], "correlation")
    assert_allclose(model.transform(rows) ** 2, want, atol=1e-9)


def test_gaps():
    rows = profiles(300, 8, 4)
    rows[np.random.default_rng(1).random(rows.shape) < 0.1] = np.nan
    model = FuzzyCMeans(4, m=1.5, metric="correlation", tol=1e-9).fit(rows)
    centers = model.cluster_centers_
    assert_allclose(centers, oracle.step(rows, centers, 1.5, metric="correlation"), atol=1e-7)
    again = FuzzyCMeans.from_centers(centers, m=1.5, metric="correlation")
    assert_allclose(again.predict_proba(rows), model.predict_proba(rows), atol=1e-12)


def test_many_clusters_of_wide_rows():
    rows = profiles(3000, 200, 120)
    model = KMeans(120, metric="correlation").fit(rows)
    squared = cdist(zscore(rows, axis=1, ddof=1), model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, squared.argmin(axis=1))
    assert model.objective_ == pytest.approx(squared.min(axis=1).sum())
    assert model.objective_ < 0.1 * rows.size  # the noise has 0.09 / 1.09 of the variance


def test_refusals():
    rows = profiles(30, 8, 4)
    with pytest.raises(ValueError, match=r"[Ss]parse"):
        FuzzyCMeans(2, metric="correlation").fit(sparse.csr_array(rows))
    rows[7] = 3
    with pytest.raises(ValueError, match="row 7 is constant"):
        FuzzyCMeans(2, metric="correlation").fit(rows)
