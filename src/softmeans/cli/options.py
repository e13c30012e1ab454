"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from softmeans import models

if TYPE_CHECKING:
    from softmeans.params import Params

AlgorithmName = StrEnum("AlgorithmName", list(models.ALGORITHMS))  # type: ignore[misc]
MetricName = StrEnum("MetricName", models.metrics())  # type: ignore[misc]
BackendName = StrEnum("BackendName", ["auto", "cpu", "cuda"])
ScaleName = StrEnum("ScaleName", ["none", "zscore"])

Input = Annotated[
    str,
    Argument(
        metavar="INPUT",
        help="A text table (gzipped too), spreadsheet, Parquet file or folder, or .npy file; "
        "- for standard input.",
    ),
]

Clusters = Annotated[
    str, Option("-c", "--clusters", metavar="N|auto", help="The number of clusters.")
]
Fuzzifier = Annotated[
    str,
    Option(
        "-m",
        "--fuzzifier",
        metavar="M|auto",
        help="1 is hard, and more is softer. auto is 2, unless the clusters would merge.",
    ),
]
_TITLES = ", ".join(algorithm.title for algorithm in models.ALGORITHMS.values())
Algorithm = Annotated[AlgorithmName, Option(help=f"In this order: {_TITLES}.")]
Metric = Annotated[MetricName, Option(help="The distance between rows.")]
NoiseDistance = Annotated[
    str | None,
    Option(metavar="D|auto", help="Rows farther than this from every centre go to cluster -1."),
]
Scale = Annotated[ScaleName, Option(help="zscore gives every column the same influence.")]
Restarts = Annotated[int, Option(min=1, metavar="N", help="Keep the best of this many fits.")]
MaxIter = Annotated[int, Option(min=1, metavar="N", help="The most iterations of a fit.")]
Tolerance = Annotated[float, Option(min=0, metavar="T", help="Stop at a relative step below this.")]
Backend = Annotated[BackendName, Option(help="Where to compute.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads; all by default.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seeds the first centres.")]

Columns = Annotated[
    list[str] | None, Option(metavar="A,B", help="Use just these columns, by name or number.")
]
Exclude = Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="The column of row weights.")]
Missing = Annotated[
    list[str] | None,
    Option("--na", metavar="TEXT", help="Another text or number that means missing; repeatable."),
]
Delimiter = Annotated[
    str | None, Option(metavar="CHAR", help="What separates cells: a character, tab or space.")
]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
HeaderRow = Annotated[
    int | None, Option(min=0, metavar="N", help="The line of the column names; 0 for none.")
]
SkipRows = Annotated[
    int | None, Option(min=0, metavar="N", help="The number of lines above the table to pass over.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text's encoding, as cp1252.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]

Out = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the rows with their memberships: .csv, .parquet or .npy."),
]
Model = Annotated[Path | None, Option(metavar="FILE", help="Save the model, for `predict`.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]


def number_or_auto(text: str, flag: str, kind: type[int] | type[float] = float) -> float | str:
    """Return an option's value as a number of this kind, or "auto"."""
    if text.lower() == "auto":
        return "auto"
    try:
        return kind(text)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise BadParameter(f"{text!r} is not {wanted} or auto.", param_hint=flag) from None


def to_params(given: dict[str, Any]) -> "Params":
    """Return the parameters that a command's arguments, by name, ask for."""
    from softmeans.params import Params

    noise = given.get("noise_distance")
    arguments = {
        "n_clusters": number_or_auto(given["clusters"], "-c", int),
        "m": number_or_auto(given["m"], "-m"),
        "noise_distance": None if noise is None else number_or_auto(noise, "--noise-distance"),
        "n_threads": given["threads"],
        "random_state": given["seed"],
    }
    arguments |= {name: given[name] for name in ("n_init", "max_iter", "tol")}
    named = ("algorithm", "metric", "backend")
    return Params(**arguments, **{name: given[name].value for name in named if name in given})
