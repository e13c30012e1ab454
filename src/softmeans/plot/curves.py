"""Line charts: the objective by iteration, and the validity indices by number of clusters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from softmeans.plot.figures import (
    GREY,
    PALETTE,
    counts_every_step,
    describe,
    panels,
)
from softmeans.streaming import result_of
from softmeans.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INDICES = {  # the title, and whether a higher value is better
    "fuzzy_silhouette": ("Fuzzy silhouette", True),
    "partition_coefficient": ("Partition coefficient", True),
    "modified_partition_coefficient": ("Modified partition coefficient", True),
    "xie_beni": ("Xie-Beni", False),
    "partition_entropy": ("Partition entropy", False),
    "fukuyama_sugeno": ("Fukuyama-Sugeno", False),
}
MOST_MARKERS = 60


def convergence(model: Any, ax: "Axes | None" = None) -> "Figure":
    """Draw the objective after each iteration on all rows."""
    result = result_of(model)
    figure, (ax,) = panels(ax, (6.4, 4))
    _line(ax, range(1, len(result.history) + 1), result.history)
    ending = "converged in" if result.converged else "stopped after"
    ax.set_title(f"{describe(result)}: {ending} {counted(result.n_iter, 'iteration')}")
    seeded = "" if counts_every_step(result) else ", after seeding"
    ax.set(xlabel=f"iteration on all rows{seeded}", ylabel="objective J")
    return figure


def validity(selection: Any, ax: "Axes | None" = None, index: str | None = None) -> "Figure":
    """Draw validity against the number of clusters, from `softmeans.select`'s result or table.

    There is a panel for each index, with its best value ringed. With `index` or `ax` there is
    one, by default that of the fuzzy silhouette. A dotted line marks the choice of `select`.
    """
    table = getattr(selection, "table", selection)
    if not (isinstance(table, Sequence) and table and isinstance(table[0], dict)):
        raise ValueError("plot.validity draws what softmeans.select returns, or its .table.")
    if index not in (None, *INDICES):
        raise ValueError(f"index must be one of {tuple(INDICES)}; got {index!r}.")
    keys = list(INDICES) if ax is None and index is None else [index or "fuzzy_silhouette"]
    figure, axes = panels(ax, (3.5, 2.8) if len(keys) > 1 else (6.4, 4), len(keys))

    table = sorted(table, key=lambda row: row["n_clusters"])
    counts = [row["n_clusters"] for row in table]
    chosen = next((row for row in table if row["chosen"]), {"n_clusters": 1, "separated": False})
    for key, one in zip(keys, axes, strict=True):
        title, higher = INDICES[key]
        values = np.ma.masked_invalid(np.array([row[key] for row in table], float))
        one.axvline(chosen["n_clusters"], color=GREY, linestyle=":", linewidth=1)
        _line(one, counts, values)
        if values.count() and values.min() < values.max():
            best = int(values.argmax() if higher else values.argmin())
            one.plot(counts[best], values[best], "o", ms=11, mfc="none", mec=PALETTE[5], mew=1.5)
        one.set_title(title, fontsize="medium")
        one.set(xlabel="clusters", ylabel=f"{'higher' if higher else 'lower'} is better")
    if len(keys) > 1:
        doubt = "" if chosen["separated"] else ": the rows show no separate groups"
        figure.suptitle(f"The choice is {counted(chosen['n_clusters'], 'cluster')}{doubt}")
    return figure


def _line(ax: "Axes", counts: Any, values: Any) -> None:
    ax.plot(counts, values, "o-" if len(counts) <= MOST_MARKERS else "-", color=PALETTE[0], ms=4)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.margins(y=0.08)
    ax.grid(axis="y", alpha=0.25)
