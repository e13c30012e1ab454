import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from large_data import blobs, npy
from sklearn.datasets import load_digits

import softmeans
from softmeans import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans
from softmeans.io.model_file import load_result
from softmeans.params import Params
from softmeans.solver import checkpoint

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
SLOW = {"n_clusters": 5, "m": 2, "solver": "bezdek", "tol": 1e-9, "max_iter": 5000}
STALLING_FIT = f"""
import os, sys, time, numpy as np, softmeans

class Rows:
    def __iter__(self):
        if os.path.exists(sys.argv[2]):
            time.sleep(0.02)
            if softmeans.load(sys.argv[2]).n_iter_ >= 10:
                print("in mid-pass", flush=True)
                time.sleep(120)
        yield np.load(sys.argv[1])

softmeans.FuzzyCMeans(**{SLOW}, memory_limit=0, checkpoint=sys.argv[2]).fit(Rows())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def test_a_killed_fit_resumes_where_it_was_and_reaches_the_same_optimum(path, tmp_path):
    data = npy(X, tmp_path)
    command = [sys.executable, "-c", STALLING_FIT, data, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        line = child.stdout.readline()
        child.kill()
    assert (line, child.returncode) == ("in mid-pass\n", -signal.SIGKILL)
    done = softmeans.load(path).n_iter_

    resumed, whole = FuzzyCMeans(**SLOW, checkpoint=path).fit(data), FuzzyCMeans(**SLOW).fit(X)

    np.testing.assert_allclose(resumed.cluster_centers_, whole.cluster_centers_, atol=1e-9)
    assert resumed.history_[-1] == pytest.approx(whole.objective_, rel=1e-12)
    assert resumed.history_[0] == pytest.approx(whole.history_[done], rel=1e-12)
    np.testing.assert_array_equal(softmeans.load(path).cluster_centers_, resumed.cluster_centers_)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize("estimator", [FuzzyCMeans, KMeans, PossibilisticCMeans, GustafsonKessel])
def test_every_model_resumes_from_its_first_checkpoint(estimator, path, monkeypatch):
    write = checkpoint.Checkpoint.write

    def write_and_stop(self, result, final=False):
        write(self, result, final)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "write", write_and_stop)
        estimator(3, tol=1e-8, checkpoint=path).fit(X)
    assert path.exists()

    resumed = estimator(3, tol=1e-8, checkpoint=path, n_threads=1, max_iter=999).fit(X)

    want = estimator(3, tol=1e-8).fit(X)
    np.testing.assert_allclose(resumed.cluster_centers_, want.cluster_centers_, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (X[1:], {}, "data"),
        (X + 1e-3, {}, "data"),
        (X, {"n_clusters": 4}, "n_clusters"),
        (X, {"m": 1.5, "random_state": 1}, "m, random_state"),
    ],
)
def test_another_fits_checkpoint_is_named_and_kept(path, rows, changes, message):
    model = FuzzyCMeans(3, checkpoint=path).fit(X)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=rf"fit\.json .*differs in: {message}\."):
        model.set_params(**changes).fit(rows)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["model", "notes", "input"])
def test_a_file_that_is_no_checkpoint_is_named_and_kept(path, kind, tmp_path):
    data = npy(X, tmp_path)
    path.write_text("notes")
    if kind == "model":
        softmeans.save(FuzzyCMeans(3).fit(X), path)
    path = data if kind == "input" else path
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{path.name} .*left as it is"):
        FuzzyCMeans(3, checkpoint=path).fit(data)
    assert path.read_bytes() == before


def test_a_mistyped_folder_is_refused(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        FuzzyCMeans(3, checkpoint=tmp_path / "nowhere" / "fit.json").fit(X)


def test_writes_are_spaced_by_their_cost_but_the_last_is_never_skipped(path, monkeypatch):
    results = [FuzzyCMeans(c).fit(X).result_ for c in (2, 3)]
    clock = iter([0, 1, 20, 22, 23, 24, 25])
    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=clock.__next__))
    file, saved = checkpoint.Checkpoint(Params(checkpoint=path), {}), []

    for index, final in [(0, False), (1, False), (1, False), (0, True)]:
        file.write(results[index], final)
        saved.append(len(load_result(path).centers))

    assert saved == [2, 2, 3, 2]


@pytest.mark.parametrize("n_writes", [1, 2, 4, 7, 11])
def test_a_resumed_fit_gives_up_the_m_that_an_unbroken_one_does(n_writes, path, monkeypatch):
    x, write, written = load_digits().data[:900], checkpoint.Checkpoint.write, []

    def write_and_stop(self, result, final=False):
        written.append(result)
        if len(written) == n_writes:
            write(self, result, final=True)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "write", write_and_stop)
        FuzzyCMeans(10, checkpoint=path).fit(x)

    resumed, whole = FuzzyCMeans(10, checkpoint=path).fit(x), FuzzyCMeans(10).fit(x)

    assert written[0].state.m > whole.m_ == resumed.m_
    assert resumed.objective_ == pytest.approx(whole.objective_, rel=1e-4)


def test_other_weights_are_other_data(path):
    weights = np.arange(len(X)) % 3 + 1.0
    model = FuzzyCMeans(3, checkpoint=path).fit(X, sample_weight=weights)
    assert model.fit(X, sample_weight=weights).n_iter_ == 1
    weights[[5, 6]] = weights[[6, 5]]
    with pytest.raises(ValueError, match="differs in: weights"):
        model.fit(X, sample_weight=weights)
