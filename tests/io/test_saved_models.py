"""`save` and `load` for every model. The files in format_1/ and format_2/ stay as they are."""

import json
import shutil
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from large_data import MODELS, NAMES, blobs
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import softmeans

pytestmark = pytest.mark.usefixtures("small_blocks")

FRAME = pd.DataFrame(blobs(300), columns=NAMES)
GAPS = FRAME.mask(np.arange(1200).reshape(300, 4) % 7 == 0).astype("float32")
FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format_{version}" for version in (1, 2))
STORED = sorted([*FORMAT_1.glob("*.json"), *FORMAT_2.glob("*.json")])


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_loaded_model_predicts_the_same_bits(kind, dtype, tmp_path):
    estimator, options = MODELS[kind]
    frame = FRAME.astype(dtype)
    model = estimator(3, **options).fit(frame)

    softmeans.save(model, tmp_path / "model.json")
    loaded = softmeans.load(tmp_path / "model.json")

    assert (type(loaded), loaded.get_params()) == (estimator, model.get_params())
    assert tuple(loaded.feature_names_in_) == NAMES
    np.testing.assert_array_equal(loaded.cluster_centers_, model.cluster_centers_)
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


def rows_for(document):
    """Return a stored model's input, and the numbers that the manual says it makes of that."""
    if document.get("image"):
        return (pixels := np.arange(60.0)[:, None]), pixels
    if not document.get("encoding"):
        frame = GAPS if document["state"]["missing"] else FRAME
        return frame, frame.to_numpy()
    table, steps = FRAME.assign(kind=["x", "y"] * 150), document["encoding"]
    logs = np.sign(FRAME) * np.log1p(np.abs(FRAME) / steps["log_units"])
    return table, np.column_stack([logs, table[["kind"]].to_numpy() == steps["categories"]["kind"]])


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_file_means_what_the_manual_says_and_is_saved_again_whole(path, tmp_path):
    document, model = json.loads(path.read_text()), softmeans.load(path)
    state, (given, numbers) = document["state"], rows_for(document)
    arrays = state.get("arrays", state)
    want = oracle.one_pass(
        (numbers - state["frame"]["origin"]) * state["frame"]["scale"], state["centers"],
        state["m"], None, state["metric"].replace("gaussian", "mahalanobis"),
        state["rule"].replace("posterior", "entropy"), float(state["noise"]),
        softness=state.get("softness"),
        **{k: np.array(arrays[k]) for k in ("etas", "whiteners", "offsets") if arrays.get(k)},
    )  # fmt: skip
    found = model.predict_proba(given)
    assert path.parent.name == f"format_{document['version']}"
    assert type(model) is MODELS.get(path.stem, MODELS["fuzzy"])[0]
    tolerance = 1e-5 if state["frame"]["dtype"] == "float32" else 1e-9
    np.testing.assert_allclose(found, want.memberships, atol=tolerance)

    softmeans.save(model, tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["version"] == 2
    for key in document.keys() - {"version", "params", "state", "sha256"}:
        assert again[key] == document[key], key
    assert again["params"].items() >= document["params"].items()
    loaded = softmeans.load(tmp_path / "again.json")
    np.testing.assert_array_equal(loaded.predict_proba(given), found)


@pytest.mark.parametrize(
    ("name", "metric"), [("named", "seuclidean"), ("precomputed", "euclidean")]
)
def test_stored_medoids(name, metric):
    path = FORMAT_2 / "medoids" / f"{name}.json"
    saved = json.loads(path.read_text())["medoids"]
    matrix = cdist(FRAME, FRAME, metric, **saved["options"])
    found = softmeans.load(path).predict_proba(FRAME if name == "named" else matrix)
    want = oracle.memberships(matrix[:, saved["indices"]], saved["m"])
    np.testing.assert_allclose(found, want, atol=1e-9)


def test_a_stored_stream_goes_on_learning():
    model = softmeans.load(FORMAT_2 / "stream.json").partial_fit(FRAME[30:])
    want = softmeans.FuzzyCMeans(3).fit(FRAME).labels_
    assert adjusted_rand_score(want, model.predict(FRAME)) > 0.97


@pytest.mark.parametrize(
    ("stored", "kind", "options"),
    [
        (FORMAT_1, "gustafson-kessel", {"m": 2}),
        (FORMAT_1, "kmeans", {"init": "random", "random_state": 1}),
        (FORMAT_2, "gath-geva", {"init": "random"}),
    ],
)
def test_a_stored_checkpoint_is_taken_up(stored, kind, options, tmp_path):
    """Each was written by the same fit, with a max_iter of 1 or 2."""
    path = shutil.copy(stored / "checkpoints" / f"{kind}.json", tmp_path)
    model = MODELS[kind][0](3, solver="bezdek", tol=1e-9, **options)
    stopped = softmeans.load(path)

    resumed = clone(model).set_params(checkpoint=path).fit(FRAME)

    assert resumed.history_[0] < stopped.objective_
    np.testing.assert_allclose(
        resumed.cluster_centers_, model.fit(FRAME).cluster_centers_, atol=1e-7
    )
