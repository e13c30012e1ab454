"""Put one stored row into the frame's coordinates."""

import numpy as np

from softmeans.backends.cpu.compiler import Argument
from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.shortlists.plan import padded_width


def load_row(
    e: Emitter, rows: Argument, index: Value, origin: Memory, scale: Memory, unit: bool, row: Memory
) -> None:
    """Fill `row`, which is `padded_width` long. With `unit`, scale it to length 1."""
    d, stored, (row_step, column_step) = rows.shape[1], rows.data.dtype, rows.strides
    first, width = rows.data.view(np.uint8) + index * row_step, padded_width(d, e.dtype)

    def put(j: Value, lanes: int | None) -> None:
        values = (first + j * column_step).view(stored)[0, lanes]
        values = values.to(e.dtype, unsigned=stored.kind == "u")
        row[j] = (values - origin[j, lanes]) * scale[j, lanes]

    padding = max(e.lanes, 4)
    row[width - padding] = e.full(0, padding)
    with e.either(column_step.equals(stored.itemsize) & (d >= e.lanes)) as (whole, singly):
        with whole:
            with e.loop(d - e.lanes, e.lanes) as j:
                put(j, e.lanes)
            put(d - e.lanes, e.lanes)  # the last vector overlaps the one before
        with singly, e.loop(d) as j:
            put(j, None)
    if unit:
        normalise(e, row, width)


def normalise(e: Emitter, row: Memory, width: Value) -> None:
    """Scale a row to length 1; by its largest value first, so that no square overflows."""
    largest, squares = Variable(e.full(0, e.lanes)), Variable(e.full(0, e.lanes))
    with e.loop(width, e.lanes) as j:
        largest.value = e.maximum(abs(row[j, e.lanes]), largest.value)
    shrink = 1 / largest.value.reduce(e.maximum)
    with e.loop(width, e.lanes) as j:
        values = row[j, e.lanes] * shrink
        squares.value = e.fma(values, values, squares.value)
    factor = shrink / e.intrinsic("sqrt", squares.value.sum())
    with e.loop(width, e.lanes) as j:
        row[j, e.lanes] *= factor
