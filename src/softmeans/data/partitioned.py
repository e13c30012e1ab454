"""A Dask array or dataframe. Tasks go to the rows, and only their sums come back."""

import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.array import as_weights, backend_for
from softmeans.data.base import Source, T, Task, take_from
from softmeans.data.batch import Columns, Layout, read_batch, warn_of_left_out
from softmeans.params import Params
from softmeans.values import Array, Block

FAN_IN = 8  # partial sums added by one task

Loaded = tuple[Array, Layout] | None


@dataclass(frozen=True)
class Site:
    """What a worker needs to choose its backend. Dask already runs a task per core."""

    params: Params
    passes: int

    def backend(self, rows: Array) -> Backend:
        return backend_for(self.params, rows.shape, self.passes, rows)


def site_for(params: Params, passes: int) -> Site:
    return Site(Params(params.n_clusters, backend=params.backend, n_threads=1), passes)


def partitions(data: Any) -> tuple[list[Delayed], list[int | None]]:
    """Return a collection's pieces of whole rows, and their lengths where those are known."""
    if not hasattr(data, "ndim"):
        raise ValueError(f"Dask data must be an array or a dataframe; got a {type(data).__name__}.")
    if data.ndim != 2:
        raise ValueError(
            f"The data must have shape (n_samples, n_features); it has {data.ndim} dimensions. "
            f"For a single feature, use X[:, None] or X.to_frame()."
        )
    if not isinstance(data, da.Array):
        return data.to_delayed(), [None] * data.npartitions
    if data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    return list(data.to_delayed().ravel()), [None if np.isnan(n) else n for n in data.chunks[0]]


class DaskSource(Source):
    """A block per partition that has rows."""

    def __init__(
        self, data: Any, weights: Array, params: Params, passes: int, wanted: Columns = None
    ) -> None:
        # On a cluster the rows stay in the workers' memory. Locally that would be ours.
        self._client = _client_of(data)
        keep = passes > 1 and self._client is not None
        self._site = site_for(params, passes if keep else 1)
        chunks, lengths = partitions(data)
        load = dask.delayed(
            partial(_load, self._site, keep, wanted), name="softmeans-load", pure=False
        )
        parts = [load(chunk, index) for index, chunk in enumerate(chunks)]
        parts = list(dask.persist(*parts)) if keep else parts

        found = self._describe(parts, lengths)
        self._indices = [index for index, length in enumerate(lengths) if length]
        self._parts = [parts[index] for index in self._indices]
        self._lengths = [lengths[index] or 0 for index in self._indices]
        self._starts = np.cumsum([0, *self._lengths])
        self._layout = found[0][0]
        warn_of_left_out(self._layout.where, self._layout.left_out)
        self.n_features, self.columns = self._layout.n_features, self._layout.columns
        self.dtype = np.result_type(*{layout.dtype for layout, _ in found})
        self._backend_name = "+".join(sorted({name for _, name in found}))
        # The client computes on samples only, and needs no GPU even if the workers use theirs.
        self.backend = backend_for(replace(params, backend="cpu"), (1, self.n_features))
        self.weighted = weights is not None
        self._weights = self._split_weights(weights, keep)

    @property
    def backend_name(self) -> str:
        return self._backend_name

    def total(self, task: Task[T]) -> T:
        sums = self._map(task)
        add = dask.delayed(_add, name="softmeans-add", pure=False)
        while len(sums) > 1:
            sums = [add(*sums[at : at + FAN_IN]) for at in range(0, len(sums), FAN_IN)]
        return sums[0].compute(optimize_graph=False)

    def each(self, task: Task[T], most_rows: int = sys.maxsize) -> Iterator[T]:
        """Yield a result per partition, computing only as many at once as keep the cores busy."""
        results = self._map(task)
        step = max(1, sum(self._client.nthreads().values())) if self._client else CPU_COUNT
        for at in range(0, len(results), step):
            yield from dask.compute(*results[at : at + step])

    def blocks(self) -> Iterator[Block]:
        """Bring the rows to the client, which neither a fit nor a prediction does."""
        return self.each(_to_host)

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        holders = np.unique(np.searchsorted(self._starts, indices, "right") - 1)
        tasks = self._map(partial(take_from, indices))
        found = dask.compute(*(tasks[index] for index in holders))
        return np.concatenate([np.empty((0, self.n_features), self.dtype), *(f[0] for f in found)])

    def locate(self, row: int) -> str:
        index = np.searchsorted(self._starts, row, "right") - 1
        return f"row {row} (row {row - self._starts[index]} of partition {self._indices[index]})"

    def _map(self, task: Task[Any]) -> list[Delayed]:
        # One node holds the task, so that a model is sent once per worker, not per partition.
        shared = dask.delayed(partial(_run, self._site, self._layout, task), pure=False)
        call = dask.delayed(_call, name="softmeans-pass", pure=False)
        places = zip(self._parts, self._weights, self._starts.tolist(), self._lengths, strict=False)
        return [call(shared, *place) for place in places]

    def _describe(self, parts: list[Delayed], lengths: list[Any]) -> list[tuple[Layout, str]]:
        """Fill in the lengths; return the layout and backend of each partition looked at."""
        looked = list(range(len(parts)))
        if None not in lengths:
            looked = [index for index in looked if lengths[index]][:1]
        describe = dask.delayed(
            partial(_describe, self._site), name="softmeans-describe", pure=False
        )
        found = []
        for index, facts in zip(
            looked, dask.compute(*(describe(parts[i]) for i in looked)), strict=True
        ):
            if lengths[index] is None:
                lengths[index] = facts[0] if facts else 0
            if facts:
                found.append(facts[1:])
                found[0][0].check(facts[1])
        if not found:
            raise ValueError("The Dask collection has no rows.")
        return found

    def _split_weights(self, weights: Array, keep: bool) -> list[Any]:
        n_rows = int(self._starts[-1])
        if weights is None or np.ndim(weights) == 0:
            return [weights] * len(self._parts)
        if not dask.is_dask_collection(weights):
            weights = da.from_array(as_weights(weights, n_rows, self.backend), (self._lengths,))
        elif not isinstance(weights, da.Array):
            weights = weights.to_dask_array(lengths=True)
        elif np.isnan(weights.size):
            weights = weights.copy().compute_chunk_sizes()
        if weights.shape != (n_rows,):
            raise ValueError(
                f"sample_weight must have shape ({n_rows},), a weight per row; got {weights.shape}."
            )
        pieces = list(weights.rechunk((tuple(self._lengths),)).to_delayed())
        return list(dask.persist(*pieces)) if keep else pieces


def map_lazily(
    data: Any, task: Task[Any], params: Params, wanted: Columns, like: NDArray[Any]
) -> da.Array:
    """Return a lazy array of a task's result per row. `like` gives its dtype and its width."""
    chunks, lengths = partitions(data)
    job = partial(_per_row, site_for(params, 1), wanted, task, like)
    shared = dask.delayed(job, pure=False)
    call = dask.delayed(_call, name="softmeans-predict", pure=False)
    pieces = []
    for index, (chunk, length) in enumerate(zip(chunks, lengths, strict=True)):
        shape = (np.nan if length is None else length, *like.shape[1:])
        pieces.append(da.from_delayed(call(shared, chunk, index), shape, meta=like))
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _per_row(
    site: Site, wanted: Columns, task: Task[Any], like: NDArray[Any], chunk: Any, index: int
) -> NDArray[Any]:
    loaded = _load(site, False, wanted, chunk, index)
    if loaded is None:
        return like
    try:
        return task(site.backend(loaded[0]), Block(loaded[0])).astype(like.dtype, copy=False)
    except ValueError as error:  # its rows count from the partition's start
        raise ValueError(f"Partition {index}: {error}") from None


def _client_of(data: Any) -> Any:
    client = getattr(dask.base.get_scheduler(collections=[data]), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _load(site: Site, keep: bool, wanted: Columns, chunk: Any, index: int) -> Loaded:
    loaded = read_batch(chunk, f"Partition {index}", wanted)
    if loaded is None or not keep:
        return loaded
    rows, layout = loaded
    return site.backend(rows).keep(Block(rows)).rows, layout


def _describe(site: Site, loaded: Loaded) -> tuple[int, Layout, str] | None:
    return loaded and (len(loaded[0]), loaded[1], site.backend(loaded[0]).name)


def _run(
    site: Site, first: Layout, task: Task[T], loaded: Loaded, weights: Array, offset: int, n: int
) -> T:
    if loaded is None or len(loaded[0]) != n:
        raise ValueError(
            f"{loaded[1].where if loaded else 'A partition'} no longer has the {n} rows that Dask "
            f"gave for it. Did its file change, or are the array's chunks declared wrongly?"
        )
    rows, layout = loaded
    rows = first.align(rows, layout)
    backend = site.backend(rows)
    return task(backend, Block(rows, as_weights(weights, n, backend), offset))


def _call(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def _add(*sums: Any) -> Any:
    return reduce(operator.add, sums)


def _to_host(backend: Backend, block: Block) -> Block:
    return replace(block, rows=backend.to_host(block.rows))
