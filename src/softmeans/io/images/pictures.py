"""PNG, JPEG, BMP and WebP files, and Pillow's images."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import require
from softmeans.io.images.base import PICTURES, TIFF, Image, Refusal, suffix_of

_FORMATS = ("PNG", "JPEG", "BMP", "WEBP")


def is_pillow(image: Any) -> bool:
    return hasattr(image, "getbands")


def read_picture(path: Path) -> Image:
    """Read a picture, which is known by its first bytes whatever its name."""
    pillow = require("PIL.Image", "images")
    try:
        with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
            picture = pillow.open(path, formats=_FORMATS)
    except pillow.DecompressionBombError:
        raise Refusal(
            f"has more than {2 * pillow.MAX_IMAGE_PIXELS:,} pixels, the limit for its format. "
            "Crop it, or save it as TIFF."
        ) from None
    except pillow.UnidentifiedImageError:
        if suffix_of(path) in PICTURES:
            raise
        raise Refusal(
            "is not in a supported format. Convert a picture to PNG or TIFF, a scan to NIfTI, or "
            f"a raster to GeoTIFF; the name of a TIFF file must end with {' or '.join(TIFF)}."
        ) from None
    with picture:
        lossy = picture.format in ("JPEG", "MPO")  # the latter is a phone's JPEG with a preview
        if getattr(picture, "n_frames", 1) > 1 and not lossy:
            raise Refusal("is an animation. Save one frame, or all of them as a TIFF stack.")
        if picture.format == "PNG":  # Pillow would drop the low 8 bits of 16-bit colour
            return _without_alpha(require("imagecodecs", "images").png_decode(path.read_bytes()))
        upright = require("PIL.ImageOps", "images").exif_transpose(picture)
        return replace(from_pillow(upright), lossy=lossy)


def from_pillow(picture: Any) -> Image:
    """Return grey levels or colours, where the plain array would hold indices, inks or alpha."""
    if picture.mode == "LAB":
        return Image(lab_values(np.asarray(picture), signed=True), channels="lab")
    if picture.mode in ("L", "LA", "La") and picture.has_transparency_data:
        picture = picture.convert("LA")
    elif picture.mode == "P" or len(picture.getbands()) > 1:
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    return _without_alpha(np.asarray(picture))


def lab_values(stored: NDArray[Any], signed: bool) -> NDArray[np.float32]:
    """Return L* from 0 to 100, and a* and b* about 0, from unsigned integers of 8 or 16 bits."""
    levels = 2 ** (8 * stored.itemsize)
    values = stored.astype(np.float32)
    values[..., 0] *= 100 / (levels - 1)
    chroma = values[..., 1:]
    chroma -= np.where(chroma >= levels / 2, levels, 0) if signed else levels / 2
    chroma *= 256 / levels
    return values


def _without_alpha(values: NDArray[Any]) -> Image:
    values = np.atleast_3d(values)
    if values.shape[-1] in (2, 4):
        return Image(values[..., :-1], values[..., -1] > 0)
    return Image(values)
