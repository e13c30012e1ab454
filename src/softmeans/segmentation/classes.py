"""Fit classes to rows of pixels, in the scales and the order that suit their channels."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans import solver
from softmeans.engine import Engine
from softmeans.io.images.base import Channels, Image, Mask
from softmeans.params import Params
from softmeans.segmentation.pixels import is_nonzero, sample_positions
from softmeans.segmentation.spatial import check_spatial, strength_for_noise
from softmeans.solver.survey import TooFewRows
from softmeans.values import ImageSteps, Progress, Result
from softmeans.words import counted

LUMA = (0.299, 0.587, 0.114)  # the brightness of red, green and blue (ITU-R BT.601)
SCALES = ("auto", "none", "zscore")
UNITS_PIXELS = 2048


@dataclass(frozen=True)
class Request:
    """What a user asks of a segmentation. With a `model`, it is applied and nothing is fitted."""

    params: Params
    spatial: Any = 0.0
    bias: bool = False
    scale: str = "auto"
    all_pixels: bool = False  # of a raster that goes by windows, instead of a sample
    model: Result | None = None
    progress: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        check_spatial(self.spatial)
        if not isinstance(self.bias, bool | np.bool_):
            raise ValueError(f"bias must be True or False; got {self.bias!r}.")
        if self.scale not in SCALES:
            raise ValueError(f"scale must be one of {SCALES}; got {self.scale!r}.")

    @classmethod
    def to_apply(cls, model: Result, **computing: Any) -> "Request":
        """`computing` may set the backend, the threads and the memory limit."""
        if model.encoding is not None:
            raise ValueError(
                "The model is of a table's logarithms or categories, so it cannot label an image. "
                "Fit one with segment."
            )
        model = replace(model, params=replace(model.params, **computing))
        steps = model.image or ImageSteps()  # none, if it was fitted to a table
        return cls(model.params, steps.spatial, steps.bias, model=model)

    @property
    def n_classes(self) -> int | None:
        """None, if the fit is to choose."""
        if self.model is not None:
            return len(self.model.centers)
        return None if self.params.n_clusters == "auto" else int(self.params.n_clusters)

    def steps(self, spatial: float, mask: Any) -> ImageSteps:
        """Return what a model must remember, to treat the next image alike."""
        steps = ImageSteps(spatial, bool(self.bias))
        if mask is None:
            return steps
        return replace(steps, mask="nonzero" if is_nonzero(mask) else "given")

    def mask_or_own(self, mask: Any) -> Any:
        """Return the mask that is given, or else the one that the model remembers."""
        if mask is not None or self.model is None or self.model.image is None:
            return mask
        if self.model.image.mask == "given":
            message = "The model was fitted inside a mask; with none, the background is labelled."
            warnings.warn(message, stacklevel=3)
        return "nonzero" if self.model.image.mask == "nonzero" else None

    def strength(self, image: Image, trusted: Mask) -> float:
        """Return `spatial` as a number."""
        if self.spatial != "auto":
            return float(self.spatial)
        return strength_for_noise(image.values, trusted, self.scales_channels(image.channels))

    def require_channels(self, count: int) -> None:
        if self.model is not None and count != (expected := self.model.centers.shape[1]):
            raise ValueError(
                f"The model is of {counted(expected, 'channel')}, and the image has {count}. "
                "Give the same bands or scans as it was fitted to, in the same order."
            )

    def check_units(self, values: NDArray[Any], inside: Mask) -> None:
        """Warn if nearly all pixels lie to one side of all the model's centres."""
        if self.model is None or not self.params.geometry.shift_invariant:
            return
        rows = values[sample_positions(inside, UNITS_PIXELS)].astype(np.float64)
        (low, high), centers = np.quantile(rows, [0.01, 0.99], axis=0), self.model.centers
        apart = (high < centers.min(axis=0)) | (low > centers.max(axis=0))
        # Colours and bands change their unit together, and separate scans one at a time.
        if apart.all() or (apart.any() and self.params.column_scales is not None):
            k, several = int(apart.argmax()), len(apart) > 1
            warnings.warn(
                f"The image's values{f' in channel {k}' * several} run from {low[k]:g} to "
                f"{high[k]:g}, and the model's centres from {centers[:, k].min():g} to "
                f"{centers[:, k].max():g}.{' Check the order of the channels.' * several} "
                "If the units differ, convert the image, or fit the model with bias, which adapts "
                "to each image's gain.",
                stacklevel=4,
            )

    def scales_channels(self, channels: Channels) -> bool:
        if self.scale != "auto":
            return self.scale == "zscore"
        return channels == "scans" and self.params.geometry.shift_invariant

    def params_for(self, rows: NDArray[Any], channels: Channels, weights: Any = None) -> Params:
        """Return the parameters, with the channels' standard deviations if they are scaled."""
        wanted = self.scales_channels(channels) and self.params.column_scales is None
        if not wanted or rows.shape[1] == 1:
            return self.params
        deviations = [float(np.cov(column, aweights=weights, ddof=0)) ** 0.5 for column in rows.T]
        constant = rows.min(axis=0) == rows.max(axis=0)
        return replace(self.params, column_scales=tuple(np.where(constant, 1, deviations).tolist()))


def fit_classes(
    engine: Engine, params: Params, channels: Channels, progress: Callable[[Progress], None] | None
) -> Result:
    """Return a model whose classes run from dark to bright."""
    if params.n_clusters != "auto" and engine.source.n_rows < params.n_clusters:
        raise TooFewRows(engine.source.n_rows, params.n_clusters, "pixels")
    result = solver.fit(engine, params, progress)
    centers = result.centers
    if channels != "colours":
        brightness = centers[:, 0]
    else:
        brightness = centers[:, :3] @ LUMA if centers.shape[1] in (3, 4) else centers.sum(axis=1)
    return result.reordered(np.argsort(brightness, kind="stable"))


@contextmanager
def in_terms_of_pixels(params: Params) -> Iterator[None]:
    """Reword the solver's complaint about too few rows."""
    try:
        yield
    except TooFewRows as error:
        raise ValueError(
            f"The pixels to cluster have no more than {error.n_rows} distinct values, fewer than "
            f"the {params.n_clusters} clusters asked for. Ask for fewer, or widen the mask."
        ) from None
