"""n_clusters="auto" and `select` on noise, many clusters and wild rows."""

import numpy as np
import pytest
from grids import clusters, count_found, fitted, on_grid
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from softmeans import FuzzyCMeans, select

NOISE = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "rounded": lambda rng, shape: rng.normal(scale=4, size=shape).round(),
    "skewed": lambda rng, shape: rng.exponential(size=shape),
    "long": lambda rng, shape: rng.normal(size=shape) * np.geomspace(1, 10, shape[1]),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
}


@on_grid([60, 500, 4000], [1, 2, 5, 30], NOISE, quick=6, share=0.95)
def test_noise_is_one_cluster(n, d, kind, seed):
    x = NOISE[kind](np.random.default_rng(seed), (n, d))
    return fitted(FuzzyCMeans("auto", random_state=seed), x)[0].n_clusters_ == 1


@on_grid([20, 100], [2, 10, 50], [2, 5, 12, 30], [6, 12], [0, 3], quick=6, share=0.9)
def test_the_clusters_are_found_whatever_a_few_wild_cells_hold(size, d, count, gap, n_wild, seed):
    rng = np.random.default_rng(seed)
    x, truth = clusters(rng.integers(size // 2, size * 3 // 2, count), d, gap, seed)
    x[range(n_wild), rng.integers(d, size=n_wild)] = rng.choice([9999, -999, 1e6], n_wild)
    truth[:n_wild] = -1
    model = fitted(FuzzyCMeans("auto", random_state=seed), x)[0]
    return count_found(truth, model.labels_) == count and model.n_clusters_ <= count + n_wild


@on_grid([2, 10], [10, 30], [60, 200], quick=2, share=0.9)
def test_a_small_far_cluster_is_counted(d, size, distance, seed):
    x, truth = clusters([10_000] * 3, d, 8, seed)
    far = np.random.default_rng(seed).normal(size=(size, d)) - distance / d**0.5
    model = fitted(FuzzyCMeans("auto", random_state=seed), np.r_[x, far])[0]
    return count_found(np.r_[truth, [3] * size], model.labels_) == model.n_clusters_ == 4


@on_grid([30, 400, 4000], [2, 20], [2, 5], [9999, 1e9], quick=6)
def test_a_wild_row_that_takes_a_centre_is_named(size, d, count, value, seed):
    x = clusters([size] * count, d, 10, seed)[0]
    x[7, 0] = value
    return "clusters: row 7." in fitted(FuzzyCMeans(count, random_state=seed), x)[1]


@pytest.mark.parametrize("n", [3000, 100_000])
def test_clusters_of_repeated_values_are_counted(n):
    rng = np.random.default_rng(0)
    levels = rng.choice([40, 100, 160], (n, 1)) + rng.normal(scale=12, size=(n, 1))
    assert FuzzyCMeans("auto").fit(levels.clip(0, 255).astype("u1")).n_clusters_ == 3
    palette = rng.integers(256, size=(4, 3))[rng.choice(4, n, p=[0.85, 0.05, 0.05, 0.05])]
    assert FuzzyCMeans("auto").fit(palette).n_clusters_ == 4


@on_grid([3000, 100_000], [0.7, 1.3, 1.5, 2.5], [1, 3, 8], quick=6)
def test_the_comb_of_a_contrast_stretch_is_no_clusters(n, gain, count, seed):
    rng = np.random.default_rng(seed)
    levels = rng.normal(24 * rng.integers(count, size=n), 25 if count == 1 else 3).round()
    model = fitted(FuzzyCMeans("auto"), (gain * levels).round()[:, None])[0]
    return model.n_clusters_ == count


@pytest.mark.parametrize("count", [25, 40, 60])
def test_each_colour_of_a_large_palette_is_a_cluster(count):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(count, 3))[rng.integers(count, size=20_000)]
    assert FuzzyCMeans("auto").fit(pixels).n_clusters_ == count


def test_a_valley_counts_where_it_is_not_halfway_between_the_centres():
    rng = np.random.default_rng(0)  # as the fluid, grey and white matter of a scan
    x = rng.normal(*np.repeat([[110, 170, 218], [25, 20, 7]], [500, 2700, 800], axis=1))
    assert FuzzyCMeans("auto").fit(x[:, None]).n_clusters_ == 3


def test_the_three_cultivars_of_wine_touch_but_are_no_noise():
    x = scale(load_wine().data)
    assert FuzzyCMeans("auto").fit(x).n_clusters_ == 3
    assert FuzzyCMeans("auto").fit(np.random.default_rng(0).permuted(x, axis=0)).n_clusters_ == 1


def test_distinct_clusters_within_far_groups_are_counted():
    x = np.r_[clusters([100] * 3, 2, 10, 0)[0], clusters([100] * 3, 2, 10, 1)[0] + 300]
    selection = select(x, range(2, 9))
    assert max(selection.table, key=lambda row: row["score"])["n_clusters"] == 2
    assert selection.best_n_clusters == 6
    assert "well apart" in selection.verdict


def test_select_says_when_its_best_is_no_evidence_of_clusters():
    x = np.random.default_rng(0).random((400, 3))
    with pytest.warns(UserWarning, match=r"silhouette of 0\.\d\d, but .* no evidence of groups"):
        assert select(x, range(2, 6)).best_n_clusters > 1
    selection = select(x)
    assert selection.best_n_clusters == 1
    assert "no clusters" in selection.verdict
