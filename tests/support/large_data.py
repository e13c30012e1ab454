"""One small data set, in every form that a source reads."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pytest import importorskip
from states import make_state, plain_frame

import softmeans
from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans

NAMES = ("a", "b", "c", "d")
CUTS = [0, 700, 700, 701, 2500]  # gives empty pieces, and a piece of one row
MODELS = {
    "fuzzy": (FuzzyCMeans, {}),
    "kmeans": (KMeans, {}),
    "cosine": (FuzzyCMeans, {"metric": "cosine"}),
    "manhattan": (FuzzyCMeans, {"metric": "manhattan"}),
    "noise": (FuzzyCMeans, {"noise_distance": 4.0}),
    "possibilistic": (PossibilisticCMeans, {}),
    "classic": (PossibilisticCMeans, {"classic": True}),
    "gustafson-kessel": (GustafsonKessel, {}),
    "correlation": (FuzzyCMeans, {"metric": "correlation"}),
    "soft": (softmeans.SoftKMeans, {}),
    "polynomial": (softmeans.PolynomialCMeans, {}),
    "gath-geva": (softmeans.GathGeva, {}),
}


def blobs(n=3001, seed=0):
    rng = np.random.default_rng(seed)
    centers = np.array([[0, 0, 0, 0], [6, 0, 1, 0], [0, 7, 0, 2]])
    return centers[rng.integers(3, size=n)] + rng.normal(size=(n, 4))


def state_at(centers, m=1.7):
    return make_state(plain_frame(centers.shape[1], np.float64), centers.astype(float), m)


def sweep(state):
    return partial(_sweep, state)


def _sweep(state, backend, block):
    return backend.sweep(block, state)


def rows_of(engine):
    return np.concatenate(list(engine.each(_copy_rows)))


def _copy_rows(backend, block):
    return np.array(backend.to_host(block.rows))


def table(x, names=NAMES):
    return pa.table(dict(zip(names, x.T, strict=True)))


def vectors(x):
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])


def npy(x, folder, name="x.npy"):
    np.save(folder / name, x)
    return folder / name


def parquet(columns, folder, name="x.parquet", **options):
    pq.write_table(pa.table(columns), folder / name, **{"row_group_size": 900} | options)
    return folder / name


def _folder(write, suffix, x, folder):
    (parts := folder / "parts").mkdir()
    (parts / "_SUCCESS").touch()
    (parts / "README.md").write_text("Not data.")
    for number, piece in enumerate(np.split(x, CUTS), start=7):  # 9 must come before 10
        write(piece, parts, f"part-{number}{suffix}")
    return parts


def dask_array(x, chunks):
    return importorskip("dask.array").from_array(x, chunks)


def _dask_frame(x):
    dd = importorskip("dask.dataframe")
    return dd.from_map(lambda piece: pd.DataFrame(piece, columns=NAMES), np.split(x, CUTS))


FILES = {
    "npy": npy,
    "npy-fortran": lambda x, folder: str(npy(np.asfortranarray(x), folder)),
    "npy-big-endian": lambda x, folder: npy(x.astype(">f8"), folder),
    "npy-folder": partial(_folder, npy, ".npy"),
    "memmap": lambda x, folder: np.load(npy(x, folder), mmap_mode="r"),
    "memmap-view": lambda x, folder: np.load(npy(x.repeat(2, 0), folder), mmap_mode="r")[::2],
    "parquet": lambda x, folder: parquet(table(x), folder),
    "parquet-folder": partial(_folder, lambda x, *where: parquet(table(x), *where), ".parquet"),
    "parquet-list": lambda x, folder: parquet({"embedding": x.tolist()}, folder),
    "parquet-fixed-list": lambda x, folder: parquet({"embedding": vectors(x)}, folder),
}
BATCHES = {
    "arrays": lambda x, _: np.split(x, CUTS),
    "arrow-batches": lambda x, _: table(x).to_batches(333),
    "arrow-dataset": lambda x, folder: ds.dataset(parquet(table(x), folder)),
    "pandas-frames": lambda x, _: [pd.DataFrame(p, columns=NAMES) for p in np.split(x, CUTS)],
    "polars-frames": lambda x, _: [
        importorskip("polars").from_arrow(table(p)) for p in np.split(x, CUTS)
    ],
}
DASK = {
    "dask-array": lambda x, _: dask_array(x, (250, 3)),
    "dask-empty-chunks": lambda x, _: dask_array(x, (tuple(np.diff([0, *CUTS, len(x)])), 4)),
    "dask-frame": lambda x, _: _dask_frame(x),
    "dask-unknown-lengths": lambda x, _: _dask_frame(x).values,
}
FORMS = FILES | BATCHES | DASK
