"""TIFF pictures and stacks that have no place on the earth."""

import struct
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import require
from softmeans.io.images.base import Image, PixelSize, Refusal, check_size, metric_size
from softmeans.io.images.pictures import lab_values

_MILLIMETRES = {"nm": 1e-6, "micron": 1e-3, "um": 1e-3, "\\u00B5m": 1e-3, "mm": 1.0, "cm": 10.0}


def read_tiff(path: Path) -> Image:
    with require("tifffile", "images").TiffFile(path) as tiff:
        _check_whole(tiff)
        first, *others = tiff.series
        page, shape, axes = first.keyframe, first.shape, first.axes
        # Some programs write each slice of a stack as an image of its own.
        alike = [first, *(s for s in others if (s.shape, s.dtype) == (shape, first.dtype))]
        if len(alike) > 1:
            shape, axes = (len(alike), *shape), "Z" + axes
        check_size((*shape, 3) if page.photometric.name == "PALETTE" else shape)
        channels = [i for i, axis in enumerate(axes) if axis in "CS"]
        if len(shape) - len(channels) > 3:
            raise Refusal(f"has the axes {axes}, of sizes {shape}. Save one volume per file.")
        if len(alike) <= len(others):
            warnings.warn(f"{path} holds images of several sizes; using the first.", stacklevel=2)
        values = np.stack([s.asarray() for s in alike]) if len(alike) > 1 else first.asarray()
        values = np.moveaxis(values, channels, range(-len(channels), 0))
        values = values.reshape(*values.shape[: len(shape) - len(channels)], -1)
        image = _as_displayed(values, page)
        return replace(image, pixel_size=_calibration(tiff, len(image.shape)))


def _calibration(tiff: Any, n_axes: int) -> PixelSize | None:
    """Return the size that ImageJ recorded. A plain resolution tag is only a size for printing."""
    described = tiff.imagej_metadata or {}
    if (unit := _MILLIMETRES.get(described.get("unit", ""))) is None:
        return None
    sides = [1 / per_unit if per_unit else 0 for per_unit in tiff.pages.first.resolution]
    sides.append(described.get("spacing", 1))
    return metric_size([unit * side for side in sides[:n_axes]])


def _check_whole(tiff: Any) -> None:
    """tifffile would return what is left of a stack that was cut short, and only log it."""
    file, layout = tiff.filehandle, tiff.tiff
    if (link := tiff.pages.next_page_offset) is not None:
        file.seek(link)
        if struct.unpack(layout.offsetformat, file.read(layout.offsetsize))[0] >= file.size:
            raise EOFError("it ends before its last page")
    promised = (tiff.imagej_metadata or {}).get("images", 1)  # a long stack has one page's tags
    if sum(series.size for series in tiff.series) < promised * tiff.pages.first.size:
        raise EOFError(f"it holds fewer than its {promised} images")


def _as_displayed(values: NDArray[Any], page: Any) -> Image:
    """Turn a TIFF's samples into values that grow with brightness."""
    kind, white = page.photometric.name, 2**page.bitspersample - 1
    visible = None
    if page.extrasamples and page.extrasamples[-1] in (1, 2):  # the two kinds of alpha
        values, visible = values[..., :-1], values[..., -1] > 0
    if kind == "PALETTE":
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        values = colours.astype(np.uint8)[values[..., 0].astype(np.uint16)]
    elif kind == "MINISWHITE" and values.dtype.kind in "bu":
        values = white - values.astype(np.promote_types(values.dtype, np.uint8))
    elif kind == "MINISWHITE":
        values = values.max() - values.astype(np.float64)
    elif kind == "SEPARATED" and values.shape[-1] == 4 and values.dtype.kind == "u":  # CMYK
        values = (white - values[..., :3]) * (1 - values[..., 3:] / np.float32(white))
    elif kind in ("CIELAB", "ICCLAB") and values.shape[-1] == 3 and values.dtype.kind in "iu":
        stored = values.astype(f"u{values.itemsize}")  # L* has no sign, whatever the file says
        return Image(lab_values(stored, signed=kind == "CIELAB"), visible, "lab")
    return Image(values, visible)
