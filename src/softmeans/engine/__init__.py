"""Passes over a source's blocks, on the backend that suits them."""

from typing import Any

from softmeans.data import is_dask, open_source
from softmeans.data.batch import Columns
from softmeans.engine.base import Engine, fit_sweeps
from softmeans.params import Params

__all__ = ["Engine", "open_engine"]


def open_engine(
    data: Any, weights: Any, params: Params, columns: Columns = None, sweeps: int | None = None
) -> Engine:
    """Open whatever a user passed as X, for about this many sweeps, or else for a fit.

    Files, batches and partitions whose columns have names give these `columns`, in this order.
    """
    sweeps = sweeps or fit_sweeps(params)
    if is_dask(data):
        from softmeans.engine.cluster import DaskEngine

        return DaskEngine(data, weights, params, columns, sweeps)
    return Engine(open_source(data, params, columns, repeated=sweeps > 1), weights, params, sweeps)
