"""Random shortlists, and the oracle's answers on them."""

from types import SimpleNamespace

import numpy as np
import oracle
from backend_cases import assert_close, distance_sizes

from softmeans.values import INVALID


def random_lists(n, c, k):
    """Lists with about a fifth of their entries, but never the first, left empty."""
    rng = np.random.default_rng(1)
    lists = rng.random((n, c)).argsort(axis=1)[:, :k].astype(np.int32)
    lists[:, 1:][rng.random((n, k - 1)) < 0.2] = -1
    return lists


def listed_oracle(block, state, lists):
    """Add up a pass over each row by itself, with its own centres."""
    rows, frame = state.frame.inward(block.rows), state.frame
    weights = np.ones(len(rows)) if block.weights is None else block.weights
    sums = {name: np.zeros(state.centers.shape) for name in ("sums", "absolute_sums", "mass")}
    squared, objective = np.full((len(rows), len(state.centers)), np.inf), 0
    for i, listed in enumerate(lists):
        own, weight = np.sort(listed[listed >= 0]), weights[i : i + 1] * frame.weight_scale
        found = oracle.one_pass(
            rows[i : i + 1], state.centers[own], state.m, weight, state.metric, noise=state.noise
        )
        for name, total in sums.items():
            total[own] += getattr(found, name)
        squared[i, own], objective = found.squared[0], objective + found.objective
    return SimpleNamespace(**sums, squared=squared, objective=objective, scatter=None)


def assert_nearest(found, block, state, squared):
    """Centres within a rounding error of each other may come in either order."""
    least = np.sort(squared, axis=1)[:, : found.centers.shape[1]]
    absent = np.isinf(least)
    np.testing.assert_array_equal(found.centers == INVALID, absent)
    assert np.isinf(found.squared[absent]).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found.centers)
    size = distance_sizes(block, state, least)[~absent] ** 2
    for got in found.squared, np.take_along_axis(squared, np.maximum(found.centers, 0), axis=1):
        assert_close(got[~absent], least[~absent], size, state.frame.dtype)
