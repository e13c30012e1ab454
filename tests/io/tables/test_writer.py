import csv
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from softmeans.io.atomic import atomic_write
from softmeans.io.tables.writer import write_predictions

MEMBERSHIPS = np.random.default_rng(0).dirichlet([1, 1], size=5)
LABELS = MEMBERSHIPS.argmax(axis=1).astype(np.int32)


def written(path, columns):
    count = len(columns)
    with write_predictions(path) as writer:
        writer.write(np.zeros(count, np.int32), np.ones((count, 1)), columns)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.parquet", "a.npy"])
def test_batches_come_back_in_order_with_every_digit(tmp_path, name):
    path = tmp_path / name
    with write_predictions(path) as writer:
        for part in (slice(2), slice(2, None)):
            writer.write(LABELS[part], MEMBERSHIPS[part])
    if name == "a.npy":
        assert_array_equal(np.load(path), MEMBERSHIPS)
        return
    if name == "a.parquet":
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(path, sep="\t" if "TSV" in name else ",")
    assert list(frame) == ["cluster", "membership_0", "membership_1"]
    assert_array_equal(frame, np.column_stack([LABELS, MEMBERSHIPS]))


def test_formulas_stay_text_and_other_cells_are_unchanged(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", '=A1&",x"']
    others = ["-1.5", "+2e3", "-", "a,b", 'say "hi"', "two\nlines", "x;=1", "é", ""]
    rows = written(tmp_path / "a.csv", pa.record_batch({"=name": formulas + others}))
    assert [row[0] for row in rows] == [f"'{text}" for text in ["=name", *formulas]] + others


def test_input_columns_of_any_type_or_name(tmp_path):
    columns = pa.record_batch({"cluster": [7], "v": [[1.5, 2.0]], "none": [None]})
    assert written(tmp_path / "a.csv", columns) == [
        ["input_cluster", "v", "none", "cluster", "membership_0"],
        ["7", "[1.5, 2.0]", "", "0", "1"],
    ]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.parquet"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_predictions(path) as writer:
        writer.write(LABELS, MEMBERSHIPS)
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with (
            pytest.raises(ValueError, match="is an input"),
            atomic_write(tmp_path / name, [source]),
        ):
            pass
    assert source.read_text() == "data"


def test_permissions_are_the_usual_ones_or_the_old_file_s(tmp_path):
    usual, new = tmp_path / "usual", tmp_path / "new.nii.gz"
    usual.touch()
    with atomic_write(new) as temporary:
        assert temporary.name.endswith(".nii.gz")
    assert new.stat().st_mode == usual.stat().st_mode
    new.chmod(0o600)
    with atomic_write(new):
        pass
    assert new.stat().st_mode & 0o777 == 0o600
