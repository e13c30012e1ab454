"""Give every row of a table its cluster: count them, and write them on request."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.cli.terminal import Status
from softmeans.data.ahead import read_ahead
from softmeans.engine import Engine, open_engine
from softmeans.io.tables.loading import Numbers
from softmeans.io.tables.writer import output_format, write_predictions
from softmeans.streaming import predict_both
from softmeans.values import NOISE, Block, Result

AMBIGUOUS_RATIO = 2 / 3  # of the second membership to the first: 0.4 against 0.6


@dataclass
class Tally:
    sizes: NDArray[np.int64]
    n_ambiguous: int = 0
    n_noise: int = 0
    n_empty: int = 0  # rows with no values, which like noise get the label −1
    backend: str = "cpu"  # that assigned the rows

    def add(self, labels: NDArray[Any], memberships: NDArray[Any], n_empty: int) -> None:
        counts = np.bincount(labels - NOISE, minlength=len(self.sizes) + 1)
        self.sizes += counts[1:]
        self.n_empty += n_empty
        self.n_noise += int(counts[0]) - n_empty
        first, second = np.zeros((2, len(labels)), memberships.dtype)
        for column in memberships.T:
            np.maximum(second, np.minimum(first, column), out=second)
            np.maximum(first, column, out=first)
        close = (second > AMBIGUOUS_RATIO * first) & (labels != NOISE)
        self.n_ambiguous += int(np.count_nonzero(close))


def engine_like(result: Result, numbers: Numbers) -> Engine:
    """Return an engine for `classify`. Its backend suits the table's shape; it reads no row."""
    same_shape = np.broadcast_to(0.0, (numbers.n_rows, result.state.centers.shape[1]))
    return open_engine(same_shape, None, result.params, sweeps=1)


def classify(
    result: Result, numbers: Numbers, block: Block, engine: Engine
) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Return a block's labels and memberships, and the number of its rows that have no values."""
    labels, memberships = engine.total(lambda backend, _: predict_both(result, backend, block))
    if numbers.counts.max() == numbers.n_rows:
        return labels, memberships, 0
    empty = np.isnan(block.rows).all(axis=1)
    labels[empty] = NOISE
    return labels, memberships, int(empty.sum())


def blocks_of(numbers: Numbers, n_clusters: int) -> Iterator[Block]:
    """Yield blocks short enough that their memberships stay small."""
    offset, step = 0, max(1, (1 << 20) // n_clusters)
    for rows in numbers.blocks():
        whole = Block(rows, offset=offset)
        yield from (whole.part(start, start + step) for start in range(0, len(rows), step))
        offset += len(rows)


def assign_all(
    result: Result,
    numbers: Numbers,
    status: Status,
    out: Path | None = None,
    inputs: Sequence[Any] = (),
) -> Tally:
    tally = Tally(np.zeros(len(result.centers), np.int64))
    blocks, engine = blocks_of(numbers, len(result.centers)), engine_like(result, numbers)
    suffix = output_format(out) if out else None
    with ExitStack() as stack:
        writer = stack.enter_context(write_predictions(out, inputs)) if out else None
        if suffix in (None, ".npy"):
            pairs: Iterator[tuple[Block, Any]] = ((block, None) for block in blocks)
        else:
            pairs = stack.enter_context(closing(_beside(blocks, numbers, suffix == ".parquet")))
        for block, columns in pairs:
            status.say(
                f"{'Writing' if out else 'Assigning'} row {block.offset:,} of {numbers.n_rows:,}"
            )
            labels, memberships, n_empty = classify(result, numbers, block, engine)
            tally.add(labels, memberships, n_empty)
            if writer is not None:
                writer.write(labels, memberships, columns)
    tally.backend = engine.backend_name
    return tally


def _beside(
    blocks: Iterator[Block], numbers: Numbers, typed: bool
) -> Generator[tuple[Block, Any], None, None]:
    """Pair rows with the input's own columns, cutting wherever either side's batch ends."""
    table = numbers.table
    changed = ValueError(f"{table.label} changed while it was being read. Run the command again.")
    block = next(blocks)
    for batch in read_ahead(table.originals(typed)):
        while len(batch):
            if not len(block):
                block = next(blocks, block)
            if not len(block):
                raise changed
            count = min(len(block), len(batch))
            yield block.part(0, count), batch.slice(0, count)
            block, batch = block.part(count, len(block)), batch.slice(count)
    if block.offset != numbers.n_rows:
        raise changed
