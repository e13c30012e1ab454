"""A segmented picture, or one slice of a volume, beside its labels and their certainty."""

from typing import TYPE_CHECKING, Any

import numpy as np

from softmeans.extras import require
from softmeans.plot.figures import PALETTE, panels
from softmeans.values import NOISE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from softmeans.segmentation import Segmentation

MOST_PIXELS = 1000  # along a side
TICKS_PER_INCH = 3  # of the figure's height


def segments(found: "Segmentation", axis: int | None = None, first_label: int = 0) -> "Figure":
    """Draw the values that were clustered, the labels, and each pixel's largest membership.

    A bias field is drawn too, and left in the image. Of several scans, the first stands for all.
    Of a volume, the slice across `axis` with the most pixels in the mask is drawn. By default
    that is the last axis of a volume in Fortran order, as NIfTI's are, and otherwise the first.
    The key numbers the clusters from `first_label`, which is 1 in files.
    """
    index, where, scan = _choose_slice(found, axis)
    labels, values = found.labels[index], found.values[index]
    gains = None if found.bias is None else np.atleast_3d(found.bias[index])
    outside, count = ~found.mask[index], len(found.centers)
    firmness = found.memberships_at(index).max(axis=-1)
    shape = labels.shape[::-1] if scan else labels.shape
    height = float(np.clip(3.1 * shape[0] / shape[1], 1.5, 5)) + 0.5
    figure, axes = panels(None, (3.7, height), 3 if gains is None else 4)

    def show(ax: Any, title: str, plane: Any, **style: Any) -> Any:
        ax.set_title(title, fontsize="medium")
        ax.set_axis_off()
        style["aspect"] = "auto" if max(shape) > 20 * min(shape) else "equal"  # or it would vanish
        # NIfTI's first axis runs across, and its second upwards.
        return ax.imshow(plane.swapaxes(0, 1)[::-1] if scan else plane, **style)

    values = values if gains is None else values * gains
    # Separate scans make no colours together, and Lab's first channel is its lightness.
    values = values if found.channels == "colours" else values[..., :1]
    show(axes[0], f"Image{where}", _for_display(values, outside), cmap="gray", vmin=0, vmax=1)
    colors = require("matplotlib.colors", "plot")
    few = count <= len(PALETTE)
    picture = show(
        axes[1],
        "Labels",
        np.ma.array(labels + first_label, mask=labels == NOISE),
        cmap=colors.ListedColormap(PALETTE[:count]) if few else "viridis",
        vmin=first_label - 0.5,
        vmax=first_label + count - 0.5,
        interpolation="nearest",
    )
    ticks = range(first_label, first_label + count, -(-count // int(TICKS_PER_INCH * height)))
    figure.colorbar(picture, ticks=ticks, shrink=0.7)
    low = min(float(firmness.min(where=~outside, initial=1)), 0.5)
    doubt = np.ma.array(firmness, mask=outside)
    picture = show(axes[2], "Largest membership", doubt, cmap="cividis", vmin=low, vmax=1)
    figure.colorbar(picture, shrink=0.7)
    if gains is not None:
        field = np.ma.array(gains[..., 0], mask=outside)
        figure.colorbar(show(axes[3], "Gain, divided out", field, cmap="magma"), shrink=0.7)
    return figure


def _choose_slice(found: "Segmentation", axis: int | None) -> tuple[tuple[Any, ...], str, bool]:
    """Return the index of the pixels to draw, words for it, and whether it is a NIfTI slice."""
    mask = found.mask
    index: list[Any] = [slice(None, None, -(-max(mask.shape) // MOST_PIXELS))] * mask.ndim
    if mask.ndim == 2:
        return tuple(index), "", False
    if axis not in (None, *range(-3, 3)):
        raise ValueError(f"axis must be 0, 1 or 2; got {axis!r}.")
    scan = bool(np.isfortran(mask))
    axis = (2 * scan if axis is None else axis) % 3
    areas = np.count_nonzero(mask, axis=tuple({0, 1, 2} - {axis}))
    largest = np.flatnonzero(areas == areas.max())
    index[axis] = int(largest[len(largest) // 2])
    return tuple(index), f", slice {index[axis]} of axis {axis}", scan


def _for_display(values: Any, outside: Any) -> Any:
    """Return grey levels or colours from 0 to 1, stretched over the pixels inside."""
    shown = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    shown = shown[..., :3] if values.shape[-1] in (3, 4) else shown.mean(axis=-1)
    low, high = np.percentile(shown if outside.all() else shown[~outside], [0.1, 99.9])
    return np.clip((shown - low) / (high - low or 1), 0, 1)
