"""The engine for Dask. Tasks go to the rows, and only their sums come back."""

import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from softmeans.backends import Backend, BackendUnavailable
from softmeans.backends.dispatch import from_device
from softmeans.data import ArraySource
from softmeans.data.batch import Columns, Layout, read_batch
from softmeans.data.partitioned import DaskSource, Loaded, partitions, rows_of_partition
from softmeans.data.rows import Rows
from softmeans.data.sparse import is_sparse
from softmeans.engine.base import (
    Engine,
    Task,
    as_weights,
    backend_for,
    check_weights_shape,
    counted_weights,
    cpu_instead,
    take_from,
)
from softmeans.params import Params
from softmeans.values import Array, Block

FAN_IN = 8  # partial sums added by one task


@dataclass(frozen=True)
class Worker:
    """What a worker needs to choose its own backend for a partition."""

    params: Params
    sweeps: int
    uploads: int

    @classmethod
    def of(cls, params: Params, sweeps: int, uploads: int) -> "Worker":
        # One thread, because Dask already runs a task per core.
        few = Params(params.n_clusters, metric=params.metric, backend=params.backend, n_threads=1)
        return cls(few, sweeps, uploads)

    def backend(self, rows: Array) -> Backend:
        return backend_for(self.params, ArraySource(rows), self.sweeps, self.uploads)

    def run[T](self, task: Task[T], block: Block) -> T:
        backend = self.backend(block.rows)
        try:
            return task(backend, block)
        except (BackendUnavailable, MemoryError) as error:
            backend = cpu_instead(backend, error, self.params)
        return task(
            backend, Block(from_device(block.rows), from_device(block.weights), block.offset)
        )

    def keep(self, rows: Array) -> Array:
        return rows if is_sparse(rows) else self.backend(rows).keep(Block(rows)).rows


class DaskEngine(Engine):
    source: DaskSource

    def __init__(
        self, data: Any, weights: Any, params: Params, wanted: Columns, sweeps: int
    ) -> None:
        # On a cluster the rows stay in the workers' memory. Locally that would be ours.
        self._client = _client_of(data)
        keep = sweeps > 1 and self._client is not None
        self._worker = Worker.of(params, sweeps, 1 if keep else sweeps)
        source = DaskSource(data, wanted, self._worker.keep if keep else None)
        # The client computes on samples only, and needs no GPU even if the workers use theirs.
        super().__init__(source, None, replace(params, backend="cpu"), sweeps)
        self._params = params
        self.weighted |= weights is not None
        self._weights = self._split_weights(weights, keep)

    @cached_property
    def backend_name(self) -> str:
        # Without a cluster every partition is computed here, and asking one means loading it.
        names = self._map(_backend_name)[: None if self._client else 1]
        return "+".join(sorted(set(dask.compute(*names))))

    def total[T](self, task: Task[T]) -> T:
        sums = self._map(task)
        add = dask.delayed(_add, name="softmeans-add", pure=False)
        while len(sums) > 1:
            sums = [add(*sums[at : at + FAN_IN]) for at in range(0, len(sums), FAN_IN)]
        return sums[0].compute(optimize_graph=False)

    def each[T](self, task: Task[T], most_rows: int = sys.maxsize) -> Iterator[T]:
        """Yield a result per partition, computing only as many at once as keep the cores busy."""
        results = self._map(task)
        step = max(1, sum(self._client.nthreads().values())) if self._client else CPU_COUNT
        for at in range(0, len(results), step):
            yield from dask.compute(*results[at : at + step])

    def take(self, indices: NDArray[np.int64]) -> Array:
        holders = np.unique(np.searchsorted(self.source.starts, indices, "right") - 1)
        tasks = self._map(partial(take_from, indices))
        found = dask.compute(*(tasks[index] for index in holders.tolist() or [0]))
        return Rows.joined([parts[0] for parts in found]).values

    def _map(self, task: Task[Any]) -> list[Delayed]:
        source = self.source
        # One node holds the task, so that a model is sent once per worker, not per partition.
        shared = dask.delayed(partial(_run, self._worker, source.layout, task), pure=False)
        call = dask.delayed(operator.call, name="softmeans-pass", pure=False)
        places = source.parts, self._weights, source.starts[:-1].tolist(), source.lengths
        return [call(shared, *place) for place in zip(*places, strict=True)]

    def _split_weights(self, weights: Any, keep: bool) -> list[Any]:
        """Return each partition's weights."""
        n_rows, lengths = self.source.n_rows, tuple(self.source.lengths)
        weights = from_device(weights)
        if weights is None or np.ndim(weights) == 0:
            return [weights] * len(lengths)
        if not dask.is_dask_collection(weights):
            weights = da.from_array(as_weights(weights, n_rows), (lengths,))
        elif not isinstance(weights, da.Array):
            weights = weights.to_dask_array(lengths=True)
        elif np.isnan(weights.size):
            weights = weights.copy().compute_chunk_sizes()
        check_weights_shape(weights, n_rows)
        pieces = list(weights.rechunk((lengths,)).to_delayed())
        return list(dask.persist(*pieces)) if keep else pieces


def map_lazily(
    data: Any, task: Task[Any], params: Params, wanted: Columns, like: NDArray[Any]
) -> da.Array:
    """Return a lazy array of a task's result per row. `like` gives its dtype and its width."""
    chunks, lengths = partitions(data)
    job = partial(_per_row, Worker.of(params, 1, 1), wanted, task, like)
    shared = dask.delayed(job, pure=False)
    call = dask.delayed(operator.call, name="softmeans-predict", pure=False)
    pieces = []
    for index, (chunk, length) in enumerate(zip(chunks, lengths, strict=True)):
        shape = (np.nan if length is None else length, *like.shape[1:])
        pieces.append(da.from_delayed(call(shared, chunk, index), shape, meta=like))
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _per_row(
    worker: Worker, wanted: Columns, task: Task[Any], like: NDArray[Any], chunk: Any, index: int
) -> NDArray[Any]:
    loaded = read_batch(chunk, f"Partition {index}", wanted)
    if loaded is None:
        return like
    try:
        return worker.run(task, Block(loaded[0])).astype(like.dtype, copy=False)
    except ValueError as error:  # its rows count from the partition's start
        raise ValueError(f"Partition {index}: {error}") from None


def _client_of(data: Any) -> Any:
    client = getattr(dask.base.get_scheduler(collections=[data]), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _run[T](
    worker: Worker, first: Layout, task: Task[T], loaded: Loaded, weights: Any, offset: int, n: int
) -> T:
    rows = rows_of_partition(loaded, first, n)
    weights = counted_weights(as_weights(weights, n, rows), rows, worker.params)
    return worker.run(task, Block(rows, weights, offset))


def _add(*sums: Any) -> Any:
    return reduce(operator.add, sums)


def _backend_name(backend: Backend, block: Block) -> str:
    return backend.name
