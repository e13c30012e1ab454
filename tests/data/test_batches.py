import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from large_data import NAMES, blobs, rows_of, state_at, sweep, table

from softmeans.engine import open_engine
from softmeans.params import Params

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
UNCACHED = Params(3, memory_limit=0)


class Pipeline:
    """Calls `batches(number of the pass)` at each pass."""

    def __init__(self, batches):
        self.batches, self.passes = batches, 0

    def __iter__(self):
        self.passes += 1
        return iter(self.batches(self.passes))


@pytest.mark.parametrize(
    "batches", [(b for b in [X]), iter([X]), map(np.array, [X]), table(X).to_reader()]
)
def test_a_one_shot_stream_is_pointed_to_partial_fit_unread(batches):
    with pytest.raises(ValueError, match=r"only once.*partial_fit"):
        open_engine(batches, None, Params(3))
    assert len(next(iter(batches))) == len(X)


def test_a_one_shot_stream_in_disguise_is_caught():
    once = iter(np.array_split(X, 5))
    engine = open_engine(Pipeline(lambda _: once), None, UNCACHED)
    rows_of(engine)
    with pytest.raises(ValueError, match=r"3001 rows in one pass and 0 in the next.*partial_fit"):
        rows_of(engine)


@pytest.mark.parametrize(("memory_limit", "passes"), [(X.nbytes, 1), (X.nbytes - 1, 3)])
def test_batches_that_fit_the_limit_are_produced_once(memory_limit, passes):
    pipeline = Pipeline(lambda _: np.array_split(X, 7))
    engine = open_engine(pipeline, None, Params(3, memory_limit=memory_limit))
    for _ in range(3):
        np.testing.assert_array_equal(rows_of(engine), X)
    assert pipeline.passes == passes


def test_a_pipeline_may_reuse_its_buffer():
    def batches(_):
        buffer = np.empty((100, 4))
        for piece in np.split(X[:3000], 30):
            buffer[:] = piece
            yield buffer

    engine = open_engine(Pipeline(batches), None, Params(3))
    for _ in range(2):
        np.testing.assert_array_equal(rows_of(engine), X[:3000])


def test_a_pipeline_may_be_tied_to_its_thread():
    database = sqlite3.connect(":memory:")
    pd.DataFrame(X, columns=NAMES).to_sql("x", database, index=False)
    query = Pipeline(lambda _: pd.read_sql("select * from x", database, chunksize=400))
    np.testing.assert_array_equal(rows_of(open_engine(query, None, UNCACHED)), X)
    database.close()


def test_the_size_of_batches_changes_no_bit():
    engine = open_engine(Pipeline(lambda n: np.array_split(X, 7 * n)), None, UNCACHED)
    first, second = (engine.total(sweep(state_at(X[:3]))) for _ in range(2))
    np.testing.assert_array_equal(first.sums, second.sums)


def test_a_later_batch_of_a_wider_type_loses_no_digit():
    batches = [np.ones((5, 4), np.uint8), X[:9].astype(np.float32), X]
    engine = open_engine(batches, None, Params(3))
    np.testing.assert_array_equal(rows_of(engine), np.concatenate(batches))
    assert engine.dtype == np.float64


def test_columns_are_matched_by_name():
    engine = open_engine([table(X), table(X).select(NAMES[::-1])], None, Params(3))
    np.testing.assert_array_equal(rows_of(engine), np.vstack([X, X]))


def test_shuffled_batches_cannot_take_weights():
    shuffled = Pipeline(lambda n: [np.random.default_rng(n).permutation(X)])
    engine = open_engine(shuffled, np.ones(len(X)), UNCACHED)
    rows_of(engine)
    with pytest.raises(ValueError, match="another order"):
        rows_of(engine)


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([X, X[:, :3]], "Batch 1 has 3 unnamed features, but Batch 0 has 4"),
        ([table(X), table(X, "abcz")], r"Batch 1 .* lacks \['d'\] and also has \['z'\]"),
        ([table(X), X], "Batch 1 has 4 unnamed features"),
        ([X, X[0]], r"Batch 1: .*shape"),
        ([X, X.astype(str)], "Batch 1: .*real numbers"),
        ([pa.table({"name": ["x"]})], "Batch 0 has no column of numbers"),
        ([X[:0], X[:0]], "no rows"),
    ],
)
def test_a_bad_batch_is_named(batches, message):
    with pytest.raises(ValueError, match=message):
        rows_of(open_engine(batches, None, Params(3)))
