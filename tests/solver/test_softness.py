"""m="auto": a confident membership means structure."""

import numpy as np
import pytest
from grids import clusters, count_found, fitted, on_grid
from scipy.spatial.distance import pdist
from scipy.stats import zscore
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from softmeans import FuzzyCMeans, KMeans


@on_grid([100, 1000, 10_000], [10, 30, 200], [3, 12], ["normal", "uniform"], quick=8, share=0.95)
def test_noise_has_no_confident_members(n, d, count, kind, seed):
    x = getattr(np.random.default_rng(seed), kind)(size=(n, d))
    model = fitted(FuzzyCMeans(count, random_state=seed), x)[0]
    return model.m_ > 1 and (model.predict_proba(x).max(axis=1) > 0.7).mean() < 0.01


@on_grid([24, 60], [100, 2000], [2, 4, 8], quick=4, share=0.9)
def test_noise_with_more_columns_than_rows_shows_no_clusters(n, d, count, seed):
    x = np.random.default_rng(seed).normal(size=(n, d))
    model, said = fitted(FuzzyCMeans(count, random_state=seed), x)
    return "shows no clusters" in said and model.predict_proba(x).max() < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_genes_show_no_clusters_and_real_ones_do(seed, shared_data):
    real = np.genfromtxt(shared_data / "wild/yeast_cdc28.txt", delimiter="\t", skip_header=2)[:, 1:]
    real = zscore(real, axis=1, nan_policy="omit")
    model = FuzzyCMeans(16, random_state=seed)
    assert not fitted(model, real)[1]
    assert "shows no clusters" in fitted(model, np.random.default_rng(0).permuted(real, axis=1))[1]


@on_grid([240, 2400, 12_000], [2, 8, 40, 300], [3, 12], [6, 12], quick=8, share=0.95)
def test_real_clusters_stay_apart(n, d, count, gap, seed):
    x, truth = clusters([n // count] * count, d, gap, seed)
    model, said = fitted(FuzzyCMeans(count, random_state=seed), x)
    return count_found(truth, model.labels_) == count and not said


@on_grid([600, 6000], [20, 200], [3, 8], [6, 12], [1, 3], quick=6, share=0.9)
def test_surplus_centres_are_counted_and_do_not_lower_m(n, d, count, gap, surplus, seed):
    x = clusters([n // count] * count, d, gap, seed)[0]
    right = fitted(FuzzyCMeans(count, random_state=seed), x)[0]
    model, said = fitted(FuzzyCMeans(count + surplus, random_state=seed), x)
    return model.m_ - 1 >= (right.m_ - 1) / 2 and f"supports {count} of" in said


@on_grid([16, 128], [40, 120], [0, 0.5], quick=3, share=0.9)
def test_many_unequal_clusters_stay_apart_beside_surplus_centres(d, count, power, seed):
    x, truth = clusters((300 / np.arange(1, count + 1) ** power).astype(int), d, 12, seed)
    model, said = fitted(FuzzyCMeans(count + 4, random_state=seed), x.astype("f4"))
    supported = f"supports {count} of" in said
    return supported and count_found(truth, model.labels_) >= count - 4 and model.m_ > 1.03


@pytest.mark.parametrize("count", [16, 64])
def test_patches_keep_all_their_centres_apart(count):
    patches = extract_patches_2d(
        load_sample_image("china.jpg"), (6, 6), max_patches=4000, random_state=0
    )
    x = patches.reshape(4000, -1).astype("f4")
    model, said = fitted(FuzzyCMeans(count), x)
    assert not said
    assert (
        pdist(model.cluster_centers_).min() > pdist(KMeans(count).fit(x).cluster_centers_).min() / 3
    )
