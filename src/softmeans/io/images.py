"""Read pictures and volumes with every bit of their values, and write labels and maps for them."""

import math
import os
import struct
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import MissingExtra, require
from softmeans.io.atomic import StrPath, atomic_write

MOST_VALUES = 2**30  # pixels × channels: a volume of 1024³
NIFTI, TIFF = (".nii", ".nii.gz"), (".tif", ".tiff")
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "WEBP")


class _Refusal(ValueError):
    """A sound file that is not to be read, as opposed to a decoder's complaint."""


@dataclass(frozen=True)
class Image:
    """`values` has two or three axes of space, then one of channels, even if there is only one."""

    values: NDArray[Any]
    visible: NDArray[np.bool_] | None = None  # False where a picture is wholly transparent
    header: Any = None  # of a NIfTI file
    lossy: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]


def read_image(path: StrPath) -> Image:
    path = Path(path).expanduser()
    path.open("rb").close()  # a missing or forbidden file keeps its own error
    suffix = _suffix(path)
    reader = _read_nifti if suffix in NIFTI else _read_tiff if suffix in TIFF else _read_picture
    try:
        return reader(path)
    except (MissingExtra, MemoryError):
        raise
    except _Refusal as error:
        raise ValueError(f"{path} {error}") from None
    except Exception as error:  # each decoder has its own errors, of many kinds, for a bad file
        raise ValueError(
            f"Cannot read {path}: it is damaged, or is not the PNG, JPEG, TIFF or NIfTI file "
            f"that its name says ({error})."
        ) from error


def read_mask(path: StrPath, like: Image) -> NDArray[np.bool_]:
    """Return where a file is not zero."""
    mask = read_image(path)
    if mask.header is not None and like.header is not None:
        ours, theirs = like.header.get_best_affine(), mask.header.get_best_affine()
        placed = mask.header["sform_code"] or mask.header["qform_code"]
        if placed and not any(np.allclose(theirs, a, atol=1e-3) for a in (ours, np.eye(4))):
            raise ValueError(
                f"The mask {path} has another affine than the image, so its voxels lie elsewhere. "
                "Resample it to the image's grid."
            )
    # JPEG leaves faint ripples around every edge.
    marked = mask.values > mask.values.max() / 2 if mask.lossy else nonzero(mask.values)
    inside = np.asarray(marked.any(axis=-1))
    return inside if mask.visible is None else inside & mask.visible


def nonzero(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where values are neither 0 nor NaN."""
    return np.abs(values) > 0 if values.dtype.kind == "f" else values != 0


def output_format(path: StrPath, like: Image | None = None, maps: bool = False) -> str:
    """Return the suffix of a file for labels or membership maps, if its format can hold them."""
    flat = not maps and (like is None or len(like.shape) == 2)
    allowed = (".png",) * flat + (*TIFF, *NIFTI, ".npy")
    if _suffix(path) not in allowed:
        what = "membership maps" if maps else "labels" if flat else "the labels of a volume"
        raise ValueError(f"{path} cannot hold {what}. End the name with {', '.join(allowed)}.")
    return _suffix(path)


def write_labels(
    path: StrPath, labels: NDArray[Any], like: Image, inputs: Iterable[StrPath] = ()
) -> None:
    """Write labels that count from 0, with −1 outside, as numbers from 1, with 0 outside."""
    numbers = np.empty_like(labels, np.min_scalar_type(int(labels.max()) + 1))
    _write(path, np.add(labels, 1, out=numbers, casting="unsafe"), like, inputs)


def write_maps(
    path: StrPath, maps: NDArray[Any], like: Image, inputs: Iterable[StrPath] = ()
) -> None:
    """Write memberships, whose last axis is the cluster, as float32."""
    _write(path, maps.astype(np.float32, copy=False), like, inputs)


def _write(path: StrPath, values: NDArray[Any], like: Image, inputs: Iterable[StrPath]) -> None:
    maps = values.ndim > len(like.shape)
    suffix = output_format(path, like, maps)
    with atomic_write(path, inputs) as temporary:
        if suffix in NIFTI:
            _as_nifti(values, like, maps).to_filename(temporary)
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


def _as_nifti(values: NDArray[Any], like: Image, maps: bool) -> Any:
    """Keep the input's place in space, and nothing about its intensities or its subject."""
    nibabel = require("nibabel", "images")
    if maps and values.ndim == 3:
        values = values[:, :, None]  # the fourth axis is the first that is not space
    wide = max(values.shape) >= 2**15 or isinstance(like.header, nibabel.Nifti2Header)
    kind = nibabel.Nifti2Image if wide else nibabel.Nifti1Image
    if like.header is None:
        image = kind(values, np.eye(4))
    else:
        header = kind.header_class()
        header.set_data_shape(values.shape)
        header.set_data_dtype(values.dtype)
        header["pixdim"][:4] = like.header["pixdim"][:4]
        header["xyzt_units"] = like.header["xyzt_units"] % 8  # the higher bits are of time
        for field in header:
            if field.startswith(("qform", "sform", "quatern", "qoffset", "srow")):
                header[field] = like.header[field]
        image = kind(values, None, header)
    image.header.set_intent("none" if maps else "label")
    return image


def _read_nifti(path: Path) -> Image:
    image = require("nibabel", "images").load(path, mmap=False)
    channels = image.get_data_dtype().names
    _check_size((*image.shape, *([len(channels)] if channels else [])))
    values = np.asarray(image.dataobj)
    if channels:
        values = np.stack([values[name] for name in "RGB"], axis=-1)
    return Image(values.reshape(*image.shape[:3], -1, order="A"), header=image.header)


def _read_tiff(path: Path) -> Image:
    with require("tifffile", "images").TiffFile(path) as tiff:
        _check_whole(tiff)
        first, *others = tiff.series
        page, shape, axes = first.keyframe, first.shape, first.axes
        # Some programs write each slice of a stack as an image of its own.
        alike = [first, *(s for s in others if (s.shape, s.dtype) == (shape, first.dtype))]
        if len(alike) > 1:
            shape, axes = (len(alike), *shape), "Z" + axes
        _check_size((*shape, 3) if page.photometric.name == "PALETTE" else shape)
        channels = [i for i, axis in enumerate(axes) if axis in "CS"]
        if len(shape) - len(channels) > 3:
            raise _Refusal(f"has the axes {axes}, of sizes {shape}. Save one volume per file.")
        if len(alike) <= len(others):
            warnings.warn(f"{path} holds images of several sizes; using the first.", stacklevel=2)
        values = np.stack([s.asarray() for s in alike]) if len(alike) > 1 else first.asarray()
        values = np.moveaxis(values, channels, range(-len(channels), 0))
        values = values.reshape(*values.shape[: len(shape) - len(channels)], -1)
        return _as_displayed(values, page)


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
    return Image(values, visible)


def _read_picture(path: Path) -> Image:
    pillow = require("PIL.Image", "images")
    try:
        with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
            picture = pillow.open(path, formats=_PILLOW_FORMATS)
    except pillow.DecompressionBombError:
        raise _Refusal(
            f"has more than {2 * pillow.MAX_IMAGE_PIXELS:,} pixels, the limit for its format. "
            "Crop it, or save it as TIFF."
        ) from None
    with picture:
        lossy = picture.format in ("JPEG", "MPO")  # the latter is a phone's JPEG with a preview
        if getattr(picture, "n_frames", 1) > 1 and not lossy:
            raise _Refusal("is an animation. Save one frame, or all of them as a TIFF stack.")
        if picture.format == "PNG":  # Pillow would drop the low 8 bits of 16-bit colour
            values = require("imagecodecs", "images").png_decode(path.read_bytes())
        else:
            upright = require("PIL.ImageOps", "images").exif_transpose(picture)
            mode = "RGBA" if upright.has_transparency_data else "RGB"
            values = np.asarray(upright if upright.mode == "L" else upright.convert(mode))
    values = np.atleast_3d(values)
    if values.shape[-1] in (2, 4):
        return Image(values[..., :-1], values[..., -1] > 0)
    return Image(values, lossy=lossy)


def _check_size(shape: tuple[int, ...]) -> None:
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise _Refusal(
            f"has {' × '.join(map(str, shape))} values, and the limit is {MOST_VALUES:,}. "
            "Crop it or lower its resolution."
        )


def _suffix(path: StrPath) -> str:
    name = os.fspath(path).lower()
    return ".nii.gz" if name.endswith(".nii.gz") else os.path.splitext(name)[1]
