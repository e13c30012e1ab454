"""Arrays that are read by slicing give what the same rows give in memory."""

import tracemalloc

import numpy as np
import pytest
from large_data import blobs, table
from numpy.testing import assert_allclose, assert_array_equal
from pytest import importorskip
from scipy import sparse

import softmeans
from softmeans import FuzzyCMeans
from softmeans.data import open_source
from softmeans.params import Params

X = blobs().clip(0)


def hdf5(folder, **options):
    with importorskip("h5py").File(folder / "x.h5", "w") as file:
        file.create_dataset("x", data=X, **options)
    return importorskip("h5py").File(folder / "x.h5")["x"]


def zarr(folder):
    store = importorskip("zarr").open(folder / "x", mode="w", shape=X.shape, chunks=(400, 3))
    store[:] = X
    return store


def xarray(folder):
    return importorskip("xarray").DataArray(importorskip("dask.array").from_array(X, (700, 2)))


def cells(form, backed):
    def make(folder):
        data = importorskip("anndata").AnnData(form(X))
        if not backed:
            return data
        data.write_h5ad(folder / "x.h5ad")
        return importorskip("anndata").read_h5ad(folder / "x.h5ad", backed="r")

    return make


STORES = {
    "hdf5": hdf5,
    "hdf5-compressed": lambda folder: hdf5(folder, chunks=(100, 4), compression="gzip"),
    "hdf5-big-endian": lambda folder: hdf5(folder, dtype=">f8"),
    "zarr": zarr,
    "xarray-over-dask": xarray,
    "lazy-frame": lambda folder: importorskip("polars").from_arrow(table(X)).lazy(),
    "anndata": cells(np.asarray, False),
    "anndata-sparse": cells(sparse.csr_matrix, False),
    "anndata-backed": cells(np.asarray, True),
    "anndata-backed-csr": cells(sparse.csr_matrix, True),
    "anndata-backed-csc": cells(sparse.csc_matrix, True),
}
IN_MEMORY = "anndata", "anndata-sparse"


@pytest.mark.parametrize("make", STORES.values(), ids=STORES)
def test_every_store_gives_the_fit_of_the_array(make, tmp_path, small_blocks):
    store, weights = make(tmp_path), np.arange(len(X)) % 3
    given = {"m": 2, "init": X[:3] + 0.5, "tol": 1e-8, "memory_limit": 50_000}
    want = FuzzyCMeans(3, **given).fit(X, sample_weight=weights)
    found = FuzzyCMeans(3, **given).fit(store, sample_weight=weights)
    assert_allclose(found.cluster_centers_, want.cluster_centers_, atol=1e-6)
    assert_array_equal(found.predict(store), want.labels_)
    assert_allclose(found.predict_proba(store), want.predict_proba(X), atol=1e-6)
    assert softmeans.validity(found, store) == pytest.approx(softmeans.validity(want, X), rel=1e-4)


@pytest.mark.parametrize("name", [name for name in STORES if name not in IN_MEMORY])
def test_no_store_is_loaded_whole(name, tmp_path, small_blocks):
    source = open_source(STORES[name](tmp_path), Params(3), None, repeated=True)
    lengths = [len(rows) for rows in source.read()]
    assert sum(lengths) == len(X) and max(lengths) <= len(X) / 2


class Store:
    """Repeats a few rows, and records what is asked of it."""

    def __init__(self, n_rows, chunks=None):
        self.shape, self.chunks, self.reads = (n_rows, 4), chunks, []

    def __getitem__(self, rows):
        self.reads.append((rows.start, rows.stop))
        return np.resize(np.roll(X, -rows.start, axis=0), (rows.stop - rows.start, 4))


def test_a_store_is_read_within_the_memory_limit():
    FuzzyCMeans(3).fit(Store(30_000))  # compiles
    tracemalloc.start()
    try:
        model = FuzzyCMeans(3, memory_limit="8MB").fit(Store(3_000_000))  # 96 MB
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8e6 + model.labels_.nbytes + 2 * 14 * 2**20  # a sample, and its parts
    assert model.objective_ == pytest.approx(FuzzyCMeans(3).fit(X).objective_ * 1000, rel=1e-3)


def test_a_store_that_fits_the_limit_is_read_once_in_whole_chunks(small_blocks):
    store = Store(20_000, chunks=(300, 4))
    FuzzyCMeans(3).fit(store)
    blocks = store.reads[1:]
    assert sum(stop - start for start, stop in blocks) == 20_000
    assert len(blocks) > 1 and not any(start % 300 for start, _ in blocks)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((4, 3, 2)), r"got \(4, 3, 2\)"),
        (np.zeros((0, 3)), "at least one"),
        (np.full((5, 2), b"a"), "real numbers"),
        (np.array([[0, 1], [2, np.inf], [4, 5]]), "row 1"),
    ],
)
def test_what_is_no_table_of_numbers_is_named(values, message, tmp_path):
    with importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        file["x"] = values
        with pytest.raises(ValueError, match=message):
            FuzzyCMeans(2).fit(file["x"])
