"""A fitted model as versioned JSON. Loading one runs no code and trusts no value.

Numbers are written with the digits that restore their bits. JSON has no infinity or NaN, so
those are the strings "inf", "-inf" and "nan".

A parameter or an optional section that a file lacks takes its default, so adding one needs no new
version. Writing follows the fields of `Result`; reading one takes a line in `SECTIONS`.
"""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from softmeans.encoding import Encoding
from softmeans.io.atomic import StrPath, atomic_write
from softmeans.models import geometry_named, rule_named
from softmeans.params import Params
from softmeans.values import Extent, Floats, Frame, ImageSteps, Result, State

FORMAT = "softmeans-model"
VERSION = 2
MAX_BYTES = 1_000_000_000

Document = dict[str, Any]


def save_result(
    result: Result,
    path: StrPath,
    inputs: Iterable[StrPath] = (),
    checkpoint: Document | None = None,
) -> None:
    """Write a model atomically, never over one of `inputs`. A checkpoint adds its own section."""
    document = {"format": FORMAT, "version": VERSION, "centers": plain(result.centers)}
    document |= plain(result)
    if checkpoint is not None:
        document["checkpoint"] = checkpoint
    document["sha256"] = checksum(document)
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in document.items())
    text = f"{{\n{lines}\n}}\n"
    if len(text) > MAX_BYTES:
        raise ValueError(f"Cannot write {path}: a model file holds at most {MAX_BYTES:,} bytes.")
    with atomic_write(path, inputs) as temporary:
        temporary.write_text(text, encoding="ascii")


def load_result(path: StrPath) -> Result:
    """Read a model or a checkpoint, or raise ValueError naming the file."""
    return load_document(path)[0]


def load_document(path: StrPath) -> tuple[Result, Document]:
    """Return the model in a file, and the JSON that it came from."""
    document = _parse(path)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer softmeans; this one reads up to "
            f"version {VERSION}. Upgrade softmeans."
        )
    try:
        _require(type(version) is int and version >= 1, "version")
        if document.pop("sha256") != checksum(document):
            raise ValueError("its contents do not match its checksum")
        if version == 1:
            document = _from_version_1(document)
        return _result(document), document
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged: {cause}. Save the model again.") from None


def checksum(document: Document) -> str:
    """Return a digest of the values, which white space and the order of keys do not change."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def plain(value: Any) -> Any:
    """Return a model, or any part of one, as JSON's types."""
    if isinstance(value, State):
        fields = {"frame": value.frame, "centers": value.centers, "m": value.m}
        fields |= {"metric": value.geometry.name, "rule": value.rule.name}
        fields |= {"missing": value.missing, "noise": value.noise, "arrays": value.arrays}
        return plain(fields | {"softness": value.softness})
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the fit has moved it on, so its state would not repeat the fit
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        value = value.item()
    if hasattr(value, "__array__"):
        array = np.asarray(value, np.float64)
        return array.tolist() if np.isfinite(array).all() else plain(array.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _parse(path: StrPath) -> Document:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_BYTES:
            raise ValueError(f"{path} is not a model file: those have at most {MAX_BYTES:,} bytes.")
        text = file.read(size)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a softmeans model: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a softmeans model. Write one with softmeans.save.")
    return document


def _from_version_1(document: Document) -> Document:
    """Version 1 had a key in the state for each per-cluster array, null in models without it."""
    state = dict(document["state"])
    arrays = {name: state.pop(name) for name in ("etas", "whiteners")}
    state["arrays"] = {name: array for name, array in arrays.items() if array is not None}
    return document | {"state": state}


def _result(saved: Document) -> Result:
    state = _state(saved["state"])
    c, d = state.centers.shape
    params = _params(_exactly(dict, saved, "params"))
    _require(params.column_scales is None or len(params.column_scales) == d, "column_scales")
    if params.fixed_centers is not None:
        _require(params.fixed_centers[:c].shape == (len(params.fixed_centers), d), "fixed_centers")
        state = dataclasses.replace(state, n_fixed=len(params.fixed_centers))
    mass = _floats(saved, "mass", (c, None))
    _require(mass.shape[1] in (1, d) and (mass >= 0).all(), "mass")
    present = (name for name in SECTIONS if saved.get(name) is not None)
    result = Result(
        params=params,
        state=state,
        objective=float(_floats(saved, "objective", (), finite=False)),
        mass=mass,
        n_rows=_count(saved, "n_rows"),
        n_iter=_count(saved, "n_iter"),
        converged=_exactly(bool, saved, "converged"),
        history=tuple(_floats(saved, "history", (None,), finite=False).tolist()),
        backend=_exactly(str, saved, "backend"),
        **{name: SECTIONS[name](saved, c, d) for name in present},
    )
    with np.errstate(over="ignore"):
        _require(np.array_equal(_floats(saved, "centers", (c, d)), result.centers), "centers")
    return result


def _columns(saved: Document, c: int, d: int) -> tuple[str, ...]:
    columns = tuple(_exactly(list, saved, "columns"))
    _require(len(columns) == d and all(isinstance(name, str) for name in columns), "columns")
    return columns


def _covariances(saved: Document, c: int, d: int) -> Floats:
    return _floats(saved, "covariances", (c, d, d), finite=False)


def _image(saved: Document, c: int, d: int) -> ImageSteps:
    steps = _exactly(dict, saved, "image")
    spatial = float(_floats(steps, "spatial", ()))
    _require(spatial >= 0 and steps["mask"] in ("none", "nonzero", "given"), "image")
    return ImageSteps(spatial, _exactly(bool, steps, "bias"), steps["mask"])


def _encoding(saved: Document, c: int, d: int) -> Encoding:
    steps = _exactly(dict, saved, "encoding")
    categories = _exactly(dict, steps, "categories")
    levels = {name: tuple(_exactly(list, categories, name)) for name in categories}
    _require(all(isinstance(level, str) for own in levels.values() for level in own), "categories")
    n_numbers, units = d - sum(map(len, levels.values())), None
    _require(n_numbers > 0, "categories")
    if steps["log_units"] is not None:
        units = tuple(_floats(steps, "log_units", (n_numbers,)).tolist())
        _require(min(units) > 0, "log_units")
    return Encoding(units, levels)


def _extent(saved: Document, c: int, d: int) -> Extent:
    extent = _exactly(dict, saved, "extent")
    low, quartile, high = (_floats(extent, k, (d,), False) for k in ("low", "quartile", "high"))
    return Extent(low, quartile, high, float(_floats(extent, "reach", (), finite=False)))


# The optional fields of `Result`, each with its reader, which is given the document, C and D.
SECTIONS: dict[str, Callable[[Document, int, int], Any]] = {
    "columns": _columns,
    "covariances": _covariances,
    "encoding": _encoding,
    "extent": _extent,
    "image": _image,
}


def _params(saved: Document) -> Params:
    values = dict(saved)
    if isinstance(saved.get("init"), list):
        values["init"] = _floats(saved, "init", (None, None))
    if saved.get("fixed_centers") is not None:
        values["fixed_centers"] = _floats(saved, "fixed_centers", (None, None))
    if saved.get("column_scales") is not None:
        values["column_scales"] = tuple(_floats(saved, "column_scales", (None,)).tolist())
    return Params(**values)


def _state(saved: Document) -> State:
    # Kernels check no bounds, so every shape is checked against the centres'.
    centers = _floats(saved, "centers", (None, None))
    _require(centers.size > 0, "centers")
    c, d = centers.shape
    geometry, rule = geometry_named(saved["metric"]), rule_named(saved["rule"])
    axes, arrays = {**geometry.arrays, **rule.arrays}, _exactly(dict, saved, "arrays")
    state = State(
        frame=_frame(saved["frame"], d),
        centers=centers,
        geometry=geometry,
        rule=rule,
        m=float(_floats(saved, "m", ())),
        missing=_exactly(bool, saved, "missing"),
        noise=float(_floats(saved, "noise", (), finite=False)),
        arrays={name: _floats(arrays, name, (c, *[d] * count)) for name, count in axes.items()},
        softness=float(_floats(saved, "softness", ())) if "softness" in saved else 0.0,
    )
    _require(state.m > 1 or (state.m == 1 and rule.takes_m_of_1), "m")
    _require(state.noise >= 0, "noise")
    _require(geometry.takes_missing or not state.missing, "missing")
    _require(rule.accepts(state), ", ".join(rule.arrays) or "softness")
    return state


def _frame(saved: Document, d: int) -> Frame:
    _require(saved["dtype"] in ("float32", "float64"), "dtype")
    frame = Frame(
        origin=_floats(saved, "origin", (d,)),
        scale=_floats(saved, "scale", (d,)),
        dtype=np.dtype(saved["dtype"]),
        unit=float(_floats(saved, "unit", ())),
        weight_scale=float(_floats(saved, "weight_scale", ())),
    )
    _require((frame.scale > 0).all() and frame.unit > 0 and frame.weight_scale > 0, "frame")
    return frame


def _floats(
    saved: Document, key: str, shape: tuple[int | None, ...], finite: bool = True
) -> Floats:
    """Return an array of this shape, in which None is any length."""
    array = np.array(saved[key], dtype=np.float64)
    _require(saved[key] is not None and array.ndim == len(shape), key)
    _require(all(n in (None, found) for n, found in zip(shape, array.shape, strict=True)), key)
    _require(not finite or np.isfinite(array).all(), key)
    return array


def _exactly(kind: type, saved: Document, key: str) -> Any:
    _require(type(saved[key]) is kind, key)
    return saved[key]


def _count(saved: Document, key: str) -> int:
    _require(_exactly(int, saved, key) >= 0, key)
    return saved[key]


def _require(holds: object, key: str) -> None:
    if not holds:
        raise ValueError(f'"{key}" holds an impossible value')
