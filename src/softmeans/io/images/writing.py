"""Write labels and membership maps that lie where their image does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import require
from softmeans.io.atomic import StrPath, atomic_write
from softmeans.io.images.base import NIFTI, TIFF, Image, suffix_of
from softmeans.io.images.geotiff import map_writer
from softmeans.io.images.volumes import as_nifti


def output_format(path: StrPath, like: Image, maps: bool = False) -> str:
    """Return the suffix of a file for labels or membership maps, if its format can hold them."""
    flat = not maps and len(like.shape) == 2
    allowed = (".png",) * flat + (*TIFF, *NIFTI, ".npy")
    if suffix_of(path) not in allowed:
        what = "membership maps" if maps else "labels" if flat else "the labels of a volume"
        raise ValueError(f"{path} cannot hold {what}. End the name with {', '.join(allowed)}.")
    return suffix_of(path)


def write_labels(path: StrPath, labels: NDArray[Any], like: Image) -> None:
    """Write labels that count from 0, with −1 outside, as numbers from 1, with 0 outside."""
    numbers = np.empty_like(labels, np.min_scalar_type(int(labels.max()) + 1))
    _write(path, np.add(labels, 1, out=numbers, casting="unsafe"), like)


def write_maps(path: StrPath, maps: NDArray[Any], like: Image) -> None:
    """Write memberships, whose last axis is the cluster, as float32."""
    _write(path, maps.astype(np.float32, copy=False), like)


def _write(path: StrPath, values: NDArray[Any], like: Image) -> None:
    maps = values.ndim > len(like.shape)
    suffix = output_format(path, like, maps)
    if suffix in TIFF and like.grid is not None:
        bands = np.atleast_3d(values)
        with map_writer(path, like.grid, bands.shape[-1], bands.dtype) as write:
            write(like.grid.whole, bands)
        return
    with atomic_write(path) as temporary:
        if suffix in NIFTI:
            as_nifti(values, like, maps).to_filename(temporary)
            return
        with temporary.open("wb") as file:
            if suffix == ".npy":
                np.save(file, values)
            elif suffix == ".png":
                require("PIL.Image", "images").fromarray(values).save(file, "PNG")
            else:  # in ImageJ's order of axes, which other viewers follow
                axes = "Z" * (len(like.shape) == 3) + "C" * maps + "YX"
                pages = np.moveaxis(values, -1, -3) if maps else values
                options = {"photometric": "minisblack", "compression": "zlib"}
                require("tifffile", "images").imwrite(
                    file, pages, imagej=True, metadata={"axes": axes}, **options
                )
