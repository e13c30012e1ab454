"""What users call, with arrays on a GPU: the results, and what is left on the card afterwards."""

import gc
import json
import pickle
import pickletools

import numpy as np
import pytest
from data_sets import blobs
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import softmeans
from softmeans import FuzzyCMeans, KMeans, PossibilisticCMeans, skfuzzy
from softmeans.backends import dispatch, on_device
from softmeans.cli import app

X = blobs(600, 3, 3, dtype="f4")[0]
MANY = blobs(30_000, 3, 3, dtype="f4")[0]  # enough to be sampled


def assert_same_fit(got, want):
    np.testing.assert_allclose(got.cluster_centers_, want.cluster_centers_, atol=2e-3)
    np.testing.assert_array_equal(dispatch.from_device(got.labels_), want.labels_)


def test_a_start_may_be_on_the_card(cuda_backend, tmp_path):
    up, memberships = cuda_backend.xp.asarray, np.random.default_rng(0).dirichlet([1] * 3, len(X))
    model = FuzzyCMeans(3, init=up(X[:3])).fit(up(X))
    assert_same_fit(model, FuzzyCMeans(3, init=X[:3]).fit(X))
    softmeans.save(model, tmp_path / "model.json")
    np.testing.assert_array_equal(softmeans.load(tmp_path / "model.json").init, X[:3])
    assert_same_fit(
        FuzzyCMeans(3).fit(up(X), init_memberships=up(memberships)),
        FuzzyCMeans(3).fit(X, init_memberships=memberships),
    )
    model.cluster_centers_ = up(X[3:6])
    np.testing.assert_allclose(model.cluster_centers_, X[3:6])


def test_an_image_and_its_mask_may_be_on_the_card(cuda_backend):
    image, up = X.reshape(20, 30, 3), cuda_backend.xp.asarray
    mask = np.arange(600).reshape(20, 30) % 7 > 0
    got, want = softmeans.segment(up(image), 3, up(mask)), softmeans.segment(image, 3, mask)
    np.testing.assert_array_equal(got.labels, want.labels)
    np.testing.assert_allclose(got.memberships, want.memberships, atol=1e-3)


def test_the_drop_in_takes_arrays_on_the_card(cuda_backend):
    up, start = cuda_backend.xp.asarray, np.random.default_rng(0).dirichlet([1] * 3, len(X)).T
    got = skfuzzy.cmeans(up(X).T, 3, 2, 0, 3, init=up(start))
    want = skfuzzy.cmeans(X.T, 3, 2, 0, 3, init=start)
    np.testing.assert_allclose(got[1], want[1], atol=1e-9)
    later = skfuzzy.cmeans_predict(up(X).T, up(got[0]), 2, 0, 1)
    np.testing.assert_allclose(later[0], want[1], atol=1e-9)


def test_set_output_gives_a_frame(cuda_backend):
    pytest.importorskip("pandas")
    frame = FuzzyCMeans(3).set_output(transform="pandas").fit_transform(cuda_backend.xp.asarray(X))
    np.testing.assert_allclose(frame, FuzzyCMeans(3).fit_transform(X), atol=2e-3)


def test_a_pickle_holds_nothing_of_the_card(cuda_backend):
    rows = cuda_backend.xp.asarray(X)
    model = FuzzyCMeans(3, init=rows[:3]).fit(rows)
    saved = pickle.dumps(model)
    names = {text for _, text, _ in pickletools.genops(saved) if isinstance(text, str)}
    assert not [name for name in names if name.startswith(("cupy", "emulator"))]
    assert on_device(model.labels_)
    assert_same_fit(model, pickle.loads(saved))


def test_a_fit_stays_on_its_arrays_card(emulate, monkeypatch):
    cupy = emulate()
    monkeypatch.setattr(dispatch.pricing, "cpu_seconds", lambda job, cores: 1.0)  # samples go too
    with cupy.cuda.Device(3):
        rows, weights = cupy.asarray(MANY), cupy.asarray(np.ones(len(MANY)))
    model = FuzzyCMeans(3, m=2).fit(rows, sample_weight=weights)
    assert model.labels_.device.id == 3
    assert cupy.counts["uploaded_bytes"] > MANY.nbytes + 8 * len(MANY) + 4096 * 12
    assert cupy.cards_used == {3}


def test_an_array_with_only_the_cuda_array_interface_is_read_in_place(emulate):
    cupy = emulate()
    with cupy.cuda.Device(2):
        rows = cupy.export(cupy.asarray(MANY))
    cupy.counts.clear()
    model = FuzzyCMeans(3, m=2, init=MANY[:3], solver="bezdek").fit(rows)
    assert (model.backend_, model.predict(rows).device.id) == ("cuda", 2)
    assert cupy.counts["downloaded_bytes"] < MANY.nbytes / 2


def test_a_numba_device_array_on_a_card(cuda_backend):
    if cuda_backend.card.name == "Emulated GPU":
        pytest.skip("needs a card")
    rows = pytest.importorskip("numba.cuda").to_device(X)
    assert_same_fit(FuzzyCMeans(3).fit(rows), FuzzyCMeans(3).fit(X))


def test_weights_on_the_card_stay_there(emulate):
    cupy, weights = emulate(), np.random.default_rng(0).random(len(MANY))
    given = cupy.asarray(MANY), None, cupy.asarray(weights)
    model = FuzzyCMeans(3, m=2, init=MANY[:3], solver="bezdek")
    model.fit(*given)  # the self-checks make copies of their own
    cupy.counts.clear()
    model.fit(*given)
    assert cupy.counts["uploaded_bytes"] < weights.nbytes / 4


def test_an_empty_cluster_downloads_no_distance_per_row(emulate):
    cupy, start = emulate(), np.r_[MANY[:2], [[1e6] * 3]]
    rows, downloaded = cupy.asarray(MANY), []
    for init in start, MANY[:3], start:
        cupy.counts.clear()
        model = KMeans(3, init=init, solver="bezdek").fit(rows)
        downloaded.append(cupy.counts["downloaded_bytes"])
    assert downloaded[2] - downloaded[1] < len(MANY)
    assert_same_fit(model, KMeans(3, init=start, solver="bezdek").fit(MANY))


def test_possibilistic_scales_are_not_summed_down_the_columns(emulate):
    cupy = emulate()
    assert_same_fit(
        PossibilisticCMeans(3).fit(cupy.asarray(MANY)), PossibilisticCMeans(3).fit(MANY)
    )
    assert cupy.counts["column_reduction"] == 0


@pytest.fixture
def no_garbage_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("form", [np.asarray, lambda rows: np.array_split(rows, 3)])
def test_a_call_gives_back_what_it_took(emulate, no_garbage_collection, form):
    cupy = emulate()
    cupy.empty(1000)  # freed at once, into the user's pool
    model = FuzzyCMeans(3, backend="cuda").fit(form(MANY))
    model.predict_proba(form(MANY))
    softmeans.validity(model, form(X))
    assert cupy.used_bytes == cupy.default_pool.free_bytes() == 8000
    assert cupy.pinned_bytes() == 0


def test_a_call_gives_back_what_it_took_on_a_card(cuda_backend, no_garbage_collection):
    if cuda_backend.card.name == "Emulated GPU":
        pytest.skip("needs a card")
    xp, rows, held = cuda_backend.xp, np.tile(MANY, (500, 1)), []

    class Ledger(xp.cuda.MemoryHook):
        def alloc_postprocess(self, mem_ptr, **facts):
            held.append(mem_ptr)

    pools = xp.get_default_memory_pool(), xp.get_default_pinned_memory_pool()
    for pool in pools:
        pool.free_all_blocks()
    before = pools[0].total_bytes()
    with Ledger():
        FuzzyCMeans(3, backend="cuda").fit(rows).predict_proba(rows)
    # Other processes share the card, so its free memory proves nothing.
    assert held
    assert [at for at in held if xp.cuda.runtime.pointerGetAttributes(at).type] == []
    assert pools[0].total_bytes() == before


def fit_on(backend, table, folder):
    out = folder / f"{backend}.npy"
    options = ["-c", "5", "--scale", "zscore", "--backend", backend, "--out", str(out), "--json"]
    outcome = CliRunner().invoke(app, ["fit", str(table), *options], catch_exceptions=False)
    return json.loads(outcome.stdout), np.load(out)


def test_network_traffic_is_clustered_alike_on_both(cuda_backend, shared_data, tmp_path):
    pytest.importorskip("chardet")
    table = shared_data / "nsl_kdd_10k.csv.gz"
    (got, memberships), (want, expected) = (
        fit_on(name, table, tmp_path) for name in ("cuda", "cpu")
    )
    assert (got["backend"], got["m"]) == ("cuda", want["m"])
    assert got["objective"] == pytest.approx(want["objective"], rel=1e-6)
    np.testing.assert_array_equal(memberships.argmax(axis=1), expected.argmax(axis=1))
    np.testing.assert_allclose(memberships, expected, atol=1e-3)


def test_a_brain_is_segmented_alike_on_both(cuda_backend, shared_data):
    volume = np.asarray(
        pytest.importorskip("nibabel").load(shared_data / "mni152_t1.nii.gz").dataobj
    )
    if cuda_backend.card.name == "Emulated GPU":
        volume = volume[::4, ::4, ::4]
    got, want = (softmeans.segment(volume, 3, "nonzero", backend=name) for name in ("cuda", "cpu"))
    assert got.result.backend == "cuda"
    np.testing.assert_allclose(got.centers, want.centers, atol=0.02)
    np.testing.assert_array_equal(got.labels, want.labels)
    np.testing.assert_allclose(got.memberships, want.memberships, atol=1e-3)


def test_many_clusters_stay_on_their_card_and_wait_for_it_seldom(emulate):
    cupy, (rows, truth, _) = emulate(), blobs(600, 8, 100, 0.05, dtype="f4")
    with cupy.cuda.Device(1):
        there = cupy.asarray(rows)
    model = KMeans(100).fit(there)
    assert adjusted_rand_score(truth, model.labels_.get()) > 0.97
    assert cupy.cards_used == {1}
    assert cupy.counts["synchronize"] <= 200
    assert cupy.counts["compile"] <= 4
