"""Show a report to a person."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from softmeans.cli.terminal import console, printable
from softmeans.models import ALGORITHMS
from softmeans.words import counted, figure, figures, high_and_low, listed, softness_in_words

Report = dict[str, Any]

INDICES = {
    "partition_coefficient": "partition coefficient",
    "xie_beni": "Xie-Beni",
    "fuzzy_silhouette": "fuzzy silhouette",
}
_MOST_CLUSTERS, _MOST_COLUMNS = 20, 40


def say(text: str = "", style: str = "") -> None:
    console().print(Text(printable(text), style))


def show_grid(
    header: Sequence[str], rows: Iterable[Sequence[str]], words_last: bool = False
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, name in enumerate(header):
        is_words = i == 0 or (words_last and i == len(header) - 1)
        table.add_column(
            Text(printable(name)), justify="left" if is_words else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console().print(table)
    say()


def show_facts(facts: dict[str, str]) -> None:
    for name, text in facts.items():
        if text and not console().is_terminal:
            say(f"{name:<10} {text}")
        elif text:
            line = Table.grid(padding=(0, 1))
            line.add_column(style="bold", width=10)
            line.add_column(overflow="fold")
            line.add_row(name, Text(printable(text)))
            console().print(line)


def show_input(report: Report) -> None:
    shape = f"{counted(report['n_rows'], 'row')}, {counted(len(report['columns']), 'column')}"
    missing = f", {counted(report['n_missing'], 'missing value')}" if report["n_missing"] else ""
    by_reason: dict[str, list[str]] = {}
    for name, reason in report["ignored_because"].items():
        by_reason.setdefault(reason, []).append(name)
    left_out = "; ".join(f"{listed(names)} ({reason})" for reason, names in by_reason.items())
    show_facts({"Input": f"{report['input']}: {shape}{missing}", "Left out": left_out})


def model_in_words(report: Report) -> list[str]:
    algorithm = ALGORITHMS[report["algorithm"]]
    parts = [algorithm.title, counted(report["n_clusters"], "cluster")]
    return parts + softness_in_words(report) * (algorithm.m != 1)


def show_clusters(report: Report) -> None:
    parts = model_in_words(report)
    parts += [f"{report['metric']} metric"] * (report["metric"] != "euclidean")
    parts += ["z-scored columns"] * (report["scale"] == "zscore")
    parts += ["logarithms of the columns"] * (report["scale"] == "log")
    parts += [f"categories in {listed(report['categorical'])}"] * bool(report["categorical"])
    show_facts({"Model": ", ".join(parts)})
    say()
    _show_sizes(report)
    _show_means(report)
    ambiguous = f"{counted(report['n_ambiguous'], 'row')}, whose two largest memberships are close"
    apart = [f"{counted(report['n_noise'], 'row')} of noise"] * bool(report["n_noise"])
    apart += [f"{counted(report['n_empty'], 'row')} with no values"] * bool(report["n_empty"])
    show_facts({"Ambiguous": ambiguous * (report["m"] != 1), "Cluster -1": " and ".join(apart)})


def show_fit(report: Report) -> None:
    validity = report["validity"]
    shown = [key for key in INDICES if report["m"] != 1 or key != "partition_coefficient"]
    ending = "converged in" if report["converged"] else "did not converge in"
    show_facts(
        {
            "Validity": ", ".join(f"{INDICES[key]} {figure(validity[key], 3)}" for key in shown),
            "Fit": f"J = {figure(report['objective'])}; {ending} "
            f"{counted(report['n_iter'], 'iteration')} after seeding, on {report['backend']}, "
            f"{report['seconds']:.2f} s",
        }
    )


def show_candidates(report: Report) -> None:
    say()
    show_grid(
        ["clusters", "score", "separated", "J", *INDICES.values()],
        (
            [
                f"{row['n_clusters']}{' (best)' * (row['n_clusters'] == report['n_clusters'])}",
                f"{row['score']:.2f}",
                "yes" if row["separated"] else "no",
                figure(row["objective"]),
                *(figure(row[key], 3) for key in INDICES),
            ]
            for row in report["table"]
        ),
    )
    show_facts({"Choice": report["verdict"]})


def show_comparison(report: Report) -> None:
    models = report["kmeans"], report["fcm"]
    lines: dict[str, Callable[[Report], str]] = {
        "m": lambda model: f"{model['m']:g}",
        "iterations": lambda model: f"{model['n_iter']}{' (limit)' * (not model['converged'])}",
        "seconds": lambda model: figure(model["seconds"], 2),
        "objective": lambda model: figure(model["objective"]),
        "sizes": lambda model: listed([str(size) for size in model["sizes"]], 8),
        "ambiguous rows": lambda model: f"{model['n_ambiguous']:,}",
    }
    show_facts({"Start": "the same rows for both, then the textbook's iteration on all rows"})
    say()
    names = [ALGORITHMS[model["algorithm"]].title for model in models]
    show_grid(["", *names], ([name, *map(show, models)] for name, show in lines.items()))
    listed_rows = report["differences"][:20]
    if not listed_rows:
        say("They agree on every row.")
        return
    which = f" Here are the first {len(listed_rows)}." * (report["n_different"] > len(listed_rows))
    say(f"They differ on {counted(report['n_different'], 'row')}, counted from 0.{which}\n")
    show_grid(
        ["row", *names, "membership"],
        (
            [str(row["row"]), str(row["kmeans"]), str(row["fcm"]), f"{row['membership']:.3f}"]
            for row in listed_rows
        ),
    )


def show_ending(report: Report, *written: Any) -> None:
    show_facts({"Wrote": ", ".join(str(path) for path in written if path is not None)})
    if report["notes"]:
        say()
    for note in report["notes"]:
        show_facts({"Note": note})


def _show_sizes(report: Report) -> None:
    """A line for each cluster; of many, for the largest."""
    sizes, soft, texts = report["sizes"], report["m"] != 1, report["typical_texts"]
    largest = sorted(range(len(sizes)), key=lambda cluster: -sizes[cluster])[:_MOST_CLUSTERS]
    lines = []
    for i in largest if len(sizes) > _MOST_CLUSTERS else range(len(sizes)):
        core = [f"{report['cores'][i]:,}"] * soft
        words = texts[i] if texts else high_and_low(report["set_apart_by"][i])
        lines.append([str(i), f"{sizes[i]:,}", *core, words])
    apart = "typical row" if texts else "set apart by (standard deviations from the mean)"
    show_grid(["cluster", "rows", *["in core"] * soft, apart], lines, words_last=True)
    if len(sizes) > _MOST_CLUSTERS:
        say(
            f"These are the {_MOST_CLUSTERS} largest of {len(sizes):,} clusters. The median has "
            f"{counted(sorted(sizes)[len(sizes) // 2], 'row')}, and the smallest {min(sizes):,}.\n"
        )


def _show_means(report: Report) -> None:
    """One column for each cluster, in as many grids as the terminal's width takes."""
    names, means = report["columns"], report["means"]
    if len(means) > _MOST_CLUSTERS or len(names) > _MOST_COLUMNS:
        say("The means are too many to show here; see --report or --json.\n")
        return
    by_name = map(figures, zip(*means, report["overall_means"], strict=True))
    heads = [*(f"cluster {i}" for i in range(len(means))), "all"]
    columns = list(zip(heads, *by_name, strict=True))
    labels = ["mean of the members", *names]
    room = min(console().width, 120) - min(40, max(map(len, labels)))
    fitting = max(1, room // (3 + max(len(cell) for column in columns for cell in column)))
    for start in range(0, len(columns), fitting):
        header, *rows = zip(labels, *columns[start : start + fitting], strict=True)
        show_grid(header, rows)
