"""Nearest centres and listed sweeps on a GPU, against the oracle."""

import numpy as np
import pytest
from backend_cases import assert_stats_match, make_case, oracle_pass
from cuda_cases import assert_same_bits, on_card, steer
from shortlist_cases import assert_nearest, listed_oracle, random_lists
from states import make_state, plain_frame

from softmeans.backends import BackendUnavailable, cuda, from_device, on_device
from softmeans.backends.base import Neighbors, ShortlistBackend, Shortlists
from softmeans.values import INVALID, Block

SHAPES = [(1, 1, 1), (63, 3, 8), (70, 37, 150), (20, 1100, 5)]


@pytest.mark.parametrize(("k", "dtype"), [(1, "f4"), (7, "f8"), (133, "f4")])
def test_nearest_centres(cuda_backend, k, dtype):
    block, state = make_case((40, 37, 150), dtype, 2)
    found = cuda_backend.nearest_centers(block, state, k)
    assert isinstance(cuda_backend, ShortlistBackend)
    assert_nearest(found, block, state, oracle_pass(block, state).squared)


@pytest.mark.parametrize("m", [1, 1.3, 2])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_listed_sweep(cuda_backend, shape, m):
    block, state = make_case(shape, "f4", m)
    lists = np.c_[random_lists(shape[0], shape[2], min(shape[2], 11)), [[-1] * 3] * shape[0]]
    stats, found = cuda_backend.listed_sweep(block, state, Shortlists(lists), 2)
    want = listed_oracle(block, state, lists)
    assert_stats_match(stats, want, state)
    squared = np.c_[want.squared, np.full(shape[0], np.inf)]
    assert_nearest(found, block, state, squared)


@pytest.mark.parametrize("m", [1, 1.3])
@pytest.mark.parametrize("model", [{}, {"metric": "cosine"}, {"noise": 55.0}], ids=str)
def test_a_sweep_over_the_nearest_centres(cuda_backend, model, m):
    block, state = make_case((130, 37, 70), "f4", m, **model)
    stats, found = cuda_backend.listed_sweep(block, state, 5, keep=5)
    assert_nearest(found, block, state, oracle_pass(block, state).squared)
    assert_stats_match(stats, listed_oracle(block, state, found.centers), state)


@pytest.mark.parametrize("grouped", [False, True])
def test_panels_and_streaming_change_no_bit(cuda_backend, monkeypatch, grouped):
    steer(monkeypatch, "panels", short_waves=True)
    block, state = make_case((300, 37, 70), "f4", 2)
    lists, groups = random_lists(6, 70, 9), np.random.default_rng(0).integers(6, size=300)
    among = Shortlists(lists, groups) if grouped else Shortlists(lists[groups])
    stats, found = cuda_backend.listed_sweep(block, state, among, keep=9)
    want = listed_oracle(block, state, lists[groups])
    assert_stats_match(stats, want, state)
    assert_nearest(found, block, state, want.squared)

    among = Shortlists(*(cuda_backend.xp.asarray(part) for part in among if part is not None))
    again, there = cuda_backend.listed_sweep(on_card(cuda_backend, block), state, among, keep=9)
    assert_same_bits(again, stats)
    assert on_device(there.centers)
    np.testing.assert_equal(Neighbors(*map(from_device, there)), found)


def test_the_lower_number_wins_a_tie(cuda_backend):
    state = make_state(plain_frame(3, "f4"), np.eye(3)[[0, 1, 2, 1]], 1)
    block, lists = Block(np.zeros((1, 3), "f4")), Shortlists(np.array([[3, 2, 1]]))
    stats, found = cuda_backend.listed_sweep(block, state, lists, keep=3)
    assert (found.centers.tolist(), stats.mass[:, 0].tolist()) == ([[1, 2, 3]], [0, 1, 0, 0])


def test_tensor_cores_find_nearly_the_nearest(cuda_backend):
    block, state = make_case((64, 128, 256), "f4", 1)
    found = cuda_backend.nearest_centers(block, state, 8, exact=False)
    squared = oracle_pass(block, state).squared
    for got in found.squared, np.take_along_axis(squared, found.centers, axis=1):
        np.testing.assert_allclose(got, np.sort(squared)[:, :8], rtol=0.002, atol=1e-6)
    exact = cuda_backend.nearest_centers(block, state, 8)
    assert (found.squared != exact.squared).any() == (cuda_backend.card.capability >= (8, 0))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_row_without_finite_distances_is_marked(cuda_backend, value):
    block, state = make_case((70, 37, 20), "f4", 2)
    block.rows[7, 1] = value
    stats, found = cuda_backend.listed_sweep(block, state, 3, keep=3)
    assert np.argwhere(found.centers == INVALID).tolist() == [[7, 0], [7, 1], [7, 2]]
    assert not np.isfinite(stats.objective)


def test_a_hard_sweep_of_panels_makes_one_product(emulate, monkeypatch):
    steer(monkeypatch, "panels")
    cupy, backend = emulate(), cuda.CudaBackend(cuda.open_device())
    block, state = make_case((70, 37, 20), "f4", 1)
    backend.sweep(block, state)
    cupy.counts.clear()
    assert_stats_match(
        backend.sweep(Block(block.rows, block.weights, 500), state),
        oracle_pass(block, state),
        state,
    )
    assert (cupy.counts["gemm"], cupy.counts["tf32_gemm"]) == (1, 0)


def test_the_self_check_covers_lists(emulate):
    emulate().rewrite = lambda code: code.replace("d[j] = distance;", "d[j] = 2 * distance;")
    with pytest.raises(BackendUnavailable, match="disagree"):
        cuda.CudaBackend(cuda.open_device()).listed_sweep(*make_case((9, 3, 4), "f4", 2), 2)
