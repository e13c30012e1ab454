"""softmeans bench."""

import json as json_text
import re
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from softmeans.cli import options
from softmeans.cli.terminal import print_json, status

_UNITS = {"": 1, "k": 10**3, "m": 10**6}

Rows = Annotated[
    str | None,
    Option(
        "-n",
        "--rows",
        metavar="1k,1M",
        help="The numbers of rows; by default 1k to 1M, or to 10M with a GPU.",
    ),
]
Clusters = Annotated[
    str, Option("-c", "--clusters", metavar="4,16", help="The numbers of clusters.")
]
Features = Annotated[int, Option("-d", "--features", min=1, metavar="N", help="Columns per row.")]
Fuzzifier = Annotated[float, Option("-m", "--fuzzifier", metavar="M", help="1 is k-means.")]
Backend = Annotated[
    options.BackendName, Option(help="cpu leaves the GPU out; cuda fails if there is none.")
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write the figures as JSON.")]


def bench(
    rows: Rows = None,
    clusters: Clusters = "4,16,64",
    features: Features = 16,
    m: Fuzzifier = 2.0,
    backend: Backend = options.BackendName.auto,
    threads: options.Threads = None,
    out: Out = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Measure iterations per second on this machine's CPU and GPU, beside scikit-learn's."""
    sizes = None if rows is None else _parse_sizes(rows, "-n"), _parse_sizes(clusters, "-c")
    from softmeans.benchmark import grid, picture
    from softmeans.cli.job import check_outputs
    from softmeans.io.atomic import atomic_write
    from softmeans.plot import save

    check_outputs((), model=out, plot=plot)  # a JSON file, as a model is
    with status("Starting") as line:
        report = grid.measure_grid(
            *sizes, features, m, backend.value, threads, say=line.say, with_scikit_learn=True
        )
    if json:
        print_json(report)
    else:
        _show(report)
    if out is not None:
        with atomic_write(out) as temporary:
            temporary.write_text(json_text.dumps(report, indent=1) + "\n")
    if plot is not None:
        save(picture.draw_grid(report), plot)


def _parse_sizes(text: str, flag: str) -> list[int]:
    matches = [
        re.fullmatch(r"([1-9][0-9]{0,9})([km]?)", p.strip()) for p in text.lower().split(",")
    ]
    if not all(matches):
        rule = "whole numbers from 1 up with commas between them, as in 500,20k,3M"
        raise BadParameter(f"give {rule}; got {text!r}.", param_hint=flag)
    return sorted({int(match[1]) * _UNITS[match[2]] for match in matches if match})


def _show(report: dict[str, Any]) -> None:
    from softmeans.cli.summary import show_facts, show_grid

    cpu, gpu = report["backends"]["cpu"], report["backends"]["cuda"]
    cells, ceilings = report["cells"], report["ceilings"]
    header = ["N", "C", "sklearn iter/s", "CPU iter/s", "of ceiling", "fit, ms"]
    if "cuda" in ceilings:
        header += ["GPU iter/s", "of ceiling", "fit, ms", "with upload", "speed-up", "with upload"]
        about_gpu = f"{gpu['device']}: {_rates(ceilings['cuda'])}"
    else:
        about_gpu = "left out by --backend cpu" if gpu["available"] else f"none. {gpu['reason']}"
    show_grid(header, map(_row, cells))
    wins = (
        f"from {win['n']:,} rows at C = {win['c']}" if win["n"] else f"not at C = {win['c']}"
        for win in report["gpu_wins_from"] or ()
    )
    show_facts(
        {
            "Timed": f"float32, D = {cells[0]['d']}, m = {report['m']:g}; "
            f"a fit is {report['fit_iterations']} iterations with its checks and labels",
            "sklearn": "KMeans on the same threads; hard iterations are half the arithmetic",
            "CPU": f"{cpu['processor']}, threads {cpu['threads']}: {_rates(ceilings['cpu'])}",
            "GPU": about_gpu,
            "GPU wins": "; ".join(wins),
        }
    )


def _rates(ceilings: dict[str, Any]) -> str:
    return (
        f"{ceilings['bytes_per_second'] / 1e9:,.0f} GB/s, "
        f"{ceilings['operations_per_second'] / 1e9:,.0f} GFLOP/s by {ceilings['library']}"
    )


def _row(cell: dict[str, Any]) -> list[str]:
    peer = cell["scikit-learn"]
    row = [f"{cell['n']:,}", str(cell["c"])]
    row.append(f"{peer['iterations_per_second']:,.1f}" if peer else "-")
    for timed in (cell[backend] for backend in ("cpu", "cuda") if backend in cell):
        share = f"{timed['share_of_ceiling']:.0%} {timed['bound']}"
        row += [f"{timed['iterations_per_second']:,.1f}", share, f"{timed['fit_ms']:,.1f}"]
    if "cuda" in cell:
        row.append(f"{cell['cuda']['fit_with_upload_ms']:,.1f}")
        row += [f"{cell[key]:.2f}×" for key in ("speedup", "fit_speedup")]
    return row
