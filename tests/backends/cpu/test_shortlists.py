"""Nearest centres and listed sweeps against the oracle."""

import numpy as np
import pytest
from backend_cases import assert_stats_match, make_case, oracle_pass
from data_sets import blobs
from shortlist_cases import assert_nearest, listed_oracle, random_lists
from states import make_state, plain_frame

from softmeans.backends.base import ShortlistBackend, Shortlists
from softmeans.backends.cpu import CpuBackend, tuning
from softmeans.backends.cpu.processor import int8_product
from softmeans.backends.cpu.shortlists import job
from softmeans.values import INVALID, Block, Frame

SHAPES = [(1, 1, 1), (63, 3, 8), (65, 16, 64), (130, 37, 70), (200, 131, 150)]
needs_int8 = pytest.mark.skipif(not int8_product(), reason="the processor has no int8 products")


def every_centre(block, state):
    return Shortlists(np.arange(len(state.centers))[None], np.zeros(len(block), np.int32))


def assert_same_as_measuring_all(block, state, k):
    backend = CpuBackend(1)
    want = backend.nearest_centers(block, state, k, every_centre(block, state))
    np.testing.assert_equal(backend.nearest_centers(block, state, k), want)
    return backend.counts


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("k", [1, 2, 8, 33, 150])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nearest_centres(shape, k, dtype):
    (block, state), k = make_case(shape, dtype, 2), min(k, shape[2])
    found = CpuBackend(1).nearest_centers(block, state, k)
    assert_nearest(found, block, state, oracle_pass(block, state).squared)
    assert_same_as_measuring_all(block, state, k)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [1, 1.1, 1.3, 2])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_listed_sweep(shape, m, dtype):
    block, state = make_case(shape, dtype, m)
    lists = random_lists(shape[0], shape[2], min(shape[2], 11))
    stats, found = CpuBackend(1).listed_sweep(block, state, Shortlists(lists), min(shape[2], 2))
    want = listed_oracle(block, state, lists)
    assert_stats_match(stats, want, state)
    assert_nearest(found, block, state, want.squared)


@pytest.mark.parametrize("m", [1, 1.3])
@pytest.mark.parametrize("model", [{}, {"metric": "cosine"}, {"noise": 55.0}], ids=str)
def test_a_sweep_over_the_nearest_centres(model, m):
    block, state = make_case((130, 37, 70), "f4", m, **model)
    stats, found = CpuBackend(1).listed_sweep(block, state, 5, keep=5)
    assert_nearest(found, block, state, oracle_pass(block, state).squared)
    assert_stats_match(stats, listed_oracle(block, state, found.centers), state)


@pytest.mark.parametrize("m", [1, 2])
def test_lists_by_group(m):
    block, state = make_case((300, 37, 70), "f4", m)
    lists, groups = random_lists(6, 70, 9), np.random.default_rng(0).integers(6, size=300)
    groups[100:250].sort()
    stats, found = CpuBackend(1).listed_sweep(block, state, Shortlists(lists, groups), keep=9)
    want = listed_oracle(block, state, lists[groups])
    assert_stats_match(stats, want, state)
    assert_nearest(found, block, state, want.squared)


@pytest.mark.parametrize("stored", ["f4", "u1", "f2"])
def test_the_frame_is_applied_to_any_rows(stored):
    rng = np.random.default_rng(0)
    frame = Frame(np.full(40, 96.0), 2.0 ** -rng.integers(5, 8, 40), np.dtype("f4"), 4.0, 0.5)
    block = Block(rng.integers(256, size=(90, 40)).astype(stored), rng.random(90, "f4"))
    state = make_state(frame, rng.normal(size=(20, 40)), 1.5)
    stats, _ = CpuBackend(1).listed_sweep(block, state, 20)
    assert_stats_match(stats, oracle_pass(block, state), state)


@pytest.mark.parametrize("m", [1, 1.2])
def test_threads_launches_and_strides_change_no_bit(monkeypatch, m):
    block, state = make_case((3000, 40, 70), "f4", m)
    monkeypatch.setattr(tuning, "SEGMENT_BYTES", 50_000)
    monkeypatch.setattr(tuning, "WORK_PER_THREAD", 1)
    lists = random_lists(3000, 70, 6)
    stats, _ = CpuBackend(3).listed_sweep(block, state, Shortlists(lists))
    assert_stats_match(stats, listed_oracle(block, state, lists), state)
    spread = block.rows.repeat(2, axis=1)[:, ::2]
    for among, exact in (Shortlists(lists), True), (6, True), (6, False):
        stats, found = CpuBackend(1).listed_sweep(block, state, among, 2, exact)
        for n_threads, rows in (2, block.rows), (3, np.asfortranarray(block.rows)), (5, spread):
            again = CpuBackend(n_threads).listed_sweep(
                Block(rows, block.weights), state, among, 2, exact
            )
            np.testing.assert_equal((vars(again[0]), again[1]), (vars(stats), found))


def awkward_case(name):
    rng = np.random.default_rng(0)
    rows, centers = rng.normal(size=(100, 128)), rng.normal(size=(90, 128))
    if name == "one large column":
        rows[:, 5], centers[:, 5] = rng.choice([-1e4, 1e4], 100), rng.choice([-1e4, 1e4], 90)
    elif name == "near ties":
        centers = centers[:9].repeat(10, axis=0) + 1e-3 * centers
    elif name == "ties":
        rows, centers = rows.round(), centers[:30].round().repeat(3, axis=0)
    elif name == "rounding errors that line up":
        rows = rng.choice([-0.49, 0.49], (100, 128)) + rng.integers(-1, 2, (100, 128))
        centers = rng.choice([-0.49, 0.49], (90, 128)) + rng.integers(-1, 2, (90, 128))
        rows[:, 0], centers[:, 0] = 127, np.resize([127, 0, -127], 90)
    elif name == "far centres":
        centers[:3] *= np.array([1e6, 1e19, 1e40])[:, None]
    elif name == "far from the middle":
        rows[:40], centers[:30] = rows[:40] + 1e19, centers[:30] * 1e13 + 1e19
    else:
        rows, centers = rows * float(name), centers * float(name)
    return Block(rows.astype("f4")), make_state(plain_frame(128, "f4"), centers, 1)


@pytest.mark.parametrize("k", [1, 7])
@pytest.mark.parametrize("stage", [0, 1, -1])
@pytest.mark.parametrize(
    "name",
    [
        *("one large column", "near ties", "ties", "rounding errors that line up"),
        *("far centres", "far from the middle", "0", "1e-22", "1e-19", "1e18"),
    ],
)
def test_no_screen_loses_a_centre(monkeypatch, name, stage, k):
    only = job.screening_stages(90, 128, 1, exact=True)[stage]._replace(allowance=job.UNLIMITED)
    monkeypatch.setattr(job, "screening_stages", lambda *_: [only])
    assert_same_as_measuring_all(*awkward_case(name), k)


def test_screening_spares_most_pairs():
    counts = assert_same_as_measuring_all(*make_case((500, 128, 256), "f4", 1), k=1)
    assert 500 <= counts["measured_pairs"] < 500 * 8


@pytest.mark.parametrize(("spread", "gives_up"), [(0.1, False), (5, True)])
def test_a_few_features_suffice_for_clusters_far_apart(spread, gives_up):
    x, _, centers = blobs(300, 256, 100, spread, dtype="f4")
    counts = assert_same_as_measuring_all(
        Block(x), make_state(plain_frame(256, "f4"), centers, 1), 1
    )
    assert counts["abandoned_screens"] == gives_up


@needs_int8
def test_int8_gives_way_to_floats_where_it_cannot_tell():
    block, state = make_case((300, 128, 90), "f4", 1)
    block.rows[:, 5] = 500
    assert assert_same_as_measuring_all(block, state, 2)["abandoned_screens"] == 1


@needs_int8
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [32, 127, 128, 129, 300, 1100])
def test_the_largest_products_do_not_overflow(monkeypatch, d, dtype):
    """Each row is a centre, whose length is spread evenly over some of the features."""
    monkeypatch.setattr(job, "screening_stages", lambda c, width, *_: [job.Stage("int8", width)])
    j = np.arange(d)
    used = [j < n for n in range(1, d, d // 32)] + [j % 4 < 2, j % 2 == 0, j >= d - 70, j >= 0]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(used), d))
    rows = np.vstack([np.ones(d) * used, signs * used])
    rows = np.vstack([rows, -rows, np.zeros((4 * len(rows), d))])  # so that the middle is 0
    state = make_state(plain_frame(d, dtype), rows, 1)
    assert_same_as_measuring_all(Block(rows.astype(dtype)), state, 1)


@needs_int8
def test_approximate_centres_are_nearly_the_nearest():
    (block, state), backend = make_case((300, 128, 256), "f4", 1), CpuBackend(1)
    found = backend.nearest_centers(block, state, 8, exact=False)
    assert (backend.counts["measured_pairs"] > 0) == int8_product().in_pairs
    squared = oracle_pass(block, state).squared
    for got in found.squared, np.take_along_axis(squared, found.centers, axis=1):
        np.testing.assert_allclose(got, np.sort(squared)[:, :8], rtol=0.005, atol=1e-6)


@pytest.mark.parametrize("name", ["one large column", "far centres"])
def test_rows_that_low_precision_cannot_resolve_are_measured(name):
    block, state = awkward_case(name)
    found = CpuBackend(1).nearest_centers(block, state, 4, exact=False)
    squared = oracle_pass(block, state).squared
    chosen = np.take_along_axis(squared, found.centers, axis=1)
    np.testing.assert_allclose(chosen, np.sort(squared)[:, :4], rtol=0.005)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_row_without_finite_distances_is_marked(value, exact):
    block, state = make_case((70, 40, 20), "f4", 2)
    block.rows[7, 1] = value
    stats, found = CpuBackend(1).listed_sweep(block, state, 3, keep=3, exact=exact)
    assert np.argwhere(found.centers == INVALID).tolist() == [[7, 0], [7, 1], [7, 2]]
    assert not np.isfinite(stats.objective)


def test_a_zero_row_of_no_weight_is_as_if_absent():
    block, state = make_case((70, 40, 20), "f4", 2, metric="cosine")
    block.rows[0], block.weights[0] = 0, 0
    stats, _ = CpuBackend(1).listed_sweep(block, state, 20)
    assert_stats_match(stats, oracle_pass(block.part(1, 70), state), state)


def test_no_rows():
    block, state = make_case((5, 3, 4), "f4", 2)
    stats, found = CpuBackend(1).listed_sweep(block.part(0, 0), state, 2, keep=2)
    assert (stats.objective, stats.sums.any(), found.centers.shape) == (0, False, (0, 2))


@pytest.mark.parametrize(
    ("among", "keep", "message"),
    [
        (5, 0, "k must be from 1"),
        (2, 3, "Cannot keep"),
        (Shortlists(np.zeros((4, 2))), 0, "4 lists for 5 rows"),
        (Shortlists(np.zeros((5, 0))), 0, "shape"),
        (Shortlists(np.zeros((2, 1)), np.arange(5)), 0, "a group from 0 to 1"),
    ],
)
def test_bad_lists_are_refused(among, keep, message):
    with pytest.raises(ValueError, match=message):
        CpuBackend(1).listed_sweep(*make_case((5, 3, 4), "f4", 2), among, keep)


@pytest.mark.parametrize("model", [{"metric": "manhattan"}, {"missing": True}, {"rule": "damped"}])
def test_other_models_are_refused(model):
    (block, state), backend = make_case((5, 3, 4), "f4", 2, **model), CpuBackend(1)
    assert isinstance(backend, ShortlistBackend)
    assert not backend.takes_shortlists(state)
    with pytest.raises(ValueError, match="Shortlists need"):
        backend.nearest_centers(block, state, 1)
