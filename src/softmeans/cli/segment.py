"""softmeans segment."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softmeans.cli import options

ChannelScale = StrEnum("ChannelScale", ["auto", "none", "zscore"])

Pictures = Annotated[
    list[Path],
    Argument(
        metavar="IMAGE...",
        help="A picture, a TIFF stack, a scan or a GeoTIFF. Several are the channels of one image.",
    ),
]
Labels = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Write the labels, 1 for the darkest and 0 outside the mask: .png, .tif, .nii.gz or "
        ".npy.",
    ),
]
Maps = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write a map of memberships per cluster: .tif, .nii.gz or .npy."),
]
Model = Annotated[Path | None, Option(metavar="FILE", help="Save the model, for `predict`.")]
Mask = Annotated[
    str | None,
    Option(metavar="FILE|nonzero", help="Take only where this file, or the image, is not 0."),
]
Spatial = Annotated[
    str,
    Option(metavar="A|auto", help="The weight of a pixel's neighbours; auto suits the noise."),
]
Bias = Annotated[bool, Option("--bias", help="Correct a scanner's bias field, or uneven light.")]
Scale = Annotated[
    ChannelScale,
    Option(help="zscore makes the channels count alike; auto does so for separate scans."),
]
AllPixels = Annotated[
    bool, Option("--all-pixels", help="Fit a large raster to every pixel, not to a sample.")
]


@options.with_groups
def segment(
    *,
    images: Pictures,
    clusters: options.Clusters,
    m: options.Fuzzifier = "auto",
    mask: Mask = None,
    spatial: Spatial = "0",
    bias: Bias = False,
    scale: Scale = ChannelScale.auto,
    all_pixels: AllPixels = False,
    algorithm: options.Algorithm = options.AlgorithmName["fcm"],
    out: Labels = None,
    memberships: Maps = None,
    model: Model = None,
    plot: options.Plot = None,
    json: options.Json = False,
    solving: options.Solving,
) -> None:
    """Cluster the pixels of a picture, a scan or a satellite scene."""
    params = solving.params(clusters, m, algorithm=algorithm)
    strength = options.number_or_auto(spatial, "--spatial")
    from softmeans.cli import image_job
    from softmeans.segmentation.classes import Request

    request = Request(params, strength, bias, scale.value, all_pixels)
    outputs = image_job.Outputs(out, memberships, model, plot)
    image_job.run(images, mask, request, outputs, json)
