"""Rows as lines across their columns, such as genes over time: a panel for each cluster."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from softmeans.data.rows import HOST
from softmeans.explain.sample import Drawn, draw_rows
from softmeans.extras import require
from softmeans.plot.figures import describe
from softmeans.plot.plane import column_label
from softmeans.streaming import on_host, result_of
from softmeans.values import NOISE, Block, Floats, Result
from softmeans.words import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 200
MOST_LINES = 500  # in a panel
MOST_TICKS = 6
ROOMY = 25  # up to this many panels, each has room for axes


def profiles(model: Any, X: Any, clusters: Sequence[int] | None = None) -> "Figure":
    """Draw each cluster's rows as lines, coloured by membership, under its centre in black.

    The values are those that the model compares: standardised, if it scales rows or columns.
    `clusters` chooses the panels; by default there is one for each, up to the 200 largest.
    """
    result = result_of(model)
    return draw_profiles(result, draw_rows([result], None, X), clusters)


def draw_profiles(result: Result, drawn: Drawn, clusters: Sequence[int] | None = None) -> "Figure":
    sizes, state = drawn.counts[0][1:], result.state
    if clusters is None:
        clusters = np.sort(np.argsort(-sizes, kind="stable")[:MOST_PANELS]).tolist()
    elif not len(clusters) or not all(cluster in range(len(sizes)) for cluster in clusters):
        raise ValueError(f"clusters must be numbers from 0 to {len(sizes) - 1}; got {clusters!r}.")
    lines, centers, unit = _as_compared(result, drawn.rows)
    labels = drawn.groups + NOISE
    firmness = on_host(result, "memberships", HOST, Block(drawn.rows)).max(axis=1)
    shown = np.concatenate([lines[labels != NOISE], centers])
    low, high = np.nanquantile(shown, [0.0005, 0.9995])
    low, high = min(low, centers.min()), max(high, centers.max())
    margin, steps = 0.04 * (high - low) or 1, np.arange(lines.shape[1])

    figure, axes, bar = _grid(len(clusters))
    collection = require("matplotlib.collections", "plot").LineCollection
    # Among many clusters no membership is near 1, so the largest one sets the scale.
    style = {"cmap": "plasma_r", "clim": (0, firmness.max() or 1), "rasterized": True}
    ticks = steps[:: -(-len(steps) // MOST_TICKS)]
    roomy = len(clusters) <= ROOMY
    thickness = 1.6 if roomy else 0.8
    stroke = require("matplotlib.patheffects", "plot").withStroke
    halo = stroke(linewidth=2.2 * thickness, foreground="white")  # the core's lines are dark too
    for at, (ax, cluster) in enumerate(zip(axes, clusters, strict=True)):
        members = np.flatnonzero(labels == cluster)[:MOST_LINES]
        members = members[np.argsort(firmness[members])]  # the core goes on top
        points = np.stack(np.broadcast_arrays(steps, lines[members]), axis=-1)
        drawn_lines = collection(points, array=firmness[members], linewidths=0.6, **style)
        ax.add_collection(drawn_lines, autolim=False)
        ax.plot(steps, centers[cluster], "k", linewidth=thickness, path_effects=[halo])
        ax.set(xlim=(0, steps[-1] or 1), ylim=(low - margin, high + margin), xticks=[])
        title = f"{cluster}: {counted(sizes[cluster], 'row')}"
        ax.set_title(title, fontsize=10 if roomy else 7, y=1, pad=3)
        if not ax.get_subplotspec().is_first_col():
            ax.set_yticks([])
        ax.tick_params(labelsize=8 if roomy else 6)
        n_across = ax.get_gridspec().ncols
        if at + n_across >= len(clusters) and (roomy or at % n_across % 2 == 0):
            marks = ticks if roomy else steps[[0, -1]]
            names = [column_label(result, column)[:18] for column in marks]
            ax.set_xticks(marks, names, rotation=40, ha="right", parse_math=False)
    figure.colorbar(drawn_lines, bar, label="membership")
    left_out = f", {len(clusters)} of {len(sizes):,} clusters" * (len(clusters) < len(sizes))
    figure.suptitle(
        f"{describe(result)}{left_out}: {drawn.extent}", y=1 - 0.1 / figure.get_figheight()
    )
    figure.supylabel(unit, fontsize="medium", x=0.08 / figure.get_figwidth())
    bar.set_visible(state.m > 1)
    return figure


def _as_compared(result: Result, rows: Floats) -> tuple[Floats, Floats, str]:
    """Return the rows and the centres on the vertical axis, and its name."""
    state = result.state
    if state.geometry.normalizes:
        return state.as_centers(rows, np.nan), state.centers, "standardised value"
    if result.params.column_scales is None:
        return rows.astype(np.float64), result.centers, "value"
    mean = np.average(result.centers, axis=0, weights=result.mass.mean(axis=1))
    scales = np.array(result.params.column_scales)
    return (rows - mean) / scales, (result.centers - mean) / scales, "standard deviations"


def _grid(count: int) -> tuple["Figure", list[Any], Any]:
    """Return a figure, its panels and the colour bar's axes.

    The margins are fixed, since matplotlib takes many seconds to lay out a hundred panels.
    """
    columns = count if count <= 4 else int(np.ceil(np.sqrt(count)))
    rows = -(-count // columns)
    width, height = (2.6, 2.0) if count <= ROOMY else (1.05, 0.95)
    left, right, bottom, top = 0.8, 1.0, 0.95, 0.65  # in inches
    wide, high = columns * width + left + right, rows * height + bottom + top
    figure = require("matplotlib.figure", "plot").Figure((wide, high))
    edges = {"left": left / wide, "right": 1 - right / wide}
    edges |= {"bottom": bottom / high, "top": 1 - top / high}
    grid = figure.add_gridspec(rows, columns, wspace=0.08, hspace=0.28, **edges)
    axes = [figure.add_subplot(grid[at]) for at in range(count)]
    tall = min(rows * height, 3) / high
    return figure, axes, figure.add_axes((1 - 0.82 / wide, edges["top"] - tall, 0.14 / wide, tall))
