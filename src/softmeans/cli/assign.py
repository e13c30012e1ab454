"""Give every row of a table its cluster: count them, and write them on request."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from softmeans.cli.terminal import Status
from softmeans.data.ahead import read_ahead
from softmeans.engine import Engine
from softmeans.explain.assigned import assignments
from softmeans.explain.drift import Span
from softmeans.explain.tally import Tally
from softmeans.io.tables.categories import Beside
from softmeans.io.tables.loading import Numbers
from softmeans.io.tables.writer import output_format, write_predictions
from softmeans.top import largest, only_label
from softmeans.values import Result


def assign_all(
    result: Result,
    numbers: Numbers,
    engine: Engine,
    span: Span,
    status: Status,
    out: Path | None = None,
    top: int | None = None,
    inputs: Sequence[Any] = (),
) -> Tally:
    """Make one pass, which `span` also sees. With `top`, write only that many memberships a row."""
    tally, table = Tally(result), numbers.table
    suffix = output_format(out) if out else None
    with ExitStack() as stack:
        writer = stack.enter_context(write_predictions(out, inputs)) if out else None
        beside = None
        if suffix not in (None, ".npy"):
            originals = read_ahead(table.originals(typed=suffix in (".parquet", ".xlsx")))
            beside = Beside(stack.enter_context(closing(originals)), table.label)
        for piece in assignments(result, engine, every_membership=bool(out and not top)):
            status.say(
                f"{'Writing' if out else 'Assigning'} row {piece.offset:,} of {numbers.n_rows:,}"
            )
            tally.add(piece)
            span.add(piece)
            if writer is None:
                continue
            labels, memberships, clusters = piece.labels, piece.memberships, None
            if memberships is None:
                clusters, memberships = only_label(labels)
            elif top:
                clusters, memberships = largest(memberships, top)
            for rows, cells in beside.next_rows(len(labels)) if beside else [(slice(None), None)]:
                named = None if clusters is None else clusters[rows]
                writer.write(labels[rows], memberships[rows], cells, named)
        if beside is not None:
            beside.check_end()
    return tally
