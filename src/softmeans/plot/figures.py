"""What every picture shares: its figure, its colours, its model's name, and saving it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from softmeans.extras import require
from softmeans.io.atomic import StrPath, atomic_write
from softmeans.models import ALGORITHMS
from softmeans.values import Result
from softmeans.words import counted as counted
from softmeans.words import softness_in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
GREY = "#707070"
# For more clusters: Okabe and Ito's, then darker and lighter colours between them.
MANY_COLORS = (
    *PALETTE,
    *("#332288", "#882255", "#99DDAA", "#663300", "#AA44CC", "#999933", "#FFAABB", "#004D40"),
    *("#BBAAEE", "#EE2255", "#66CC00", "#00CCCC", "#BB9977"),
)


def save(figure: "Figure", path: StrPath, dpi: float = 150) -> None:
    """Write a figure atomically, in the format that the suffix names: .png, .svg, .pdf, …"""
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"Cannot tell the format of {path}. End the name with .png, .svg or .pdf.")
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format=suffix, dpi=dpi)


def panels(
    ax: "Axes | None", size: tuple[float, float], count: int = 1, **sharing: Any
) -> tuple["Figure", list["Axes"]]:
    """Return the user's `ax` with its figure, or a new figure of `count` axes, each this size."""
    if ax is not None:
        return ax.figure.figure, [ax]
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = require("matplotlib.figure", "plot").Figure(
        (columns * size[0], rows * size[1]), layout="constrained"
    )
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def describe(result: Result) -> str:
    algorithm = ALGORITHMS[result.params.algorithm]
    return ", ".join([algorithm.title, *softness_in_words(result.softness, 3) * (algorithm.m != 1)])


def counts_every_step(result: Result) -> bool:
    """The default start and solver do most of their work before the iterations that are counted."""
    init = result.params.init
    return result.params.solver == "bezdek" and not (isinstance(init, str) and init == "k-means++")
