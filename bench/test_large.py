"""Data larger than memory: memory and time of whole fits, and a pass from each kind of source.

SOFTMEANS_LARGE_GB (default 8) scales every size. The default needs 20 GB of disk under pytest's
temporary folder, which must not be in memory, and 16 GB of memory for the page cache and workers.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial

import dask.array as da
import harness
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

from softmeans.data import as_source
from softmeans.params import Params
from softmeans.solver import passes
from softmeans.values import Frame, State

pytestmark = harness.measured

GB = float(os.environ.get("SOFTMEANS_LARGE_GB", "8"))
D, C = 32, 16
CHUNK_ROWS = 1 << 19  # 64 MB: a row group, and half a Dask partition
PARAMS = Params(C, m=2, backend="cpu", n_threads=2, memory_limit=0)
CENTERS = np.random.default_rng(0).normal(scale=3, size=(C, D))
STATE = State(Frame(np.zeros(D), np.ones(D), np.dtype(np.float32)), CENTERS, 2.0)
FIT = """
import json, sys, time, softmeans
model = softmeans.FuzzyCMeans(int(sys.argv[2]), backend="cpu", n_threads=2)
start = time.perf_counter()
model.fit(sys.argv[1])
print(json.dumps({"seconds": time.perf_counter() - start, "converged": model.converged_}))
"""


def n_rows(gigabytes):
    return int(gigabytes * 1e9) // (4 * D)


def chunks(gigabytes):
    """Blobs, in chunks that differ by a small shift: fresh noise would take longer than a fit."""
    rng = np.random.default_rng(1)
    base = rng.standard_normal((CHUNK_ROWS, D), np.float32)
    base += CENTERS.astype(np.float32)[rng.integers(C, size=CHUNK_ROWS)]
    for start in range(0, n_rows(gigabytes), CHUNK_ROWS):
        yield base[: n_rows(gigabytes) - start] + rng.standard_normal(D, np.float32) / 100


def as_table(rows, layout):
    if layout == "list":
        return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), D)})
    return pa.table({f"x{j}": rows[:, j] for j in range(D)})


def write(path, gigabytes, layout="columns"):
    if path.suffix == ".npy":
        header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows(gigabytes), D)}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for rows in chunks(gigabytes):
                file.write(rows.data)
        return
    schema = as_table(np.ones((1, D), np.float32), layout).schema
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for rows in chunks(gigabytes):
            writer.write_table(as_table(rows, layout))


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for file in tmp_path.iterdir():
        file.unlink()


def pass_over(data, params=PARAMS):
    return partial(passes.sweep, as_source(data, None, params), STATE)


def fit_in_a_process(path):
    """Return the fit's report, with its peak of resident memory that no file backs."""
    peak = 0
    command = [sys.executable, "-c", FIT, str(path), str(C)]
    with psutil.Popen(command, stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            memory = child.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.005)
        assert child.returncode == 0
        return json.loads(child.stdout.read()) | {"peak_mb": round(peak / 1e6)}


@pytest.mark.parametrize("gigabytes", [GB / 8, GB, GB * 1.25])
@pytest.mark.parametrize("suffix", [".npy", ".parquet"])
def test_fit(record, folder, suffix, gigabytes):
    write(path := folder / f"x{suffix}", gigabytes)
    pass_over(next(chunks(0.01)))()  # leaves the kernel compiled
    found = fit_in_a_process(path)
    assert found.pop("converged")
    record("fit", f"{gigabytes:g} GB {suffix}", "softmeans", **found, gb=gigabytes)


def record_pass(record, case, source, most, baseline_name, baseline):
    ours = pass_over(source)
    turns = [
        (harness.best_of(4, ours), harness.best_of(4, baseline)) for _ in range(harness.ROUNDS)
    ]
    seconds, theirs = np.median(turns, axis=0).tolist()
    figures = {"most": most, "baseline": baseline_name, "baseline_seconds": theirs}
    record("pass", case, "softmeans", seconds, **figures)


def test_npy_pass(record, folder):
    write(path := folder / "x.npy", GB / 4)
    in_memory = pass_over(np.load(path))
    record_pass(record, f"{GB / 4:g} GB .npy", path, 1.3, "a pass in memory", in_memory)


@pytest.mark.parametrize("layout", ["columns", "list"])
def test_parquet_pass(record, folder, layout):
    def bare():
        return sum(map(len, pq.ParquetFile(path).iter_batches()))

    write(path := folder / "x.parquet", GB / 4, layout)
    record_pass(record, f"{GB / 4:g} GB Parquet, {layout}", path, 1.2, "pyarrow's read", bare)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def dask_noise(rows, rows_per_partition):
    rng = da.random.default_rng(0)
    return rng.random((rows, D), np.float32, chunks=(rows_per_partition, D))


def test_dask_pass(record, client):
    data = dask_noise(n_rows(GB / 2), 2 * CHUNK_ROWS)
    in_memory = pass_over(np.random.default_rng(0).random(data.shape, np.float32))
    case = f"{GB / 2:g} GB on two Dask workers"
    record_pass(record, case, data, 1.5, "a pass in memory", in_memory)


def test_dask_cost_per_task(record, client):
    """Measure the constants of the model of a large cluster."""
    few, many = (harness.best_of(4, pass_over(dask_noise(8 * n, 8))) for n in (2, 500))
    rows = next(chunks(1))
    one_core = pass_over(rows, Params(C, backend="cpu", n_threads=1))
    per_gb = harness.best_of(4, one_core) / rows.nbytes * 1e9
    record("Dask", "constants", "softmeans", few, per_partition=(many - few) / 498, per_gb=per_gb)
