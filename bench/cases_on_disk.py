"""The suites on files, whole processes and Dask. The temporary folder must not be in memory."""

import os
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import jobs, shapes
from processes import peak_memory
from pyarrow import csv
from settings import ON_CPU, ROOT, SCALE, THREADS
from states import make_state, plain_frame

from softmeans.benchmark.workloads import blobs
from softmeans.engine import open_engine
from softmeans.params import Params

D, C = 32, 16  # of the large files
CHUNK_ROWS = 1 << 19  # 64 MB: a row group, and half a Dask partition

# Reads the same file and writes the same columns, with memberships that cost nothing to find.
# pa.array would spend time importing pandas.
PYARROW = """
import numpy as np, pyarrow as pa, pyarrow.csv as csv
def column(kind, values):
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
table = csv.read_csv("{path}")
table = table.append_column("cluster", column(pa.int32(), np.zeros(len(table), np.int32)))
memberships = column(pa.float64(), np.random.default_rng(0).random(len(table)))
for i in range(4):
    table = table.append_column("membership_" + str(i), memberships)
csv.write_csv(table, "out.csv")
"""

REPORT = f"""
import softmeans
from softmeans.benchmark.workloads import blobs
model = softmeans.FuzzyCMeans({C}, **dict({list(ON_CPU.items())})).fit(blobs(20_000, {D}, {C}))
softmeans.report(model, "{{path}}", "report.html")
"""


@contextmanager
def written(name, write, c=C):
    """Give the path of a temporary file that `write(path)` has filled, and its rows' C."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        yield Path(folder, name), c


def python(*arguments):
    """Prepare a process in the input's folder. The arguments may hold {path} and {c}."""

    def prepare(file, seed):
        path, c = file
        command = [sys.executable, *(text.format(path=path.name, c=c) for text in arguments)]
        return partial(peak_memory, command, cwd=path.parent)

    return prepare


def peaks(given, found):
    return found


def fit(estimator, X, **params):
    module = estimator.rpartition(".")[0]
    options = ", ".join(f"{key}={value!r}" for key, value in params.items())
    return python("-c", f"import numpy, {module}; {estimator}({{c}}, {options}).fit({X})")


def memory():
    def saved(n, d, c):
        return written("rows.npy", partial(np.save, arr=blobs(n, d, c)), c)

    sizes = (1000, 3, 8), (2**23, 3, 8), (2**21, 16, 16), (2**17, 128, 256), (2**17, 768, 64)
    loaded = "numpy.load('{path}')"
    ours = {"softmeans": fit("softmeans.FuzzyCMeans", loaded, **ON_CPU)}
    theirs = {"scikit-learn": fit("sklearn.cluster.KMeans", loaded, random_state=0)}
    return jobs("memory", shapes(saved, *sizes), ours, theirs, peaks)


def write_csv(path):
    rows = blobs(50_000, 10, 4)
    schema = pa.schema([(f"x{j}", pa.float64()) for j in range(10)])
    rng = np.random.default_rng(0)
    with path.open("wb") as file, csv.CSVWriter(file, schema) as writer:
        while file.tell() < 1e9 * SCALE:
            shifted = (rows + rng.normal(scale=0.1, size=rows.shape)).round(6)
            writer.write(pa.record_batch(list(shifted.T), schema=schema))


def write_words(path):
    np.save(path, inputs.words()[:: round(1 / SCALE)])


def cli():
    command = partial(python, "-m", "softmeans")
    fit_penguins = command("fit", "{path}", "-c", "{c}", "--scale", "zscore")

    def first_ever(file, seed):
        def call():
            with tempfile.TemporaryDirectory() as empty:
                return fit_penguins(file, seed)(env=os.environ | {"NUMBA_CACHE_DIR": empty})

        return call

    small = {"penguins": lambda: (ROOT / "examples" / "penguins.csv", 3)}
    large = {"1 GB of CSV": partial(written, "rows.csv", write_csv, 4)}
    short = {"fit": fit_penguins, "the first fit ever": first_ever, "--help": command("--help")}
    ours = {"fit --out": command("fit", "{path}", "-c", "{c}", "--out", "out.csv")}
    theirs = {"pyarrow": python("-c", PYARROW)}
    words = {
        "250,037 words": partial(written, "words.npy", write_words, max(int(10_000 * SCALE), 2))
    }
    outputs = "--out", "out.parquet", "--model", "model.json"
    many = command("fit", "{path}", "-c", "{c}", "--algorithm", "kmeans", "--top", "1", *outputs)
    return (
        jobs("cli", small, short, judge=peaks)
        + jobs("cli", large, ours, theirs, peaks)
        + jobs("cli", words, {"k-means, C = 10,000": many}, judge=peaks)
    )


def n_rows(gigabytes):
    return int(gigabytes * SCALE * 1e9) // (4 * D)


def chunks(gigabytes):
    """Blobs, in chunks that differ by a small shift: fresh noise would take longer than a fit."""
    base, rng = blobs(min(CHUNK_ROWS, n_rows(gigabytes)), D, C), np.random.default_rng(1)
    for start in range(0, n_rows(gigabytes), CHUNK_ROWS):
        yield base[: n_rows(gigabytes) - start] + rng.standard_normal(D, np.float32) / 100


def write_npy(path, gigabytes):
    header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows(gigabytes), D)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows in chunks(gigabytes):
            file.write(rows.data)


def write_parquet(path, gigabytes, as_list=False):
    def table(rows):
        if as_list:
            return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), D)})
        return pa.table({f"x{j}": rows[:, j] for j in range(D)})

    schema = table(np.ones((1, D), np.float32)).schema
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for rows in chunks(gigabytes):
            writer.write_table(table(rows))


def large():
    cases = {
        f"{size} GB .{suffix}": partial(written, f"rows.{suffix}", partial(write, gigabytes=size))
        for suffix, write in {"npy": write_npy, "parquet": write_parquet}.items()
        for size in (1, 10)
    }
    ours = {"softmeans": fit("softmeans.FuzzyCMeans", "'{path}'", **ON_CPU)}
    ours["report, with describe and stability"] = python("-c", REPORT)
    return jobs("large", cases, ours, judge=peaks)


def sweep_over(data, memory_limit=0):
    state = make_state(plain_frame(D, np.float32), blobs(C, D, C).astype(np.float64), 2.0)
    engine = open_engine(data, None, Params(C, m=2, memory_limit=memory_limit, **ON_CPU))
    # A lambda travels to Dask's workers by value; they cannot import this module.
    return partial(engine.total, lambda backend, block: backend.sweep(block, state))


@contextmanager
def npy_source():
    with written("rows.npy", partial(write_npy, gigabytes=2)) as (path, _):
        yield sweep_over(path), sweep_over(np.load(path))


@contextmanager
def parquet_source(as_list):
    with written("rows.parquet", partial(write_parquet, gigabytes=2, as_list=as_list)) as (path, _):
        yield sweep_over(path), lambda: sum(map(len, pq.ParquetFile(path).iter_batches()))


@contextmanager
def dask_source(n, rows_per_partition):
    distributed, array = map(pytest.importorskip, ("distributed", "dask.array"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with distributed.Client(n_workers=THREADS, threads_per_worker=1, **options):
        rows = array.random.default_rng(0).random(
            (n, D), np.float32, chunks=(rows_per_partition, D)
        )
        yield sweep_over(rows), sweep_over(np.random.default_rng(0).random((n, D), np.float32))


def sources():
    cases = {
        "2 GB .npy": npy_source,
        "2 GB Parquet, columns": partial(parquet_source, as_list=False),
        "2 GB Parquet, list": partial(parquet_source, as_list=True),
        "4 GB on Dask": partial(dask_source, n_rows(4), 2 * CHUNK_ROWS),
    }
    overheads = {f"Dask, {n} × 8 rows": partial(dask_source, 8 * n, 8) for n in (2, 500)}
    ours, baseline = {"a sweep": lambda both, _: both[0]}, {"baseline": lambda both, _: both[1]}
    return jobs("sources", cases, ours, baseline) + jobs("sources", overheads, ours)


JOBS = [job for suite in (memory, cli, large, sources) for job in suite()]
