"""softmeans segment."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from softmeans.cli import options
from softmeans.cli.terminal import print_json, status

if TYPE_CHECKING:
    from softmeans.segmentation import Segmentation

MOST_MEMBERSHIPS = 2**32

Picture = Annotated[
    Path, Argument(metavar="IMAGE", help="A PNG, JPEG or TIFF picture or stack, or a NIfTI volume.")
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
Mask = Annotated[
    str | None,
    Option(metavar="FILE|nonzero", help="Cluster only where this file, or the image, is not 0."),
]
Spatial = Annotated[
    float,
    Option(min=0, metavar="A", help="The weight of a pixel's neighbours; try 2 against noise."),
]


@options.with_groups
def segment(
    *,
    image: Picture,
    clusters: options.Clusters,
    m: options.Fuzzifier = "auto",
    mask: Mask = None,
    spatial: Spatial = 0.0,
    algorithm: options.Algorithm = options.AlgorithmName["fcm"],
    out: Labels = None,
    memberships: Maps = None,
    plot: options.Plot = None,
    json: options.Json = False,
    solving: options.Solving,
) -> None:
    """Cluster the pixels of a picture or the voxels of a scan."""
    params = solving.params(clusters, m, algorithm=algorithm)
    from softmeans.cli import job
    from softmeans.io import images
    from softmeans.segmentation import segment_image

    inputs = [image.expanduser(), *([Path(mask).expanduser()] if mask else [])]
    job.check_outputs(inputs, plot=plot, others=[out, memberships])
    with status("Reading") as line:
        loaded = images.read_image(image)
        if out is not None:
            images.output_format(out, loaded)
        if memberships is not None:
            images.output_format(memberships, loaded, maps=True)
            _check_maps(loaded.shape, params.n_clusters)
        line.say("Fitting")
        started = time.perf_counter()
        found = segment_image(loaded, params, mask, spatial, line.iteration)
        seconds = time.perf_counter() - started
        line.say("Writing")
        if out is not None:
            images.write_labels(out, found.labels, loaded, inputs)
        if memberships is not None:
            _check_maps(loaded.shape, len(found.centers))
            images.write_maps(memberships, found.memberships, loaded, inputs)
        if plot is not None:
            from softmeans import plot as pictures

            line.say("Drawing")
            pictures.save(pictures.segments(found, first_label=1), plot)
    report = {"input": str(image), "spatial": spatial, "seconds": seconds} | _describe(found)
    if json:
        print_json(report)
    else:
        _show(report, out, memberships, plot)


def _check_maps(shape: tuple[int, ...], n_clusters: int | str) -> None:
    if isinstance(n_clusters, int) and math.prod(shape) * n_clusters > MOST_MEMBERSHIPS:
        raise ValueError(
            f"{n_clusters} maps of {math.prod(shape):,} pixels pass the limit of "
            f"{MOST_MEMBERSHIPS:,} memberships. Leave out --memberships, or crop the image."
        )


def _describe(found: "Segmentation") -> dict[str, Any]:
    import numpy as np

    from softmeans.cli.report import describe_fit

    centers = found.centers.reshape(len(found.centers), -1)
    sizes = np.bincount(found.labels[found.mask], minlength=len(centers))
    width = centers.shape[1]
    return {
        "shape": found.labels.shape,
        "n_rows": int(sizes.sum()),
        "columns": ["intensity"] if width == 1 else [f"channel {i}" for i in range(width)],
        "ignored_columns": [],
        "algorithm": found.result.params.algorithm,
        "n_clusters": len(centers),
        "m": found.result.state.m,
        "centers": centers,
        "sizes": sizes,
    } | describe_fit(found.result)


def _show(report: dict[str, Any], *written: Path | None) -> None:
    from softmeans.cli import summary
    from softmeans.plot.figures import counted

    noun = "pixel" if len(report["shape"]) == 2 else "voxel"
    model = summary.model_in_words(report)
    model += [f"spatial = {report['spatial']:g}"] * bool(report["spatial"])
    shape, used = " × ".join(map(str, report["shape"])), counted(report["n_rows"], noun)
    summary.show_facts(
        {"Input": f"{report['input']}: {shape}, {used} clustered", "Model": ", ".join(model)}
    )
    summary.say()
    names = report["columns"][:8]
    summary.show_grid(
        ["label", f"{noun}s", *names],
        (
            [str(label), f"{size:,}", *(summary.figure(value, 5) for value in center[: len(names)])]
            for label, size, center in zip(
                range(1, report["n_clusters"] + 1), report["sizes"], report["centers"], strict=True
            )
        ),
    )
    ending = "converged" if report["converged"] else "did not converge"
    facts = f"{ending} on {report['backend']}, {report['seconds']:.2f} s"
    summary.show_facts({"Fit": f"J = {summary.figure(report['objective'])}; {facts}"})
    summary.show_ending(report | {"notes": []}, *written)
