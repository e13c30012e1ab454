"""Thin weighted rows to a bounded number that a fit cannot tell from all of them.

A row is kept with a probability that follows its share of its cluster's weight and of the whole
cost (Bachem, Lucic and Krause 2018), so small clusters and far rows survive. Rows that were kept
before are heavy, and are nearly all kept again, so errors do not pile up along a stream.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.rows import Rows
from softmeans.engine import Engine
from softmeans.models.base import hardened
from softmeans.values import Block, Floats, State

SLACK = 2  # rows are thinned once there are this many times the wanted number


@dataclass(frozen=True)
class Ageing:
    """Makes each row of a batch count less for every row that comes after it."""

    n_rows: int
    half_life: float | None

    def after(self, n_rows: int | Floats) -> Floats:
        """Return what is left of a weight after so many more rows."""
        return np.exp2(-n_rows / (self.half_life or np.inf))

    def __call__(self, backend: Backend, block: Block) -> Block:
        """Return the block with the weights that it has at the end of the batch."""
        if self.half_life is None:
            return block
        ages = self.n_rows - 1 - block.offset - np.arange(len(block), dtype=np.float64)
        weights = backend.xp.asarray(self.after(ages))
        return replace(block, weights=weights if block.weights is None else weights * block.weights)


def weighted_rows(engine: Engine, ageing: Ageing) -> tuple[Rows, Floats]:
    """Return a copy of an engine's rows of positive weight, on the host, and their weights."""
    rows, weights = zip(*engine.total(partial(_copy, ageing)), strict=True)
    return rows[0] if len(rows) == 1 else Rows.joined(rows), np.concatenate(weights)


def thinned(
    engine: Engine, ageing: Ageing, state: State, size: int, seed: int
) -> tuple[Rows, Floats]:
    """As `weighted_rows`, but about `size` rows at most, with the same weight in each cluster."""
    kept = engine.total(partial(_thin, ageing, hardened(state), size, seed)).thinned()
    return kept.rows, kept.weights


def _weights(backend: Backend, block: Block) -> Floats:
    if block.weights is None:
        return np.ones(len(block))
    return backend.to_host(block.weights).astype(np.float64)


def _copy(ageing: Ageing, backend: Backend, block: Block) -> list[tuple[Rows, Floats]]:
    def of_piece(piece: Block) -> list[tuple[Rows, Floats]]:
        weights = _weights(backend, ageing(backend, piece))
        return [(Rows(piece.rows, backend).on_host().select(weights > 0), weights[weights > 0])]

    return backend.total(of_piece, block, 16)


@dataclass(frozen=True)
class _Kept:
    size: int
    seed: tuple[int, ...]
    rows: Rows
    weights: Floats
    labels: NDArray[np.int32]
    costs: Floats

    def __add__(self, other: "_Kept") -> "_Kept":
        rows = Rows.joined([self.rows, other.rows])
        names = "weights", "labels", "costs"
        arrays = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        both = _Kept(self.size, other.seed, rows, *arrays)
        return both.thinned() if len(rows) > SLACK * self.size else both

    def thinned(self) -> "_Kept":
        """Return at most about `size` of these rows, on the host."""
        weights, labels = self.weights, self.labels
        masses, costs = np.bincount(labels, weights), weights * self.costs
        chances = (weights > 0).astype(np.float64)
        if chances.sum() > self.size:
            shares = weights / (np.maximum(masses, 1e-300) * np.count_nonzero(masses))[labels]
            shares += costs / max(costs.sum(), 1e-300)
            chances = np.minimum(shares * (self.size / shares.sum()), 1)
        seed = *self.seed, len(weights)
        kept = np.flatnonzero(np.random.default_rng(seed).random(len(weights)) < chances)
        weights, labels, chances = weights[kept] / chances[kept], labels[kept], chances[kept]
        # Rows that were sure to be kept stand for themselves, and the others share what is left.
        sure = chances == 1
        left = masses - np.bincount(labels[sure], weights[sure], len(masses))
        drawn = np.bincount(labels[~sure], weights[~sure], len(masses))
        weights[~sure] *= np.maximum(left / np.maximum(drawn, 1e-300), 1e-3)[labels[~sure]]
        rows = self.rows.take(kept).on_host()
        return _Kept(self.size, seed, rows, weights, labels, self.costs[kept])


def _thin(
    ageing: Ageing, hard: State, size: int, seed: int, backend: Backend, block: Block
) -> _Kept:
    everywhere = replace(hard, noise=np.inf)

    def of_piece(piece: Block) -> _Kept:
        weights = _weights(backend, ageing(backend, piece))
        labels = backend.to_host(backend.assign(piece, everywhere, "labels")).clip(0)
        costs = backend.to_host(backend.assign(piece, everywhere, "nearest")).astype(np.float64)
        costs = np.where(weights > 0, costs.clip(0, hard.noise), 0)  # or it may be NaN
        rows = Rows(piece.rows, backend)
        return _Kept(size, (seed, piece.offset), rows, weights, labels, costs).thinned()

    return backend.total(of_piece, block, 64)
