"""Segment an image that is held in memory."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.data import ArraySource
from softmeans.engine import Engine
from softmeans.io.atomic import StrPath
from softmeans.io.images.base import Channels, Image, Mask, PixelSize
from softmeans.io.model_file import save_result
from softmeans.segmentation import labelling, pixels
from softmeans.segmentation.bias import gain_field
from softmeans.segmentation.classes import Request, fit_classes, in_terms_of_pixels
from softmeans.segmentation.spatial import smoothed
from softmeans.segmentation.strays import Fences, fit_around_strays, without_strays
from softmeans.values import Floats, Result


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What `segment` found. Clusters are numbered from dark to bright."""

    result: Result = field(repr=False)
    values: NDArray[Any] = field(repr=False)  # as clustered: the image's shape, then channels
    mask: Mask = field(repr=False)  # the pixels that were clustered
    labels: NDArray[np.int32] = field(repr=False)  # the image's shape; −1 outside the mask
    centers: Floats  # (C,) for a grey image, or (C, channels)
    spatial: float = 0.0
    # The gain field that was divided out: the image's shape, then one for each of several scans.
    bias: NDArray[np.float32] | None = field(default=None, repr=False)
    n_strays: int = 0  # isolated extreme pixels, which have labels but had no say in the fit
    channels: Channels = field(default="colours", repr=False)
    pixel_size: PixelSize | None = field(default=None, repr=False)

    @cached_property
    def memberships(self) -> NDArray[np.float32]:
        """The shape of `labels`, then C; 0 outside the mask. Computed on first use."""
        return self.memberships_at(...)

    def memberships_at(self, index: Any) -> NDArray[np.float32]:
        """Return the memberships of the pixels `labels[index]`, without computing the others."""
        values = self.values[(*np.index_exp[index], slice(None))]
        return labelling.assign(self.result, values, np.asarray(self.mask[index]), "memberships")

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """The number of pixels in each class."""
        return labelling.count_labels(self.labels, range(len(self.centers)))

    @cached_property
    def measures(self) -> dict[str, Floats]:
        """Each class's "volumes_ml", "areas_mm2" or "areas_km2", if the image has a scale."""
        if (size := self.pixel_size) is None:
            return {}
        numbers = range(len(self.centers))
        return {size.name: labelling.measure(self.labels, numbers, size, self.sizes)}

    def save(self, path: StrPath) -> None:
        """Write the model as JSON, for `model=` and `softmeans predict`."""
        save_result(self.result, path)


def segment_image(image: Image, mask: Any, request: Request) -> Segmentation:
    request.require_channels(image.values.shape[-1])
    inside = pixels.inside_of(image, mask)
    pixels.require_pixels(int(inside.any()))
    fences = Fences.of(image.values, inside)
    trusted = without_strays(fences.extremes(image.values, inside), inside)

    spatial = request.strength(image, trusted)
    # Either way a copy, since the memberships are computed later.
    values = smoothed(image.values, inside, trusted, spatial) if spatial else image.values.copy("K")
    gains = None
    if request.bias:
        gains = gain_field(values, trusted, image.channels, request)
        values = np.divide(values, gains, out=values if values.dtype.char in "fd" else None)
    request.check_units(values, inside)

    def fit(leave_out_strays: bool) -> Result:
        chosen = trusted if leave_out_strays else inside
        rows = pixels.rows_of(*pixels.in_memory_order(values, chosen))
        params = request.params_for(rows, image.channels)
        engine = Engine(ArraySource(rows, partial(pixels.locate, chosen)), None, params)
        result = fit_classes(engine, params, image.channels, request.progress)
        return replace(result, image=request.steps(spatial, mask))

    with in_terms_of_pixels(request.params):
        if request.model is not None or trusted is inside:
            result, left_out = request.model or fit(False), False
        else:
            result, left_out = fit_around_strays(fit, fences, image.values, trusted)
    return Segmentation(
        result,
        values,
        inside,
        labelling.assign(result, values, inside, "labels"),
        without_lone_channel(result.centers),
        spatial,
        None if gains is None else without_lone_channel(gains),
        int(np.count_nonzero(inside) - np.count_nonzero(trusted)) if left_out else 0,
        image.channels,
        image.pixel_size,
    )


def without_lone_channel(array: NDArray[Any]) -> NDArray[Any]:
    return array[..., 0] if array.shape[-1] == 1 else array
