import dataclasses
import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from states import make_state

from softmeans.io import model_file
from softmeans.io.document import checksum
from softmeans.io.model_file import load_result, save_result
from softmeans.params import Params
from softmeans.values import Frame, Result

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def full_result():
    """A model with no field left empty, and awkward numbers."""
    rng = np.random.default_rng(0)
    frame = Frame(rng.normal(size=2), np.array([0.25, 2.0**-60]), np.dtype("f4"), 4.0, 1 / 3)
    centers = np.array([[5e-324, -0.0], [1 / 3, 1e200], [0.1, -7.0]])
    arrays = {"etas": rng.uniform(size=3), "whiteners": rng.normal(size=(3, 2, 2))}
    state = make_state(frame, centers, 1.1, "mahalanobis", "damped", **arrays)
    params = Params(3, "gk", 1.1, init=centers, column_scales=(0.1, 3.0), checkpoint="fit.json")
    return Result(
        params, state, np.inf, rng.uniform(size=(3, 1)), 2**40, 7, True, (np.inf, np.nan, 0.1),
        "cpu", ('größe "cm"', "inf"), rng.normal(size=(3, 2, 2)),
    )  # fmt: skip


def assert_identical(got, want):
    assert type(got) is type(want)
    if dataclasses.is_dataclass(want):
        for field in dataclasses.fields(want):
            assert_identical(getattr(got, field.name), getattr(want, field.name))
    elif isinstance(want, dict):
        assert got.keys() == want.keys()
        for key in want:
            assert_identical(got[key], want[key])
    elif isinstance(want, np.ndarray):
        assert (got.shape, got.dtype, got.tobytes()) == (want.shape, want.dtype, want.tobytes())
    else:
        assert repr(got) == repr(want)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "saved.json"
    save_result(full_result(), path)
    return path


def signed(document, path):
    document = {key: value for key, value in document.items() if key != "sha256"}
    path.write_text(json.dumps(document | {"sha256": checksum(document)}))
    return path


def test_every_field_comes_back_to_the_last_bit(saved):
    assert_identical(load_result(saved), full_result())


def test_any_json_reader_finds_the_centres_in_the_inputs_units(saved):
    document = json.loads(saved.read_text(), parse_constant=pytest.fail)
    np.testing.assert_array_equal(document["centers"], full_result().centers)
    assert document["columns"] == ['größe "cm"', "inf"]


def test_numpy_values_paths_and_generators_can_be_saved(tmp_path):
    params = Params(np.int64(3), m=np.float32(1.5), classic=np.True_, checkpoint=Path("c.json"),
                    random_state=np.random.default_rng(0))  # fmt: skip
    save_result(dataclasses.replace(full_result(), params=params), tmp_path / "m.json")
    want = Params(3, m=1.5, classic=True, checkpoint="c.json", random_state=None)
    assert_identical(load_result(tmp_path / "m.json").params, want)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_reformat_the_file(saved, encoding, tmp_path):
    text = json.dumps(json.loads(saved.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    (tmp_path / "m.json").write_text(text, encoding, newline="\r\n")
    assert_identical(load_result(tmp_path / "m.json"), full_result())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is damaged"),
        (pickle.dumps({"a": 1}), "not a softmeans model"),
        (b"[1, 2]", "not a softmeans model"),
        (b"[" * 100_000, "is damaged"),
        (b'{"format": "softmeans-model", "version": 3}', "version 3, from a newer softmeans"),
        (b'{"format": "softmeans-model", "version": 1}', "is damaged"),
    ],
    ids=["empty", "pickle", "other-json", "nested", "newer", "bare"],
)
def test_other_files_are_named(content, message, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(ValueError, match=rf"m\.json .*{message}"):
        load_result(tmp_path / "m.json")


def test_the_size_limit_holds_both_ways(saved, monkeypatch, tmp_path):
    monkeypatch.setattr("softmeans.io.document.MAX_BYTES", saved.stat().st_size - 1)
    with pytest.raises(ValueError, match=r"saved\.json .*at most"):
        load_result(saved)
    with pytest.raises(ValueError, match="at most"):
        save_result(full_result(), tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "value"),
    [("etas", [1, 1]), ("etas", None), ("whiteners", None), ("m", 0.5), ("metric", "other")],
)
def test_a_state_that_kernels_could_not_use_is_refused(saved, key, value, tmp_path):
    document = json.loads(saved.read_text())
    state = document["state"]
    (state if key in state else state["arrays"])[key] = value
    with pytest.raises(ValueError, match=rf'm\.json is damaged: "{key}"'):
        load_result(signed(document, tmp_path / "m.json"))


def test_absent_parameters_and_sections_take_their_defaults(saved, tmp_path):
    document = json.loads(saved.read_text())
    document = {key: value for key, value in document.items() if key not in model_file.SECTIONS}
    result = load_result(signed(document | {"params": {"n_clusters": 3}}, tmp_path / "m.json"))
    want = dataclasses.replace(full_result(), params=Params(3), columns=None, covariances=None)
    assert_identical(result, want)


@seeded
@given(st.data())
def test_damaged_bytes_never_give_another_model(saved, data):
    content = saved.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    stop = start + data.draw(st.sampled_from([0, 1, 5, len(content)]))
    patch = data.draw(st.binary(max_size=2) | st.sampled_from([b"1", b"7", b"-"]))
    (path := saved.with_name("damaged.json")).write_bytes(content[:start] + patch + content[stop:])
    try:
        result = load_result(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert_identical(result, full_result())


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats()
    | st.text("a1", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=5,
)


@seeded
@given(st.data(), json_values)
def test_any_value_in_any_place_is_refused_or_makes_a_sound_model(saved, data, value):
    holder = document = json.loads(saved.read_text())
    places = [[], ["params"], ["state"], ["state", "frame"], ["state", "arrays"]]
    for key in data.draw(st.sampled_from(places)):
        holder = holder[key]
    holder[data.draw(st.sampled_from(sorted(holder)))] = value
    path = signed(document, saved.with_name("altered.json"))
    try:
        result = load_result(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        state = result.state
        assert state.etas.shape + state.whiteners.shape == (3, 3, 2, 2)
        np.testing.assert_array_equal(result.centers, full_result().centers)


def test_a_file_as_written_is_checked_by_its_text(tmp_path, monkeypatch):
    save_result(full_result(), path := tmp_path / "m.json")
    text = path.read_text()
    document = json.loads(text)
    claimed = document.pop("sha256")
    assert claimed == hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    for edited in (text.replace('"n_iter": 7', '"n_iter": 8'), text[:-3] + ', "n_iter": 8}'):
        (tmp_path / "edited.json").write_text(edited)
        with pytest.raises(ValueError, match="checksum"):
            load_result(tmp_path / "edited.json")
    monkeypatch.delattr("softmeans.io.document.checksum")
    assert load_result(path).n_iter == 7
