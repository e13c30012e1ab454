"""Rows as points: coloured by cluster, and sized by how firmly they belong to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data.rows import HOST
from softmeans.explain.sample import Drawn, draw_rows
from softmeans.extras import require
from softmeans.plot.bubbles import clear_offsets, draw_bubbles, family_colors
from softmeans.plot.figures import (
    GREY,
    MANY_COLORS,
    counts_every_step,
    describe,
    panels,
)
from softmeans.plot.plane import Plane, lay_out
from softmeans.solver.predict import predict, require_features
from softmeans.streaming import result_of
from softmeans.values import NOISE, Block, Floats, Result
from softmeans.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHAPES = "os^Dv<>P"  # each takes its turn once the colours run out
MOST_LISTED = len(MANY_COLORS)
MOST_MARKED = 10  # centres with a cross; among more, the number itself marks the place
MOST_NUMBERED = 200
LABEL_RADIUS = 8  # in points
MOST_VECTOR_POINTS = 2000
MOST_BOLD_RINGS = 50


def clusters(model: Any, X: Any, ax: "Axes | None" = None) -> "Figure":
    """Draw the rows of X on their first two principal components, as the model scales them.

    A marker's size shows the row's largest membership; a cross in a circle marks each centre.
    X is anything that `predict` takes. Of many rows, a sample with every cluster in it is drawn.
    More than 20 clusters in more than two columns are drawn as numbered bubbles.
    """
    result = result_of(model)
    return draw_clusters(result, draw_rows([result], None, X), ax)


def draw_clusters(result: Result, drawn: Drawn, ax: "Axes | None" = None) -> "Figure":
    figure, (ax,) = panels(ax, (7.4, 5) if len(result.state.centers) <= MOST_MARKED else (10, 7))
    scene, title = _Scene(drawn, *lay_out(result, drawn)), f"{describe(result)}: {drawn.extent}"
    if _is_crowded(result):
        how = scene.show_bubbles(ax, result, drawn.counts[0], family_colors(result), [result])
        ax.set_title(f"{title}\n{how}", fontsize="medium")
        return figure
    keys = scene.show(ax, result, drawn.counts[0], _styles(result))
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set_title(title)
    return figure


def colors_of(result: Result) -> NDArray[Any]:
    """Return the colour in which `clusters` draws each cluster."""
    if _is_crowded(result):
        return family_colors(result)
    return np.array(MANY_COLORS)[_styles(result) % len(MANY_COLORS)]


def _is_crowded(result: Result) -> bool:
    count, width = result.state.centers.shape
    return count > MOST_LISTED and width > 2


def _styles(result: Result) -> NDArray[Any]:
    """Return each cluster's style: its colour, plus the number of colours times its shape.

    Where colours repeat, a cluster takes the free one whose other clusters are farthest away.
    """
    centers, n_colors = result.state.centers, len(MANY_COLORS)
    styles = np.arange(len(centers))
    for cluster in range(n_colors, len(centers)):
        distances = ((centers[:cluster] - centers[cluster]) ** 2).sum(axis=1)
        nearest, colors = np.full(n_colors, np.inf), styles[:cluster] % n_colors
        np.minimum.at(nearest, colors, distances)
        turns = np.bincount(colors)
        nearest[turns > max(len(SHAPES) - 1, cluster // n_colors)] = -1
        color = nearest.argmax()
        styles[cluster] = color + n_colors * turns[color]
    return styles


def compare(models: Any, X: Any) -> "Figure":
    """Draw several models of X side by side, on the last one's principal components.

    `models` is a list, or a dict by title. Clusters that correspond share a colour, and if all
    models have equally many, the rows on which they differ are ringed.
    """
    titled = isinstance(models, Mapping)
    results = [result_of(model) for model in (models.values() if titled else models)]
    if not results:
        raise ValueError("There is nothing to compare: give at least one fitted model.")
    if len({result.columns for result in results} - {None}) > 1:
        raise ValueError("To be compared, models need the same columns in the same order.")
    if any(result.encoding != results[-1].encoding for result in results):
        raise ValueError(
            "To be compared, models need the same logarithms and categories, since they share "
            "their axes. Draw each with plot.clusters."
        )
    crowded = any(map(_is_crowded, results))
    figure, axes = panels(
        None, (8, 7) if crowded else (5.4, 5.4), len(results), sharex=True, sharey=True
    )
    matches = [match_clusters(result, results[-1]) for result in results]
    comparable = len(results) > 1 and len({len(match) for match in matches}) == 1
    drawn = draw_rows(results, [np.append(t, NOISE) for t in matches] if comparable else None, X)
    scene = _Scene(drawn, *lay_out(results[-1], drawn))

    styles = np.arange(max(map(len, matches)))
    styles[: len(matches[-1])] = _styles(results[-1])
    titles = map(str, models) if titled else map(describe, results)
    for ax, title, result, counts, match in zip(
        axes, titles, results, drawn.counts, matches, strict=True
    ):
        if crowded:
            families = np.append(family_colors(results[-1]), GREY)  # grey if it has no match
            colors = families[np.minimum(match, len(families) - 1)]
            figure.supxlabel(scene.show_bubbles(ax, result, counts, colors, results), size="medium")
        else:
            keys = scene.show(ax, result, counts, styles[match])
            ax.legend(
                handles=keys, loc="upper center", bbox_to_anchor=(0.5, -0.13), **_columns(keys)
            )
        facts = f"J = {result.objective:.6g}"
        if counts_every_step(result):
            facts = f"{counted(result.n_iter, 'iteration')}, {facts}"
        ax.set_title(f"{title}\n{facts}", fontsize="medium", parse_math=False)
    verdict = f"differ on {drawn.n_different:,}, ringed" if drawn.n_different else "agree on all"
    figure.suptitle(drawn.extent + f"; the models {verdict}" * comparable)
    return figure


@dataclass(frozen=True)
class _Scene:
    """The drawn rows and their coordinates, which every panel of a figure shares."""

    drawn: Drawn
    plane: Plane
    points: Floats

    def show(self, ax: Any, result: Result, counts: NDArray[Any], styles: NDArray[Any]) -> list:
        """Draw one model, cluster i in `styles[i]`, and return the keys of its legend."""
        block = Block(self.drawn.rows)
        labels = predict(result, block, "labels", HOST)
        firmness = predict(result, block, "memberships", HOST).max(axis=1).astype(np.float64)
        noise = labels == NOISE
        points, centers = self.points, self._places(result)
        if points.shape[1] == 1:
            points = np.column_stack([points, firmness])
            above = firmness.max() + 0.06 * (np.ptp(firmness) or 1)
            centers = np.column_stack([centers, np.full(len(centers), above)])
        points = _drawn_in(points, noise, centers)
        scale = _Sizes.of(result, firmness[~noise], len(points))

        common: dict[str, Any] = {"rasterized": len(points) > MOST_VECTOR_POINTS}
        if noise.any():
            style = {"s": max(scale.full / 3, 9), "c": GREY, "marker": "x", "linewidths": 0.7}
            ax.scatter(*points[noise].T, gid="noise", **style, **common)
        turns, colors = np.divmod(styles[labels], len(MANY_COLORS))
        for turn, shape in enumerate(SHAPES):
            if (mine := ~noise & (turns % len(SHAPES) == turn)).any():
                style = {"c": np.array(MANY_COLORS)[colors[mine]], "marker": shape, "alpha": 0.75}
                sizes = scale.area(firmness[mine])
                ax.scatter(*points[mine].T, sizes, linewidths=0, gid="rows", **style, **common)
        self._ring_differences(ax, points, scale.full)
        _mark_centers(ax, centers)
        ax.set_xlabel(self.plane.names[0], parse_math=False)
        ax.set_ylabel([*self.plane.names, "largest membership"][1], parse_math=False)
        return _keys(counts, styles, scale)

    def show_bubbles(
        self, ax: Any, result: Result, counts: NDArray[Any], colors: Any, in_view: list[Result]
    ) -> str:
        """Draw one model on axes that have room for all of `in_view`. Return how to read it."""
        view = np.concatenate([self._places(other) for other in in_view])
        self._ring_differences(ax, self.points, 5)
        ax.set_xlabel(self.plane.names[0], parse_math=False)
        ax.set_ylabel(self.plane.names[1], parse_math=False)
        return draw_bubbles(ax, self.points, self._places(result), counts[1:], colors, view)

    def _places(self, result: Result) -> Floats:
        return self.plane.place(self.plane.state.given_centers(result.centers))

    def _ring_differences(self, ax: Any, points: Floats, area: float) -> None:
        if count := int(self.drawn.different.sum()):
            area, width = (2 * area, 0.7) if count <= MOST_BOLD_RINGS else (area, 0.3)
            ring = {"facecolors": "none", "edgecolors": "black", "linewidths": width}
            ring["rasterized"] = count > MOST_VECTOR_POINTS
            ax.scatter(*points[self.drawn.different].T, area, gid="different", **ring)


@dataclass(frozen=True)
class _Sizes:
    """From memberships to markers' areas: `low` is a dot, and `high` has the `full` area."""

    low: float
    high: float
    full: float

    @classmethod
    def of(cls, result: Result, firmness: Floats, n_points: int) -> "_Sizes":
        state = result.state
        sums_to_one = state.rule.starts_from is None and state.noise == np.inf
        low = 1 / len(state.centers) if sums_to_one else 0.0
        full = float(np.clip(1200 / n_points**0.5, 14, 70))
        # Among many clusters no membership is near 1, so the largest one sets the scale.
        return cls(1.0 if state.m == 1 else low, float(firmness.max(initial=low)), full)

    def area(self, firmness: Any) -> Floats:
        if self.high <= self.low:
            return np.full(np.shape(firmness), 0.6 * self.full)
        height = np.clip((firmness - self.low) / (self.high - self.low), 0, 1)
        return self.full * (0.12 + 0.88 * height**2)


def _drawn_in(points: Floats, noise: NDArray[np.bool_], centers: Floats) -> Floats:
    """Bring far noise in to a border around the clusters, which it would shrink to a dot."""
    if noise.all():
        return points
    clustered = np.concatenate([points[~noise], centers])
    low, high = clustered.min(axis=0), clustered.max(axis=0)
    return points.clip(low - (high - low) / 2, high + (high - low) / 2)


def _mark_centers(ax: Any, centers: Floats) -> None:
    numbered = centers if len(centers) <= MOST_NUMBERED else centers[:0]
    if len(centers) > MOST_MARKED:
        ax.scatter(*centers.T, 6, "black", linewidths=0, gid="centers")
        place = {"ha": "center", "va": "center", "fontweight": "bold"}
        offsets = clear_offsets(ax, numbered, LABEL_RADIUS)
    else:
        area = float(np.clip(600 / len(centers) ** 0.5, 25, 170))
        width = area**0.5 / 10
        circle = {"facecolors": "white", "edgecolors": "black", "gid": "centers"}
        ax.scatter(*centers.T, area, linewidths=width, zorder=3, **circle)
        ax.scatter(*centers.T, area, "black", marker="+", linewidths=width, zorder=3)
        place, offsets = {}, np.full(centers.shape, 4.5 * width)
    halo = require("matplotlib.patheffects", "plot").withStroke(linewidth=2.5, foreground="white")
    size = "medium" if len(centers) <= MOST_LISTED else "x-small"
    style = {"textcoords": "offset points", "fontsize": size, "path_effects": [halo]}
    for number, (center, offset) in enumerate(zip(numbered, offsets, strict=True)):
        ax.annotate(str(number), center, offset, in_layout=False, **style, **place)


def _keys(counts: NDArray[Any], styles: NDArray[Any], scale: _Sizes) -> list:
    line = require("matplotlib.lines", "plot").Line2D

    def key(label: str, color: str, marker: str = "o", size: float = 7, edge: float = 0) -> Any:
        return line([], [], label=label, color=color, marker=marker, ms=size, mew=edge, ls="")

    keys = []
    for number, style in enumerate(styles if len(styles) <= MOST_LISTED else ()):
        turn, color = divmod(style, len(MANY_COLORS))
        label = f"{number}: {counted(counts[number + 1], 'row')}"
        keys.append(key(label, MANY_COLORS[color], SHAPES[turn % len(SHAPES)]))
    if counts[0]:
        keys.append(key(f"noise: {counted(counts[0], 'row')}", GREY, "x", 5, 0.7))
    if len(styles) <= MOST_MARKED:
        keys.append(key("centre", "black", r"$\bigoplus$", 11))
    if scale.high > scale.low:
        for value in np.linspace(scale.high, scale.low, 3):
            keys.append(key(f"membership {value:.2g}", GREY, size=float(scale.area(value)) ** 0.5))
    return keys


def _columns(keys: list) -> dict[str, Any]:
    few = len(keys) <= 14
    return {"ncols": 2 if few else 4, "fontsize": "medium" if few else "x-small", "frameon": False}


def match_clusters(result: Result, reference: Result) -> NDArray[Any]:
    """Return the reference's number for each cluster, and new numbers for those it lacks."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    require_features(reference, result.state.centers.shape[1])
    theirs, ours = reference.state.centers, reference.state.given_centers(result.centers)
    paired, numbers = linear_sum_assignment(cdist(ours, theirs, "sqeuclidean"))
    matches = np.full(len(ours), -1)
    matches[paired] = numbers
    matches[matches < 0] = np.arange(len(theirs), len(ours))
    return matches
