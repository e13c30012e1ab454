"""Each cluster's core as a list of names, such as genes."""

from contextlib import closing
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from softmeans.explain.assigned import assignments
from softmeans.explain.records import records_of
from softmeans.explain.tally import CORE_MEMBERSHIP
from softmeans.io.tables.arrays import from_numpy
from softmeans.io.tables.categories import spellings
from softmeans.streaming import result_of


def cores(model: Any, X: Any, min_membership: float = CORE_MEMBERSHIP) -> list[list[tuple]]:
    """List each cluster's members whose membership is above `min_membership`, strongest first.

    Parameters
    ----------
    model : fitted estimator
    X : data of shape (N, D)
        Anything that `predict` takes.
    min_membership : float, default=0.5

    Returns
    -------
    list of C lists of (name, membership)
        A row's name is its cell in the first column of a file or a frame that is not clustered
        and holds no categories; failing that, its number.
    """
    result = result_of(model)
    if not (isinstance(min_membership, Real) and 0 <= float(min_membership) < 1):
        raise ValueError(f"min_membership must be from 0 to below 1; got {min_membership!r}.")
    found: list[list[tuple]] = [[] for _ in result.state.centers]
    naming: list[str] | None = None
    records = records_of(result, X)
    with records.cells() as cells_of, closing(assignments(result, records.engine)) as pieces:
        for piece in pieces:
            inside, texts = piece.first > min_membership, []
            for place, batch in cells_of(len(inside)):
                naming = _naming_column(batch) if naming is None else naming
                for column in naming:
                    texts += batch[column].filter(from_numpy(inside[place])).to_pylist()
            names = texts or (piece.offset + np.flatnonzero(inside)).tolist()
            members = zip(names, piece.first[inside].tolist(), strict=True)
            for label, member in zip(piece.labels[inside], members, strict=True):
                found[label].append(member)
    return [sorted(members, key=lambda member: -member[1]) for members in found]


def _naming_column(batch: pa.RecordBatch) -> list[str]:
    """Return the first column of text or whole numbers whose cells mostly differ, if any."""
    for name, cells in zip(batch.schema.names, batch[:1000].columns, strict=True):
        if not pa.types.is_floating(cells.type) and 2 * len(spellings(cells)[0]) > len(cells):
            return [name]
    return []
