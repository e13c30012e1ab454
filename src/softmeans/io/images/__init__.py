"""Read pictures, scans and rasters with every bit of their values, and write maps for them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from softmeans.io.atomic import StrPath
from softmeans.io.images import volumes
from softmeans.io.images.base import PICTURES, TIFF, Image, Mask, both, decoding, nonzero, suffix_of
from softmeans.io.images.pictures import read_picture
from softmeans.io.images.raster import DRIVERS, is_raster, open_raster
from softmeans.io.images.tiff import read_tiff


def is_image_name(path: StrPath) -> bool:
    if suffix_of(path) == ".par":  # Philips's header, or else a table in Parquet
        return any(Path(path).with_suffix(end).exists() for end in (".rec", ".REC"))
    return suffix_of(path) in (*PICTURES, *volumes.SUFFIXES, *DRIVERS)


def existing(path: StrPath) -> Path:
    """Return the path of a file that can be read. Any other gets the system's own error."""
    path = Path(path).expanduser()
    path.open("rb").close()
    return path


def read_image(*names: StrPath) -> Image:
    """Read a file; or several, as the channels of one image."""
    paths = list(map(existing, names))
    if all(map(is_raster, paths)):
        with open_raster(paths) as raster:
            return raster.read_all()
    if len(paths) > 1:
        return stacked(list(map(read_image, paths)), list(map(str, paths)))
    suffix = suffix_of(paths[0])
    with decoding(paths[0]):
        if suffix in (*volumes.SUFFIXES, ".img"):
            return volumes.read_volume(paths[0])
        return read_tiff(paths[0]) if suffix in TIFF else read_picture(paths[0])


def stacked(images: Sequence[Image], names: Sequence[str]) -> Image:
    """Return separate scans of one subject as the channels of one image, placed as the first is."""
    first = images[0]
    if len(images) == 1:
        return first
    for image, name in zip(images, names, strict=True):
        if image.shape != first.shape:
            raise ValueError(
                f"{name} has the shape {image.shape}, and {names[0]} has {first.shape}. Several "
                "images are the channels of one, so resample them to one grid."
            )
        volumes.require_same_place(image, first, name)
    return replace(
        first,
        values=np.concatenate([image.values for image in images], axis=-1),
        visible=reduce(both, (image.visible for image in images)),
        channels="scans",
        files=tuple(file for image in images for file in image.files),
    )


def read_mask(name: StrPath, like: Image) -> Mask:
    """Return where a file is not zero."""
    path = existing(name)
    if like.grid is not None and is_raster(path):
        with open_raster([path], like.grid) as raster:
            return raster.read_mask(like.grid.whole)
    return as_mask(read_image(path), like, f"The mask {name}")


def as_mask(mask: Image, like: Image, name: str) -> Mask:
    volumes.require_same_place(mask, like, name)
    # JPEG leaves faint ripples around every edge.
    marked = mask.values > mask.values.max() / 2 if mask.lossy else nonzero(mask.values)
    return np.asarray(both(np.asarray(marked.any(axis=-1)), mask.visible))
