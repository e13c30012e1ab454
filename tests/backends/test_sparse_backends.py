"""Both backends for sparse rows, against the oracle on the same rows made dense."""

from dataclasses import replace

import numpy as np
import pytest
from backend_cases import assert_matches_oracle, make_case
from cuda_cases import assert_same_bits
from scipy import sparse
from states import make_state, plain_frame

from softmeans.backends.cpu import tuning
from softmeans.backends.cpu.sparse import SparseCpuBackend
from softmeans.backends.csr import Csr
from softmeans.backends.cuda import sparse as cuda_sparse
from softmeans.backends.cuda.families.base import Shape
from softmeans.backends.cuda.source import Variant, pass_source
from softmeans.values import Block, Frame


@pytest.fixture
def sparse_backend(backend):
    if backend.name == "cpu":
        return SparseCpuBackend(2)
    return cuda_sparse.SparseCudaBackend(backend.device)


def compressed(block):
    return replace(block, rows=Csr.of(sparse.csr_array(block.rows)))


class Compressing:
    """Hands a backend the sparse form of the rows that the oracle reads."""

    def __init__(self, backend):
        self.backend = backend

    def sweep(self, block, state):
        return self.backend.sweep(compressed(block), state)

    def assign(self, block, state, output):
        return self.backend.assign(compressed(block), state, output)


def sparse_case(shape, dtype, m, **model):
    block, state = make_case(shape, dtype, m, **model)
    rng = np.random.default_rng(1)
    block.rows[1:, 1:] *= rng.random(block.rows[1:, 1:].shape) < 0.2  # row 0 is on a centre
    if model.get("metric") != "cosine":
        block.rows[3::7] = 0
    return block, state


@pytest.mark.parametrize(
    ("shape", "dtype", "m", "model"),
    [
        ((1, 5, 1), "f8", 1, {}),
        ((131, 40, 19), "f8", 1, {}),
        ((65, 30, 133), "f4", 1.5, {"noise": 30.0}),
        ((64, 9, 8), "f8", 1.7, {"metric": "cosine"}),
        ((70, 20, 5), "f8", 2, {"rule": "damped"}),
    ],
)
def test_a_pass_matches_the_oracle(sparse_backend, shape, dtype, m, model):
    assert_matches_oracle(Compressing(sparse_backend), *sparse_case(shape, dtype, m, **model))


def test_a_frame_that_was_chosen_for_dense_rows_is_honoured(sparse_backend):
    block, state = sparse_case((90, 6, 4), "f8", 1)
    frame = Frame(np.arange(6) / 8, np.linspace(0.5, 1, 6), state.frame.dtype, 4.0, 0.25)
    assert_matches_oracle(Compressing(sparse_backend), block, replace(state, frame=frame))


def test_distances_that_cancel_are_measured_by_differences(sparse_backend):
    rows = np.array([[2000, 0, 1], [2000.5, 1, 0]], np.float32)
    state = make_state(plain_frame(3, "f4"), rows.astype(float), 1)
    squared = sparse_backend.assign(compressed(Block(rows)), state, "squared")
    np.testing.assert_array_equal(squared, [[0, 2.25], [2.25, 0]])


def test_an_empty_row_has_no_cluster_under_the_cosine_metric(sparse_backend):
    block, state = sparse_case((20, 9, 8), "f8", 1.7, metric="cosine")
    rest = sparse_backend.sweep(compressed(block.part(0, 19)), state)
    block.rows[19] = 0
    block = compressed(block)
    np.testing.assert_allclose(sparse_backend.sweep(block, state).mass, rest.mass, rtol=1e-14)
    assert sparse_backend.assign(block, state, "labels")[19] == -1
    assert not sparse_backend.assign(block, state, "memberships")[19].any()
    np.testing.assert_allclose(sparse_backend.assign(block, state, "squared")[19], 2)


@pytest.mark.parametrize("m", [1, 1.5])
def test_many_launches_match_the_oracle_at_any_thread_count(monkeypatch, m):
    monkeypatch.setattr(tuning, "LAUNCH_BYTES", 20_000)
    monkeypatch.setattr(tuning, "WORK_PER_THREAD", 1)
    block, state = sparse_case((1500, 30, 21), "f8", m)
    assert_matches_oracle(Compressing(SparseCpuBackend(3)), block, state)
    assert_same_bits(*(SparseCpuBackend(n).sweep(compressed(block), state) for n in (1, 3)))


def test_many_panels_match_the_oracle_whether_kept_or_not(cuda_backend, monkeypatch):
    monkeypatch.setattr(cuda_sparse, "SEGMENT", 5)
    backend = cuda_sparse.SparseCudaBackend(cuda_backend.device)
    backend.gpu.card = replace(backend.gpu.card, work_bytes=9000)
    block, state = sparse_case((150, 20, 6), "f8", 1)
    assert_matches_oracle(Compressing(backend), block, state)
    streamed, kept = compressed(block), backend.keep(compressed(block))
    for _ in range(2):
        assert_same_bits(backend.sweep(kept, state), backend.sweep(streamed, state))
    assert len(kept.rows.panels) > 1


@pytest.mark.parametrize(
    ("dtype", "metric", "sweep"), [("f4", "cosine", 1), ("f8", "euclidean", 0)]
)
def test_the_kernels_compile_for_a_card_and_spill_nothing(dtype, metric, sweep):
    pytest.importorskip("cupy")
    from nvrtc import compile_for

    plan = cuda_sparse.SparsePlan.of(Shape(1, 20, np.dtype(dtype).itemsize, metric))
    _, usage = compile_for(pass_source(plan, Variant(np.dtype(dtype), bool(sweep))), 90)
    assert {"measure_rows", "add_segments", "add_columns"} <= set(usage)
    assert not any(kernel.spilled_bytes for kernel in usage.values())
