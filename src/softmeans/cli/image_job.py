"""The steps that `segment` and `predict` share on an image: read, label, write and report."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from softmeans.cli import job, summary
from softmeans.cli.report import Report, describe_fit
from softmeans.cli.terminal import Status, print_json, status
from softmeans.io.images import existing, read_image, writing
from softmeans.io.images.base import TIFF, suffix_of
from softmeans.io.images.raster import is_raster, open_raster
from softmeans.io.model_file import save_result
from softmeans.plot.figures import counted
from softmeans.segmentation.classes import Request
from softmeans.segmentation.pixels import is_nonzero
from softmeans.segmentation.whole import Segmentation, segment_image
from softmeans.segmentation.windowed import open_scene

MOST_MEMBERSHIPS = 2**32
COPIES, LABEL_BYTES = 3, 8  # of an image in memory; and per pixel, for its labels and masks
UNITS = {"volumes_ml": "ml", "areas_mm2": "mm²", "areas_km2": "km²"}


class Outputs(NamedTuple):
    labels: Path | None
    memberships: Path | None
    model: Path | None
    plot: Path | None


def run(
    images: Sequence[Path],
    mask: str | None,
    request: Request,
    outputs: Outputs,
    json: bool,
    all_pixels: bool = False,
    model_file: Path | None = None,
) -> None:
    paths = list(map(existing, images))
    files = paths if mask is None or is_nonzero(mask) else [*paths, existing(mask)]
    inputs = [*files, *filter(None, [model_file])]
    job.check_outputs(inputs, model=outputs.model, plot=outputs.plot, others=outputs[:2])
    with status("Reading") as line:
        request = replace(request, progress=line.iteration)
        if _goes_by_windows(paths, files, request, outputs):
            found, report = _by_windows(paths, mask, request, outputs, line, all_pixels)
        else:
            found, report = _in_memory(paths, mask, request, outputs, line)
        if outputs.model is not None:
            save_result(found.result, outputs.model, inputs)
        if outputs.plot is not None:
            from softmeans import plot

            line.say("Drawing")
            plot.save(plot.segments(found, first_label=1), outputs.plot)
    report = {"input": ", ".join(map(str, images)), "bias": request.bias} | report
    report |= _describe(found, report["sizes"], fitted=request.model is None)
    if json:
        print_json(report)
    else:
        _show(report, outputs)


def _goes_by_windows(
    paths: Sequence[Path], files: Sequence[Path], request: Request, outputs: Outputs
) -> bool:
    """Whether these are rasters that pass `memory_limit`, and windows can do what is asked."""
    as_rasters = all(suffix_of(path) in TIFF for path in outputs[:2] if path)
    if request.bias or not as_rasters or not all(map(is_raster, files)):
        return False
    with open_raster(paths) as raster:
        value_bytes = max(raster.dtype.itemsize, 4 * (request.spatial != 0))
        pixel_bytes = COPIES * raster.n_channels * value_bytes + LABEL_BYTES
    if outputs.memberships is not None:
        pixel_bytes += 4 * (_n_classes(request) or 10)
    return math.prod(raster.grid.shape) * pixel_bytes > request.params.memory_bytes


def _n_classes(request: Request) -> int | None:
    if request.model is not None:
        return len(request.model.centers)
    return None if request.params.n_clusters == "auto" else int(request.params.n_clusters)


def _by_windows(
    paths: Sequence[Path],
    mask: str | None,
    request: Request,
    outputs: Outputs,
    line: Status,
    all_pixels: bool,
) -> tuple[Segmentation, Report]:
    started = time.perf_counter()
    with open_scene(paths, mask, request) as scene:
        job.check_outputs(scene.raster.paths, others=outputs)
        result = request.model or scene.fit(all_pixels)
        seconds = time.perf_counter() - started
        labelled = scene.label(result, *outputs[:2], lambda done: line.say(f"Labelling {done:.0%}"))
    report = {"shape": scene.raster.grid.shape, "spatial": scene.spatial, "seconds": seconds}
    report |= {"sizes": labelled.sizes, "n_strays": scene.n_strays, "n_sampled": scene.n_sampled}
    return labelled.preview, report | labelled.measures


def _in_memory(
    paths: Sequence[Path], mask: str | None, request: Request, outputs: Outputs, line: Status
) -> tuple[Segmentation, Report]:
    image = read_image(*paths)
    job.check_outputs(image.files, others=outputs)
    if outputs.labels is not None:
        writing.output_format(outputs.labels, image)
    if outputs.memberships is not None:
        writing.output_format(outputs.memberships, image, maps=True)
        _check_maps(image.shape, _n_classes(request) or 1)
    line.say("Fitting")
    started = time.perf_counter()
    found = segment_image(image, mask, request)
    report: Report = {"shape": image.shape, "seconds": time.perf_counter() - started}
    line.say("Writing")
    if outputs.memberships is not None:
        _check_maps(image.shape, len(found.centers))
        writing.write_maps(outputs.memberships, found.memberships, image)
    if outputs.labels is not None:
        writing.write_labels(outputs.labels, found.labels, image)
    report |= {"spatial": found.spatial, "sizes": found.sizes, "n_strays": found.n_strays}
    if found.bias is not None:
        gains = found.bias[found.mask]
        report["gains"] = [gains.min(), gains.max()]
    return found, report | found.measures


def _check_maps(shape: tuple[int, ...], n_clusters: int) -> None:
    if math.prod(shape) * n_clusters > MOST_MEMBERSHIPS:
        raise ValueError(
            f"{n_clusters} maps of {math.prod(shape):,} pixels pass the limit of "
            f"{MOST_MEMBERSHIPS:,} memberships. Leave out --memberships, or crop the image."
        )


def _describe(found: Segmentation, sizes: Any, fitted: bool) -> Report:
    result = found.result
    count, width = result.centers.shape
    return {
        "n_rows": int(sizes.sum()),
        "columns": ["intensity"] if width == 1 else [f"channel {i}" for i in range(width)],
        "ignored_columns": [],
        "algorithm": result.params.algorithm,
        "scale": "none" if result.params.column_scales is None else "zscore",
        "n_clusters": count,
        "m": result.state.m,
        "centers": result.centers,
    } | (describe_fit(result) if fitted else {})


def _show(report: Report, outputs: Outputs) -> None:
    noun = "pixel" if len(report["shape"]) == 2 else "voxel"
    model = summary.model_in_words(report)
    model += [f"spatial = {report['spatial']:g}"] * bool(report["spatial"])
    model += ["channels counting alike"] * (report["scale"] == "zscore")
    shape, used = " × ".join(map(str, report["shape"])), counted(report["n_rows"], noun)
    facts = {"Input": f"{report['input']}: {shape}, {used} clustered", "Model": ", ".join(model)}
    if "gains" in report:
        facts["Bias"] = "gains from {:.3g} to {:.3g} were divided out".format(*report["gains"])
    if report["n_strays"]:
        facts["Strays"] = f"{counted(report['n_strays'], f'isolated extreme {noun}')}, not fitted"
    summary.show_facts(facts)
    summary.say()

    measured = [key for key in UNITS if key in report]
    names = report["columns"][:8]
    figures = [*(report[key] for key in measured), *report["centers"].T[: len(names)]]
    summary.show_grid(
        ["label", f"{noun}s", *(UNITS[key] for key in measured), *names],
        (
            [str(k + 1), f"{size:,}", *(summary.figure(column[k], 5) for column in figures)]
            for k, size in enumerate(report["sizes"])
        ),
    )
    if "objective" in report:
        ending = "converged" if report["converged"] else "did not converge"
        ending += f" on {report['backend']}"
        if report.get("n_sampled", math.inf) < report["n_rows"] - report["n_strays"]:
            ending += f" for a sample of {counted(report['n_sampled'], noun)}"
        objective = summary.figure(report["objective"])
        summary.show_facts({"Fit": f"J = {objective}; {ending}, {report['seconds']:.2f} s"})
    summary.show_ending(report | {"notes": []}, *outputs)
