"""Many clusters of wide rows, each as a numbered bubble. As points they would cover each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.plot.figures import GREY, MANY_COLORS, PALETTE
from softmeans.values import Floats, Result

MOST_NUMBERED = 400
N_FAMILIES = 10
COVERED = 0.2  # the share of the axes that the bubbles take
LEAST_RADIUS = 6.5  # in points: room for three digits


def family_colors(result: Result) -> NDArray[Any]:
    """Return a colour for each cluster, shared by those that Ward's method groups together."""
    from scipy.cluster.hierarchy import fcluster, linkage

    centers = result.state.centers
    if len(centers) > MOST_NUMBERED:
        return np.full(len(centers), PALETTE[0])
    return np.array(MANY_COLORS)[fcluster(linkage(centers, "ward"), N_FAMILIES, "maxclust") - 1]


def draw_bubbles(
    ax: Any, rows: Floats, centers: Floats, sizes: Any, colors: Any, view: Floats
) -> str:
    """Draw (n, 2) rows in grey, under bubbles near the (C, 2) centres. Return how to read them.

    The axes are set to show the points in `view`.
    """
    low, high = view.min(axis=0), view.max(axis=0)
    span = np.where(high > low, high - low, 1.0) * 1.2
    low = (low + high - span) / 2
    ax.set(xlim=(low[0], low[0] + span[0]), ylim=(low[1], low[1] + span[1]))
    ax.scatter(*rows.T, 4, GREY, alpha=0.25, linewidths=0, rasterized=True, gid="rows")
    room = _room(ax)
    radii = np.sqrt(COVERED * room.prod() * sizes / max(sizes.sum(), 1) / np.pi)
    style = {"c": colors, "alpha": 0.55, "linewidths": 0, "gid": "centers"}
    if len(centers) > MOST_NUMBERED:
        ax.scatter(*centers.T, radii**2, rasterized=True, **style)
        return "A bubble for each cluster, whose area shows its size"
    radii = np.maximum(radii, LEAST_RADIUS)
    places = _pushed_apart((centers - low) / span * room, radii, room) / room * span + low
    ax.scatter(*places.T, 4 * radii**2, **style)
    for number, (x, y) in enumerate(places):
        ax.text(x, y, str(number), ha="center", va="center", fontsize=7, in_layout=False)
    return (
        "A bubble for each cluster, moved clear of the others. Area shows size, and alike clusters "
        "share a colour"
    )


def clear_offsets(ax: Any, centers: Floats, radius: float) -> Floats:
    """Return how far to move a label of this radius from each centre, in points, to part them."""
    (low, high), room = np.transpose([ax.get_xlim(), ax.get_ylim()]), _room(ax)
    places = (centers - low) / (high - low) * room
    return _pushed_apart(places, np.full(len(places), radius), room) - places


def _room(ax: Any) -> Floats:
    """Return the width and height of the axes in points."""
    return ax.get_position().size * ax.figure.figure.get_size_inches() * 72


def _pushed_apart(places: Floats, radii: Floats, room: Floats) -> Floats:
    """Move overlapping circles away from each other, within the room."""
    places = places + np.random.default_rng(0).normal(0, 0.01, places.shape)  # so none coincide
    wanted = radii[:, None] + radii
    np.fill_diagonal(wanted, 0)
    for _ in range(200):
        dx, dy = (axis[:, None] - axis for axis in places.T)
        apart = np.hypot(dx, dy) + 1e-9
        push = np.maximum(wanted - apart, 0) / apart / 2
        if (push * apart).max(initial=0) < 0.1:
            break
        places = places + np.column_stack([(push * dx).sum(axis=1), (push * dy).sum(axis=1)])
        places = places.clip(radii[:, None], room - radii[:, None])
    return places
