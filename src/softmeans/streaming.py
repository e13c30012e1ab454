"""Predictions that are never all in memory: written to a file, or left to Dask."""

import gzip
import os
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data import in_memory, is_path, mapping_of
from softmeans.data.batch import has_named_columns
from softmeans.engine import Engine, open_engine
from softmeans.io.atomic import StrPath
from softmeans.raw import encoded
from softmeans.solver.predict import predict, require_features
from softmeans.values import Block, Output, Result, working_dtype

OUTPUT_BYTES = 64 << 20  # of memberships in hand at once
PIECE_ROWS = 1 << 16

Prediction = tuple[NDArray[Any], NDArray[Any]]  # labels and memberships


def result_of(model: Any) -> Result:
    """Return an estimator's fitted model, without importing scikit-learn."""
    if isinstance(model, Result):
        return model
    if hasattr(model, "named_steps"):
        raise ValueError(
            "This takes a softmeans model, not a Pipeline. Pass pipeline[-1], with the rows "
            "pipeline[:-1].transform(X)."
        )
    if not hasattr(model, "result_"):
        raise ValueError(
            f"This {type(model).__name__} is not a fitted softmeans model. Call fit first."
        )
    return model._predictor()


def predict_file(result: Result, source: Any, out: StrPath) -> None:
    """Write each row's cluster and memberships to `out`, in row order and in constant memory.

    `source` is anything that a fit takes, or a generator of batches. The suffix of `out` gives
    the format: .csv, .tsv, .parquet, or .npy, which holds the memberships alone.
    """
    from softmeans.io.tables.writer import output_format, write_predictions

    inputs, suffix = _files_behind(source), output_format(out)
    exists = os.path.isfile(out) and os.path.getsize(out) > 0
    if inputs is None and exists and not _holds_predictions(out, suffix):
        raise ValueError(
            f"{out} exists, and may be one of the files that the data is read from. "
            f"Use another name, or delete it first."
        )
    with write_predictions(out, inputs or ()) as writer:
        task = partial(predict_both, result)
        for labels, memberships in engine_for(result, source).each(task, piece_rows(result)):
            writer.write(labels, memberships)


def piece_rows(result: Result) -> int:
    """Return how many rows to assign at once, so that their memberships stay small."""
    row_bytes = len(result.state.centers) * result.state.frame.dtype.itemsize
    return max(1, min(PIECE_ROWS, OUTPUT_BYTES // row_bytes))


def predict_lazily(result: Result, data: Any, output: Output) -> Any:
    """Return `output` for every row of a Dask collection, as a lazy Dask array."""
    from softmeans.engine.cluster import map_lazily

    data = encoded(result, data)
    per_row = () if output in ("labels", "nearest") else (len(result.state.centers),)
    like = np.empty((0, *per_row), np.int32 if output == "labels" else _precision(data))
    if hasattr(data, "chunks") and data.ndim == 2 and not np.isnan(data.shape[1]):
        require_features(result, data.shape[1])
    return map_lazily(data, partial(on_host, result, output), result.params, result.columns, like)


def engine_for(result: Result, data: Any) -> Engine:
    """Return an engine for one pass over the model's columns of any data."""
    if isinstance(data, Engine):
        return data
    data = encoded(result, data)
    if in_memory(data) and has_named_columns(data):
        data = [data]  # as a batch, a frame has its columns taken by name
    engine = open_engine(data, None, result.params, result.columns, sweeps=1)
    require_features(result, engine.n_features)
    return engine


def _precision(data: Any) -> np.dtype[Any]:
    """Return the dtype of the results for a Dask collection, without computing any of it."""
    if hasattr(data, "dtype"):
        return working_dtype(data.dtype)
    return np.dtype(np.float32 if all(kind == "float32" for kind in data.dtypes) else np.float64)


def _files_behind(data: Any) -> list[StrPath] | None:
    """Return the files and folders that the data is read from, or None if they cannot be known."""
    if is_path(data):
        return [os.path.expanduser(data)]
    if not (in_memory(data) or isinstance(data, list | tuple)):
        return None
    mappings = map(mapping_of, [data] if in_memory(data) else data)
    return [mapping.filename for mapping in mappings if mapping is not None and mapping.filename]


def _holds_predictions(path: StrPath, suffix: str) -> bool:
    if suffix == ".parquet":
        from softmeans.io.parquet import describe

        return describe(path)[0].names[:2] == ["cluster", "membership_0"]
    with (gzip.open if suffix.endswith(".gz") else open)(path, "rb") as file:
        return file.read(20) in (b"cluster,membership_0", b"cluster\tmembership_0")


def predict_both(result: Result, backend: Backend, block: Block) -> Prediction:
    """Return a block's labels and memberships, on the host."""
    labels = on_host(result, "labels", backend, block)
    return labels, on_host(result, "memberships", backend, block)


def on_host(result: Result, output: Output, backend: Backend, block: Block) -> NDArray[Any]:
    return backend.to_host(predict(result, block, output, backend))
