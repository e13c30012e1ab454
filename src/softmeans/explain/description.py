"""What sets each cluster apart, and which rows show it."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from softmeans.data.rows import HOST
from softmeans.encoding import in_raw_units
from softmeans.explain.records import records_of
from softmeans.explain.tally import AMBIGUOUS_RATIO, CORE_MEMBERSHIP, Assigned, Tally
from softmeans.io.tables.arrays import from_numpy
from softmeans.io.tables.categories import spellings
from softmeans.streaming import largest, piece_rows, result_of
from softmeans.values import NOISE, Block, Floats, Result
from softmeans.words import column_names, counted, distinctive, high_and_low

N_TYPICAL, N_AMBIGUOUS = 5, 20
MOST_CATEGORIES = 30  # a column with more different values holds names or free text
MOST_OVERLAPPING = 500  # clusters; the overlap takes C² numbers, and as many products per row
MOST_PRINTED = 30


class Row(NamedTuple):
    """A row that shows something about the clusters."""

    number: int  # its place in the data, from 0
    memberships: dict[int, float]  # the two largest, by cluster, largest first
    values: Floats  # (D,), in the table's units
    cells: dict[str, Any]  # its other columns


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """What `describe` found. A cluster's members are the rows that have its label."""

    columns: list[str]
    sizes: NDArray[np.int64]  # (C,)
    cores: NDArray[np.int64]  # (C,): the members whose membership is above 0.5
    means: Floats  # (C, D), of the members, in the table's units
    overall_means: Floats  # (D,), of the members of all clusters
    contrasts: Floats  # (C, D): mean − overall mean, in standard deviations
    shares: dict[str, list[dict[str, float]]]  # by text column, then cluster; largest first
    typical: list[list[Row]]  # per cluster, the members nearest its centre
    ambiguous: list[Row]  # those whose two largest memberships are closest
    rivals: NDArray[Any]  # (C,): the nearest other cluster, or −1
    overlap: Floats | None  # (C, C): Σ u_i u_j / Σ u_i; None if hard, or C > MOST_OVERLAPPING
    n_ambiguous: int
    n_unassigned: int  # noise, and rows with no values

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum()) + self.n_unassigned

    def distinctive(self, cluster: int, most: int = 3) -> dict[str, float]:
        """Return the contrasts of the columns that set a cluster apart, strongest first."""
        return distinctive(self.columns, self.contrasts[cluster], most)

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
            facts = {"set apart by": high_and_low(self.distinctive(cluster))}
            for name, shares in self.shares.items():
                commonest = list(shares[cluster].items())[:3]
                facts[name] = ", ".join(f"{level!r} {share:.0%}" for level, share in commonest)
            facts["typical"] = ", ".join(map(self._brief, self.typical[cluster][:3]))
            lines += [f"  {name}: {text}" for name, text in facts.items() if text]
        rest = len(self.sizes) - MOST_PRINTED
        return "\n".join(lines + [f"and {counted(rest, 'more cluster')}"] * (rest > 0))

    def _brief(self, row: Row) -> str:
        texts = [c for name, c in row.cells.items() if name not in self.shares and type(c) is str]
        return f"row {row.number}" + "".join(f" {text[:60]!r}" for text in texts[:2])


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
    count = len(result.state.centers)
    tally, shares, overlap = Tally(result), _Shares(count), np.zeros((0, 0))
    typical, ambiguous = _Best(count, N_TYPICAL, np.inf), _Best(1, N_AMBIGUOUS, -AMBIGUOUS_RATIO)
    mass = np.zeros(count)
    with closing(records_of(result, X).assigned(result)) as pieces:
        for piece, cells in pieces:
            tally.add(piece)
            first, second = piece.two_largest
            entered = typical.offer(result, piece, piece.labels, piece.nearest)
            closeness = second / (first + 1e-300)
            entered += ambiguous.offer(result, piece, None, -closeness)
            for place, batch in cells:
                shares.add(batch, piece.labels[place])
                _fill_cells(entered, batch, piece.offset + place.start)
            if piece.memberships is not None and count <= MOST_OVERLAPPING:
                u = piece.memberships
                u = np.delete(u, piece.empty, axis=0) if len(piece.empty) else u
                overlap = u.T @ u + (overlap if overlap.size else np.float64(0))
                mass += np.ones(len(u), u.dtype) @ u
    means, overall_means = tally.means()
    return Description(
        columns=column_names(result),
        sizes=tally.sizes,
        cores=tally.cores,
        means=means,
        overall_means=overall_means,
        contrasts=tally.contrasts(),
        shares=shares.found(tally.sizes),
        typical=[typical.rows_of(cluster) for cluster in range(count)],
        ambiguous=ambiguous.rows_of(0),
        rivals=_rivals(result),
        overlap=overlap / np.maximum(mass, 1e-300)[:, None] if overlap.size else None,
        n_ambiguous=tally.n_ambiguous,
        n_unassigned=tally.n_noise + tally.n_empty,
    )


def cores(model: Any, X: Any, min_membership: float = CORE_MEMBERSHIP) -> list[list[tuple]]:
    """List each cluster's members whose membership is above `min_membership`, strongest first.

    A member is (name, membership). Its name is its cell in the first column of a file or a frame
    that is not clustered and holds no categories; failing that, its row's number.
    """
    result = result_of(model)
    found: list[list[tuple]] = [[] for _ in result.state.centers]
    naming: list[str] | None = None
    with closing(records_of(result, X).assigned(result)) as pieces:
        for piece, cells in pieces:
            first = piece.two_largest[0]
            inside = (first > min_membership) & (piece.labels != NOISE)
            names = (piece.offset + np.flatnonzero(inside)).tolist()
            texts = []
            for place, batch in cells:
                naming = _naming_column(batch) if naming is None else naming
                for column in naming:
                    texts += batch[column].filter(from_numpy(inside[place])).to_pylist()
            members = zip(texts or names, first[inside].tolist(), strict=True)
            for label, member in zip(piece.labels[inside], members, strict=True):
                found[label].append(member)
    return [sorted(members, key=lambda member: -member[1]) for members in found]


def _naming_column(batch: pa.RecordBatch) -> list[str]:
    """Return the first column of text or whole numbers whose cells mostly differ, if any."""
    for name, cells in zip(batch.schema.names, batch[:1000].columns, strict=True):
        if not pa.types.is_floating(cells.type) and 2 * len(spellings(cells)[0]) > len(cells):
            return [name]
    return []


class _Best:
    """The rows with the lowest scores in each group, among those below a limit."""

    def __init__(self, n_groups: int, size: int, limit: float) -> None:
        self._size = size
        self._kept: list[list[tuple[float, Row]]] = [[] for _ in range(n_groups)]
        # A row enters if it scores below its group's limit. The last is for group −1.
        self._limits = np.append(np.full(n_groups, limit), -np.inf)

    def offer(self, result: Result, piece: Assigned, groups: Any, scores: Floats) -> list[Row]:
        """Take in the best rows of a piece, and return them. No `groups` means one group."""
        places = np.flatnonzero(scores < self._limits.take(0 if groups is None else groups))
        groups = np.zeros(len(places), np.intp) if groups is None else groups[places]
        order = np.lexsort((scores[places], groups))
        places, groups = places[order], groups[order]
        best = np.arange(len(places)) - np.searchsorted(groups, groups) < self._size
        places, groups = places[best], groups[best]
        soft = None if piece.memberships is None else piece.memberships[places]
        clusters, memberships = largest(piece.labels[places], soft, 2)
        values, entered = in_raw_units(result, piece.rows[places]), []
        for at, (place, group) in enumerate(zip(places.tolist(), groups, strict=True)):
            pairs = zip(clusters[at].tolist(), memberships[at].tolist(), strict=True)
            top = {cluster: value for cluster, value in pairs if cluster != NOISE}
            entered.append(Row(piece.offset + place, top, values[at].astype(np.float64), {}))
            kept = self._kept[group]
            kept.append((scores[place], entered[-1]))
            kept.sort(key=lambda pair: pair[0])
            del kept[self._size :]
            if len(kept) == self._size:
                self._limits[group] = kept[-1][0]
        return entered

    def rows_of(self, group: int) -> list[Row]:
        return [row for _, row in self._kept[group]]


def _fill_cells(rows: list[Row], batch: pa.RecordBatch, offset: int) -> None:
    for row in rows:
        if 0 <= row.number - offset < len(batch):
            row.cells.update(batch.slice(row.number - offset, 1).to_pylist()[0])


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


def _rivals(result: Result) -> NDArray[Any]:
    """Return the cluster that each centre would join if its own were not there."""
    state = replace(result.state.widened(), missing=False)
    centers, step, rivals = Block(result.centers), max(1, piece_rows(result) // 2), []
    for start in range(0, len(centers), step):
        distances = np.nan_to_num(HOST.assign(centers.part(start, start + step), state, "squared"))
        distances[np.arange(len(distances)), start + np.arange(len(distances))] = np.inf
        rivals.append(distances.argmin(axis=1))
    return np.concatenate(rivals) if len(centers) > 1 else np.array([NOISE])
