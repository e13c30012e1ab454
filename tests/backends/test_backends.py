"""Every backend against the oracle."""

import numpy as np
import pytest
from backend_cases import MODELS, assert_matches_oracle, make_case
from states import make_state, plain_frame

from softmeans.values import INVALID, Block, Frame

DTYPES = [np.float32, np.float64]
SHAPES = [
    (1, 1, 1),
    (63, 3, 8),
    (257, 2, 3),
    (65, 16, 16),
    (130, 7, 33),
    (70, 50, 2),
    (129, 37, 70),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("m", [1, 1.25, 1.3, 2, 3.5])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_euclidean(backend, shape, m, dtype):
    assert_matches_oracle(backend, *make_case(shape, dtype, m))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("m", [1, 1.3, 2])
@pytest.mark.parametrize("shape", [(70, 3, 4), (65, 19, 17)], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_other_models(backend, name, shape, m, dtype):
    if m == 1 and "rule" in MODELS[name]:
        m = 1.5
    assert_matches_oracle(backend, *make_case(shape, dtype, m, **MODELS[name]))


def test_the_frame_is_applied(backend):
    block, state = make_case((63, 3, 8), np.float32, 2)
    frame = Frame(np.array([1e4, 0, -8]), np.array([0.25, 1, 3]), np.dtype("f4"), 4.0, 0.5)
    block = Block(frame.outward(block.rows).astype("f4"), block.weights.astype("f4"))
    assert_matches_oracle(backend, block, make_state(frame, state.centers + 0.5, 2))


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "?", "f2", ">f4"])
def test_other_dtypes_equal_their_floats(backend, dtype):
    rows = np.random.default_rng(0).integers(0, 256, (150, 3)).astype(dtype)
    state = make_state(plain_frame(3, "f8"), rows[:8] + np.linspace(0.1, 0.4, 24).reshape(8, 3), 2)
    assert_matches_oracle(backend, Block(rows), state)


@pytest.mark.parametrize("shape", [(200, 3, 8), (200, 16, 16)], ids=str)
def test_layout_changes_no_bit(backend, shape):
    block, state = make_case(shape, np.float32, 2)
    rows = block.rows
    spread = np.repeat(np.repeat(rows, 2, axis=0), 2, axis=1)
    frozen = rows.copy()
    frozen.flags.writeable = False
    want = backend.sweep(Block(rows), state)
    for view in np.asfortranarray(rows), spread[::2, ::2], rows[::-1].copy()[::-1], frozen:
        np.testing.assert_array_equal(backend.sweep(Block(view), state).sums, want.sums)


@pytest.mark.parametrize("m", [1, 1.3, 2])
def test_rows_on_centres(backend, m):
    block = Block(np.array([[0], [10]], "f4"))
    state = make_state(plain_frame(1, "f4"), np.array([[0.0], [10], [10]]), m)
    shared = [0, 1, 0] if m == 1 else [0, 0.5, 0.5]
    np.testing.assert_array_equal(backend.assign(block, state, "memberships"), [[1, 0, 0], shared])
    assert backend.sweep(block, state).objective == 0


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_row_without_finite_distances_is_marked(backend, value):
    block, state = make_case((63, 3, 8), np.float32, 2)
    block.rows[7, 1] = value
    assert np.flatnonzero(backend.assign(block, state, "labels") == INVALID).tolist() == [7]
    for output in "nearest", "squared", "distances", "memberships":
        found = backend.assign(block, state, output).reshape(63, -1)[:, 0]
        assert np.flatnonzero(~np.isfinite(found)).tolist() == [7]


def test_no_rows(backend):
    block, state = make_case((63, 3, 8), np.float32, 2)
    stats = backend.sweep(block.part(0, 0), state)
    assert stats.objective == 0
    assert not stats.sums.any()
    assert backend.assign(block.part(0, 0), state, "memberships").shape == (0, 8)


def test_total_covers_each_row_once_in_order(backend):
    rows = np.arange(3000.0).reshape(-1, 1)
    pieces = backend.total(
        lambda piece: [(piece.offset, backend.to_host(piece.rows).copy())],
        Block(rows, None, 10),
        row_bytes=2**20,
    )
    assert len(pieces) > 1
    np.testing.assert_array_equal(np.concatenate([part for _, part in pieces]), rows)
    assert all(offset == part[0, 0] + 10 for offset, part in pieces)
