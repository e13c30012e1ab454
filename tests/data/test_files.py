"""Files as they come: their columns, and their faults."""

import os
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from large_data import FILES, NAMES, blobs, npy, parquet, rows_of, table, vectors

from softmeans.engine import open_engine
from softmeans.params import Params

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
UNCACHED = Params(3, memory_limit=0)


def read(path, **options):
    return rows_of(open_engine(path, None, UNCACHED, **options))


def last_file(folder):
    return max(folder.rglob("*.[np][pa][yr]*"), key=lambda file: (len(file.name), file.name))


@pytest.mark.parametrize("form", FILES)
def test_a_truncated_file_is_named(form, tmp_path):
    data, file = FILES[form](X, tmp_path), last_file(tmp_path)
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(ValueError, match=f"{file.name} .*truncated"):
        read(data)


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("change", ["overwrite", "truncate", "delete"])
def test_a_file_that_changes_between_passes_is_named(form, change, tmp_path):
    data, file = FILES[form](X, tmp_path), last_file(tmp_path)
    os.utime(file, (1e9, 1e9))
    engine = open_engine(data, None, UNCACHED)
    rows_of(engine)

    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content if change == "overwrite" else content[:200])
    if change == "delete":
        file.unlink()

    with pytest.raises(ValueError, match=f"{file.name} changed"):
        rows_of(engine)
    with pytest.raises(ValueError, match=f"{file.name} changed"):
        engine.take(np.array([3000]))


@pytest.mark.parametrize("form", ["npy", "npy-folder", "memmap", "parquet"])
def test_a_file_can_be_written_during_a_pass_which_then_names_it(form, tmp_path):
    data, file = FILES[form](X, tmp_path), last_file(tmp_path)

    def append(backend, block):
        # A lease or a lock on the file would make this call fail rather than wait.
        descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0))
        os.write(descriptor, b"more")
        os.close(descriptor)
        return len(block)

    with pytest.raises(ValueError, match=f"{file.name} changed"):
        open_engine(data, None, UNCACHED).total(append)


@pytest.mark.parametrize("form", ["npy", "parquet"])
def test_a_failed_pass_leaves_no_thread_behind(form, tmp_path):
    engine = open_engine(FILES[form](X, tmp_path), None, UNCACHED)
    with pytest.raises(ZeroDivisionError) as held:
        engine.total(lambda backend, block: 1 / 0)
    assert held.tb
    assert not [t for t in threading.enumerate() if t.name.startswith("softmeans-read")]


def test_parquet_that_fits_the_limit_is_read_once(tmp_path):
    path = parquet(table(X), tmp_path)
    engine = open_engine(path, None, Params(3, memory_limit=X.nbytes))
    rows_of(engine)
    path.unlink()
    np.testing.assert_array_equal(rows_of(engine), X)
    np.testing.assert_array_equal(engine.take(np.array([5, 2000])), X[[5, 2000]])


def test_a_damaged_page_is_caught_by_its_checksum(tmp_path):
    path = parquet(table(X), tmp_path, write_page_checksum=True, compression="none")
    content = bytearray(path.read_bytes())
    content[content.index(X[2000, 1].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"x\.parquet is truncated, damaged"):
        read(path)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (table(X, "abcz"), r'2\.parquet lacks the numbers that .*1\.parquet has in column "d"'),
        (table(X).append_column("e", [X[:, 0]]), r'1\.parquet lacks .*2\.parquet .* "e"'),
        (table(X).set_column(0, "a", [["x"] * len(X)]), r'2\.parquet lacks .*1\.parquet .* "a"'),
        ({"embedding": vectors(X)}, r"1\.parquet lacks the lists of numbers that .*2\.parquet"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*leaving out")
def test_a_partition_with_other_columns_is_named(second, message, tmp_path):
    parquet(table(X), tmp_path, "1.parquet")
    parquet(second, tmp_path, "2.parquet")
    with pytest.raises(ValueError, match=message):
        read(tmp_path)


def test_partitions_may_differ_in_order_and_type_and_lie_in_subfolders(tmp_path):
    (tmp_path / "year=1").mkdir()
    (tmp_path / "year=2").mkdir()
    parquet(table(X.astype(np.int8)), tmp_path / "year=1")
    parquet(table(X).select(NAMES[::-1]), tmp_path / "year=2", "000000_0")
    parquet({"other": pa.nulls(0)}, tmp_path, "empty.parquet")

    engine = open_engine(tmp_path, None, UNCACHED)

    want = np.column_stack([np.vstack([X.astype(np.int8), X]), np.repeat([1, 2], len(X))])
    np.testing.assert_array_equal(rows_of(engine), want)
    assert engine.locate(3005) == f"{tmp_path / 'year=2' / '000000_0'}, row 4"


def test_every_numeric_type_is_read_and_nulls_are_missing(tmp_path):
    columns = {
        "half": np.array([0.5, 2], np.float16),
        "name": ["x", "y"],
        "large": [2**52 + 1, None],
        "flag": [True, False],
        "price": [Decimal("1.25"), None],
    }
    with pytest.warns(UserWarning, match=r"leaving out \['name'\]"):
        rows = read(parquet(columns, tmp_path))
    np.testing.assert_array_equal(rows, [[0.5, 2**52 + 1, 1, 1.25], [2, np.nan, 0, np.nan]])


def test_a_pandas_index_is_no_feature(tmp_path):
    pd.DataFrame(X, columns=NAMES, index=X[:, 0].argsort()).to_parquet(tmp_path / "x.parquet")
    np.testing.assert_array_equal(read(tmp_path / "x.parquet"), X)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_an_embedding_column_is_taken_alone_in_single_precision(dtype, tmp_path):
    path = parquet({"id": range(len(X)), "embedding": vectors(X.astype(dtype))}, tmp_path)
    with pytest.warns(UserWarning, match=r"leaving out \['id'\]"):
        rows = read(path)
    np.testing.assert_array_equal(rows, X.astype(dtype).astype(np.float32), strict=True)


@pytest.mark.parametrize("bad", [[1.0], None, [], [1.0] * 5])
@pytest.mark.parametrize("row", [625, 1000])
def test_a_list_of_another_length_is_named(bad, row, tmp_path):
    lists = X.tolist()
    lists[row] = bad
    with pytest.raises(
        ValueError, match=rf"x\.parquet, row {row}, column \"embedding\": .*same length"
    ):
        read(parquet({"embedding": lists}, tmp_path))


def test_columns_can_be_picked(tmp_path):
    picked = read(npy(X, tmp_path), columns=["column_3", "column_1"])
    np.testing.assert_array_equal(picked, X[:, [2, 0]])
    np.testing.assert_array_equal(read(parquet(table(X), tmp_path), columns="ca"), X[:, [2, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (X[:, :, None], "shape"),
        (X.astype(complex), "real numbers"),
        (X.astype(object), "not a .npy file of numbers"),
        (X[:0], "no rows"),
    ],
)
def test_an_npy_file_that_is_no_table_is_named(content, message, tmp_path):
    with pytest.raises(ValueError, match=rf"x\.npy .*{message}"):
        read(npy(content, tmp_path))


@pytest.mark.parametrize("name", ["x.npy", "x.parquet"])
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"\x93NUMPY\x01\x00\x05\x00{(((\n"])
def test_a_file_of_another_format_in_a_folder_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} is truncated, damaged or not"):
        read(tmp_path)


@pytest.mark.parametrize("form", ["npy", "parquet"])
def test_a_lone_file_is_known_by_its_first_bytes(form, tmp_path):
    np.testing.assert_array_equal(read(FILES[form](X, tmp_path).rename(tmp_path / "x.dat")), X)
    (tmp_path / f"x.{form}").touch()
    with pytest.raises(ValueError, match=rf"x\.{form} (is empty|has no)"):
        read(tmp_path / f"x.{form}")


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"x\.npy"):
        read(tmp_path / "x.npy")
    with pytest.raises(ValueError, match="holds no Parquet"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_identifiers_and_text_are_left_out_and_named(suffix, tmp_path):
    frame = pd.DataFrame(X, columns=NAMES).assign(customer_id=np.arange(len(X)) % 50, name="x")
    frame.insert(0, "n", range(len(X)))
    getattr(frame, f"to_{suffix[1:]}")(path := tmp_path / f"x{suffix}", index=False)

    with pytest.warns(UserWarning, match=r"leaving out \['n', 'customer_id', 'name'\]"):
        engine = open_engine(path, None, UNCACHED)

    assert engine.columns == NAMES
    np.testing.assert_array_equal(rows_of(engine), X)


def test_a_measure_that_starts_like_a_counter_is_kept(tmp_path):
    x = np.column_stack([np.arange(len(X)) % 1500, X[:, 1:]])
    np.testing.assert_array_equal(read(parquet(table(x), tmp_path)), x)
