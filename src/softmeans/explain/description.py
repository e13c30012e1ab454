"""What sets each cluster apart, and which rows show it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.backends import Backend
from softmeans.data.rows import Rows
from softmeans.encoding import in_raw_units, number_columns
from softmeans.explain.assigned import most_rows
from softmeans.explain.findings import Findings, look_at
from softmeans.explain.records import Records, records_of, with_names_of
from softmeans.io.tables.arrays import from_numpy
from softmeans.io.tables.categories import spellings
from softmeans.models.base import for_centers
from softmeans.streaming import piece_rows, result_of
from softmeans.top import top_of_block
from softmeans.values import NOISE, Block, Floats, Result
from softmeans.words import column_names, counted, distinctive, high_and_low, longest_text

MOST_CATEGORIES = 30  # a column with more different values holds names or free text
MOST_PRINTED = 30
MOST_SHARED = 1 << 16  # C × D, up to which each thread keeps sums of its own
THREAD_ROWS, BLOCK_PIECES = 1 << 15, 16


class Row(NamedTuple):
    """A row that shows something about the clusters."""

    number: int  # its place in the data, from 0
    memberships: dict[int, float]  # the two largest, by cluster, largest first
    values: Floats | None  # (D,), in the table's units; None for sparse rows
    cells: dict[str, Any]  # its other columns


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """What `describe` found. A cluster's members are the rows that have its label."""

    columns: list[str]
    n_numbers: int  # the columns after these are the 0 and 1 of categories
    sizes: NDArray[np.int64]  # (C,)
    cores: NDArray[np.int64]  # (C,): the members whose membership is above 0.5
    means: Floats  # (C, D), of the members, in the table's units
    overall_means: Floats  # (D,), of the members of all clusters
    contrasts: Floats  # (C, D): mean − overall mean, in standard deviations
    shares: dict[str, list[dict[str, float]]]  # by text column, then cluster; largest first
    typical: list[list[Row]]  # per cluster, the members nearest its centre
    ambiguous: list[Row]  # the most evenly and firmly shared between two clusters
    rivals: NDArray[Any]  # (C,): the nearest other cluster, or −1
    overlap: Floats | None  # (C, C): Σ u_i u_j, each row summing to 1; None if hard or C > 500
    n_ambiguous: int
    n_unassigned: int  # noise, and rows with no values
    by_text: bool  # the columns are an embedding's, so the rows' texts say more
    warnings: list[str]  # of rows unlike those that a model from the command line was fitted to

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum()) + self.n_unassigned

    def distinctive(self, cluster: int, most: int = 3) -> dict[str, float]:
        """Return the contrasts of the columns that set a cluster apart, strongest first."""
        return distinctive(self.columns, self.contrasts[cluster], self.n_numbers, most)

    def to_frame(self) -> Any:
        """Return a pandas frame with each cluster's size, core, rival and means."""
        import pandas as pd

        facts = pd.DataFrame({"size": self.sizes, "core": self.cores, "rival": self.rivals})
        means = pd.DataFrame(self.means, columns=self.columns)
        return pd.concat([facts, means], axis=1).rename_axis("cluster")

    def __repr__(self) -> str:
        lines = [f"{counted(self.n_rows, 'row')}, of which {self.n_ambiguous:,} are ambiguous"]
        for cluster, size in enumerate(self.sizes[:MOST_PRINTED]):
            rival = f", nearest to {self.rivals[cluster]}" * bool(self.rivals[cluster] >= 0)
            lines.append(
                f"Cluster {cluster}: {counted(size, 'row')}, "
                f"{self.cores[cluster]:,} in its core{rival}"
            )
            facts = {"set apart by": high_and_low(self.distinctive(cluster)) * (not self.by_text)}
            for name, shares in self.shares.items():
                commonest = list(shares[cluster].items())[:3]
                facts[name] = ", ".join(f"{level!r} {share:.0%}" for level, share in commonest)
            facts["typical"] = ", ".join(map(self._brief, self.typical[cluster][:3]))
            lines += [f"  {name}: {text}" for name, text in facts.items() if text]
        rest = len(self.sizes) - MOST_PRINTED
        return "\n".join(
            lines + [f"and {counted(rest, 'more cluster')}"] * (rest > 0) + self.warnings
        )

    def _brief(self, row: Row) -> str:
        text = longest_text({name: c for name, c in row.cells.items() if name not in self.shares})
        return f"row {row.number}" + f" {text!r}" * bool(text)


def describe(model: Any, X: Any) -> Description:
    """Describe a model's clusters by the rows of X, in one pass and bounded memory.

    Parameters
    ----------
    model : fitted estimator
    X : data of shape (N, D)
        Anything that `predict` takes. The other columns of a file or a frame give the shares of
        categories, and the text of the typical and the ambiguous rows.

    Returns
    -------
    Description
        It prints as a summary, and `to_frame()` gives a table.
    """
    result = result_of(model)
    count, records = len(result.state.centers), records_of(result, X)
    result, shares = with_names_of(result, records.engine), _Shares(count)
    found, rows = _read(result, records, shares)
    tally, overlap = found.tally, found.overlap
    means, overall_means = tally.means()
    if overlap is not None:
        overlap = overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1e-300)
    return Description(
        columns=column_names(result),
        n_numbers=number_columns(result)[1],
        sizes=tally.sizes,
        cores=tally.cores,
        means=means,
        overall_means=overall_means,
        contrasts=tally.contrasts(),
        shares=shares.found(tally.sizes),
        typical=[[rows[n] for n in own if n in rows] for own in tally.typical.numbers.tolist()],
        ambiguous=[rows[n] for n in found.ambiguous.numbers[0].tolist() if n in rows],
        rivals=_rivals(result, records.engine.backend),
        overlap=overlap,
        n_ambiguous=tally.n_ambiguous,
        n_unassigned=tally.n_noise + tally.n_empty,
        by_text=records.embedded and any(longest_text(row.cells) for row in rows.values()),
        warnings=found.drift.notes() if found.drift else [],
    )


def _read(result: Result, records: Records, shares: "_Shares") -> tuple[Findings, dict[int, Row]]:
    """Make the pass. Return its findings, and by number the rows that they name."""
    engine, total = records.engine, None
    thread_rows = block_rows = most_rows(result, engine)
    if result.state.centers.size <= MOST_SHARED:
        thread_rows, block_rows = min(block_rows, THREAD_ROWS), BLOCK_PIECES * block_rows
    numbers, held, cells = np.empty(0, np.int64), list[Rows](), dict[int, dict[str, Any]]()
    with records.cells() as cells_of:
        for offset, found, shown in engine.each(partial(look_at, result, thread_rows), block_rows):
            labels, found.labels = np.concatenate(found.labels), []
            numbers = np.concatenate([numbers, found.shown()])
            total = found if total is None else total + found
            kept = np.flatnonzero(np.isin(numbers, total.shown()))
            numbers, held = numbers[kept], [Rows.joined([*held, shown]).select(kept)]
            cells = {number: cells.get(number, {}) for number in numbers.tolist()}
            for place, batch in cells_of(len(labels)):
                shares.add(batch, labels[place])
                ends = np.searchsorted(numbers, [offset + place.start, offset + place.stop])
                inside = numbers[slice(*ends)]
                records_inside = batch.take(from_numpy(inside - offset - place.start)).to_pylist()
                cells.update(zip(inside.tolist(), records_inside, strict=True))
    if total is None:
        raise ValueError("There is nothing to describe: X has no rows.")
    return total, _rows(result, engine.backend, held[0], cells) if cells else {}


def _rows(
    result: Result, backend: Backend, held: Rows, cells: dict[int, dict[str, Any]]
) -> dict[int, Row]:
    tops = top_of_block(result, 2, backend, Block(held.values))
    clusters, memberships = (np.concatenate(part).tolist() for part in zip(*tops, strict=True))
    values = None if held.is_sparse else in_raw_units(result, held.values.astype(np.float64))
    rows = {}
    for at, (number, own) in enumerate(cells.items()):
        top = {c: u for c, u in zip(clusters[at], memberships[at], strict=True) if c != NOISE}
        rows[number] = Row(number, top, None if values is None else values[at], own)
    return rows


class _Shares:
    """Counts each cluster's values in every other column, until it shows too many different."""

    def __init__(self, n_clusters: int) -> None:
        self._n_clusters = n_clusters
        self._counts: dict[str, dict[str, Any]] = {}  # by column and level, an array of (C,) counts
        self._varied: set[str] = set()

    def add(self, batch: pa.RecordBatch, labels: NDArray[Any]) -> None:
        for name, cells in zip(batch.schema.names, batch.columns, strict=True):
            if name in self._varied:
                continue
            counts = self._counts.setdefault(name, defaultdict(int))
            if len(spellings(cells[: 10 * MOST_CATEGORIES])[0]) <= 2 * MOST_CATEGORIES:
                levels, indices = spellings(cells)
                if len({*levels, *counts}) <= MOST_CATEGORIES:
                    slots = self._n_clusters + 1
                    table = np.bincount(indices * slots + labels - NOISE, None, len(levels) * slots)
                    for level, row in zip(levels, table.reshape(-1, slots), strict=True):
                        counts[level or "(missing)"] += row[1:]
                    continue
            self._varied.add(name)

    def found(self, sizes: NDArray[Any]) -> dict[str, list[dict[str, float]]]:
        shares = {}
        for name, counts in self._counts.items():
            if name not in self._varied and 1 < len(counts) <= sizes.sum() / 2:
                levels = sorted(counts)
                table = np.array([counts[level] for level in levels]) / np.maximum(sizes, 1)
                shares[name] = [
                    {levels[i]: float(own[i]) for i in np.argsort(-own, kind="stable") if own[i]}
                    for own in table.T
                ]
        return shares


def _rivals(result: Result, backend: Backend) -> NDArray[Any]:
    """Return the cluster that each centre would join if its own were not there."""
    state = replace(for_centers(result.state).widened(), missing=False)
    centers, step, rivals = Block(result.centers), max(1, piece_rows(result) // 2), []
    for start in range(0, len(centers), step):
        distances = np.nan_to_num(
            backend.assign(centers.part(start, start + step), state, "squared")
        )
        distances[np.arange(len(distances)), start + np.arange(len(distances))] = np.inf
        rivals.append(distances.argmin(axis=1))
    return np.concatenate(rivals) if len(centers) > 1 else np.array([NOISE])
