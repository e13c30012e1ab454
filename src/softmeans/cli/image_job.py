"""The steps that `segment` and `predict` share on an image: read, label, write and report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from softmeans.cli import job, summary
from softmeans.cli.report import Report, describe_fit
from softmeans.cli.terminal import print_json, status
from softmeans.segmentation.classes import Request
from softmeans.segmentation.files import Mapped, Targets, map_files
from softmeans.words import counted, figure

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
    model_file: Path | None = None,
) -> None:
    job.check_outputs([model_file] if model_file else [], plot=outputs.plot, others=outputs[:3])
    targets = Targets(outputs.labels, outputs.memberships, outputs[2:])
    with status("Reading") as line:
        request = replace(request, progress=line.iteration)
        mapped = map_files(images, request.mask_or_own(mask), request, targets, line.say)
        if outputs.model is not None:
            mapped.save(outputs.model)
        if outputs.plot is not None:
            from softmeans import plot

            line.say("Drawing")
            plot.save(plot.segments(mapped.preview, first_label=1), outputs.plot)
    report = {"input": ", ".join(map(str, images))} | _describe(mapped)
    if request.model is None:
        report |= {"n_fitted": mapped.n_fitted} | describe_fit(mapped.preview.result)
    if json:
        print_json(report)
    else:
        _show(report, outputs)


def _describe(mapped: Mapped) -> Report:
    found, result = mapped.preview, mapped.preview.result
    count, width = result.centers.shape
    gains = None if found.bias is None else found.bias[found.mask]
    return {
        "shape": mapped.shape,
        "n_rows": int(mapped.sizes.sum()),
        "n_strays": found.n_strays,
        "columns": ["intensity"] if width == 1 else [f"channel {i}" for i in range(width)],
        "ignored_columns": [],
        "algorithm": result.params.algorithm,
        "scale": "none" if result.params.column_scales is None else "zscore",
        "spatial": found.spatial,
        "gains": None if gains is None else [float(gains.min()), float(gains.max())],
        "n_clusters": count,
        **result.softness,
        "centers": result.centers,
        "sizes": mapped.sizes,
        **mapped.measures,
        "seconds": mapped.seconds,
    }


def _show(report: Report, outputs: Outputs) -> None:
    noun = "pixel" if len(report["shape"]) == 2 else "voxel"
    model = summary.model_in_words(report)
    model += [f"spatial = {report['spatial']:g}"] * bool(report["spatial"])
    model += ["channels counting alike"] * (report["scale"] == "zscore")
    shape, used = " × ".join(map(str, report["shape"])), counted(report["n_rows"], noun)
    facts = {"Input": f"{report['input']}: {shape}, {used} clustered", "Model": ", ".join(model)}
    if report["gains"]:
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
            [str(k + 1), f"{size:,}", *(figure(column[k], 5) for column in figures)]
            for k, size in enumerate(report["sizes"])
        ),
    )
    if "objective" in report:
        ending = "converged" if report["converged"] else "did not converge"
        ending += f" on {report['backend']}"
        if report["n_fitted"] < report["n_rows"] - report["n_strays"]:
            ending += f" for a sample of {counted(report['n_fitted'], noun)}"
        objective = figure(report["objective"])
        summary.show_facts({"Fit": f"J = {objective}; {ending}, {report['seconds']:.2f} s"})
    summary.show_ending(report | {"notes": []}, *outputs)
