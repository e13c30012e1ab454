"""Weighted rows that stand for all rows: a random sample, or one row for each that repeats.

Whether a row is drawn depends on its index, its value and the seed alone, so every kind of source
gives the same sample of the same rows.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.backends.cpu.repeats import merge_repeats
from softmeans.data.rows import Rows
from softmeans.engine import Engine
from softmeans.solver.survey import Survey
from softmeans.values import Block, Floats, Output, State

GOLDEN = 2654435769  # 2³² / φ: its multiples spread evenly, whatever period the data has
OVERDRAW = 1.5  # a draw this much larger than asked for is abandoned
MOST_MERGED_ROWS = 2**14
MOST_MERGED_BYTES = 2**18  # the table must stay in the cache, or hashing costs more than it saves
LEAST_MERGING_GAIN = 16


class Sample:
    """Weighted rows, and an engine over them. The weights are on the host."""

    def __init__(self, rows: Rows, weights: Floats | None, engine: Engine) -> None:
        self.rows, self.engine = rows, engine
        self.weights = np.ones(len(rows)) if weights is None else weights.astype(np.float64)
        empty = rows.all_missing()
        if empty is not None and self.weights[~empty].any():
            self.weights[empty] = 0  # such a row has no influence

    @classmethod
    def of(cls, rows: Rows, weights: Floats, whole: Engine) -> "Sample":
        """Return a sample of the rows of `whole`, with an engine of its own."""
        return cls(rows, weights, whole.over(rows.values, weights))

    @classmethod
    def whole(cls, engine: Engine, on_host: bool = True) -> "Sample":
        """Return all rows of an engine that holds them in memory, on the host or where they are."""
        block, backend = engine.block, engine.backend
        weights = None if block.weights is None else backend.to_host(block.weights)
        rows = Rows(block.rows, backend)
        return cls(rows.on_host() if on_host else rows, weights, engine)

    def counted_rows(self) -> Rows:
        """Return the rows of positive weight."""
        return self.rows if self.weights.all() else self.rows.select(self.weights > 0)

    def as_centers(self, state: State, indices: NDArray[Any], fill: Floats | float = 0.0) -> Floats:
        """Return the rows at these indices as centres, with `fill` for missing values."""
        return state.as_centers(self.rows.select(indices).dense(), fill)

    def assign(self, state: State, output: Output) -> NDArray[Any]:
        """Return `Backend.assign`'s result for these rows, on the host."""
        return self.engine.total(
            lambda backend, block: backend.to_host(backend.assign(block, state, output))
        )


def uniform_sample(engine: Engine, survey: Survey, size: int, seed: int) -> Sample:
    """Return about `size` rows of positive weight, or all of them if there are no more."""
    if engine.weighted:
        draw = engine.total(partial(_draw, _Importance(1 / survey.n_positive), size, np.inf, seed))
        return draw.samples([size], engine)[0]
    size = min(size, survey.n_rows)
    edges = np.arange(size + 1) * survey.n_rows // size
    within = (_uniforms(np, 0, size, seed) * 0.999999 * np.diff(edges)).astype(np.int64)
    rows = Rows(engine.take(edges[:-1] + within))
    return Sample.of(rows, np.full(size, survey.n_rows / size), engine)


def importance_samples(
    engine: Engine, survey: Survey, rough: State, cost: float, sizes: list[int], seed: int
) -> list[Sample]:
    """Return nested samples of these sizes, drawn as by Bachem, Lucic and Krause (2018).

    Half is drawn evenly, and half by distance to the `rough` centres, whose total `cost` is a
    guess from a uniform sample. That guess leaves out the rare far rows, so each of them is drawn
    for certain. Only if they prove many does a second pass draw them by the true cost.
    """
    limit = OVERDRAW * sizes[-1]
    while True:
        importance = _Importance(0.5 / survey.n_positive, 0.5 / max(cost, 1e-20), rough)
        draw = engine.total(partial(_draw, importance, sizes[-1], limit, seed))
        if draw.count <= limit:
            return draw.samples(sizes, engine)
        cost, limit = draw.cost, np.inf


class _Importance(NamedTuple):
    """A row's probability, per row asked for: `flat` + `slope` × weight × distance to `state`."""

    flat: float
    slope: float = 0.0
    state: State | None = None


@dataclass(frozen=True)
class _Draw:
    """Drawn rows, in parts, with what makes any smaller sample a subset of them."""

    limit: float
    count: int
    cost: float  # Σ weight × distance to the nearest centre, over all rows
    rows: list[Rows]
    numbers: list[Floats]  # (3, n): the rows' weights, probabilities and uniform numbers

    def __add__(self, other: "_Draw") -> "_Draw":
        count, cost = self.count + other.count, self.cost + other.cost
        if count > self.limit:
            return _Draw(self.limit, count, cost, [], [])
        return _Draw(self.limit, count, cost, self.rows + other.rows, self.numbers + other.numbers)

    def samples(self, sizes: list[int], whole: Engine) -> list[Sample]:
        """Return a sample for each size, the last being the size that was drawn."""
        rows, (weights, chances, uniforms) = Rows.joined(self.rows), np.hstack(self.numbers)
        self.rows.clear()  # or the parts would double the memory from here on
        self.numbers.clear()
        found = []
        for size in sizes:
            kept = slice(None) if size == sizes[-1] else np.flatnonzero(uniforms < size * chances)
            stands_for = weights[kept] / np.minimum(size * chances[kept], 1)
            found.append(
                Sample.of(rows if size == sizes[-1] else rows.take(kept), stands_for, whole)
            )
        return found


def _uniforms(xp: Any, start: int, count: int, seed: int) -> Any:
    """Return a number in [0, 1] for each of `count` rows from index `start`."""
    numbers = xp.arange(count, dtype=np.uint32)
    numbers *= np.uint32(GOLDEN)
    numbers += np.uint32((start * GOLDEN + seed) % 2**32)
    numbers = numbers.view(np.int32).astype(np.float32)  # converts faster than from unsigned
    numbers *= np.float32(2.0**-32)
    numbers += np.float32(0.5)
    return numbers


def _draw(
    importance: _Importance, size: int, limit: float, seed: int, backend: Backend, block: Block
) -> _Draw:
    xp, state = backend.xp, importance.state

    def of_piece(piece: Block) -> _Draw:
        if state is None:
            chances, cost = xp.zeros(len(piece), np.float32), 0.0
        else:
            chances = backend.assign(piece, state, "nearest")
            if state.noise < np.inf:
                chances = xp.minimum(chances, state.noise)
            if piece.weights is not None:
                chances = chances * (piece.weights * state.frame.weight_scale)
            cost = float(chances.sum() if piece.weights is None else xp.nansum(chances))
            # Clipping is several times as fast as `minimum` with a number.
            chances = chances.clip(0, 1 / importance.slope)
            chances *= importance.slope
        chances += importance.flat
        uniforms = _uniforms(xp, piece.offset, len(piece), seed)
        drawn = uniforms <= chances * (size * 1.000001)
        kept = xp.flatnonzero(drawn if piece.weights is None else drawn & (piece.weights > 0))
        weights = np.ones(len(kept)) if piece.weights is None else piece.weights[kept]
        numbers = [backend.to_host(x) for x in (weights, chances[kept], uniforms[kept])]
        rows = Rows(piece.rows, backend).take(kept).on_host()
        return _Draw(limit, len(kept), cost, [rows], [np.array(numbers, np.float64)])

    return backend.total(of_piece, block, 16 + Rows(block.rows).row_values // 2)


def merged_sample(engine: Engine, survey: Survey, some: Rows) -> Sample | None:
    """Return the distinct rows, weighted by their counts, if `some` suggest that they are few.

    That pays for 8-bit scans and quantised sensors.
    """
    n_rows = survey.n_rows
    most = min(MOST_MERGED_ROWS, MOST_MERGED_BYTES // some.row_bytes, n_rows // LEAST_MERGING_GAIN)
    if engine.backend.name != "cpu" or n_rows < LEAST_MERGING_GAIN * len(some) or most < 1:
        return None
    repeats = None if some.is_sparse else merge_repeats(some.dense(), None, most)
    # The share of a sample seen only once estimates the share of all rows that it has not seen.
    if repeats is None or np.count_nonzero(repeats[1] == 1) > len(some) / 4:
        return None
    found = engine.total(partial(_merge_block, most)).found
    if found is None:
        return None
    values, weights = found
    return Sample.of(Rows(values).select(weights > 0), weights[weights > 0], engine)


@dataclass(frozen=True)
class _Merged:
    most: int
    found: tuple[NDArray[Any], Floats] | None  # rows and weights; None once there are too many

    def __add__(self, other: "_Merged") -> "_Merged":
        if self.found is None or other.found is None:
            return _Merged(self.most, None)
        rows, weights = (np.concatenate(pair) for pair in zip(self.found, other.found, strict=True))
        return _Merged(self.most, merge_repeats(rows, weights, self.most))


def _merge_block(most: int, backend: Backend, block: Block) -> _Merged:
    too_many = False

    def of_piece(piece: Block) -> _Merged:
        nonlocal too_many
        weights = None if piece.weights is None else backend.to_host(piece.weights)
        values = Rows(piece.rows, backend).dense()
        found = None if too_many else merge_repeats(values, weights, most)
        too_many |= found is None
        return _Merged(most, found)

    return backend.total(of_piece, block, max(Rows(block.rows).row_bytes, 4))
