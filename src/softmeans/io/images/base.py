"""An image in memory, and what its readers share."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import MissingExtra
from softmeans.io.atomic import StrPath

if TYPE_CHECKING:
    from softmeans.io.images.grid import Grid

MOST_VALUES = 2**30  # pixels × channels: a volume of 1024³

NIFTI, TIFF = (".nii", ".nii.gz"), (".tif", ".tiff")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")

Mask = NDArray[np.bool_]
# Colours and a scene's bands share a unit, and separate scans do not. "lab" is CIE L*a*b*.
Channels = Literal["colours", "scans", "lab"]


class PixelSize(NamedTuple):
    """The volume or area of a pixel. `name` gives the unit, and is a key of `--json`."""

    name: Literal["volumes_ml", "areas_mm2", "areas_km2"]
    amount: Any  # one number, or one for each row of a map whose scale changes with latitude


@dataclass(frozen=True)
class Image:
    """`values` has two or three axes of space, then one of channels, even if there is only one."""

    values: NDArray[Any]
    visible: Mask | None = None  # False where a pixel is wholly transparent, or has no data
    channels: Channels = "colours"
    header: Any = None  # a volume's place in space, as a NIfTI header
    grid: "Grid | None" = None  # a raster's place on the earth
    pixel_size: PixelSize | None = None
    lossy: bool = False
    files: tuple[str, ...] = ()  # that hold its parts, besides the one that was named

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]


class Refusal(ValueError):
    """A sound file that is not to be read, as opposed to a decoder's complaint."""


@contextmanager
def decoding(path: StrPath) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into a ValueError that names it."""
    try:
        yield
    except (MissingExtra, MemoryError):
        raise
    except Refusal as error:
        raise ValueError(f"{path} {error}") from None
    except FileNotFoundError as error:  # as when a header was copied without its voxels
        raise ValueError(f"{path} needs {error.filename} beside it, which is missing.") from None
    except Exception as error:  # each decoder has its own errors, of many kinds, for a bad file
        raise ValueError(
            f"Cannot read {path}: it is damaged, or is not the kind of file that its name says "
            f"({error.__cause__ or error})."
        ) from error


def check_size(shape: tuple[int, ...], way_out: str = "Crop it or lower its resolution.") -> None:
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise Refusal(
            f"has {' × '.join(map(str, shape))} values, and the limit is {MOST_VALUES:,}. {way_out}"
        )


def metric_size(millimetres: list[float]) -> PixelSize | None:
    """Return the size of a pixel or a voxel with these sides, unless they are impossible."""
    size = math.prod(millimetres)
    if not 0 < size < math.inf:
        return None
    flat = len(millimetres) == 2
    return PixelSize("areas_mm2", size) if flat else PixelSize("volumes_ml", size / 1000)


def nonzero(values: NDArray[Any]) -> Mask:
    """Return where values are neither 0 nor NaN."""
    return np.abs(values) > 0 if values.dtype.kind == "f" else values != 0


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    """Return where two masks are set; None is set everywhere."""
    return second if first is None else first if second is None else first & second


def suffix_of(path: StrPath) -> str:
    """Return the suffix in lower case, with the one before it if the file is compressed."""
    stem, last = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] + last if last in (".gz", ".bz2") else last
