"""Workbooks, Parquet and .npy files."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from softmeans.data.frames import read_frame
from softmeans.engine import open_engine
from softmeans.params import Params

VALUES = np.random.default_rng(0).normal(size=(1000, 3))


def rows(numbers):
    return np.concatenate(list(numbers.blocks()))


def workbook(path, **sheets):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row, values in enumerate(cells, 3):
            for column, value in enumerate(values, 2):
                sheet.cell(row, column, value)
    book.save(path)
    return path


def test_workbook(load, tmp_path):
    day = datetime.date(2024, 1, 31)
    data = [
        ["A title"],
        [],
        ["day", "a", "b\nc"],
        [day, 1.234, 2],
        [day, None, "3"],
        [day, 5, "#N/A"],
    ]
    path = workbook(
        tmp_path / "a.xlsx", about=[["words"]], data=data, bad=[["x"], [1], ["?!"], [2]]
    )
    numbers = load(path)
    assert numbers.names == ["a", "b c"]
    assert_array_equal(rows(numbers), [[1.234, 2], [np.nan, 3], [5, np.nan]])
    assert any("--sheet" in note for note in numbers.table.notes)
    with pytest.raises(ValueError, match='row 5, column "x"'):
        load(path, sheet="bad")
    with pytest.raises(ValueError, match="no sheet"):
        load(path, sheet="other")
    with pytest.raises(ValueError, match="workbook"):
        load(path.read_bytes()[:500])


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f4", "u1", "i8", "?"])
def test_npy(load, tmp_path, small_batches, dtype):
    values = np.asfortranarray((np.abs(VALUES) * 20).astype(dtype))
    np.save(tmp_path / "a.npy", values)
    assert_array_equal(rows(load(tmp_path / "a.npy")), values)


def test_npy_of_one_axis_is_one_column(load, tmp_path):
    np.save(tmp_path / "a.npy", VALUES[:, 0])
    assert_array_equal(rows(load(tmp_path / "a.npy")), VALUES[:, :1])
    engine = open_engine(tmp_path / "a.npy", None, Params(memory_limit=0))
    assert_array_equal(engine.take(np.arange(len(VALUES))), VALUES[:, :1])


def test_workbook_cells_keep_their_line_breaks(load, tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["note", "x"], ["a\nb", 1.5], ["c", 2]])
    assert next(load(path).table.originals(typed=True))["note"].to_pylist() == ["a\nb", "c"]


def test_parquet_from_pandas(load, tmp_path, small_batches):
    frame = pd.DataFrame(VALUES, np.arange(1000)[::-1] ** 2, ["a", "b", "c"])
    frame.iloc[3, 1] = np.nan
    extras = {"c": frame.c.map(repr), "kind": "x", "day": pd.Timestamp(0), "flag": True}
    frame.assign(**extras).to_parquet(tmp_path / "a.parquet", row_group_size=300)
    numbers = load(tmp_path / "a.parquet")
    assert numbers.names == ["a", "b", "c", "flag"]
    assert_array_equal(rows(numbers), frame.assign(flag=1.0))


def test_parquet_list_column(load, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"score": VALUES[:, 0], "vector": VALUES.tolist()}), path)
    numbers = load(path)
    assert numbers.left_out == {"score": "beside a list column"}
    assert_array_equal(rows(numbers), VALUES)
    assert load(path, exclude=["vector"]).names == ["score"]
    pq.write_table(pa.table({"vector": [[1.0, 2.0], [3.0], [4.0, 5.0, 6.0]]}), path)
    with pytest.raises(ValueError, match=r'row 1, column "vector": .*has 1 .*--exclude vector'):
        load(path)


@pytest.mark.parametrize(("odd", "varies"), [(1, False), (10, False), (11, True), (50, True)])
def test_lists_of_varying_length_are_no_embedding(load, tmp_path, odd, varies):
    frame = pa.table({"x": VALUES[:100, 0], "visits": [[1, 2]] * (100 - odd) + [[3]] * odd})
    pq.write_table(frame, path := tmp_path / "a.parquet")
    if varies:
        assert load(path).left_out == {"visits": "lists of varying length"}
        assert read_frame(frame, "X", None)[1:] == (("x",), ("visits",))
    else:
        for read in lambda: load(path), lambda: read_frame(frame, "X", None):
            with pytest.raises(ValueError, match="the list has 1 values"):
                read()


def test_an_embedding_beside_lists_of_varying_length(load, tmp_path):
    tags = [list(range(i % 4)) for i in range(len(VALUES))]
    pq.write_table(pa.table({"tags": tags, "vector": VALUES.tolist()}), tmp_path / "a.parquet")
    assert_array_equal(rows(load(tmp_path / "a.parquet")), VALUES)
