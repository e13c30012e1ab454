"""The ways in which `sweep` and `assign` save work: each is taken, and changes no result."""

import numpy as np
import oracle
import pytest
from backend_cases import assert_matches_oracle, make_case
from data_sets import blobs
from states import make_state, plain_frame

from softmeans.backends.cpu import CpuBackend
from softmeans.values import INVALID, NOISE, Block


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_shapes(dtype):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = rng.integers(1, 300), rng.integers(1, 140), rng.integers(1, 90)
        m = rng.choice([1, 1.1, 1.17, 2])
        assert_matches_oracle(CpuBackend(1), *make_case(tuple(map(int, shape)), dtype, float(m)))


@pytest.mark.parametrize("m", [1, 1.05, 1.1])
@pytest.mark.parametrize("stray", [False, True])
def test_skipped_weights_change_no_centre(m, stray):
    x, _, centers = blobs(3000, 96, 48, dtype="f4")
    centers = centers.astype("f4").astype(float)
    if stray and m > 1:
        centers = np.vstack([centers, centers[0] + 1.7])  # it has only tiny weights
    backend = CpuBackend(1)
    stats = backend.sweep(Block(x), make_state(plain_frame(96, "f4"), centers, m))
    np.testing.assert_allclose(stats.sums / stats.mass, oracle.step(x, centers, m), atol=5e-5)
    assert (backend.counts["sparse_tiles"] > 0) == (m > 1)  # at m = 1 there is nothing to skip
    assert backend.counts["repeated_sweeps"] == (stray and m > 1)


@pytest.mark.parametrize("m", [1, 1.05, 1.1])
@pytest.mark.parametrize("spread", [0.5, 2.5, 10])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pruned_distances(dtype, spread, m):
    x, _, centers = blobs(2300, 115, 70, spread, dtype=dtype)
    centers[1, :30] = centers[0, :30]  # the first features cannot tell these apart
    centers[3] = centers[2]
    centers[60:] = centers[50:60] + 0.1  # a seventh of the rows are far from every centre
    state = make_state(plain_frame(115, dtype), centers.astype(dtype).astype(float), m)
    block = Block(x, np.linspace(0, 500, len(x)))
    assert_matches_oracle(CpuBackend(1), block, state)
    sweeping = CpuBackend(1)
    sweeping.sweep(block, state)
    # Pruning gives up where clusters overlap, and sooner if more digits of a weight count.
    pays = (spread == 0.5 and (m, dtype) != (1.1, "f8")) or (spread, m) == (2.5, 1)
    assert (sweeping.counts["pruned_tiles"] > 0) == pays
    x[70, -1] = np.nan
    assert CpuBackend(1).assign(Block(x), state, "labels")[70] == INVALID


@pytest.mark.parametrize("output", ["stats", "labels", "nearest"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_clusters_far_apart_are_pruned_in_every_tile(metric, output):
    x, _, centers = blobs(640, 115, 70, 0.1, dtype="f4")
    centers = oracle.unit_rows(centers) if metric == "cosine" else centers
    state, backend = make_state(plain_frame(115, "f4"), centers, 1, metric), CpuBackend(1)
    backend.sweep(Block(x), state) if output == "stats" else backend.assign(Block(x), state, output)
    assert backend.counts["pruned_tiles"] == 10
    assert_matches_oracle(backend, Block(x), state)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("model", [{}, {"metric": "cosine"}, {"noise": 210.0}], ids=str)
def test_wide_rows_are_screened(model, dtype):
    block, state = make_case((300, 131, 150), dtype, 1, **model)
    assert_matches_oracle(CpuBackend(1), block, state)
    sweeping, labelling = CpuBackend(1), CpuBackend(1)
    sweeping.sweep(block, state)
    block.rows[7, 1] = np.nan
    labels = labelling.assign(block, state, "labels")
    assert np.flatnonzero(labels == INVALID).tolist() == [7]
    assert (labels == NOISE).any() == ("noise" in model)
    for backend in sweeping, labelling:
        assert 300 <= backend.counts["measured_pairs"] < 300 * 15
