"""Cluster the pixels of a picture or the voxels of a volume by their values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans import solver
from softmeans.backends import from_device
from softmeans.data import is_path
from softmeans.engine import open_engine
from softmeans.io.images import Image, nonzero, read_image, read_mask
from softmeans.params import Params
from softmeans.solver.survey import TooFewRows
from softmeans.values import NOISE, Floats, Output, Progress, Result, working_dtype

Mask = NDArray[np.bool_]

LUMA = (0.299, 0.587, 0.114)  # the brightness of red, green and blue (ITU-R BT.601)
SLAB_VALUES = 1 << 22  # of results in hand at once, besides the output


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What `segment` found. Clusters are numbered from dark to bright."""

    result: Result = field(repr=False)  # the fit, with the clusters in the solver's order
    values: NDArray[Any] = field(repr=False)  # as clustered: the image's shape, then channels
    mask: Mask = field(repr=False)  # the pixels that were clustered
    labels: NDArray[np.int32] = field(repr=False)  # the image's shape; −1 outside the mask
    centers: Floats  # (C,) for a grey image, or (C, channels)

    @cached_property
    def memberships(self) -> NDArray[np.float32]:
        """The shape of `labels`, then C; 0 outside the mask. Computed on first use."""
        return self.memberships_at(...)

    def memberships_at(self, index: Any) -> NDArray[np.float32]:
        """Return the memberships of the pixels `labels[index]`, without computing the others."""
        values = self.values[(*np.index_exp[index], slice(None))]
        return _assign(self.result, values, np.asarray(self.mask[index]), "memberships")


def segment(
    image: Any,
    n_clusters: int | str,
    mask: Any = None,
    spatial: float = 0.0,
    *,
    channel_axis: int | str | None = "auto",
    **params: Any,
) -> Segmentation:
    """Cluster the pixels of an image, which is an array or the path of a file.

    Parameters
    ----------
    image : array or path
    n_clusters : int or "auto"
    mask : array, path or "nonzero", default=None
        Of the image's shape, and non-zero inside; "nonzero" takes the pixels that are not 0.
        Pixels that are NaN, or transparent in a file, are always outside.
    spatial : float, default=0.0
        The weight α of a pixel's neighbours against its own value; try 2 for a noisy scan.
        What is clustered is (x + α · mean of the neighbours) / (1 + α) (Szilágyi et al. 2003).
    channel_axis : int, "auto" or None, default="auto"
        The axis of an array's colours or channels, or None if it has none. With "auto", a 3-D
        array is a colour picture if its last axis has length 3 or 4, and otherwise a volume,
        unless the mask's shape tells which; a 4-D array has its channels last.
    **params
        Those of `FuzzyCMeans`, and `algorithm`: "fcm", "kmeans", "pcm" or "gk".

    Returns
    -------
    Segmentation
        With `labels`, `memberships` and `centers`.
    """
    image, mask = from_device(image), from_device(mask)
    params = {name: from_device(value) for name, value in params.items()}
    settings = Params(n_clusters, **params)  # type: ignore[arg-type]
    if not is_path(image):
        return segment_image(_as_image(image, channel_axis, mask), settings, mask, spatial)
    if channel_axis != "auto":
        raise ValueError("A file says which of its axes holds channels; leave out channel_axis.")
    return segment_image(read_image(image), settings, mask, spatial)


def segment_image(
    image: Image,
    params: Params,
    mask: Any,
    spatial: float,
    progress: Callable[[Progress], None] | None = None,
) -> Segmentation:
    if not (isinstance(spatial, Real) and 0 <= spatial < math.inf):
        raise ValueError(f"spatial must be a finite number ≥ 0; got {spatial!r}.")
    if image.values.dtype.kind not in "biuf" or not image.values.size:
        raise ValueError(
            f"The image must hold real numbers; got {image.values.size} of {image.values.dtype}."
        )
    inside = _inside(image, mask)
    # Either way a copy, since the memberships are computed later.
    values = _smoothed(image.values, inside, spatial) if spatial else image.values.copy("K")
    engine = open_engine(_rows(*_in_memory_order(values, inside)), None, params)
    if params.n_clusters != "auto" and len(engine.block) < params.n_clusters:
        raise _too_few(len(engine.block), params)
    try:
        result = solver.fit(engine, params, progress)
    except TooFewRows as error:
        raise _too_few(error.n_rows, params) from None
    del engine
    centers = result.centers[_dark_to_bright(result)]
    centers = centers[:, 0] if centers.shape[1] == 1 else centers
    return Segmentation(result, values, inside, _assign(result, values, inside, "labels"), centers)


def _too_few(count: int, params: Params) -> ValueError:
    return ValueError(
        f"The pixels to cluster have no more than {count} distinct values, fewer than the "
        f"{params.n_clusters} clusters asked for. Ask for fewer, or widen the mask."
    )


def _as_image(array: Any, channel_axis: Any, mask: Any) -> Image:
    if getattr(array, "mode", None) in ("P", "PA"):  # as an array, it is its palette's indices
        array = array.convert("RGB")
    values = np.asarray(array)
    if channel_axis == "auto":
        colour = values.ndim == 3 and values.shape[-1] in (3, 4)
        if values.ndim == 3 and np.ndim(mask) in (2, 3):
            colour = np.ndim(mask) == 2 and np.shape(mask) == values.shape[:2]
        channel_axis = -1 if colour or values.ndim == 4 else None
    elif channel_axis is not None and not (
        isinstance(channel_axis, Integral) and -values.ndim <= int(channel_axis) < values.ndim
    ):
        raise ValueError(
            f'channel_axis must be "auto", None or one of the image\'s {values.ndim} axes; '
            f"got {channel_axis!r}."
        )
    if values.ndim - (channel_axis is not None) not in (2, 3):
        raise ValueError(
            f"An image has two or three axes, and may have one more of channels; got shape "
            f"{values.shape}. For a table of rows, use FuzzyCMeans."
        )

    def channels_last(some: NDArray[Any]) -> NDArray[Any]:
        return some[..., None] if channel_axis is None else np.moveaxis(some, channel_axis, -1)

    if np.ma.is_masked(array):
        return Image(channels_last(values), np.asarray(~channels_last(array.mask).any(axis=-1)))
    return Image(channels_last(values))


def _inside(image: Image, mask: Any) -> Mask:
    """Return the pixels to cluster, laid out in memory as the image is."""
    channels = np.moveaxis(image.values, -1, 0)
    inside = np.full_like(channels[0], mask is None, bool)
    if isinstance(mask, str) and mask == "nonzero":
        for channel in channels:
            inside |= channel != 0
    elif mask is not None:
        given = read_mask(mask, image) if is_path(mask) else np.ma.filled(mask, 0)
        if given.shape != image.shape or given.dtype.kind not in "biuf":
            raise ValueError(
                f"The mask must be numbers or booleans in the image's shape, {image.shape}; "
                f"got {given.dtype} in the shape {given.shape}."
            )
        inside |= nonzero(given)
    if image.visible is not None:
        inside &= image.visible
    if channels.dtype.kind == "f" and not np.isfinite(channels).all():
        inside &= ~np.isnan(channels).any(axis=0)
        if (infinite := np.isinf(channels).any(axis=0) & inside).any():
            where = tuple(map(int, np.unravel_index(infinite.argmax(), inside.shape)))
            raise ValueError(f"The pixel at {where} is infinite. Mask it out, or make it NaN.")
    if not inside.any():
        raise ValueError("There is nothing to cluster: every pixel is outside the mask, or NaN.")
    return inside


def _smoothed(values: NDArray[Any], inside: Mask, alpha: float) -> NDArray[Any]:
    """Mix each pixel with the mean of its 8, or 26, neighbours, as far as they are inside.

    Clustering the mixture has the centre update of Chen and Zhang's FCM_S1, at the plain cost.
    """
    mixed = values.astype(working_dtype(values.dtype), order="K")
    counts = _neighbour_sums(inside.view(np.uint8))
    changed = inside & (counts > 0)
    for channel in np.moveaxis(mixed, -1, 0):
        step = _neighbour_sums(np.where(inside, channel, 0))
        step /= np.maximum(counts, 1)
        step -= channel
        step *= alpha / (1 + alpha)
        np.add(channel, step, out=channel, where=changed)
    return mixed


def _neighbour_sums(plane: NDArray[Any]) -> NDArray[Any]:
    """Sum a window of 3 along each axis in turn, and take the pixel itself out."""
    total = plane
    for axis in range(plane.ndim):
        before, total = total.swapaxes(0, axis), total.copy("K")
        total.swapaxes(0, axis)[1:] += before[:-1]
        total.swapaxes(0, axis)[:-1] += before[1:]
    total -= plane
    return total


def _in_memory_order(values: NDArray[Any], mask: Mask, *more: NDArray[Any]) -> list[NDArray[Any]]:
    """Reverse the axes of space if they are in Fortran order, as in NIfTI, for speed."""
    space = range(mask.ndim)[:: -1 if np.isfortran(mask) else 1]
    return [a.transpose(*space, *range(mask.ndim, a.ndim)) for a in (values, mask, *more)]


def _rows(values: NDArray[Any], mask: Mask) -> NDArray[Any]:
    """Return the pixels inside the mask, (n, channels)."""
    if mask.all():
        return values.reshape(-1, values.shape[-1])
    return np.stack([channel[mask] for channel in np.moveaxis(values, -1, 0)], axis=1)


def _dark_to_bright(result: Result) -> NDArray[np.intp]:
    centers = result.centers
    colour = centers.shape[1] in (3, 4)
    return np.argsort(centers[:, :3] @ LUMA if colour else centers.sum(axis=1), kind="stable")


def _assign(result: Result, values: NDArray[Any], mask: Mask, output: Output) -> NDArray[Any]:
    """Return the labels or memberships of the pixels inside, in the image's shape."""
    if mask.ndim == 0:
        return _assign(result, values[None], mask[None], output)[0]
    order = _dark_to_bright(result)
    reordered = bool((np.diff(order) < 0).any())
    out: NDArray[Any]
    if output == "labels":
        out = np.full_like(mask, NOISE, np.int32)
    elif np.isfortran(mask):
        out = np.moveaxis(np.zeros((*mask.shape[::-1], len(order)), np.float32).T, 0, -1)
    else:
        out = np.zeros((*mask.shape, len(order)), np.float32)
    values, mask, ordered = _in_memory_order(values, mask, out)
    step = max(1, SLAB_VALUES * len(mask) // max(out.size, 1))
    for start in range(0, len(mask), step):
        slab = slice(start, start + step)
        if not mask[slab].any():
            continue
        engine = open_engine(_rows(values[slab], mask[slab]), None, result.params, sweeps=1)
        found = solver.predict_all(result, engine, output)
        if reordered and output == "labels":
            found = np.append(np.argsort(order), NOISE).astype(np.int32)[found]
        elif reordered:
            found = found[:, order]
        if len(found) == mask[slab].size:
            ordered[slab] = found.reshape(ordered[slab].shape)
        else:
            ordered[slab][mask[slab]] = found
    return out
