"""Cluster the pixels of a picture, a scan or a satellite scene by their values.

Start reading at `whole.py`. `windowed.py` takes the same steps on a raster larger than memory.
"""

from typing import Any

from softmeans.backends import from_device
from softmeans.params import Params
from softmeans.segmentation.classes import Request
from softmeans.segmentation.pixels import as_image
from softmeans.segmentation.whole import Segmentation, segment_image

__all__ = ["Segmentation", "segment"]


def segment(
    image: Any,
    n_clusters: int | str,
    mask: Any = None,
    spatial: float | str = 0.0,
    *,
    bias: bool = False,
    scale: str = "auto",
    channel_axis: int | str | None = "auto",
    **params: Any,
) -> Segmentation:
    """Cluster the pixels of an image.

    Parameters
    ----------
    image : array, path, image of nibabel or Pillow, or a list of them
        A list holds the channels of one image, such as T1 and T2, or a scene's bands.
    n_clusters : int or "auto"
    mask : array, path, image or "nonzero", default=None
        Of the image's shape, and non-zero inside; "nonzero" takes the pixels that are not 0.
        Pixels that are NaN, transparent or marked as having no data are always outside.
    spatial : float or "auto", default=0.0
        The weight α of a pixel's neighbours against its own value; "auto" suits it to the noise.
        What is clustered is (x + α · mean of the neighbours) / (1 + α) (Szilágyi et al. 2003).
    bias : bool, default=False
        Estimate a smooth gain field, from a scanner's coil or uneven light, and divide it out.
    scale : {"auto", "zscore", "none"}, default="auto"
        "zscore" makes every channel count alike. "auto" does so for separate scans, and not for
        colours or a scene's bands.
    channel_axis : int, "auto" or None, default="auto"
        The axis of an array's colours or channels, or None if it has none. With "auto", a 3-D
        array is a colour picture if its last axis has length 3 or 4, and otherwise a volume,
        unless the mask's shape tells which; a 4-D array has its channels last.
    **params
        Those of `FuzzyCMeans`, and `algorithm`, as on the command line.

    Returns
    -------
    Segmentation
        With `labels`, `memberships`, `centers`, `sizes`, `measures` and `bias`.
    """
    params = {name: from_device(value) for name, value in params.items()}
    request = Request(Params(n_clusters, **params), spatial, bias, scale)  # type: ignore[arg-type]
    return segment_image(as_image(image, channel_axis, mask), mask, request)
