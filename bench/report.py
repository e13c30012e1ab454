"""Print a table for each suite that has run, and with --write put them in docs/performance.md."""

import argparse
import json
import math
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

from settings import ROOT

BUSY_CORES = 0.1  # other work beyond this slows the peers' OpenMP threads far more than ours
# The other tables are in milliseconds.
IN_SECONDS = {"many", "vocabulary", "sparse-fit", "cli", "large", "rasters"}
WITH_MEANS = {"few", "many", "tiny", "iteration", "models", "family", "ellipsoids", "dropin"}


def load(runs):
    """Return {suite: {case: {contender: figures}}}. A later run replaces an earlier one's cell."""
    suites = defaultdict(lambda: defaultdict(dict))
    for run in sorted(runs, key=lambda run: run["datetime"]):
        cells = defaultdict(lambda: defaultdict(list))
        for benchmark in run["benchmarks"]:
            info = benchmark["extra_info"]
            turn = info["figures"] | {"seconds": benchmark["stats"]["min"], "turn": info["turn"]}
            cells[info["suite"], info["case"], info["contender"]][info["asked"]].append(turn)
        for (suite, case, contender), lengths in cells.items():
            suites[suite][case][contender] = combined(lengths) | {"run": run}
    return suites


def combined(lengths):
    """The median turn's figures; for fits of two lengths, the time that an iteration adds."""
    medians = []
    for turns in lengths.values():
        warm = [turn for turn in turns if turn["turn"] > 0] or turns
        medians.append({key: median(turn[key] for turn in warm) for key in warm[0]})
    if None in lengths:
        return medians[0]
    seconds, iterations = (medians[-1][key] - medians[0][key] for key in ("seconds", "iterations"))
    return {"seconds": seconds / iterations if seconds > 0 and iterations > 0 else math.nan}


def number(value):
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(suite, case, contender):
    """The time, and in brackets whatever else was measured."""
    if contender not in case:
        return ""
    figures = case[contender]
    if suite == "memory":
        return number(figures["resident"])
    text = number(figures["seconds"] * (1 if suite in IN_SECONDS else 1e3))
    if "error" in figures:
        least = min(rival["error"] for rival in case.values() if "error" in rival)
        text += f" ({figures['error'] / least:.3f})"
    if "dice" in figures:
        text += f" ({figures['dice']:.3f})"
    if "resident" in figures:
        text += f" ({figures['private' if suite == 'large' else 'resident']:,.0f} MB)"
    return text + " †" * bool(figures.get("unconverged"))


def table(suite, cases):
    """A row per contender and a column per case, over a line that says where they were measured."""
    contenders = list(dict.fromkeys(name for case in cases.values() for name in case))
    header = ["", *cases]
    rows = [[name, *(cell(suite, case, name) for case in cases.values())] for name in contenders]
    if suite in WITH_MEANS:
        header.append("Relative time")
        for row in rows:
            pairs = [(case.get(row[0]), case.get(contenders[0])) for case in cases.values()]
            ratios = [a["seconds"] / b["seconds"] for a, b in pairs if a and b]
            ratios = [ratio for ratio in ratios if ratio > 0]
            row.append(f"{number(geometric_mean(ratios))}×" if len(ratios) == len(cases) else "")
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{source(suite, cases)}"


def source(suite, cases):
    runs = [figures["run"] for case in cases.values() for figures in case.values()]
    run = max(runs, key=lambda run: run["conditions"]["busy_cores"])
    conditions, processor = run["conditions"], run["machine_info"]["cpu"].get("brand_raw", "a CPU")
    text = f"Suite `{suite}`, {run['datetime'][:10]}, {processor}, {conditions['threads']} threads."
    if conditions["busy_cores"] > BUSY_CORES:
        text += f" **Other work kept {conditions['busy_cores']:.1f} cores busy; measure again.**"
    return text


def libraries(run):
    conditions = run["conditions"]
    versions = ", ".join(f"{name} {version}" for name, version in conditions["versions"].items())
    python, blas = run["machine_info"]["python_version"], ", ".join(conditions["blas"])
    return f"Python {python}, {versions}.\nBLAS kernels: {blas}."


def rewritten(page, sections):
    """Replace what stands between <!-- NAME --> and <!-- /NAME -->, for each NAME in `sections`."""

    def filled(match):
        name = match[1]
        return (
            f"<!-- {name} -->\n{sections[name]}\n<!-- /{name} -->" if name in sections else match[0]
        )

    return re.sub(r"<!-- ([\w-]+) -->.*?<!-- /\1 -->", filled, page, flags=re.DOTALL)


def draw_growth(cases, size, folder):
    from softmeans.benchmark.picture import draw_rates
    from softmeans.plot import save

    curves = defaultdict(dict)
    for name, case in cases.items():
        shape = dict(zip("ndc", name.split(", "), strict=True))
        text = shape.pop(size)
        at = int(text.rstrip("kM")) * {"k": 2**10, "M": 2**20}.get(text[-1], 1)
        for contender, figures in case.items():
            if figures["seconds"] > 0:
                curves[contender][at] = 1 / figures["seconds"]
    fixed = ", ".join(f"{key.upper()} = {value}" for key, value in shape.items())
    folder.mkdir(exist_ok=True)
    picture = draw_rates(curves, size, f"{fixed}, m = 2, float32")
    save(picture, folder / f"iterations-{size}.png", dpi=120)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default all in .benchmarks/")
    parser.add_argument("--write", action="store_true", help="rewrite the page and its pictures")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the page's folder")
    given = parser.parse_args(arguments)
    paths = given.files or sorted(Path(".benchmarks").glob("*/*.json"))
    runs = [json.loads(path.read_text()) for path in paths]
    if given.write and given.docs.resolve() == ROOT / "docs":
        runs = [run for run in runs if not run["conditions"]["rehearsal"]]
    if not (suites := load(runs)):
        sys.exit("No results, or only rehearsals. First run a suite, as in: pytest bench -k tiny")
    sections = {suite: table(suite, cases) for suite, cases in suites.items()}
    sections["libraries"] = libraries(max(runs, key=lambda run: len(run["conditions"]["blas"])))
    print("\n\n".join(sections.values()))
    if given.write:
        page = given.docs / "performance.md"
        page.write_text(rewritten(page.read_text("utf-8"), sections), "utf-8")
        for size in "nc":
            if f"growth-{size}" in suites:
                draw_growth(suites[f"growth-{size}"], size, given.docs / "pictures")


if __name__ == "__main__":
    main()
