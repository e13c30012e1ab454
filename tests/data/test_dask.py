"""Dask, on threads and on a cluster of two processes."""

import os
import signal
from functools import partial

import numpy as np
import oracle
import pandas as pd
import pytest
from large_data import DASK, NAMES, blobs, parquet, rows_of, state_at, sweep, table, vectors

from softmeans import FuzzyCMeans
from softmeans.engine import open_engine
from softmeans.params import Params
from softmeans.solver import fit

dask, da, db, dd, distributed = map(
    pytest.importorskip, ["dask", "dask.array", "dask.bag", "dask.dataframe", "distributed"]
)

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
WEIGHTS = np.random.default_rng(1).uniform(size=len(X))
SWEEP = sweep(state_at(X[:3]))


def logged(log, rows):
    with open(log, "a") as file:
        file.write(f"{os.getpid()}\n")
    return rows


def logged_array(log):
    """X in 12 chunks, each of which notes the process that loads it."""
    return da.from_array(X, (251, 4)).map_blocks(partial(logged, log), meta=X[:0])


@pytest.mark.parametrize(
    "weights",
    [
        da.from_array(WEIGHTS, 999),
        dd.from_pandas(pd.Series(WEIGHTS), npartitions=3),
        dd.from_pandas(pd.Series(WEIGHTS), npartitions=3).values,
        da.from_array(WEIGHTS, ((0, 3000, 0, 1),)),
        2.5,
    ],
    ids=["array", "series", "unknown-lengths", "empty-chunks", "number"],
)
@pytest.mark.parametrize("form", ["dask-array", "dask-frame"])
def test_lazy_weights_line_up_with_the_rows(form, weights):
    got = open_engine(DASK[form](X, None), weights, Params(3)).total(SWEEP)
    want = oracle.one_pass(
        X, X[:3], 1.7, np.broadcast_to(weights, len(X)) if np.isscalar(weights) else WEIGHTS
    )
    np.testing.assert_allclose(got.sums, want.sums, rtol=1e-10)


def test_threads_hold_no_rows_between_passes_and_take_loads_only_what_it_needs(tmp_path):
    engine = open_engine(logged_array(log := tmp_path / "log"), None, Params(3))
    log.write_text("")
    engine.total(SWEEP)
    engine.total(SWEEP)
    engine.take(np.array([3, 4, 3000]))
    assert len(log.read_text().split()) == 12 + 12 + 2


def test_many_partitions_are_added_in_order():
    engine = open_engine(da.from_array(X, (40, 4)), None, Params(3))
    assert engine.total(lambda backend, block: [block.offset]) == list(range(0, len(X), 40))


def test_a_frame_read_from_parquet_gives_its_embeddings(tmp_path):
    for number, piece in enumerate(np.array_split(X, 3)):
        parquet({"embedding": vectors(piece)}, tmp_path, f"{number}.parquet")
    engine = open_engine(dd.read_parquet(tmp_path), None, Params(3))
    np.testing.assert_array_equal(rows_of(engine), X)


def test_a_partition_with_other_columns_is_named():
    frames = [pd.DataFrame(X, columns=list(names)) for names in ("abcd", "abcz")]
    data = dd.from_map(lambda frame: frame, frames, enforce_metadata=False)
    with pytest.raises(ValueError, match=r"Partition 1 .*lacks \['d'\]"):
        open_engine(data, None, Params(3))


def test_a_partition_that_changes_its_length_is_named(tmp_path):
    paths = [parquet(table(X), tmp_path, f"{number}.parquet") for number in range(2)]
    engine = open_engine(dd.from_map(pd.read_parquet, paths), None, Params(3))
    parquet(table(X[:5]), tmp_path, "1.parquet")
    with pytest.raises(ValueError, match="Partition 1 no longer has the 3001 rows"):
        engine.total(SWEEP)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (da.ones(9), "shape"),
        (db.from_sequence([X]), "an array or a dataframe"),
        (da.ones((0, 4)), "no rows"),
        (dd.from_pandas(pd.DataFrame(X, columns=NAMES), 2).query("a > 99"), "no rows"),
    ],
)
def test_a_collection_that_is_no_table_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        open_engine(data, None, Params(3))


class TestCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with (
            distributed.LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client

    @pytest.mark.parametrize("form", DASK)
    def test_a_pass_has_the_bits_of_the_threaded_one(self, client, form):
        data = DASK[form](X, None)
        got = open_engine(data, WEIGHTS, Params(3)).total(SWEEP)
        with dask.config.set(scheduler="threads"):
            want = open_engine(data, WEIGHTS, Params(3)).total(SWEEP)
        np.testing.assert_array_equal(got.sums, want.sums)

    def test_rows_are_loaded_once_and_only_by_workers(self, client, tmp_path):
        engine = open_engine(logged_array(log := tmp_path / "log"), None, Params(3))
        for _ in range(3):
            places = engine.total(lambda backend, _: [(os.getpid(), backend.n_threads)])

        workers = set(client.run(os.getpid).values())
        assert set(places) <= {(pid, 1) for pid in workers}
        loads = list(map(int, log.read_text().split()))
        assert len(loads) == 12
        assert set(loads) <= workers

    def test_a_fit_and_its_lazy_labels_are_those_in_memory(self, client):
        x = blobs(40_000)
        data = da.from_array(x, (9000, 4))
        got, want = FuzzyCMeans(3).fit(data), FuzzyCMeans(3).fit(x)
        np.testing.assert_allclose(got.cluster_centers_, want.cluster_centers_, atol=1e-6)
        np.testing.assert_array_equal(got.predict(data).compute(), want.labels_)

    def test_a_worker_killed_in_mid_pass_changes_no_bit(self, client, tmp_path):
        engine = open_engine(da.from_array(X, (251, 4)) + 0, WEIGHTS, Params(3))
        want, marker, client_pid = engine.total(SWEEP), tmp_path / "killed", os.getpid()

        def dying_once(backend, block):
            if block.offset == 251 * 7 and not marker.exists() and os.getpid() != client_pid:
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return SWEEP(backend, block)

        during, after = engine.total(dying_once), engine.total(SWEEP)

        assert marker.exists()
        np.testing.assert_array_equal(during.sums, want.sums)
        np.testing.assert_array_equal(after.sums, want.sums)

    def test_a_worker_killed_in_mid_fit_changes_no_bit(self, client):
        data, params, killed = da.from_array(X, (251, 4)) + 0, Params(3, solver="bezdek"), []
        client.wait_for_workers(2)

        def kill_once(progress):
            if progress.n_rows == len(X) and not killed:
                held = client.has_what()
                killed.append(client.run(os.getpid)[max(held, key=lambda w: len(held[w]))])
                os.kill(killed[0], signal.SIGKILL)

        want = fit(open_engine(data, None, params), params)
        got = fit(open_engine(data, None, params), params, kill_once)

        assert killed
        assert got.n_iter > 1
        np.testing.assert_array_equal(got.centers, want.centers)
