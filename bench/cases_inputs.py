"""The suites on sparse rows and on arrays that are read by slicing."""

from contextlib import contextmanager
from functools import partial

import inputs
import numpy as np
import pytest
from cases_in_memory import from_start, textbook, whole_fit
from cases_on_disk import CHUNK_ROWS, D, chunks, n_rows, sweep_over, written
from jobs import iteration_jobs, jobs
from settings import ON_CPU
from sklearn import cluster

from softmeans import FuzzyCMeans, KMeans
from softmeans.benchmark.workloads import scikit_learn_run

STORED_GIGABYTES = 1
STORE_CHUNK = 1 << 15, D  # 4 MB


def sparse_fit():
    ours = {
        "softmeans FuzzyCMeans, cosine": whole_fit(FuzzyCMeans, metric="cosine", **ON_CPU),
        "softmeans FuzzyCMeans": whole_fit(FuzzyCMeans, **ON_CPU),
        "softmeans KMeans": whole_fit(KMeans, **ON_CPU),
    }
    theirs = {"scikit-learn KMeans": whole_fit(cluster.KMeans)}
    return jobs("sparse-fit", inputs.SPARSE, ours, theirs)


def sparse_iteration():
    def rows_and_start(load):
        rows, c = load()
        return rows, rows[np.random.default_rng(0).choice(rows.shape[0], c, False)].toarray()

    cases = {name: partial(rows_and_start, load) for name, load in inputs.SPARSE.items()}
    ours = {f"softmeans, m = {m}": textbook(m=m) for m in (1, 1.1)}
    theirs = {"scikit-learn": from_start(scikit_learn_run)}
    return iteration_jobs("sparse-iteration", cases, ours, theirs, lengths=(2, 8))


def filled(store):
    for index, rows in enumerate(chunks(STORED_GIGABYTES)):
        store[index * CHUNK_ROWS : index * CHUNK_ROWS + len(rows)] = rows
    return store


@contextmanager
def hdf5(**options):
    shape = n_rows(STORED_GIGABYTES), D
    with (
        written("rows.h5", lambda path: None) as (path, _),
        pytest.importorskip("h5py").File(path, "w") as file,
    ):
        yield filled(file.create_dataset("rows", shape, "f4", **options))


@contextmanager
def zarr():
    create, shape = pytest.importorskip("zarr").create_array, (n_rows(STORED_GIGABYTES), D)
    with written("rows.zarr", lambda path: None) as (path, _):
        yield filled(create(path, shape=shape, dtype="f4", chunks=STORE_CHUNK))


@contextmanager
def xarray_over_dask():
    xarray, array = map(pytest.importorskip, ("xarray", "dask.array"))
    with zarr() as store:
        yield xarray.DataArray(array.from_zarr(store))


def stores():
    def read(store, seed):
        starts = range(0, store.shape[0], CHUNK_ROWS // 2)
        return lambda: sum(len(np.asarray(store[at : at + starts.step])) for at in starts)

    cases = {
        "HDF5": hdf5,
        "HDF5, gzip": partial(hdf5, compression="gzip", chunks=True),
        "Zarr": zarr,
        "xarray over Dask": xarray_over_dask,
    }
    ours = {"a sweep": lambda store, seed: sweep_over(store, "128MB")}
    return jobs("stores", cases, ours, {"the store's own read": read})


JOBS = [job for suite in (sparse_fit, sparse_iteration, stores) for job in suite()]
