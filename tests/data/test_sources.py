"""Every source gives the oracle's sums, and the right rows at the right offsets."""

import threading
from contextlib import nullcontext

import numpy as np
import oracle
import pandas as pd
import pytest
from large_data import FORMS, NAMES, blobs, npy, rows_of, state_at, sweep, table

from softmeans.data import in_memory
from softmeans.data.ahead import read_ahead
from softmeans.engine import open_engine
from softmeans.params import Params

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
WEIGHTS = np.random.default_rng(1).uniform(size=len(X))
every_form = pytest.mark.parametrize("form", FORMS)
cached_or_not = pytest.mark.parametrize("memory_limit", [0, "1MB"])


@every_form
@cached_or_not
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_passes_match_the_oracle_and_repeat(form, memory_limit, weights, tmp_path):
    engine = open_engine(FORMS[form](X, tmp_path), weights, Params(3, memory_limit=memory_limit))

    first, second = (engine.total(sweep(state_at(X[:3]))) for _ in range(2))

    want = oracle.one_pass(X, X[:3], 1.7, weights)
    np.testing.assert_allclose(first.sums, want.sums, rtol=1e-10)
    assert first.objective == pytest.approx(want.objective, rel=1e-10)
    np.testing.assert_array_equal(first.sums, second.sums)
    assert (engine.n_features, engine.weighted) == (4, weights is not None)


@every_form
@cached_or_not
def test_offsets_and_take_count_over_all_rows(form, memory_limit, tmp_path):
    engine = open_engine(FORMS[form](X, tmp_path), None, Params(3, memory_limit=memory_limit))
    indices = np.array([0, 0, 624, 625, 699, 700, 701, 899, 900, 2500, 3000])

    for _ in range(2):
        found = engine.total(lambda backend, block: [(block.offset, np.array(block.rows))])
        np.testing.assert_array_equal(engine.take(indices), X[indices])

        assert len(found) > 1
        assert [at for at, _ in found] == [0, *np.cumsum([len(rows) for _, rows in found])[:-1]]
        np.testing.assert_array_equal(np.concatenate([rows for _, rows in found]), X)


@every_form
@pytest.mark.parametrize("n_weights", [3000, 3002])
def test_a_wrong_number_of_weights_is_refused(form, n_weights, tmp_path):
    with pytest.raises(ValueError, match="sample_weight must have"):
        rows_of(open_engine(FORMS[form](X, tmp_path), np.ones(n_weights), Params(3)))


@every_form
def test_names_are_kept_where_there_are_any(form, tmp_path):
    named = form in ("parquet", "parquet-folder") or "frame" in form or "arrow" in form
    engine = open_engine(FORMS[form](X, tmp_path), None, Params(3))
    assert engine.columns == (NAMES if named else None)


@every_form
def test_of_these_forms_only_a_memmap_is_in_memory(form, tmp_path):
    assert in_memory(FORMS[form](X, tmp_path)) == form.startswith("memmap")


@pytest.mark.parametrize(
    "data", [X, X.tolist(), list(X), pd.DataFrame(X), table(X), [], None, 3.5, {"a": [1]}]
)
def test_arrays_frames_rows_and_mistakes_go_to_the_checks_of_arrays(data):
    assert in_memory(data)


def test_unsaved_changes_to_a_memmap_survive_a_pass(tmp_path):
    data = np.load(npy(X, tmp_path), mmap_mode="c")
    data += 1
    rows_of(open_engine(data, None, Params(3, memory_limit=0)))
    np.testing.assert_array_equal(data, X + 1)


def test_the_next_block_is_read_while_this_one_is_in_use():
    asked = [threading.Event() for _ in range(3)]

    def blocks():
        for number, event in enumerate(asked):
            event.set()
            yield number

    ahead = read_ahead(blocks())

    assert next(ahead) == 0
    assert asked[1].wait(30)
    assert not asked[2].is_set()
    assert list(ahead) == [1, 2]


@pytest.mark.parametrize("form", ["npy", "parquet", "arrays", "dask-frame"])
@cached_or_not
def test_every_backend_serves_every_kind_of_source(backend_name, form, memory_limit, tmp_path):
    params = Params(3, backend=backend_name, memory_limit=memory_limit)
    want = oracle.one_pass(X, X[:3], 1.7, WEIGHTS)
    dask = pytest.importorskip("dask") if "dask" in form else None
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        engine = open_engine(FORMS[form](X, tmp_path), WEIGHTS, params)
        for _ in range(2):
            got = engine.total(sweep(state_at(X[:3])))
            np.testing.assert_allclose(got.sums, want.sums, rtol=1e-10)
        np.testing.assert_array_equal(engine.take(np.array([1, 2999])), X[[1, 2999]])
    assert engine.backend_name == backend_name
