"""Partitioned folders, Delta tables, and paths that are no table of ours."""

import json
import pickle
import sqlite3
import struct
import zlib
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from large_data import NAMES, blobs, parquet, rows_of
from pytest import importorskip
from scipy import io, sparse
from typer.testing import CliRunner

from softmeans import FuzzyCMeans
from softmeans.cli import app
from softmeans.engine import open_engine
from softmeans.params import Params

X = blobs(90)
FRAME = pd.DataFrame(X, columns=NAMES).assign(floor=np.arange(90) // 30 * 5)


def read(path, columns=None):
    engine = open_engine(path, None, Params(3, memory_limit=0), columns)
    rows = rows_of(engine)
    np.testing.assert_array_equal(engine.take(np.array([1, len(rows) - 1])), rows[[1, -1]])
    return pd.DataFrame(rows, columns=engine.columns)


def assert_rows(found, want):
    found, want = (frame.sort_values("a", ignore_index=True) for frame in (found, want))
    pd.testing.assert_frame_equal(found, want.astype(float), check_like=True)


def write_delta(path, frame, **options):
    importorskip("deltalake").write_deltalake(path, pa.table(frame.to_dict("list")), **options)
    return importorskip("deltalake").DeltaTable(path)


WRITERS = {
    "pandas": lambda frame, path, keys: frame.to_parquet(path, partition_cols=keys),
    "polars": lambda frame, path, keys: (
        importorskip("polars").from_pandas(frame).write_parquet(path, partition_by=keys)
    ),
    "delta": lambda frame, path, keys: write_delta(path, frame, partition_by=keys),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("values", [[0, 5, -10], [0.5, 2, 1e-9], [True, False, True], [1, None, 3]])
def test_partition_columns_are_columns(writer, values, tmp_path):
    frame = FRAME.assign(floor=pd.array(values).repeat(30), site=["a/b 50%", "é=1"] * 45)
    WRITERS[writer](frame, tmp_path / "rows", ["floor", "site"])
    with pytest.warns(UserWarning, match=r"leaving out \['site'\]"):
        assert_rows(read(tmp_path / "rows"), frame.drop(columns="site"))


def test_partitions_come_in_natural_order_and_can_be_read_alone(tmp_path):
    FRAME.to_parquet(tmp_path / "rows", partition_cols=["floor"])
    np.testing.assert_array_equal(read(tmp_path / "rows"), FRAME)
    np.testing.assert_array_equal(read(tmp_path / "rows", ["floor"]), FRAME[["floor"]])
    np.testing.assert_array_equal(read(tmp_path / "rows" / "floor=5"), X[30:60])


def test_the_command_line_writes_partition_columns_as_they_were(tmp_path):
    frame = FRAME.assign(zip=np.repeat(["007", "010", "123"], 30), day="2024-01-31", year=2024)
    frame.to_parquet(tmp_path / "rows", partition_cols=["floor", "year", "day", "zip"])
    out, saved = tmp_path / "out.parquet", tmp_path / "model.json"
    arguments = ["fit", tmp_path / "rows", "-c", 3, "--out", out, "--model", saved]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    assert json.loads(saved.read_text())["columns"] == [*NAMES, "floor"]
    assert pq.read_table(out, columns=list(frame)).to_pydict() == frame.to_dict("list")


@pytest.mark.parametrize("keys", [None, ["floor"]])
def test_a_delta_table_gives_the_rows_of_its_latest_version(keys, tmp_path):
    path = tmp_path / "a 100% table"
    write_delta(path, FRAME + 1, partition_by=keys)
    write_delta(path, FRAME[:70], mode="overwrite").create_checkpoint()
    table = write_delta(path, FRAME[70:].assign(e=0.5), mode="append", schema_mode="merge")
    table.delete("a > 5")
    want = FRAME.assign(e=[np.nan] * 70 + [0.5] * 20).query("a <= 5")
    assert_rows(read(path), want)
    assert_rows(read(tmp_path), want)
    if keys:
        assert_rows(read(path / "floor=10"), want.query("floor == 10"))


def commit(path, *actions):
    log = path / "_delta_log"
    (log / f"{len([*log.glob('*.json')]):020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(path, kind):
    lines = (path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def test_deletion_vectors_are_refused_once_a_row_is_hidden(tmp_path):
    write_delta(tmp_path, FRAME, configuration={"delta.enableDeletionVectors": "true"})
    assert_rows(read(tmp_path), FRAME)
    # The protocol's magic number, and a portable 64-bit Roaring bitmap that holds row 3.
    bitmap = struct.pack("<IQI IIHHI H", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 3)
    framed = struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
    (file := tmp_path / "vector.bin").write_bytes(framed)
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1, "cardinality": 1}
    added = first_action(tmp_path, "add")
    commit(
        tmp_path,
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector | {"sizeInBytes": len(bitmap)}}},
    )
    with pytest.raises(ValueError, match="hides deleted rows"):
        read(tmp_path)


def test_a_delta_table_that_cannot_be_read_is_named(tmp_path):
    write_delta(tmp_path / "mapped", FRAME, configuration={"delta.columnMapping.mode": "name"})
    write_delta(tmp_path / "partial", FRAME)
    next((tmp_path / "partial").glob("*.parquet")).unlink()
    (tmp_path / "blank" / "_delta_log").mkdir(parents=True)
    parquet(FRAME, tmp_path / "blank")
    faults = {"mapped": "column mapping", "partial": "not in that folder", "blank": "log cannot"}
    for name, message in faults.items():
        with pytest.raises(ValueError, match=f"Delta.*{message}"):
            read(tmp_path / name)


def write_hdf5(path):
    with importorskip("h5py").File(path, "w") as file:
        file["x"] = X


def write_netcdf(path):
    with io.netcdf_file(path, "w") as file:
        file.createDimension("x", 3)


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("rows", connection)


def write_marked(marker, path):
    (path / marker).parent.mkdir(parents=True)
    (path / marker).touch()
    parquet(FRAME, path)


def in_file(write):
    def to_path(path):
        with path.open("wb") as file:
            write(file)

    return to_path


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        ("HDF5", write_hdf5),
        ("netCDF", write_netcdf),
        ("SQLite", write_sqlite),
        ("Zarr", lambda path: importorskip("zarr").save_array(path, X)),
        ("Zarr", lambda path: importorskip("zarr").save_group(path, x=X, zarr_format=2)),
        ("MATLAB", in_file(lambda file: io.savemat(file, {"x": X}))),
        ("Matrix Market", in_file(lambda file: io.mmwrite(file, sparse.coo_array(X)))),
        ("NumPy archive", in_file(lambda file: sparse.save_npz(file, sparse.csr_array(X)))),
        ("pickle", in_file(lambda file: pickle.dump(X, file))),
        ("Feather", FRAME.to_feather),
        ("ORC", FRAME.to_orc),
        ("Avro", lambda path: importorskip("polars").DataFrame(X).write_avro(path)),
        ("Arrow stream", lambda path: importorskip("polars").DataFrame(X).write_ipc_stream(path)),
        ("Iceberg", lambda path: write_marked("metadata/v1.metadata.json", path)),
        ("Hudi", lambda path: write_marked(".hoodie/hoodie.properties", path)),
    ],
)
def test_another_format_is_named_for_what_it_is(kind, write, tmp_path):
    write(tmp_path / "data")
    with pytest.raises(ValueError, match=f"data is an? {kind}"):
        FuzzyCMeans(3).fit(tmp_path / "data")


@pytest.mark.parametrize("name", ["ORC", "ORCID", "CDF", "Obj", "MATLAB", "PK"])
def test_text_that_starts_like_another_format_is_read(name, tmp_path):
    FRAME[["a"]].to_csv(tmp_path / "data", header=[name], index=False)
    np.testing.assert_allclose(read(tmp_path / "data"), X[:, :1])


def test_a_url_is_named():
    with pytest.raises(ValueError, match="is a URL"):
        FuzzyCMeans(3).fit("nowhere://bucket/rows.parquet")
