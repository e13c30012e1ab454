"""The arguments and options that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, BadParameter, Option

from softmeans import models

if TYPE_CHECKING:
    from softmeans.io.tables.base import Reading
    from softmeans.params import Params

AlgorithmName = StrEnum("AlgorithmName", list(models.ALGORITHMS))  # type: ignore[misc]
MetricName = StrEnum("MetricName", models.metrics())  # type: ignore[misc]
BackendName = StrEnum("BackendName", ["auto", "cpu", "cuda"])
ScaleName = StrEnum("ScaleName", ["none", "zscore", "log"])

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
Temperature = Annotated[
    str, Option(metavar="T|auto", help="For --algorithm soft: a squared distance; more is softer.")
]
Beta = Annotated[
    str, Option(metavar="B|auto", help="For --algorithm polynomial: 0 to 0.99; more is harder.")
]
Backend = Annotated[BackendName, Option(help="Where to compute.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads; all by default.")]
Out = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write each row's memberships: .csv, .xlsx, .parquet or .npy."),
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")]
Top = Annotated[
    int | None, Option(min=1, metavar="K", help="In --out, only each row's K largest memberships.")
]
Page = Annotated[
    Path | None, Option(metavar="FILE", help="Explain the clusters in one .html page.")
]
Cores = Annotated[
    Path | None, Option(metavar="FILE", help="List the rows of membership above 0.5, by cluster.")
]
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


def _text(metavar: str, help: str, *flags: str) -> Any:
    return Option(None, *flags, metavar=metavar, help=help)


class Choice(NamedTuple):
    """Which columns to cluster, and how."""

    columns: list[str] | None = _text("A,B", "Use just these columns, by name or number.")
    exclude: list[str] | None = _text("A,B", "Leave these columns out.")
    weights: str | None = _text("COLUMN", "The column of row weights.")
    scale: ScaleName = Option(
        ScaleName.none,
        help="zscore gives every column the same influence; log takes logarithms first.",
    )
    categorical: list[str] | None = _text("A,B", "Cluster by these columns of categories too.")


class Outputs(NamedTuple):
    """What to write and print after a fit."""

    out: Out = None
    top: Top = None
    model: Path | None = _text("FILE", "Save the model, for `predict`.")
    plot: Plot = None
    report: Page = None
    cores: Cores = None
    json: Json = False

    @property
    def files(self) -> tuple[Path | None, ...]:
        return self.out, self.model, self.plot, self.report, self.cores


class Form(NamedTuple):
    """How the file is laid out, where that cannot be guessed."""

    na: list[str] | None = _text(
        "TEXT", "Another text or number that means missing; repeatable.", "--na"
    )
    delimiter: str | None = _text("CHAR", "What separates cells: a character, tab or space.")
    decimal: str | None = _text(".|,", "The decimal mark.")
    header_row: int | None = Option(
        None, min=0, metavar="N", help="The line of the column names; 0 for none."
    )
    skip_rows: int | None = Option(
        None, min=0, metavar="N", help="The number of lines above the table to pass over."
    )
    encoding: str | None = _text("NAME", "The text's encoding, as cp1252.")
    sheet: str | None = _text("NAME", "The sheet of a workbook.")

    def reading(self) -> "Reading":
        from softmeans.io.tables.base import Reading

        return Reading(**self._replace(na=self.na or [])._asdict())


class Solving(NamedTuple):
    """How long a fit searches, and where."""

    n_init: int = Option(1, min=1, metavar="N", help="Keep the best of this many fits.")
    max_iter: int = Option(300, min=1, metavar="N", help="The most iterations of a fit.")
    tol: str = Option("auto", metavar="T", help="Stop at a relative step below this, or auto.")
    seed: int = Option(0, min=0, metavar="N", help="Seeds the first centres.")
    backend: Backend = BackendName.auto
    threads: Threads = None

    def params(
        self, clusters: str, m: str, noise: str | None = None, temperature: str = "auto",
        beta: str = "auto", **names: StrEnum,
    ) -> "Params":  # fmt: skip
        """Return the fit's parameters. `names` may hold the algorithm and the metric."""
        from softmeans.params import Params

        given: dict[str, Any] = {name: choice.value for name, choice in names.items()}
        given["n_clusters"] = number_or_auto(clusters, "-c", int)
        given["m"] = number_or_auto(m, "-m")
        given["temperature"] = number_or_auto(temperature, "--temperature")
        given["beta"] = number_or_auto(beta, "--beta")
        if noise is not None:
            given["noise_distance"] = number_or_auto(noise, "--noise-distance")
        given["tol"] = number_or_auto(self.tol, "--tol")
        given |= {"n_init": self.n_init, "max_iter": self.max_iter}
        return Params(
            **given, random_state=self.seed, backend=self.backend.value, n_threads=self.threads
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a group of options as one parameter, which Typer cannot do."""
    listed, groups = list[Parameter](), {}
    for name, parameter in signature(command).parameters.items():
        if parameter.annotation in (Choice, Outputs, Form, Solving):
            groups[name] = parameter.annotation
            listed += signature(parameter.annotation).parameters.values()
        else:
            listed.append(parameter)

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*map(given.pop, group._fields))
        command(**given)

    flat = Signature([parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in listed])
    vars(run).update(__signature__=flat)
    run.__doc__ = command.__doc__
    return run
