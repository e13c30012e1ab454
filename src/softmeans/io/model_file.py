"""A fitted model as versioned JSON. Loading one runs no code and trusts no value.

A parameter or an optional section that a file lacks takes its default, so adding one needs no new
version. Writing follows the fields of `Result`; reading one takes a line in `SECTIONS`.
"""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from softmeans.encoding import Encoding
from softmeans.io.atomic import StrPath
from softmeans.io.document import (
    Document,
    count,
    exactly,
    floats,
    read_document,
    require,
    write_document,
)
from softmeans.io.saved_summary import plain_summary, read_summary
from softmeans.models import geometry_named, rule_named
from softmeans.params import Params
from softmeans.values import Extent, Floats, Frame, ImageSteps, Result, State, Summary

MEDOIDS = "medoids"  # the section that `medoid_file` has in the place of all these


def save_result(
    result: Result,
    path: StrPath,
    inputs: Iterable[StrPath] = (),
    checkpoint: Document | None = None,
) -> None:
    """Write a model atomically, never over one of `inputs`. A checkpoint adds its own section."""
    document = {"centers": plain(result.centers)} | plain(result)
    if checkpoint is not None:
        document["checkpoint"] = checkpoint
    write_document(document, path, inputs)


def load_result(path: StrPath) -> Result:
    """Read a model or a checkpoint, or raise ValueError naming the file."""
    return load_document(path)[0]


def load_document(path: StrPath) -> tuple[Result, Document]:
    """Return the model in a file, and the JSON that it came from."""
    with read_document(path) as document:
        if MEDOIDS not in document:
            return result_in(document), document
    raise ValueError(f"{path} holds a FuzzyCMedoids, which only softmeans.load in Python opens.")


def result_in(document: Document) -> Result:
    """Return the model in a file's JSON, of any version."""
    return _result(_from_version_1(document) if document["version"] == 1 else document)


def plain(value: Any) -> Any:
    """Return a model, or any part of one, as JSON's types."""
    if isinstance(value, State):
        fields = {"frame": value.frame, "centers": value.centers, "m": value.m}
        fields |= {"metric": value.geometry.name, "rule": value.rule.name}
        fields |= {"missing": value.missing, "noise": value.noise, "arrays": value.arrays}
        return plain(fields | {"softness": value.softness})
    if isinstance(value, Summary):
        return plain(plain_summary(value))
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if dataclasses.is_dataclass(value) and not callable(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the fit has moved it on, so its state would not repeat the fit
    if callable(value):
        return Params.init  # only `init` can be a function, and a file holds no code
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


def _from_version_1(document: Document) -> Document:
    """Version 1 had a key in the state for each per-cluster array, null in models without it."""
    state = dict(document["state"])
    arrays = {name: state.pop(name) for name in ("etas", "whiteners")}
    state["arrays"] = {name: array for name, array in arrays.items() if array is not None}
    return document | {"state": state}


def _result(saved: Document) -> Result:
    state = _state(saved["state"])
    c, d = state.centers.shape
    params = _params(exactly(dict, saved, "params"))
    require(params.column_scales is None or len(params.column_scales) == d, "column_scales")
    if params.fixed_centers is not None:
        require(params.fixed_centers[:c].shape == (len(params.fixed_centers), d), "fixed_centers")
        state = dataclasses.replace(state, n_fixed=len(params.fixed_centers))
    mass = floats(saved, "mass", (c, None))
    require(mass.shape[1] in (1, d) and (mass >= 0).all(), "mass")
    present = (name for name in SECTIONS if saved.get(name) is not None)
    result = Result(
        params=params,
        state=state,
        objective=float(floats(saved, "objective", (), finite=False)),
        mass=mass,
        n_rows=count(saved, "n_rows"),
        n_iter=count(saved, "n_iter"),
        converged=exactly(bool, saved, "converged"),
        history=tuple(floats(saved, "history", (None,), finite=False).tolist()),
        backend=exactly(str, saved, "backend"),
        **{name: SECTIONS[name](saved, c, d) for name in present},
    )
    with np.errstate(over="ignore"):
        require(np.array_equal(floats(saved, "centers", (c, d)), result.centers), "centers")
    return result


def _columns(saved: Document, c: int, d: int) -> tuple[str, ...]:
    columns = tuple(exactly(list, saved, "columns"))
    require(len(columns) == d and all(isinstance(name, str) for name in columns), "columns")
    return columns


def _covariances(saved: Document, c: int, d: int) -> Floats:
    return floats(saved, "covariances", (c, d, d), finite=False)


def _image(saved: Document, c: int, d: int) -> ImageSteps:
    steps = exactly(dict, saved, "image")
    spatial = float(floats(steps, "spatial", ()))
    require(spatial >= 0 and steps["mask"] in ("none", "nonzero", "given"), "image")
    return ImageSteps(spatial, exactly(bool, steps, "bias"), steps["mask"])


def _encoding(saved: Document, c: int, d: int) -> Encoding:
    steps = exactly(dict, saved, "encoding")
    categories = exactly(dict, steps, "categories")
    levels = {name: tuple(exactly(list, categories, name)) for name in categories}
    require(all(isinstance(level, str) for own in levels.values() for level in own), "categories")
    n_numbers, units = d - sum(map(len, levels.values())), None
    require(n_numbers > 0, "categories")
    if len(levels) > 1:  # a file's keys may be in any order, but its columns are not
        marks = _columns(saved, c, d)[n_numbers:]
        places = {name: marks.index(f"{name}={own[0]}") for name, own in levels.items() if own}
        levels = {name: levels[name] for name in sorted(levels, key=lambda n: places.get(n, d))}
    if steps["log_units"] is not None:
        units = tuple(floats(steps, "log_units", (n_numbers,)).tolist())
        require(min(units) > 0, "log_units")
    return Encoding(units, levels)


def _extent(saved: Document, c: int, d: int) -> Extent:
    extent = exactly(dict, saved, "extent")
    low, quartile, high = (floats(extent, k, (d,), False) for k in ("low", "quartile", "high"))
    return Extent(low, quartile, high, float(floats(extent, "reach", (), finite=False)))


# The optional fields of `Result`, each with its reader, which is given the document, C and D.
SECTIONS: dict[str, Callable[[Document, int, int], Any]] = {
    "columns": _columns,
    "covariances": _covariances,
    "encoding": _encoding,
    "extent": _extent,
    "image": _image,
    "summary": read_summary,
}


def _params(saved: Document) -> Params:
    values = dict(saved)
    if isinstance(saved.get("init"), list):
        values["init"] = floats(saved, "init", (None, None))
    if saved.get("fixed_centers") is not None:
        values["fixed_centers"] = floats(saved, "fixed_centers", (None, None))
    if saved.get("column_scales") is not None:
        values["column_scales"] = tuple(floats(saved, "column_scales", (None,)).tolist())
    return Params(**values)


def _state(saved: Document) -> State:
    # Kernels check no bounds, so every shape is checked against the centres'.
    centers = floats(saved, "centers", (None, None))
    require(centers.size > 0, "centers")
    c, d = centers.shape
    geometry, rule = geometry_named(saved["metric"]), rule_named(saved["rule"])
    axes, arrays = {**geometry.arrays, **rule.arrays}, exactly(dict, saved, "arrays")
    state = State(
        frame=_frame(saved["frame"], d),
        centers=centers,
        geometry=geometry,
        rule=rule,
        m=float(floats(saved, "m", ())),
        missing=exactly(bool, saved, "missing"),
        noise=float(floats(saved, "noise", (), finite=False)),
        arrays={name: floats(arrays, name, (c, *[d] * rank)) for name, rank in axes.items()},
        softness=float(floats(saved, "softness", ())) if "softness" in saved else 0.0,
    )
    require(state.m > 1 or (state.m == 1 and rule.takes_m_of_1), "m")
    require(state.noise >= 0, "noise")
    require(geometry.takes_missing or not state.missing, "missing")
    require(rule.accepts(state), ", ".join(rule.arrays) or "softness")
    return state


def _frame(saved: Document, d: int) -> Frame:
    require(saved["dtype"] in ("float32", "float64"), "dtype")
    frame = Frame(
        origin=floats(saved, "origin", (d,)),
        scale=floats(saved, "scale", (d,)),
        dtype=np.dtype(saved["dtype"]),
        unit=float(floats(saved, "unit", ())),
        weight_scale=float(floats(saved, "weight_scale", ())),
    )
    require((frame.scale > 0).all() and frame.unit > 0 and frame.weight_scale > 0, "frame")
    return frame
