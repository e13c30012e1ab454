"""Weighted samples that stand for all rows, drawn by importance (Bachem, Lucic and Krause 2018).

Whether a row is drawn depends on its index, its value and the seed alone, so every kind of source
gives the same sample of the same rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.engine import Engine, open_engine
from softmeans.params import Params
from softmeans.solver.survey import Survey
from softmeans.values import Block, Floats, Output, State

GOLDEN = 2654435769  # 2³² / φ: its multiples spread evenly, whatever period the data has
OVERDRAW = 1.5  # a draw this much larger than asked for is abandoned


class Sample:
    """Weighted rows on the host, and a source over them."""

    def __init__(self, rows: NDArray[Any], weights: Floats | None, source: Engine) -> None:
        self.rows, self.source = rows, source
        self.weights = np.ones(len(rows)) if weights is None else weights.astype(np.float64)
        if rows.dtype.kind == "f" and np.isnan(rows[:, 0]).any():
            blank = np.isnan(rows).all(axis=1)  # such a row has no influence
            if self.weights[~blank].any():
                self.weights[blank] = 0

    @classmethod
    def of(cls, rows: NDArray[Any], weights: Floats | None, params: Params) -> "Sample":
        if params.backend == "cuda":  # a sample may be too small to gain, or far from the GPU
            params = replace(params, backend="auto")
        return cls(rows, weights, open_engine(rows, weights, params))

    def assign(self, state: State, output: Output) -> NDArray[Any]:
        backend = self.source.backend
        return backend.to_host(backend.assign(self.source.block, state, output))


@dataclass(frozen=True)
class Importance:
    """A row's chance to be drawn, per row asked for: `flat` + `slope` × weight × distance."""

    flat: float
    slope: float = 0.0
    state: State | None = None


@dataclass(frozen=True)
class Draw:
    """Drawn rows, in parts, with what makes any smaller sample a subset of them."""

    limit: float
    count: int
    cost: float  # Σ weight × distance to the nearest centre, over all rows
    parts: list[tuple[NDArray[Any], Floats, Floats, Floats]]  # rows, weights, chances, lots

    def __add__(self, other: "Draw") -> "Draw":
        count = self.count + other.count
        parts = self.parts + other.parts if count <= self.limit else []
        return Draw(self.limit, count, self.cost + other.cost, parts)

    def samples(self, sizes: list[int], params: Params) -> list[Sample]:
        """Return a sample for each size, the last being the size that was drawn."""
        rows, weights, chances, lots = (
            np.concatenate(part) for part in zip(*self.parts, strict=True)
        )
        self.parts.clear()
        found = []
        for size in sizes:
            kept = slice(None) if size == sizes[-1] else np.flatnonzero(lots < size * chances)
            stands_for = weights[kept] / np.minimum(size * chances[kept], 1)
            found.append(Sample.of(rows[kept], stands_for, params))
        return found


def uniform_sample(source: Engine, survey: Survey, size: int, seed: int, params: Params) -> Sample:
    """Return about `size` rows of positive weight, or all of them if there are no more."""
    if source.weighted:
        chance = Importance(1 / survey.n_positive)
        return source.total(partial(_draw, chance, size, np.inf, seed)).samples([size], params)[0]
    size = min(size, survey.n_rows)
    edges = np.arange(size + 1) * survey.n_rows // size
    indices = edges[:-1] + (_lots(np, 0, size, seed) * 0.999999 * np.diff(edges)).astype(np.int64)
    return Sample.of(source.take(indices), np.full(size, survey.n_rows / size), params)


def importance_samples(
    source: Engine, survey: Survey, rough: State, cost: float, sizes: list[int], seed: int,
    params: Params,
) -> list[Sample]:  # fmt: skip
    """Draw half evenly and half by distance to `rough` centres, whose total `cost` is a guess.

    A guess from a uniform sample leaves out the rare far rows, so each of them is drawn for
    certain. Only if they prove many does a second pass draw them by their share of the true cost.
    """
    limit = OVERDRAW * sizes[-1]
    while True:
        chance = Importance(0.5 / survey.n_positive, 0.5 / max(cost, 1e-20), rough)
        draw = source.total(partial(_draw, chance, sizes[-1], limit, seed))
        if draw.count <= limit:
            return draw.samples(sizes, params)
        cost, limit = draw.cost, np.inf


def _lots(xp: Any, start: int, count: int, seed: int) -> Any:
    """Return a number in [0, 1] for each of `count` rows from index `start`."""
    lots = xp.arange(count, dtype=np.uint32)
    lots *= np.uint32(GOLDEN)
    lots += np.uint32((start * GOLDEN + seed) % 2**32)
    lots = lots.view(np.int32).astype(np.float32)  # converts faster than from unsigned
    lots *= np.float32(2.0**-32)
    lots += np.float32(0.5)
    return lots


def _draw(
    importance: Importance, size: int, limit: float, seed: int, backend: Backend, block: Block
) -> Draw:
    xp, state = backend.xp, importance.state

    def of_piece(piece: Block) -> Draw:
        if state is None:
            chances, cost = xp.zeros(len(piece), np.float32), 0.0
        else:
            chances = xp.minimum(backend.assign(piece, state, "nearest"), state.noise)
            if piece.weights is not None:
                chances = chances * (piece.weights * state.frame.weight_scale)
            cost = float(chances.sum() if piece.weights is None else xp.nansum(chances))
            chances = xp.minimum(chances, 1 / importance.slope)
            chances *= importance.slope
        chances += importance.flat
        lots = _lots(xp, piece.offset, len(piece), seed)
        drawn = lots <= chances * (size * 1.000001)
        kept = xp.flatnonzero(drawn if piece.weights is None else drawn & (piece.weights > 0))
        weights = np.ones(len(kept)) if piece.weights is None else piece.weights[kept]
        rows = piece.rows.take(kept, axis=0) if piece.rows.flags.c_contiguous else piece.rows[kept]
        columns = (
            backend.to_host(x).astype(np.float64) for x in (weights, chances[kept], lots[kept])
        )
        part: Any = (backend.to_host(rows), *columns)
        return Draw(limit, len(kept), cost, [part])

    return backend.total(of_piece, block, 16 + block.rows.shape[1] // 2)
