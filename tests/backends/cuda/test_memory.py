"""Where rows and results live, what crosses the bus, and what happens when memory runs out."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from backend_cases import assert_matches_oracle, make_case
from cuda_cases import FAMILIES, assert_same_bits, long_job, on_card, steer

from softmeans import FuzzyCMeans
from softmeans.backends import cuda, dispatch
from softmeans.values import Block


def open_backend():
    return cuda.CudaBackend(cuda.open_device())


@pytest.mark.parametrize("family", FAMILIES)
def test_streaming_changes_no_bit(cuda_backend, family, monkeypatch):
    steer(monkeypatch, family, short_waves=True)
    block, state = make_case(long_job(family), np.float32, 2)
    kept = cuda_backend.keep(block)
    assert dispatch.on_device(kept.rows)
    assert_same_bits(cuda_backend.sweep(block, state), cuda_backend.sweep(kept, state))
    there, here = (cuda_backend.assign(rows, state, "labels") for rows in (kept, block))
    assert dispatch.on_device(there)
    assert isinstance(here, np.ndarray)
    np.testing.assert_array_equal(cuda_backend.to_host(there), here)


@pytest.mark.parametrize("lazy", [(), ("compute",), ("copies",)], ids=str)
def test_streaming_is_right_whichever_stream_runs_ahead(emulate, lazy, monkeypatch):
    steer(monkeypatch, "lanes", short_waves=True)
    cupy = emulate(lazy=lazy)
    assert_matches_oracle(open_backend(), *make_case(long_job("lanes"), np.float32, 2))
    assert cupy.counts["upload"] > 20


@pytest.mark.parametrize("family", FAMILIES)
def test_an_iteration_costs_one_upload_one_download_and_one_wait(emulate, family, monkeypatch):
    steer(monkeypatch, family)
    cupy, backend = emulate(), open_backend()
    block, state = make_case((300, *FAMILIES[family]), np.float32, 2)
    kept = backend.keep(block)
    assert cupy.counts["uploaded_bytes"] == block.rows.nbytes + block.weights.nbytes
    backend.sweep(kept, state)
    cupy.counts.clear()
    backend.sweep(kept, replace(state, centers=state.centers + 1))
    found = [
        cupy.counts[name] for name in ("upload", "download", "synchronize", "allocate", "compile")
    ]
    assert found == [1, 1, 1, 0, 0]


def test_nearby_numbers_of_centres_share_their_builds(emulate):
    cupy, backend = emulate(), open_backend()
    block, state = make_case((40, 3, 20), np.float32, 2)
    for count in range(1, 21):
        got = backend.assign(block, replace(state, centers=state.centers[:count]), "squared")
        want = ((block.rows[:, None] - state.centers[:count]) ** 2).sum(axis=2)
        np.testing.assert_allclose(got, want, rtol=1e-5)
    assert cupy.counts["compile"] == 4


@pytest.mark.parametrize("trouble", ["too little is free", "the allocation fails", "nothing pins"])
def test_rows_that_cannot_stay_on_the_card_are_streamed(emulate, trouble, monkeypatch):
    steer(monkeypatch, "thread", short_waves=True)
    block, state = make_case(long_job("thread"), np.float32, 2)
    cupy, backend = emulate(), open_backend()
    want = backend.sweep(backend.keep(block), state)
    if trouble == "the allocation fails":
        cupy.largest_allocation = block.rows.nbytes - 1
    else:
        cupy.used_bytes, cupy.can_pin = cupy.card.memory - 400_000, trouble != "nothing pins"
    backend = open_backend()
    kept = backend.keep(block)
    assert kept is block
    assert_same_bits(backend.sweep(kept, state), want)


@pytest.mark.parametrize("family", FAMILIES)
def test_buffers_shrink_to_fit_a_nearly_full_card(emulate, family, monkeypatch):
    steer(monkeypatch, family)
    cupy, (d, c) = emulate(), FAMILIES[family]
    cupy.used_bytes = cupy.card.memory - (12 << 20)
    block, state = make_case((300, d, c), np.float32, 2)
    backend = open_backend()
    assert_matches_oracle(backend, block, state)
    # 48 MB of rows: array code must take them in pieces that fit.
    rows = np.broadcast_to(block.rows[:1], (12_000_000 // d, d))
    assert backend.total(len, Block(rows), 4 * d) == len(rows)


def test_memory_that_the_users_pool_has_cached_is_borrowed_if_no_other_is_free(emulate):
    cupy = emulate()
    block, state = make_case((300, 3, 8), np.float32, 2)
    want, rows = open_backend().sweep(Block(block.rows), state), cupy.asarray(block.rows)
    cupy.default_pool.malloc(cupy.card.memory - cupy.used_bytes)()
    assert_same_bits(open_backend().sweep(Block(rows), state), want)


def test_a_full_card_is_named_and_the_backend_recovers(emulate):
    cupy, backend = emulate(), open_backend()
    block, state = make_case((63, 3, 8), np.float32, 2)
    cupy.largest_allocation = 0
    with pytest.raises(MemoryError, match=r'(?s)Emulated GPU.*backend="cpu"'):
        backend.sweep(block, state)
    cupy.largest_allocation = cupy.card.memory
    assert_matches_oracle(backend, block, state)


def test_a_task_may_stream_while_it_is_streamed(cuda_backend):
    block, state = make_case((300, 3, 8), np.float32, 2)

    def task(piece):
        cuda_backend.sweep(block.part(0, 100), state)
        return [cuda_backend.to_host(piece.rows)]

    pieces = cuda_backend.total(task, block, cuda_backend.device.card.work_bytes // 128)
    assert len(pieces) == 3
    np.testing.assert_array_equal(np.concatenate(pieces), block.rows)


def test_threads_may_share_a_backend(cuda_backend):
    block, state = make_case((300, 3, 8), np.float32, 2)
    states = [replace(state, centers=state.centers + shift) for shift in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda state: cuda_backend.sweep(block, state), states))
    for got, state in zip(found, states, strict=True):
        assert_same_bits(got, cuda_backend.sweep(block, state))


def test_out_is_filled_where_it_is(cuda_backend):
    block, state = make_case((63, 3, 8), np.float32, 2)
    want = cuda_backend.assign(block, state, "memberships")
    for rows, xp in (block, np), (on_card(cuda_backend, block), cuda_backend.xp):
        out = xp.empty((63, 8), np.float32)
        assert cuda_backend.assign(rows, state, "memberships", out) is out
        np.testing.assert_array_equal(cuda_backend.to_host(out), want)
        with pytest.raises(ValueError, match="contiguous float32 array of shape"):
            cuda_backend.assign(rows, state, "memberships", out[1:])


def test_rows_of_another_width_are_refused(cuda_backend):
    block, state = make_case((63, 3, 8), np.float32, 2)
    with pytest.raises(ValueError, match="2 features, the centres 3"):
        cuda_backend.sweep(Block(block.rows[:, :2]), state)


class Tensor:
    """Another library's array, which like PyTorch's must be detached before it is exported."""

    def __init__(self, array, tracked=True):
        self.array, self.tracked = array, tracked

    def detach(self):
        return type(self)(self.array, tracked=False)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        assert not self.tracked
        return self.array


def test_a_foreign_array_is_fitted_where_it_is(emulate):
    cupy, rng = emulate(), np.random.default_rng(0)
    rows = (rng.normal(size=(3000, 3)) + 8 * rng.integers(2, size=(3000, 1))).astype("f4")
    tensor = Tensor(cupy.asarray(rows))
    assert dispatch.adopt(tensor).data.ptr == tensor.array.data.ptr
    model = FuzzyCMeans(2, m=2).fit(tensor)
    assert model.backend_ == "cuda"
    assert dispatch.on_device(model.predict_proba(tensor))
    want = FuzzyCMeans(2, m=2, backend="cpu").fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, want.cluster_centers_, atol=1e-3)


def test_a_type_that_kernels_cannot_read_is_named(emulate):
    with pytest.raises(ValueError, match=r"complex64.*float32"):
        dispatch.adopt(emulate().zeros((4, 2), np.complex64))

    class Bfloat16(Tensor):
        dtype = "torch.bfloat16"

    with pytest.raises(ValueError, match=r"bfloat16.*float32"):
        dispatch.adopt(Bfloat16(None))


def test_strided_rows_and_results_are_not_reduced_as_they_lie(emulate):
    cupy, rng = emulate(), np.random.default_rng(0)
    rows = (rng.normal(size=(300, 6)) + 8 * rng.integers(2, size=(300, 1))).astype("f4")
    view = cupy.asarray(rows)[:, ::2]
    found = FuzzyCMeans(2, m=2, random_state=0).fit(view).predict_proba(view)
    want = FuzzyCMeans(2, m=2, random_state=0, backend="cpu").fit(rows[:, ::2])
    np.testing.assert_allclose(found.get(), want.predict_proba(rows[:, ::2]), atol=1e-3)
    assert cupy.counts["strided_reduction"] == 0


@pytest.mark.parametrize(
    "cuda_backend", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_a_torch_tensor_made_on_another_stream(cuda_backend):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    block, state = make_case((100_000, 16, 16), np.float32, 2)
    want = cuda_backend.sweep(Block(block.rows), state)
    source = torch.from_numpy(block.rows.T.copy()).cuda().requires_grad_()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # so the product is still to come when it is adopted
        tensor = (source * 1).T
        rows = dispatch.adopt(tensor)
    assert rows.data.ptr == tensor.data_ptr()
    assert_same_bits(cuda_backend.sweep(Block(rows), state), want)
