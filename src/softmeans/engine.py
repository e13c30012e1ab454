"""Passes over a source's blocks, on the backend that suits them."""

from typing import Any

from softmeans.data import FIT_PASSES, Source, as_source
from softmeans.data.batch import Columns
from softmeans.params import Params

Engine = Source


def open_engine(
    data: Any, weights: Any, params: Params, columns: Columns = None, sweeps: int = FIT_PASSES
) -> Engine:
    """Open whatever a user passed as X, for about this many sweeps."""
    return as_source(data, weights, params, sweeps, columns)
