"""Small, distant clusters get their centres where that lowers J."""

import numpy as np
import pytest

from softmeans import KMeans


def with_small_cluster(seed, d, n_large, size):
    """The small one would take four times as much off J as halving a large one."""
    rng, centers = np.random.default_rng(seed), np.zeros((n_large + 1, d))
    centers[:n_large, 0] = 8 * np.arange(n_large)
    centers[n_large, 1] = (4 * (0.64 * 3000 / n_large + 3 * d) / size) ** 0.5 + 2
    truth = np.r_[np.arange(3000) % n_large, [n_large] * size]
    return centers[truth] + rng.standard_normal((len(truth), d)), truth == n_large


@pytest.mark.parametrize("d", [2, 10, 100])
@pytest.mark.parametrize("n_large", [1, 3, 8])
@pytest.mark.parametrize("size", [3, 30])
def test_it_is_found(d, n_large, size):
    for seed in range(3):
        x, small = with_small_cluster(seed, d, n_large, size)
        labels = KMeans(n_large + 1, random_state=seed).fit_predict(x)
        assert np.array_equal(labels == labels[-1], small)


def test_a_wild_row_that_is_farther_does_not_hide_it():
    for seed in range(5):
        x, small = with_small_cluster(seed, 10, 3, 30)
        x[0, 2] = 16
        labels = KMeans(4, random_state=seed).fit_predict(x)
        assert np.array_equal(labels == labels[-1], small)
