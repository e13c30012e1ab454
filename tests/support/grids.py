"""Grids of data with a known answer, on which to test the automatic choices."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.spatial.distance import pdist


def on_grid(*axes, quick, share=1.0):
    """Make a test of a function that says whether one point of a grid comes out right.

    Its last argument is a seed. This `share` of the points, rounded down, must be right: of so
    many `quick` ones, drawn at random, and with `-m slow` of the whole grid.
    """

    def decorate(is_right):
        @pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
        def test(whole):
            points = list(itertools.product(*axes, range(3)))
            if not whole:
                points = [points[i] for i in np.random.default_rng(0).choice(len(points), quick)]
            wrong = [point for point in points if not is_right(*point)]
            print(f"{len(points) - len(wrong)} of {len(points)} right; wrong: {wrong}")
            assert len(points) - len(wrong) >= int(share * len(points))

        return test

    return decorate


def clusters(sizes, d, gap, seed, deviations=1.0):
    """Return shuffled Gaussian rows and their clusters, of which the closest are `gap` apart."""
    rng, count = np.random.default_rng(seed), len(sizes)
    centers = rng.normal(size=(count, d))
    if d < 4:  # here the closest random points would be far closer than the rest
        side = int(np.ceil((1.5 * count) ** (1 / d)))
        lattice = rng.permutation(list(itertools.product(range(side), repeat=d)))
        centers = lattice[:count] + rng.uniform(-0.1, 0.1, (count, d))
    truth = rng.permutation(np.repeat(range(count), sizes))
    noise = rng.normal(size=(len(truth), d)) * np.broadcast_to(deviations, count)[truth, None]
    return centers[truth] * (gap / pdist(centers).min()) + noise, truth


def count_found(truth, labels):
    """Count the true clusters that share more than half of their union with one label."""
    count = 0
    for cluster in np.unique(truth[truth >= 0]):
        names, sizes = np.unique(labels[truth == cluster], return_counts=True)
        name = names[sizes.argmax()]
        count += name >= 0 and sizes.max() > ((truth == cluster) | (labels == name)).sum() / 2
    return count


def fitted(model, x):
    """Return the fitted model, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(x)
    return model, " ".join(str(warning.message) for warning in caught)
