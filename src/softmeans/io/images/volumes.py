"""Scans, through nibabel."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import require
from softmeans.io.images.base import NIFTI, Image, Refusal, check_size, metric_size, suffix_of

SUFFIXES = (
    *(*NIFTI, ".nii.bz2", ".mgh", ".mgz", ".mnc", ".mnc.gz"),
    *(".hdr", ".hdr.gz", ".img.gz", ".par", ".rec", ".head", ".brik", ".brik.gz"),
)
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's code for metres and microns


def is_nibabel(image: Any) -> bool:
    return hasattr(image, "dataobj") and hasattr(image, "affine")


def read_volume(path: Path) -> Image:
    nibabel = require("nibabel", "images")
    try:
        image = nibabel.load(path, mmap=False)
    except nibabel.filebasedimages.ImageFileError:
        if not suffix_of(path).startswith((".img", ".hdr")):
            raise
        raise Refusal(
            "has no header that can be read. A scan needs its .hdr beside its .img; of an ENVI "
            "raster, give the .img."
        ) from None
    except ModuleNotFoundError as error:  # MINC 2 is HDF5
        raise Refusal(f"needs {error.name} to be read. Run: pip install {error.name}") from None
    if not is_nibabel(image):
        raise Refusal("holds a surface, not a volume. Save it as a NIfTI volume.")
    check_size((*image.shape, *([3] if image.get_data_dtype().names else [])))
    return from_nibabel(image)


def from_nibabel(image: Any) -> Image:
    values = np.asarray(image.dataobj)
    colour = values.dtype.names is not None
    if colour:
        values = np.stack([values[name] for name in "RGB"], axis=-1)
    axes = _axes_of_space(image)
    values = np.moveaxis(values, axes, range(len(axes)))
    space = values.shape[: len(axes)]
    header = _nifti_header(image, space)
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return Image(
        values.reshape(*space, -1, order="A"),
        channels="colours" if colour else "scans",
        header=header,
        pixel_size=metric_size([unit * abs(float(side)) for side in header.get_zooms()[:3]]),
        files=tuple(file.filename for file in image.file_map.values() if file.filename),
    )


def _axes_of_space(image: Any) -> list[int]:
    """MINC keeps time first, as a rule, and only its axes' names tell."""
    if minc := getattr(image.dataobj, "minc_file", None):
        return [axis for axis, name in enumerate(minc._dim_names) if name.endswith("space")]
    return list(range(len(image.shape[:3])))


def _nifti_header(image: Any, shape: tuple[int, ...]) -> Any:
    nibabel = require("nibabel", "images")
    if isinstance(image.header, nibabel.Nifti1Header):
        return image.header
    blank = np.broadcast_to(np.uint8(0), shape)
    return nibabel.Nifti1Image(blank, image.affine).header


def require_same_place(image: Image, like: Image, name: str) -> None:
    """Raise ValueError if both are volumes, and `image` says that it lies elsewhere."""
    if image.header is None or like.header is None:
        return
    ours, theirs = like.header.get_best_affine(), image.header.get_best_affine()
    placed = image.header["sform_code"] or image.header["qform_code"]
    if placed and not any(np.allclose(theirs, a, atol=1e-3) for a in (ours, np.eye(4))):
        raise ValueError(
            f"{name} has another affine than the image, so its voxels lie elsewhere. "
            "Resample it to the image's grid."
        )


def as_nifti(values: NDArray[Any], like: Image, maps: bool) -> Any:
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
