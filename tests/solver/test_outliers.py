"""noise_distance="auto", and restarts of the models that choose a scale."""

import numpy as np
import oracle
import pytest
from grids import clusters, count_found, on_grid

from softmeans import FuzzyCMeans, PossibilisticCMeans


@on_grid([600, 10_000], [2, 5, 30], [1, 3, 8, 30], [0.02, 0.05, 0.3], quick=10, share=0.95)
def test_wider_clusters_are_no_noise(n, d, ratio, share, seed):
    size = int(n * share)
    x, truth = clusters([n - 2 * size, size, size], d, 12 + 3 * d**0.5, seed, [1 / ratio, 1, 1])
    labels = FuzzyCMeans(3, noise_distance="auto", random_state=seed).fit(x).labels_
    return count_found(truth, labels) == 3 and (labels < 0).mean() < 0.01


@on_grid([500, 10_000], [2, 5, 30], [2, 8], [0.01, 0.09, 0.25], [2, 10], quick=10, share=0.95)
def test_scattered_rows_are_noise(n, d, count, share, reach, seed):
    x, truth = clusters([n // count] * count, d, 12, seed)
    x -= x.mean(axis=0)
    scattered = np.random.default_rng(seed).uniform(-reach, reach, (int(n * share), d))
    model = FuzzyCMeans(count, noise_distance="auto", random_state=seed)
    kept, rest = np.split(model.fit(np.r_[x, scattered * np.abs(x).max()]).labels_, [len(x)])
    found = count_found(truth, kept) == count
    return found and (kept < 0).mean() < 0.01 and (rest < 0).mean() >= 0.8


@pytest.mark.parametrize("seed", range(3))
def test_restarts_are_compared_at_one_noise_distance(seed):
    x = np.random.default_rng(seed).standard_t(3, (500, 2))
    given = {"m": 2, "noise_distance": "auto", "random_state": seed}
    once, best = (FuzzyCMeans(6, n_init=count, **given).fit(x) for count in (1, 5))
    assert best.result_.state.noise == once.result_.state.noise
    assert best.objective_ <= once.objective_


def test_possibilistic_restarts_are_compared_before_they_have_scales():
    x = clusters([60] * 12, 2, 6, 0)[0]
    given = {"m": 2, "init": "random", "n_init": 6}
    fuzzy = FuzzyCMeans(12, **given).fit(x)
    centers = PossibilisticCMeans(12, **given).fit(x).cluster_centers_
    assert count_found(fuzzy.labels_, oracle.one_pass(x, centers, 2).labels) == 12
