"""From what a user passes to an image and its mask, and from those to rows."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.backends import from_device
from softmeans.data import is_path
from softmeans.io.images import as_mask, read_image, read_mask, stacked
from softmeans.io.images.base import Channels, Image, Mask, nonzero
from softmeans.io.images.pictures import from_pillow, is_pillow
from softmeans.io.images.volumes import from_nibabel, is_nibabel

Positions = tuple[NDArray[np.intp], ...]  # an array of coordinates for each axis of space

MOST_DRAWS = 1 << 20


def as_image(given: Any, channel_axis: Any, mask: Any) -> Image:
    """Return an array, a path, an image of nibabel's or Pillow's, or a list of them as an image."""
    several = isinstance(given, list | tuple) and len(given) > 0
    parts = list(given) if several else [given]
    if any(is_path(part) or is_nibabel(part) for part in parts) and channel_axis != "auto":
        raise ValueError("A file says which of its axes holds channels; leave out channel_axis.")
    if all(map(is_path, parts)):
        return read_image(*parts)
    if several and channel_axis == "auto" and all(map(_is_image, parts)):
        images = [as_image(part, channel_axis, mask) for part in parts]
        return stacked(images, [f"image {number}" for number in range(1, len(parts) + 1)])
    if is_nibabel(given):
        return from_nibabel(given)
    if is_pillow(given) and channel_axis == "auto":
        return from_pillow(given)
    mask_shape = np.shape(mask) if isinstance(mask, list | tuple) else getattr(mask, "shape", ())
    return _from_array(from_device(given), channel_axis, tuple(mask_shape))


def _is_image(part: Any) -> bool:
    """Tell an image from a row of one, in a list."""
    return is_path(part) or is_pillow(part) or len(getattr(part, "shape", ())) >= 2


def _from_array(array: Any, channel_axis: Any, mask_shape: tuple[int, ...]) -> Image:
    values = np.asarray(array)
    if channel_axis == "auto":
        colour = values.ndim == 3 and values.shape[-1] in (3, 4)
        if values.ndim == 3 and len(mask_shape) in (2, 3):
            colour = mask_shape == values.shape[:2]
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

    values, visible = channels_last(values), None
    if np.ma.is_masked(array):
        visible = np.asarray(~channels_last(array.mask).any(axis=-1))
    rgb = values.dtype == np.uint8 and values.shape[-1] == 3
    channels: Channels = "scans" if values.ndim == 4 and not rgb else "colours"
    return Image(values, visible, channels)


def is_nonzero(mask: Any) -> bool:
    return isinstance(mask, str) and mask == "nonzero"


def is_mask_file(mask: Any) -> bool:
    return is_path(mask) and not is_nonzero(mask)


def inside_of(image: Image, mask: Any, corner: Any = 0) -> Mask:
    """Return the pixels to cluster, laid out in memory as the image is.

    If the image is a window of a larger one, `corner` is where it starts.
    """
    if image.values.dtype.kind not in "biuf" or not image.values.size:
        raise ValueError(
            f"The image must hold real numbers; got {image.values.size} of {image.values.dtype}."
        )
    channels = np.moveaxis(image.values, -1, 0)
    inside = np.full_like(channels[0], mask is None, bool)
    if is_nonzero(mask):
        for channel in channels:
            inside |= channel != 0
    elif mask is not None:
        inside |= _given_mask(mask, image)
    if image.visible is not None:
        inside &= image.visible
    if channels.dtype.kind == "f" and not np.isfinite(channels).all():
        inside &= ~np.isnan(channels).any(axis=0)
        if (infinite := np.isinf(channels).any(axis=0) & inside).any():
            where = np.add(np.unravel_index(infinite.argmax(), inside.shape), corner).tolist()
            raise ValueError(f"The pixel at {(*where,)} is infinite. Mask it out, or make it NaN.")
    return inside


def _given_mask(mask: Any, image: Image) -> Mask:
    if is_path(mask):
        given = read_mask(mask, image)
    elif is_nibabel(mask) or is_pillow(mask):
        given = as_mask(as_image(mask, "auto", None), image, "The mask")
    else:
        given = np.ma.filled(from_device(mask), 0)
    if given.shape != image.shape or given.dtype.kind not in "biuf":
        raise ValueError(
            f"The mask must be numbers or booleans in the image's shape, {image.shape}; "
            f"got {given.dtype} in the shape {given.shape}."
        )
    return given if given.dtype == bool else nonzero(given)


def require_pixels(count: int) -> None:
    if not count:
        raise ValueError(
            "There is nothing to cluster: every pixel is outside the mask, or has no value."
        )


def in_memory_order(values: NDArray[Any], mask: Mask, *more: NDArray[Any]) -> list[NDArray[Any]]:
    """Reverse the axes of space if they are in Fortran order, as in NIfTI, for speed."""
    space = range(mask.ndim)[:: -1 if np.isfortran(mask) else 1]
    return [a.transpose(*space, *range(mask.ndim, a.ndim)) for a in (values, mask, *more)]


def rows_of(values: NDArray[Any], mask: Mask) -> NDArray[Any]:
    """Return the pixels inside the mask, (n, channels)."""
    if mask.all():
        return values.reshape(-1, values.shape[-1])
    return np.stack([channel[mask] for channel in np.moveaxis(values, -1, 0)], axis=1)


def locate(mask: Mask, row: int) -> str:
    """Name the pixel that is this row of those inside, counted in their order in memory."""
    order: Any = "F" if np.isfortran(mask) else "C"
    where = np.unravel_index(np.flatnonzero(mask.ravel(order))[row], mask.shape, order)
    return f"the pixel at {tuple(map(int, where))}"


def sample_positions(mask: Mask, size: int) -> Positions:
    """Return about `size` pixels inside the mask, or all if there are no more; always the same."""
    rng, count = np.random.default_rng(0), np.count_nonzero(mask)
    if count <= size:
        return np.nonzero(mask)
    if (draws := size * mask.size // count) > MOST_DRAWS:
        return np.unravel_index(rng.choice(np.flatnonzero(mask), size), mask.shape)
    drawn = np.unravel_index(rng.integers(mask.size, size=draws), mask.shape)
    inside = mask[drawn]
    return tuple(axis[inside] for axis in drawn)
