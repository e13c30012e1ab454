"""The report: one HTML page, with its pictures inside it, that explains a model's clusters."""

import base64
import io
import os
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from softmeans import words
from softmeans.data import is_path
from softmeans.explain import resampling
from softmeans.explain.description import Description, describe
from softmeans.explain.members import cores
from softmeans.explain.records import Records, records_of, with_names_of
from softmeans.explain.sample import Drawn, draw_rows
from softmeans.extras import require
from softmeans.io.atomic import StrPath, atomic_write, check_target
from softmeans.plot import figures
from softmeans.plot.profiles import draw_profiles
from softmeans.plot.scatter import colors_of, draw_clusters
from softmeans.solver.predict import is_hard
from softmeans.streaming import result_of
from softmeans.values import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CLUSTERS = 200  # that the page describes
MOST_RESAMPLED = 500  # clusters; beyond, the fits to resamples would take many minutes
MOST_IN_GRID = 24  # clusters in a table with a column for each
MOST_COLUMNS = 40
MOST_NAMED_ROWS = 50_000  # of a table whose cores are listed


def report(model: Any, X: Any, path: StrPath) -> None:
    """Write one self-contained HTML page: `describe`, `stability` and pictures of the rows of X.

    The page runs no script and loads nothing. It quotes some rows of X, with all their columns.
    """
    result, inputs = result_of(model), [os.path.expanduser(X)] if is_path(X) else []
    check_target(path, inputs)
    records = records_of(result, X, repeated=True)
    title = os.path.basename(os.path.abspath(X)) if inputs else ""
    write_page(with_names_of(result, records.engine), records, path, title, [], inputs)


def overview(result: Result, X: Any) -> "Figure":
    """Draw profiles if the model compares the rows' shapes, and otherwise points."""
    draw = draw_profiles if _compares_shapes(result) else draw_clusters
    return draw(result, draw_rows([result], None, X))


def write_page(
    result: Result,
    records: Records,
    path: StrPath,
    title: str,
    notes: Sequence[str],
    inputs: Sequence[StrPath],
) -> None:
    found, count = describe(result, records), len(result.state.centers)
    stability = None
    if 1 < count <= MOST_RESAMPLED:
        stability = resampling.stability(result, records.engine)
    drawn = draw_rows([result], None, records.engine)
    listed = _compares_shapes(result) and found.n_rows <= MOST_NAMED_ROWS
    shown = np.sort(np.argsort(-found.sizes, kind="stable")[:MOST_CLUSTERS]).tolist()
    strongest = np.argsort(-np.abs(found.contrasts).max(axis=0), kind="stable")[:MOST_COLUMNS]
    jinja = require("jinja2", "plot")
    environment = jinja.Environment(
        autoescape=True, undefined=jinja.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = environment.from_string(template).render(
        title=title,
        model=_model_in_words(result),
        notes=list(dict.fromkeys([*found.warnings, *notes])),
        found=found,
        shown=shown,
        columns=np.sort(strongest).tolist(),
        soft=not is_hard(result),
        in_grid=count <= MOST_IN_GRID,
        stability=stability,
        is_sample=drawn.is_sample,
        cores=cores(result, records) if listed else None,
        overlaps=_overlaps(found),
        colors=colors_of(result),
        pictures=_pictures(result, drawn),
        words=words,
        resampling=resampling,
    )
    with atomic_write(path, inputs) as temporary:
        temporary.write_text(page, "utf-8", errors="backslashreplace")


def _compares_shapes(result: Result) -> bool:
    return result.state.geometry.name == "correlation"


def _model_in_words(result: Result) -> str:
    parts = [figures.describe(result)]
    parts += [f"{result.params.metric} metric"] * (result.params.metric != "euclidean")
    parts += ["logarithms"] * bool(result.encoding and result.encoding.log_units)
    return ", ".join(parts + ["z-scored columns"] * (result.params.column_scales is not None))


def _overlaps(found: Description) -> list[list[tuple[int, float]]] | None:
    """Return, for each cluster, the three others that it shares most with."""
    if found.overlap is None or len(found.overlap) == 1:
        return None
    return [
        [(int(other), own[other]) for other in np.argsort(-own) if other != cluster][:3]
        for cluster, own in enumerate(found.overlap)
    ]


def _pictures(result: Result, drawn: Drawn) -> dict[str, str]:
    """Return each picture as the text of a PNG file, by what it shows."""
    drawings = {"The rows, coloured by cluster": draw_clusters(result, drawn)}
    if _compares_shapes(result):
        drawings = {"Each cluster's profiles": draw_profiles(result, drawn)} | drawings
    pictures = {}
    for caption, figure in drawings.items():
        figure.savefig(png := io.BytesIO(), format="png", dpi=120)
        pictures[caption] = base64.b64encode(png.getvalue()).decode()
    return pictures
