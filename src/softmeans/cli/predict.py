"""softmeans predict."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from softmeans.cli import options
from softmeans.cli.segment import Maps, Mask

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by --model.")]
Input = Annotated[
    str, Argument(metavar="INPUT", help="A table, as for fit; or an image, as for segment.")
]
Channels = Annotated[
    list[Path] | None, Argument(metavar="[IMAGE...]", help="The image's other channels.")
]
Out = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Write the rows with their memberships, as fit does, or an image's labels.",
    ),
]
Renamed = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The columns that stand for the model's, in the model's order."),
]


@options.with_groups
def predict(
    *,
    model: ModelFile,
    table: Input,
    channels: Channels = None,
    out: Out = None,
    top: options.Top = None,
    plot: options.Plot = None,
    report: options.Page = None,
    cores: options.Cores = None,
    json: options.Json = False,
    columns: Renamed = None,
    mask: Mask = None,
    memberships: Maps = None,
    form: options.Form,
    backend: options.Backend = options.BackendName.auto,
    threads: options.Threads = None,
) -> None:
    """Assign a table's rows, or an image's pixels, to a saved model's clusters."""
    from softmeans.io.images import is_image_name
    from softmeans.io.model_file import load_result

    result = load_result(model)
    result = replace(
        result, params=replace(result.params, backend=backend.value, n_threads=threads)
    )
    if is_image_name(table):
        from softmeans.cli import image_job
        from softmeans.segmentation.classes import Request

        _refuse("tables", top=top, report=report, cores=cores, columns=columns)
        maps = image_job.Outputs(out, memberships, None, plot)
        images = [Path(table), *(channels or ())]
        image_job.run(images, mask, Request.to_apply(result), maps, json, model_file=model)
        return
    from softmeans.cli.outcome import predict_table

    if channels:
        raise BadParameter("Give one table. Only an image may be in several files.")
    _refuse("images", mask=mask, memberships=memberships)
    outputs = options.Outputs(out, top, None, plot, report, cores, json)
    predict_table(result, model, table, form, columns or (), outputs)


def _refuse(kind: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise BadParameter(f"It is only for {kind}.", param_hint=f"--{name}")
