"""Cluster the pixels of a picture, a scan or a satellite scene by their values.

Start reading at `whole.py`. `windowed.py` takes the same steps on a raster larger than memory.
"""

from collections.abc import Sequence
from typing import Any

from softmeans.backends import from_device
from softmeans.data import is_path
from softmeans.io.atomic import StrPath, check_target
from softmeans.io.model_file import load_result
from softmeans.params import Params
from softmeans.segmentation.classes import Request
from softmeans.segmentation.files import Mapped, Targets, map_files
from softmeans.segmentation.pixels import as_image
from softmeans.segmentation.whole import Segmentation, segment_image

__all__ = ["Mapped", "Segmentation", "segment", "segment_file"]

_COMPUTING = {"backend", "n_threads", "memory_limit"}


def segment(
    image: Any,
    n_clusters: int | str | None = None,
    mask: Any = None,
    spatial: float | str = 0.0,
    *,
    bias: bool = False,
    scale: str = "auto",
    model: Any = None,
    channel_axis: int | str | None = "auto",
    **params: Any,
) -> Segmentation:
    """Cluster the pixels of an image.

    Parameters
    ----------
    image : array, path, image of nibabel or Pillow, or a list of them
        A list holds the channels of one image, such as T1 and T2, or a scene's bands.
    n_clusters : int or "auto"
        Needed unless `model` is given.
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
    model : path, Segmentation or fitted estimator, default=None
        Apply these classes, with their own `spatial`, `bias` and `scale`, instead of fitting.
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
    request = _request(n_clusters, model, params, spatial=spatial, bias=bias, scale=scale)
    return segment_image(as_image(image, channel_axis, mask), request.mask_or_own(mask), request)


def segment_file(
    image: StrPath | Sequence[StrPath],
    n_clusters: int | str | None = None,
    mask: Any = None,
    spatial: float | str = 0.0,
    *,
    out: StrPath | None = None,
    memberships: StrPath | None = None,
    all_pixels: bool = False,
    bias: bool = False,
    scale: str = "auto",
    model: Any = None,
    **params: Any,
) -> Mapped:
    """Segment a file, and write maps that lie where it does. A raster may be larger than memory.

    Parameters
    ----------
    image : path or list of paths
    out, memberships : path, default=None
        Where to write the labels, from 1 with 0 outside, and a map of memberships per cluster.
    all_pixels : bool, default=False
        Fit a raster that passes `memory_limit` to every pixel, instead of to a large sample.
    n_clusters, mask, spatial, bias, scale, model, **params
        As in `segment`.

    Returns
    -------
    Mapped
        With `centers`, `sizes`, `measures`, `save` and a `preview` for `plot.segments`.
    """
    names: Any = image if isinstance(image, list | tuple) else [image]
    if not names or not all(map(is_path, names)):
        raise ValueError("segment_file takes a path or a list of paths. For arrays, use segment.")
    steps = {"spatial": spatial, "bias": bias, "scale": scale, "all_pixels": all_pixels}
    request = _request(n_clusters, model, params, **steps)
    for path in filter(None, (out, memberships)):
        check_target(path, [model] if is_path(model) else [])
    return map_files(names, request.mask_or_own(mask), request, Targets(out, memberships))


def _request(n_clusters: Any, model: Any, params: dict[str, Any], **steps: Any) -> Request:
    if model is None:
        if n_clusters is None:
            raise ValueError("Give n_clusters, or a model to apply.")
        params = {name: from_device(value) for name, value in params.items()}
        return Request(Params(n_clusters, **params), **steps)
    settled = [name for name, value in steps.items() if value != getattr(Request, name)]
    settled += ["n_clusters"] * (n_clusters is not None) + sorted(params.keys() - _COMPUTING)
    if settled:
        raise ValueError(f"A model is applied as it was fitted; leave out {', '.join(settled)}.")
    model = model.preview if isinstance(model, Mapped) else model
    if isinstance(model, Segmentation):
        return Request.to_apply(model.result, **params)
    if not (is_path(model) or hasattr(model, "_fitted")):
        raise ValueError(f"model must be a path, a Segmentation or an estimator; got {model!r}.")
    return Request.to_apply(load_result(model) if is_path(model) else model._fitted(), **params)
