"""Refuse more clusters than there are distinct rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.engine import Engine
from softmeans.values import Block

DIRECTION_DECIMALS = 6  # rows that agree this far, once scaled, have one direction


class TooFewRows(ValueError):
    """At most `n_rows` rows can be told apart, and more clusters were asked for."""

    def __init__(self, n_rows: int, n_clusters: int, kind: str) -> None:
        super().__init__(n_rows, n_clusters, kind)
        self.n_rows = n_rows

    def __str__(self) -> str:
        return (
            "The data has only {0} {2}, fewer than n_clusters={1}. Ask for at most {0} clusters."
        ).format(*self.args)


def require_enough_rows(
    source: Engine, n_rows: int, some: NDArray[Any], n_clusters: int, cosine: bool
) -> None:
    """`some` rows of positive weight usually settle it without a pass."""
    if n_rows < n_clusters:
        advice = "Ask for fewer clusters."
        if source.n_features >= n_clusters:
            advice += f" With {source.n_features} columns, the array may be transposed."
        raise ValueError(
            f"There are {n_rows} rows (n_samples={n_rows}), fewer than "
            f"n_clusters={n_clusters}. {advice}"
        )
    for rows in some[:: len(some) // (4 * n_clusters) + 1], some:
        if len(_distinct(rows, cosine)) >= n_clusters:
            return
    count = len(source.total(partial(_distinct_in_block, n_clusters, cosine)).rows)
    if count < n_clusters:
        kind = "distinct directions" if cosine else "distinct rows"
        raise TooFewRows(count, n_clusters, kind + " of positive weight" * source.weighted)


@dataclass(frozen=True)
class _Distinct:
    """Rows that differ: all of them, unless there are `enough`."""

    enough: int
    rows: set[bytes]

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return (
            self
            if len(self.rows) >= self.enough
            else _Distinct(self.enough, self.rows | other.rows)
        )


def _distinct(rows: NDArray[Any], cosine: bool) -> set[bytes]:
    values = rows.astype(np.float64, order="C")
    if cosine:
        values = np.round(values / np.abs(values).max(axis=1, keepdims=True), DIRECTION_DECIMALS)
    values = values[~np.isnan(values).all(axis=1)] + 0.0  # −0 + 0 is 0
    return set(values.view(f"V{8 * rows.shape[1]}").ravel().tolist())


def _distinct_in_block(enough: int, cosine: bool, backend: Backend, block: Block) -> _Distinct:
    def of_piece(piece: Block) -> _Distinct:
        rows = piece.rows if piece.weights is None else piece.rows[piece.weights > 0]
        rows = backend.to_host(rows)
        changes = np.ones(len(rows), bool)  # rows get here by being nearly all the same
        changes[1:] = (rows[1:] != rows[:-1]).any(axis=1)
        return _Distinct(enough, _distinct(rows[changes], cosine))

    return backend.total(of_piece, block, 8 * block.rows.shape[1] + 64)
