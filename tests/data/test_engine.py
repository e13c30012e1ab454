"""What an engine tells the backend choice, and what it does with a GPU."""

import numpy as np
import oracle
import pytest
from large_data import FORMS, blobs, state_at, sweep

from softmeans.backends import BackendUnavailable, choose_backend
from softmeans.engine import open_engine
from softmeans.params import Params

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
WEIGHTS = np.random.default_rng(1).uniform(size=len(X))
SWEEP = sweep(state_at(X[:3]))
SUMS = oracle.one_pass(X, X[:3], 1.7, WEIGHTS).sums
ALL_FORMS = FORMS | {"array": lambda x, _: x}


@pytest.fixture
def jobs(monkeypatch):
    """The workloads that backends were chosen for."""
    seen = []

    def spy(request, n_threads, job, *place):
        seen.append(job)
        return choose_backend(request, n_threads, job, *place)

    monkeypatch.setattr("softmeans.engine.base.choose_backend", spy)
    return seen


@pytest.fixture
def gpu_for_auto(emulate, monkeypatch):
    """An emulated GPU, which "auto" chooses however small the job."""

    def eager(request, *job):
        return choose_backend("cuda" if request == "auto" else request, *job)

    monkeypatch.setattr("softmeans.engine.base.choose_backend", eager)
    return emulate()


def failing_on_the_gpu(error, from_row):
    def task(backend, block):
        if backend.name == "cuda" and block.offset + len(block) > from_row:
            raise error("The card failed.")
        return SWEEP(backend, block)

    return task


@pytest.mark.parametrize(
    ("form", "memory_limit", "uploads"),
    [("array", 0, 1), ("npy", 0, 1), ("parquet", "1MB", 1), ("parquet", 0, 7), ("arrays", 0, 7)],
)
def test_the_choice_hears_of_every_sweep_and_upload(jobs, form, memory_limit, uploads, tmp_path):
    data = ALL_FORMS[form](X, tmp_path)
    open_engine(data, None, Params(3, memory_limit=memory_limit), sweeps=7)
    assert [(job.sweeps, job.uploads) for job in jobs] == [(7, uploads)]


def test_rows_and_weights_on_a_gpu_stay_there(emulate, jobs):
    cupy = emulate()
    engine = open_engine(cupy.asarray(X), cupy.asarray(WEIGHTS), Params(3))
    assert (cupy.counts["download"], jobs[0].uploads) == (0, 0)
    np.testing.assert_allclose(engine.total(SWEEP).sums, SUMS, rtol=1e-10)


@pytest.mark.parametrize("form", ["array", "parquet"])
def test_weights_on_a_gpu_serve_rows_on_the_host(emulate, form, tmp_path):
    weights = emulate().asarray(WEIGHTS)
    engine = open_engine(ALL_FORMS[form](X, tmp_path), weights, Params(3, backend="cpu"))
    np.testing.assert_allclose(engine.total(SWEEP).sums, SUMS, rtol=1e-10)


def test_a_sample_is_computed_on_the_card_that_holds_the_rows(gpu_for_auto):
    cupy = gpu_for_auto
    with cupy.cuda.Device(3):
        rows = cupy.asarray(X)
    engine = open_engine(rows, None, Params(3, backend="cuda"))
    sample = engine.over(engine.take(np.arange(len(X))), WEIGHTS)
    np.testing.assert_allclose(sample.total(SWEEP).sums, SUMS, rtol=1e-10)
    assert cupy.cards_used == {3}


def test_a_small_sample_goes_to_the_cpu_even_if_the_fit_is_on_a_gpu(emulate):
    emulate()
    engine = open_engine(X, None, Params(3, backend="cuda"))
    assert (engine.backend_name, engine.over(X[:100], None).backend_name) == ("cuda", "cpu")


@pytest.mark.parametrize("form", ["array", "npy", "parquet", "arrays"])
@pytest.mark.parametrize("error", [BackendUnavailable, MemoryError])
@pytest.mark.parametrize("good_passes", [0, 1])
def test_the_cpu_takes_over_from_a_failing_gpu(gpu_for_auto, form, error, good_passes, tmp_path):
    engine = open_engine(ALL_FORMS[form](X, tmp_path), WEIGHTS, Params(3))
    for _ in range(good_passes):
        engine.total(SWEEP)

    with pytest.warns(RuntimeWarning, match="The card failed. Using the CPU instead.") as warned:
        passes = [engine.total(failing_on_the_gpu(error, from_row=1500)) for _ in range(2)]

    assert (len(warned), engine.backend_name) == (1, "cpu")
    assert engine.block is None or isinstance(engine.block.rows, np.ndarray)
    for stats in passes:
        np.testing.assert_allclose(stats.sums, SUMS, rtol=1e-10)


def test_the_cpu_takes_over_on_a_dask_worker(gpu_for_auto):
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        engine = open_engine(FORMS["dask-frame"](X, None), WEIGHTS, Params(3))
        with pytest.warns(RuntimeWarning, match="Using the CPU instead"):
            stats = engine.total(failing_on_the_gpu(MemoryError, from_row=0))
    np.testing.assert_allclose(stats.sums, SUMS, rtol=1e-10)


def test_a_gpu_that_was_asked_for_or_holds_the_rows_is_not_replaced(emulate):
    for rows, backend in (emulate().asarray(X), "auto"), (X, "cuda"):
        engine = open_engine(rows, None, Params(3, backend=backend))
        with pytest.raises(MemoryError, match="The card failed"):
            engine.total(failing_on_the_gpu(MemoryError, from_row=0))
