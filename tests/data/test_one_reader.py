"""Python and the command line take the same columns and numbers from a file."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest
from large_data import NAMES, blobs, parquet, rows_of, table, vectors

from softmeans.engine import open_engine
from softmeans.io.tables.base import Reading
from softmeans.io.tables.loading import load_chosen
from softmeans.io.tables.opening import open_table
from softmeans.params import Params

pytestmark = [
    pytest.mark.usefixtures("small_blocks"),
    pytest.mark.filterwarnings("ignore:.*leaving out"),
]

X = blobs()
N = len(X)
LATE = np.where(np.arange(N) < 2000, np.nan, X[:, 0])
EXTRA_COLUMNS = {  # its cells, and the numbers that it gives; None if it is left out
    "flag": (X[:, 0] > 3, X[:, 0] > 3),
    "written out": (list(map(repr, X[:, 0].tolist())), X[:, 0]),
    "late": (pa.array(LATE, from_pandas=True), LATE),
    "  untidy  name": (X[:, 0], X[:, 0]),
    "words": (["x"] * N, None),
    "postal": ([f"{n % 900:05}" for n in range(N)], None),
    "counter": (np.arange(N), None),
    "year": (2000 + np.arange(N) % 20, None),
    "nulls": (pa.nulls(N), None),
    "gaps": (np.full(N, np.nan), None),
    "day": (np.arange(N).astype("datetime64[D]"), None),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("softmeans.io.tables.stored.BATCH_BYTES", 4096)


def from_python(path):
    engine = open_engine(path, None, Params(3))
    return engine.columns, rows_of(engine)


def from_the_command_line(path):
    with ExitStack() as cleanup:
        numbers = load_chosen(open_table(str(path), Reading(), cleanup))
        return numbers.table.feature_names(numbers.columns), np.vstack(list(numbers.blocks()))


either_way = pytest.mark.parametrize("read", [from_python, from_the_command_line])


@either_way
@pytest.mark.parametrize("name", EXTRA_COLUMNS)
def test_a_column_is_used_or_left_out(read, name, tmp_path):
    cells, numbers = EXTRA_COLUMNS[name]
    names, rows = read(parquet(table(X).append_column(name, pa.array(cells)), tmp_path))
    assert names == (NAMES if numbers is None else (*NAMES, name))
    np.testing.assert_array_equal(rows, X if numbers is None else np.column_stack([X, numbers]))


@either_way
def test_one_list_column_wins_and_two_are_refused(read, tmp_path):
    names, rows = read(parquet({"score": X[:, 0], "text": vectors(X)}, tmp_path))
    assert names is None
    np.testing.assert_array_equal(rows, X)
    with pytest.raises(ValueError, match="several list columns: text, image"):
        read(parquet({"text": vectors(X), "image": vectors(X)}, tmp_path))


@either_way
def test_files_may_differ_in_columns_that_are_not_clustered(read, tmp_path):
    parquet(table(X), tmp_path, "1.parquet")
    parquet(table(X).append_column("note", [["x"] * N]), tmp_path, "2.parquet")
    names, rows = read(tmp_path)
    assert names == NAMES
    np.testing.assert_array_equal(rows, np.vstack([X, X]))


def test_a_column_that_only_some_files_have_is_written_back_with_nulls(tmp_path):
    parquet({"a": pa.array([1], pa.int8())}, tmp_path, "1.parquet")
    parquet({"note": ["x"], "a": [2.5]}, tmp_path, "2.parquet")
    batches = open_table(str(tmp_path), Reading(), ExitStack()).originals(typed=True)
    assert pa.Table.from_batches(batches).to_pydict() == {"a": [1, 2.5], "note": [None, "x"]}


def test_a_pass_over_one_long_row_group_holds_little_of_it(tmp_path):
    x = np.random.default_rng(0).normal(size=(500_000, 4))
    options = {"row_group_size": len(x), "data_page_size": 1 << 16, "use_dictionary": False}
    path = parquet(table(x), tmp_path, **options)
    engine, before = open_engine(path, None, Params(3, memory_limit=0)), pa.total_allocated_bytes()
    held = max(engine.each(lambda backend, block: pa.total_allocated_bytes() - before))
    assert held < x.nbytes / 5
