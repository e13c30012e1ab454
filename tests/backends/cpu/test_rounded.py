"""Hartigan's steps on the int8 copy, beside the same rule in float64."""

import numpy as np
import oracle
import pytest
from data_sets import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from states import make_state, plain_frame

from softmeans.backends.base import Shortlists
from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cpu.processor import int8_product
from softmeans.values import Block

pytestmark = pytest.mark.skipif(int8_product() is None, reason="needs int8 dot products")


def settle(rows, centers, steps, weights=None, which=slice(None), n_threads=1):
    c, d = centers.shape
    state = make_state(plain_frame(d, "f4"), centers.astype("f8"), 1.0)
    everyone = Shortlists(np.arange(c, dtype="i4")[None], np.zeros(len(rows[which]), "i4"))
    copy = CpuBackend(n_threads).rounded(Block(rows, weights), state)
    return copy.settle(state, everyone, steps, 0.0, which)


@pytest.mark.parametrize(("n", "d", "c"), [(63, 32, 3), (257, 65, 8), (1000, 130, 19)])
@pytest.mark.parametrize("which", [slice(None), slice(None, None, 3), np.arange(5, 60)])
def test_centres_masses_and_j_are_those_of_the_labels(n, d, c, which):
    rows, _, centers = blobs(n, d, c, spread=4, dtype="f4")
    weights = np.random.default_rng(1).uniform(0.5, 2, n).astype("f4")
    weights[::7], rows[::7] = 0, np.nan
    found = settle(rows, centers, 3, weights, which)

    counted = weights[which] > 0
    x, w = rows[which][counted], weights[which][counted]
    labels = oracle.squared_distances(x, centers).argmin(axis=1)
    assert_array_equal(found.near.centers[counted, 0], labels)
    assert_allclose(found.mass, np.bincount(labels, w, c), rtol=1e-6)
    for k in set(labels):
        centers[k] = np.average(x[labels == k], axis=0, weights=w[labels == k])
    assert_allclose(found.state.centers, centers, atol=np.abs(x).max() / 254)
    assert found.objective == pytest.approx(w @ ((x - centers[labels]) ** 2).sum(axis=1), rel=0.01)


@pytest.mark.parametrize("k", [2, 5, 8])
def test_nearest_ranks_the_centres_on_a_list(k):
    rng = np.random.default_rng(0)
    rows, centers = rng.standard_normal((300, 70), "f4"), rng.standard_normal((40, 70))
    lists = np.array([rng.permutation(40)[:21] for _ in range(3)], "i4")
    lists[2, 4:], groups = -1, np.arange(300, dtype="i4") % 3
    state = make_state(plain_frame(70, "f4"), centers, 1.0)
    copy = CpuBackend(1).rounded(Block(rows), state)
    found = copy.nearest(state, Shortlists(lists, groups), k, slice(None))

    def distances(numbers):
        squared = np.take_along_axis(cdist(rows, centers, "sqeuclidean"), numbers.clip(0), 1)
        return np.where(numbers < 0, np.inf, squared)

    assert_allclose(distances(found), np.sort(distances(lists[groups]))[:, :k], rtol=0.01)


def test_it_leaves_a_fixed_point_of_lloyd_for_a_lower_j():
    rows = np.random.default_rng(0).standard_normal((2000, 128), "f4")
    lloyd = KMeans(50, init=rows[:50], tol=0).fit(rows)
    centers = settle(rows, lloyd.cluster_centers_, 20).state.centers
    # Moving one row at a time, in float64, ends at 0.978.
    assert cdist(rows, centers, "sqeuclidean").min(axis=1).sum() < 0.98 * lloyd.inertia_


def test_any_number_of_threads_gives_the_same_bits():
    rows = np.random.default_rng(0).standard_normal((20_000, 64), "f4")
    one, three = (settle(rows, rows[:40], 6, n_threads=count) for count in (1, 3))
    assert_array_equal(one.state.centers, three.state.centers)


def test_it_declines_clusters_tighter_than_its_rounding():
    rows, _, centers = blobs(500, 64, 5, spread=0.01, dtype="f4")
    assert settle(rows, centers, 3) is None
