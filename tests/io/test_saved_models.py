"""`save` and `load` for every model. The files in format_1/ stay as they are for good."""

import json
import shutil
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from large_data import MODELS, NAMES, blobs

import softmeans

pytestmark = pytest.mark.usefixtures("small_blocks")

FRAME = pd.DataFrame(blobs(300), columns=NAMES)
FORMAT_1 = Path(__file__).parent / "format_1"
KINDS_1 = sorted(path.stem for path in FORMAT_1.glob("*.json"))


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


@pytest.mark.parametrize("kind", KINDS_1)
def test_a_file_of_format_1_means_what_it_always_did(kind):
    path = FORMAT_1 / f"{kind}.json"
    document, model = json.loads(path.read_text()), softmeans.load(path)

    state = document["state"]
    rows = (FRAME.to_numpy() - state["frame"]["origin"]) * state["frame"]["scale"]
    arrays = {key: state[key] and np.array(state[key]) for key in ("etas", "whiteners")}
    want = oracle.one_pass(
        rows, state["centers"], state["m"], None, state["metric"], state["rule"],
        float(state["noise"]), **arrays,
    )  # fmt: skip
    assert (document["version"], type(model)) == (1, MODELS[kind][0])
    np.testing.assert_array_equal(model.cluster_centers_, document["centers"])
    np.testing.assert_allclose(model.predict_proba(FRAME), want.memberships, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS_1)
def test_a_file_of_format_1_is_saved_again_as_format_2_with_the_same_memberships(kind, tmp_path):
    old = softmeans.load(FORMAT_1 / f"{kind}.json")
    softmeans.save(old, path := tmp_path / "model.json")
    assert json.loads(path.read_text())["version"] == 2
    new = softmeans.load(path)
    np.testing.assert_array_equal(new.predict_proba(FRAME), old.predict_proba(FRAME))


def test_a_checkpoint_of_format_1_is_taken_up(tmp_path):
    """Release 0.1.0 wrote it, in the same fit with max_iter=2."""
    path = shutil.copy(FORMAT_1 / "checkpoints" / "gustafson-kessel.json", tmp_path)
    options = {"m": 2, "solver": "bezdek", "tol": 1e-9}
    stopped = softmeans.load(path)

    resumed = softmeans.GustafsonKessel(3, **options, checkpoint=path).fit(FRAME)

    whole = softmeans.GustafsonKessel(3, **options).fit(FRAME)
    assert resumed.history_[0] < stopped.objective_
    np.testing.assert_allclose(resumed.cluster_centers_, whole.cluster_centers_, atol=1e-7)
