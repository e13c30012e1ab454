"""Segment files and write their maps: in memory, or window by window if they are large rasters."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.io.atomic import StrPath, check_target
from softmeans.io.images import existing, read_image, writing
from softmeans.io.images.base import TIFF, suffix_of
from softmeans.io.images.raster import is_raster, open_raster
from softmeans.segmentation.classes import Request
from softmeans.segmentation.pixels import is_mask_file
from softmeans.segmentation.whole import Segmentation, segment_image
from softmeans.segmentation.windowed import open_scene
from softmeans.values import Floats

MOST_MEMBERSHIPS = 2**32
COPIES, LABEL_BYTES = 3, 8  # of an image in memory; and per pixel, for its labels and masks
USUAL_CLASSES = 10  # for an estimate of memory, before their number is chosen


@dataclass(frozen=True, eq=False)
class Mapped:
    """What is kept of a segmentation once its maps are written."""

    shape: tuple[int, ...]
    sizes: NDArray[np.int64]  # the number of pixels in each class
    measures: dict[str, Floats]  # each class's volume or area, as in `Segmentation`
    n_fitted: int  # pixels that the fit saw
    seconds: float  # until the model was ready
    preview: Segmentation = field(repr=False)  # of a large raster, only some rows and columns

    @property
    def centers(self) -> Floats:
        """(C,) for a grey image, or (C, channels)."""
        return self.preview.centers

    def save(self, path: StrPath) -> None:
        """Write the model as JSON."""
        self.preview.save(path)


@dataclass(frozen=True)
class Targets:
    """Where to write. `others` are the caller's own outputs, to be checked against the inputs."""

    labels: StrPath | None = None
    memberships: StrPath | None = None
    others: Sequence[StrPath | None] = ()

    def check(self, inputs: Sequence[StrPath]) -> None:
        paths = filter(None, (self.labels, self.memberships, *self.others))
        targets = [check_target(path, inputs) for path in paths]
        if len(set(targets)) < len(targets):
            raise ValueError("Two outputs have the same name. Give each a file of its own.")


def map_files(
    names: Sequence[StrPath],
    mask: Any,
    request: Request,
    targets: Targets,
    say: Callable[[str], None] = lambda stage: None,
) -> Mapped:
    """Fit or apply a model to the channels in these files. `say` is told each stage."""
    paths = list(map(existing, names))
    targets.check([*paths, existing(mask)] if is_mask_file(mask) else paths)
    way = _by_windows if _goes_by_windows(paths, mask, request, targets) else _in_memory
    return way(paths, mask, request, targets, say)


def _goes_by_windows(paths: Sequence[Path], mask: Any, request: Request, targets: Targets) -> bool:
    """Whether these are rasters that pass `memory_limit`, and windows can do what is asked."""
    written = filter(None, (targets.labels, targets.memberships))
    if request.bias or any(suffix_of(path) not in TIFF for path in written):
        return False
    if is_mask_file(mask):
        if not (suffix_of(mask) in TIFF or is_raster(existing(mask))):
            return False
    elif not isinstance(mask, str | None):
        return False
    if not all(map(is_raster, paths)):
        return False
    with open_raster(paths) as raster:
        value_bytes = max(raster.dtype.itemsize, 4 * (request.spatial != 0))
        pixel_bytes = COPIES * raster.n_channels * value_bytes + LABEL_BYTES
    if targets.memberships is not None:
        pixel_bytes += 4 * (request.n_classes or USUAL_CLASSES)
    return math.prod(raster.grid.shape) * pixel_bytes > request.params.memory_bytes


def _by_windows(
    paths: Sequence[Path], mask: Any, request: Request, targets: Targets, say: Callable[[str], None]
) -> Mapped:
    started = time.perf_counter()
    with open_scene(paths, mask, request) as scene:
        targets.check(scene.raster.paths)
        result = request.model or scene.fit()
        seconds = time.perf_counter() - started
        sizes, measures, preview = scene.label(
            result, targets.labels, targets.memberships, lambda done: say(f"Labelling {done:.0%}")
        )
    return Mapped(scene.raster.grid.shape, sizes, measures, scene.n_fitted, seconds, preview)


def _in_memory(
    paths: Sequence[Path], mask: Any, request: Request, targets: Targets, say: Callable[[str], None]
) -> Mapped:
    image = read_image(*paths)
    targets.check(image.files)
    if targets.labels is not None:
        writing.output_format(targets.labels, image)
    if targets.memberships is not None:
        writing.output_format(targets.memberships, image, maps=True)
        _check_maps(image.shape, request.n_classes or 1)
    say("Fitting")
    started = time.perf_counter()
    found = segment_image(image, mask, request)
    seconds = time.perf_counter() - started
    say("Writing")
    if targets.memberships is not None:
        _check_maps(image.shape, len(found.centers))
        writing.write_maps(targets.memberships, found.memberships, image)
    if targets.labels is not None:
        writing.write_labels(targets.labels, found.labels, image)
    n_fitted = 0 if request.model else int(np.count_nonzero(found.mask)) - found.n_strays
    return Mapped(image.shape, found.sizes, found.measures, n_fitted, seconds, found)


def _check_maps(shape: tuple[int, ...], n_clusters: int) -> None:
    if math.prod(shape) * n_clusters > MOST_MEMBERSHIPS:
        raise ValueError(
            f"{n_clusters} maps of {math.prod(shape):,} pixels pass the limit of "
            f"{MOST_MEMBERSHIPS:,} memberships. Write only the labels, or crop the image."
        )
