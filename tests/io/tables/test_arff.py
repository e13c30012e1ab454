"""Weka's ARFF files."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

HEAD = """% Two kinds, three rows

@RELATION spots of light
@ATTRIBUTE\t'east end'\tREAL
@attribute north integer [0, 9]
@attribute seen date "yyyy-MM-dd"
@attribute note string
@attribute kind{1, 2, 3} % the class

@data
"""
ROWS = "1.5,2,2024-01-31,'Zoë, alone',1\n% a remark\n?,3.5,2024-02-01,?,3\n7, 4, ?, total, 2\n"


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_declared_columns(load, save):
    numbers = load(save(HEAD + ROWS))
    assert numbers.names == ["east end", "north"]
    assert numbers.left_out == {"seen": "dates", "note": "text", "kind": "text"}
    assert_array_equal(numbers.spool.read(), [[1.5, 2], [np.nan, 3.5], [7, 4]])
    batch = next(numbers.table.originals(typed=True))
    assert batch["note"].to_pylist() == ["Zoë, alone", None, "total"]


def test_a_numbered_class_can_be_chosen(load):
    assert_array_equal(load(HEAD + ROWS, columns=["kind"]).spool.read(), [[1], [3], [2]])


def test_sparse_rows_in_several_batches(load, monkeypatch):
    monkeypatch.setattr("softmeans.io.tables.arff._BATCH_CELLS", 1)
    head = "@relation r\n@attribute a real\n@attribute b real\n@data\n"
    numbers = load(head + "{0 1.5}\n{1 2.5}\n{}\n" * 100)
    assert_array_equal(numbers.spool.read(), [[1.5, 0], [0, 2.5], [0, 0]] * 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + ROWS + "1,2\n", "line 15 is not valid ARFF"),
        (HEAD + ROWS + "x,2,?,?,1\n", "line 15 .* numerical value"),
        (HEAD + ROWS + "1,2,?,?,5%\n", "line 15 .* 5% not found"),
        (HEAD + ROWS + "1,2,?,'a\\q',1\n", "line 15 .* escape"),
        (HEAD.replace("string", "relational"), "line 7 .* type"),
        (HEAD, "no rows"),
    ],
)
def test_faults_are_named_with_their_line(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)
