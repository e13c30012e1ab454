"""Each kernel family against the oracle, where tests/test_backends.py does not reach."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from backend_cases import MODELS, assert_matches_oracle, make_case
from cuda_cases import FAMILIES, assert_same_bits, long_job, on_card, steer
from states import make_state, plain_frame

from softmeans.backends import cuda
from softmeans.backends.cuda.families import Shape, choose_plan
from softmeans.values import INVALID, Block, Frame


@pytest.fixture(params=FAMILIES)
def family(request, monkeypatch):
    steer(monkeypatch, request.param)
    return request.param


def test_rows_at_the_edges_of_a_step(cuda_backend, family):
    edge = {"thread": 1024, "lanes": 256, "tiles": 256, "panels": 8}[family]
    for n in 1, 31, 33, edge - 1, edge, edge + 1:
        assert_matches_oracle(cuda_backend, *make_case((n, *FAMILIES[family]), np.float32, 2))


@pytest.mark.parametrize("short_waves", [False, True])
def test_many_steps_and_waves(cuda_backend, family, short_waves, monkeypatch):
    steer(monkeypatch, family, short_waves)
    assert_matches_oracle(cuda_backend, *make_case(long_job(family), np.float32, 2))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((300, 1, 2), "rows"),
        ((300, 2, 33), "rows"),
        ((300, 31, 4), "rows"),
        ((300, 32, 64), "tiles"),
        ((130, 128, 256), "tiles"),
        ((70, 2, 300), "tiles"),
        ((20, 3, 1100), "panels"),
        ((20, 768, 130), "panels"),
        ((9, 5001, 2), "panels"),
    ],
    ids=str,
)
def test_shapes(cuda_backend, shape, expected):
    card = cuda_backend.device.card
    if card.name == "Emulated GPU":
        assert choose_plan(Shape(*shape[1:], 4), card).family == expected
    assert_matches_oracle(cuda_backend, *make_case(shape, np.float32, 2))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_in_panels(cuda_backend, name, monkeypatch):
    steer(monkeypatch, "panels", short_waves=True)
    assert_matches_oracle(cuda_backend, *make_case((150, 21, 10), np.float32, 1.3, **MODELS[name]))


@pytest.mark.parametrize(("dtype", "m"), [("f4", 1), ("f8", 1.3)])
def test_other_powers_and_precisions_in_panels(cuda_backend, dtype, m, monkeypatch):
    steer(monkeypatch, "panels")
    assert_matches_oracle(cuda_backend, *make_case((50, 21, 10), dtype, m))


@pytest.mark.parametrize("name", ["cosine", "missing-manhattan-noise", "damped"])
def test_models_with_several_lanes_per_row(cuda_backend, name):
    assert_matches_oracle(cuda_backend, *make_case((300, 7, 27), np.float32, 2, **MODELS[name]))


def test_tight_clusters_far_from_the_origin_keep_their_digits(cuda_backend, family):
    """Here |x|² + |v|² − 2x·v would have no correct digit in float32."""
    (d, c), rng = FAMILIES[family], np.random.default_rng(0)
    centers = (1000 * rng.normal(size=(c, d))).astype("f4").astype(float)
    centers[1::2] = (centers[::2] + 1).astype("f4")  # several doubtful pairs in a row
    rows = (centers[rng.integers(c, size=200)] + rng.normal(size=(200, d)) / 4).astype("f4")
    got = cuda_backend.assign(Block(rows), make_state(plain_frame(d, "f4"), centers, 2), "squared")
    np.testing.assert_allclose(got, oracle.squared_distances(rows, centers), rtol=3e-5)


@pytest.mark.parametrize("m", [1 + 1e-9, 1.001, 60])
def test_extreme_m_gives_a_partition(cuda_backend, family, m):
    block, state = make_case((100, *FAMILIES[family]), np.float32, m)
    memberships = cuda_backend.assign(block, state, "memberships")
    np.testing.assert_allclose(memberships.sum(axis=1), 1, rtol=1e-5)
    labels = cuda_backend.assign(block, state, "labels")
    np.testing.assert_array_equal(memberships.argmax(axis=1), labels)
    assert memberships[0, -1] == 1  # this row lies on the last centre


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_bad_row_spoils_no_other(cuda_backend, family, value):
    block, state = make_case((600, *FAMILIES[family]), np.float32, 2)
    want = cuda_backend.assign(block, state, "labels")
    block.rows[7, 1], want[7] = value, INVALID
    np.testing.assert_array_equal(cuda_backend.assign(block, state, "labels"), want)
    assert not np.isfinite(cuda_backend.sweep(block, state).objective)


def test_a_far_row_of_weight_zero_is_as_if_absent(cuda_backend, family):
    block, state = make_case((50, *FAMILIES[family]), np.float32, 2)
    block.weights[7] = 0
    want = cuda_backend.sweep(block, state)
    block.rows[7] = 1e30
    assert_same_bits(cuda_backend.sweep(block, state), want)


def test_cosine_ignores_each_rows_length(cuda_backend):
    block, state = make_case((70, 3, 4), np.float32, 2, metric="cosine")
    lengths = np.float32(10) ** np.linspace(-25, 25, 70, dtype="f4")[:, None]
    assert_matches_oracle(cuda_backend, replace(block, rows=block.rows * lengths), state)


def test_cosine_passes_over_a_zero_row_of_weight_zero(cuda_backend, family):
    block, state = make_case((50, *FAMILIES[family]), np.float32, 2, metric="cosine")
    block.weights[7] = 0
    want = cuda_backend.sweep(block, state)
    block.rows[7] = 0
    assert_same_bits(cuda_backend.sweep(block, state), want)
    assert cuda_backend.assign(block, state, "labels")[7] == INVALID


def test_wide_rows_are_shifted_before_they_are_narrowed(cuda_backend):
    block, state = make_case((300, 3, 8), np.float64, 2)
    frame = Frame(np.full(3, 2.0**31), np.ones(3), np.dtype("f4"))
    assert_matches_oracle(cuda_backend, Block(block.rows + 2.0**31), replace(state, frame=frame))


def test_views_on_the_card_are_read_in_place(cuda_backend, family):
    block, state = make_case((1100 if family == "thread" else 300, *FAMILIES[family]), "f4", 2)
    rows, xp = block.rows, cuda_backend.xp
    views = (
        xp.asarray(np.ascontiguousarray(rows.T)).T,
        xp.asarray(rows.repeat(2, axis=0).repeat(2, axis=1))[::2, ::2],
        xp.asarray(rows[::-1, ::-1].copy())[::-1, ::-1],
        xp.asarray(np.append(np.float32(0), rows))[1:].reshape(rows.shape),  # off a 16-byte edge
    )
    want = cuda_backend.sweep(Block(rows), state)
    for view in views:
        assert cuda_backend.keep(Block(view)).rows.data.ptr == view.data.ptr
        assert_same_bits(cuda_backend.sweep(Block(view), state), want)


def test_the_schedule_changes_no_bit(emulate, family, monkeypatch):
    steer(monkeypatch, family, short_waves=True)
    cupy, backend = emulate(), cuda.CudaBackend(cuda.open_device())
    block, state = make_case(long_job(family), np.float32, 2)
    forwards = backend.sweep(on_card(backend, block), state)
    cupy.backwards = True
    assert_same_bits(backend.sweep(on_card(backend, block), state), forwards)


def test_strides_beyond_32_bits(emulate):
    cupy, backend = emulate(), cuda.CudaBackend(cuda.open_device())
    rows = np.zeros((9, 2**28 + 1), np.uint8)[:, :3]  # only these pages are ever touched
    rows[:] = np.arange(27).reshape(9, 3)
    state = make_state(plain_frame(3, "f8"), rows[:8] + 0.25, 2)
    got = backend.sweep(Block(cupy.ndarray(cupy, rows)), state)
    np.testing.assert_allclose(got.sums, oracle.one_pass(rows, state.centers, 2).sums, rtol=1e-12)


@pytest.mark.parametrize(
    "cuda_backend", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_more_than_two_billion_values_on_a_card(cuda_backend, family):
    (d, c), xp = FAMILIES[family], cuda_backend.xp
    pattern = np.random.default_rng(0).integers(0, 256, (1000, d), np.uint8)
    repeats = 2**31 // pattern.size + 2
    rows = xp.empty((repeats, 1000, d), np.uint8)
    rows[:] = xp.asarray(pattern)
    block, state = (
        Block(rows.reshape(-1, d)),
        make_state(plain_frame(d, "f4"), pattern[:c] + 0.5, 2),
    )
    want = oracle.one_pass(pattern, state.centers, 2)
    np.testing.assert_allclose(
        cuda_backend.sweep(block, state).sums, want.sums * repeats, rtol=2e-5
    )
    last = cuda_backend.assign(block, state, "nearest")[-1000:]
    np.testing.assert_allclose(cuda_backend.to_host(last), want.squared.min(axis=1), rtol=2e-5)


def test_subnormal_rows_and_weights_are_not_flushed(cuda_backend):
    rng = np.random.default_rng(0)
    rows, weights = rng.integers(-99, 99, (50, 3)), rng.integers(1, 9, 50)
    block = Block(*(np.ldexp(values, -140).astype("f4") for values in (rows, weights)))
    frame = replace(plain_frame(3, "f8"), scale=np.full(3, 2.0**140), weight_scale=2.0**140)
    state = make_state(frame, rows[:4] + 0.5, 2)
    want = oracle.one_pass(rows, state.centers, 2, weights=weights)
    np.testing.assert_allclose(cuda_backend.sweep(block, state).sums, want.sums, rtol=1e-10)
