"""The engine: a source's blocks with their weights, a backend, a cache and the ordered sum."""

import operator
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend, BackendUnavailable, Workload, choose_backend, on_device
from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cpu.sparse import SparseCpuBackend
from softmeans.backends.csr import SPARSE_METRICS, Csr
from softmeans.backends.cuda import open_device
from softmeans.backends.cuda.sparse import SparseCudaBackend
from softmeans.backends.dispatch import adopt, device_index, device_of, from_device
from softmeans.data import ArraySource, Source
from softmeans.data.rows import Rows
from softmeans.models.base import Geometry
from softmeans.params import Params
from softmeans.values import Array, Block, State

type Task[T] = Callable[[Backend, Block], T]  # picklable, since it may run in another process

# What typical fits cost, in sweeps: for weighing a GPU's start and upload against its gain.
SAMPLED_FIT_SWEEPS, PLAIN_FIT_SWEEPS = 8, 30


class Engine:
    """Runs tasks over the rows of a source, for about `sweeps` passes, or else for a fit.

    A source that is one array is kept where the backend computes fastest. Other sources are
    cached during the first pass if they fit `memory_limit`, and otherwise read at every pass.
    `device` is the index of a GPU that this call works on already. If a GPU that "auto" chose
    fails, the CPU takes over.
    """

    block: Any = None  # all rows with their weights, if the source is one array
    labelled: tuple[State, Array] | None = None  # a model, and the labels that a sweep at it found
    _cache: list[Block] | None = None  # where the source had them
    _cache_bytes = 0
    _first_row: Array = None

    def __init__(
        self,
        source: Source,
        weights: Any,
        params: Params,
        sweeps: int | None = None,
        device: int | None = None,
    ) -> None:
        self.source, self._params, sweeps = source, params, sweeps or fit_sweeps(params)
        self.n_features, self.columns = source.n_features, source.columns
        self.in_memory, self.weighted = source.in_memory, weights is not None
        self.sparse = bool(source.sparse_row_bytes)
        if self.sparse:
            _require_sparse_metric(params.geometry)
            self.weighted |= params.geometry.normalizes and source.array is None
        self._kept: dict[int, Block] = {}  # by offset, the cached blocks as the backend placed them
        rows, uploads = source.array, 1
        if rows is None:
            fits = source.n_rows * source.row_bytes <= params.memory_bytes
            if sweeps > 1 and source.worth_caching and (fits or not source.counted):
                self._cache_bytes = params.memory_bytes
            if not (fits and self._cache_bytes):
                uploads = sweeps  # rows that are not cached go up to a GPU in every pass
        self.backend = backend_for(params, source, sweeps, uploads, device)
        if rows is None:
            weights = from_device(weights)
            self._weights = as_weights(weights, len(weights)) if np.ndim(weights) else weights
            return
        self._weights = counted_weights(as_weights(weights, len(rows), rows), rows, params)
        self.weighted = self._weights is not None
        self.block = whole = Block(rows, self._weights)
        if sweeps > 1:
            self.block = self.backend.keep(whole)
            source.check_unchanged()
        if self.in_memory or self.block is not whole:
            self._cache, self._kept[0] = [whole], self.block

    @property
    def dtype(self) -> np.dtype[Any]:
        """Holds the values of every block."""
        return self.source.dtype

    @property
    def row_bytes(self) -> int:
        """Of a typical row, as it is stored."""
        return self.source.row_bytes

    @property
    def backend_name(self) -> str:
        """The backend that makes the passes, which on a cluster need not be `backend`."""
        return self.backend.name

    def total[T](self, task: Task[T]) -> T:
        """Make one pass: return task(backend, block) added up with `+` in the blocks' order."""
        if self.in_memory and self._cache:
            return self._run(task, self._cache[0])
        return reduce(operator.add, self.each(task))

    def each[T](self, task: Task[T], most_rows: int = sys.maxsize) -> Iterator[T]:
        """Make one pass: yield task(backend, block) in order, with long blocks cut if possible."""
        with closing(self._blocks()) as blocks:  # or a traceback would keep a file and a thread
            for block in blocks:
                for start in range(0, len(block), most_rows):
                    yield self._run(task, block, start, most_rows)

    def take(self, indices: NDArray[np.int64]) -> Array:
        """Return the rows at these ascending indices, on the host."""
        rows = self.source.take(indices) if self.in_memory or self._cache is None else None
        return Rows.joined(self.total(partial(take_from, indices))).values if rows is None else rows

    def locate(self, row: int) -> str:
        """Name a row for an error message."""
        return self.source.locate(row)

    def over(
        self,
        rows: Array,
        weights: Array,
        sweeps: int = PLAIN_FIT_SWEEPS,
        n_clusters: int | None = None,
    ) -> "Engine":
        """Return an engine for host rows drawn from this one's, on the same GPU if on any."""
        params = replace(self._params, n_clusters=n_clusters) if n_clusters else self._params
        if params.backend == "cuda":  # a small sample is quicker on the CPU
            params = replace(params, backend="auto")
        device = self.backend.device_index
        return Engine(ArraySource(rows), weights, params, sweeps, device)

    def _run[T](
        self, task: Task[T], block: Block, start: int = 0, most_rows: int = sys.maxsize
    ) -> T:
        """Run a task on part of a block: on its kept copy, or if the GPU fails, on the CPU."""
        part = self._kept.get(block.offset, block)
        if len(part) > most_rows:
            part = part.part(start, start + most_rows)
        try:
            return task(self.backend, part)
        except (BackendUnavailable, MemoryError) as error:
            if on_device(block.rows):
                raise
            self.backend = cpu_instead(self.backend, error, self._params)
        self._kept.clear()
        if self.block is not None:
            self.block = Block(self.source.array, self._weights)
            self._cache = self._cache if self.in_memory else None
        return self._run(task, block, start, most_rows)

    def _blocks(self) -> Generator[Block, None, None]:
        if self._cache is not None:
            yield from self._cache
            return
        cache: list[Block] = []
        offset = size = 0
        with closing(self.source.read()) as arrays:
            for rows in arrays:
                weights = counted_weights(self._weights_of(rows, offset), rows, self._params)
                block = Block(rows, weights, offset)
                offset, size = offset + len(rows), size + rows.nbytes
                if size <= self._cache_bytes:
                    cache.append(block)
                    self._kept[block.offset] = self.backend.keep(block)
                else:
                    cache, self._kept, self._cache_bytes = [], {}, 0
                yield block
        if np.ndim(self._weights):
            check_weights_shape(self._weights, offset)
        self._cache = cache or None

    def _weights_of(self, rows: Array, offset: int) -> Array:
        n_rows = len(rows)
        if not np.ndim(self._weights):
            return as_weights(self._weights, n_rows)
        if offset == 0:
            first_row = Rows(rows[:1]).dense().copy()
            if self._first_row is None:
                self._first_row = first_row
            if not np.array_equal(first_row, self._first_row, equal_nan=True):
                raise ValueError(
                    "The batches come in another order in each pass, so sample_weight does not "
                    "line up with them. Turn off the shuffling."
                )
        if offset + n_rows > len(self._weights):
            raise ValueError(
                f"sample_weight must have a weight per row; it has {len(self._weights)}, "
                f"and the data has at least {offset + n_rows} rows."
            )
        return self._weights[offset : offset + n_rows]


def fit_sweeps(params: Params) -> int:
    """Return about how often a fit sweeps all rows."""
    if params.tolerance == 0:
        return params.n_runs * params.max_iter + 1
    each = PLAIN_FIT_SWEEPS if params.solver == "bezdek" else SAMPLED_FIT_SWEEPS
    return params.n_runs * each


def backend_for(
    params: Params, source: Source, sweeps: int, uploads: int, device: int | None = None
) -> Backend:
    """Return the backend for sweeps over rows that a GPU would be sent `uploads` times."""
    if source.sparse_row_bytes:
        return _sparse_backend(params, device)
    n_clusters = 10 if isinstance(params.n_clusters, str) else params.n_clusters
    if resident := on_device(source.array):
        device, uploads = device_index(source.array), 0
    shape = source.n_rows, source.n_features, n_clusters
    job = Workload(*shape, source.dtype, sweeps, uploads, params.geometry.takes_float32)
    return choose_backend(params.backend, params.n_threads, job, device, resident)


def _sparse_backend(params: Params, device: int | None) -> Backend:
    """A GPU only on request: C × D centres and sums would cross the bus in every sweep."""
    if params.backend == "cuda":
        return SparseCudaBackend(open_device(device))
    return SparseCpuBackend(params.n_threads)


def _require_sparse_metric(geometry: Geometry) -> None:
    if geometry.kernel not in SPARSE_METRICS:
        raise ValueError(
            f"{geometry.title} cannot take sparse rows. Use the Euclidean or the cosine metric, "
            "or convert the rows with X.toarray()."
        )


def counted_weights(weights: Array, rows: Array, params: Params) -> Array:
    """Return the weights, with 0 for sparse rows that have no distance, as an empty document."""
    undefined = params.geometry.undefined(Rows(rows)) if isinstance(rows, Csr) else None
    if undefined is None:
        return weights
    return (~undefined).astype(np.float32) if weights is None else weights * ~undefined


def cpu_instead(failed: Backend, error: Exception, params: Params) -> Backend:
    """Return the CPU, with a warning, if "auto" chose the GPU that failed. Otherwise raise."""
    if params.backend != "auto" or failed.name != "cuda":
        raise error
    warnings.warn(f"{error} Using the CPU instead.", RuntimeWarning, stacklevel=2)
    return CpuBackend(params.n_threads)


def as_weights(weights: Any, n_rows: int, rows: Array = None) -> Array:
    """Return a weight per row as a contiguous float array. The first pass checks the values.

    Weights on a GPU stay there if `rows` are on the same one.
    """
    if weights is None:
        return None
    beside_rows = on_device(weights) and on_device(rows) and adopt(weights).ndim == 1
    if beside_rows and device_index(weights) == device_index(rows):
        weights = adopt(weights)
    else:
        weights = np.asarray(from_device(weights))
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    check_weights_shape(weights, n_rows)
    with device_of(weights):
        dtype = np.float32 if weights.dtype == "=f4" else np.float64
        weights = weights.astype(dtype, copy=False)
        return weights if weights.flags.c_contiguous else weights.copy()


def check_weights_shape(weights: Array, n_rows: int) -> None:
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), a weight per row; got {weights.shape}."
        )


def take_from(indices: NDArray[np.int64], backend: Backend, block: Block) -> list[Rows]:
    first, last = np.searchsorted(indices, [block.offset, block.offset + len(block)])
    with backend.working():
        return [Rows(block.rows, backend).select(indices[first:last] - block.offset).on_host()]
