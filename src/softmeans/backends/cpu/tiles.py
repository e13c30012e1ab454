"""Move rows into a tile, where a vector's lanes are rows, and results out of one."""

from collections.abc import Callable, Iterator

import numpy as np

from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.tuning import LEAST_AHEAD
from softmeans.backends.cpu.workspace import CACHE_LINE, Lines, Workspace


def panel_width(e: Emitter) -> int:
    """Shuffles within 16 bytes are the cheap ones on every processor."""
    return 16 // e.dtype.itemsize


def transposed(
    e: Emitter, read: Callable[[int], Value], convert: Callable[[Value], Value] = lambda x: x
) -> list[Value]:
    """Return the columns of `e.lanes` rows; `read(i)` gives `panel_width` values of row i."""
    width = panel_width(e)
    vectors = [convert(e.join([read(i) for i in range(k, e.lanes, width)])) for k in range(width)]
    half = width // 2
    low = [
        at + i + side
        for at in range(0, e.lanes, width)
        for i in range(half)
        for side in (0, e.lanes)
    ]
    for _ in range(half.bit_length()):
        vectors = [
            vectors[k].pick([lane + shift for lane in low], vectors[k + half])
            for k in range(half)
            for shift in (0, half)
        ]
    return vectors


def untile(e: Emitter, lines: Memory, rows: Memory, row_stride: Value | int) -> None:
    """Write `e.lanes` lines of a tile as one vector in each of TILE rows, first row first."""
    width = panel_width(e)
    with e.loop(TILE, width) as i:
        for k, row in enumerate(transposed(e, lambda line: lines[i + line * TILE, width])):
            rows[(i + k) * row_stride] = row


def load(w: Workspace, start: Value, count: Value) -> None:
    """Make `count` rows from `start` the tile, as the metric wants them."""
    _load_rows(w, start, count)
    load_weights(w, start, count)
    if w.variant.missing:
        _mark_missing(w)
    if w.variant.unit_rows:
        _normalise_rows(w)
    if w.variant.standard_rows:
        _standardise_rows(w)


def _load_rows(w: Workspace, start: Value, count: Value) -> None:
    """Fill `columns` with rows in the frame's coordinates; a short tile repeats its last row."""
    e, rows = w.e, w.arguments.rows
    stored, (row_step, column_step) = rows.data.dtype, rows.strides
    first = rows.data.view(np.uint8) + start * row_step
    width, loaded = panel_width(e), Variable(count < 0)

    def at(i: Value | int, j: Value | int) -> Memory:
        return (first + (row_step * i + column_step * j)).view(stored)

    def convert(values: Value) -> Value:
        return values.to(e.dtype, unsigned=stored.kind == "u")

    def put(i: Value, j: Value | int, values: Value) -> None:
        w.columns[i + j * TILE] = (values - w.origin[j]) * w.scale[j]

    ahead = Variable(e.maximum(row_step * TILE, LEAST_AHEAD))

    def prefetch(n_values: int) -> None:
        """Ask for the next tile in step with reading this one: a burst would stall."""
        for offset in range(0, n_values * stored.itemsize, CACHE_LINE):
            (first + (ahead.value + offset)).prefetch()
        ahead.value += n_values * stored.itemsize

    def layout(condition: Value) -> Iterator[None]:
        with e.when(condition & count.equals(TILE) & loaded.value.equals(0)):
            yield
            loaded.value = count > 0

    by_rows = column_step.equals(stored.itemsize)
    for _ in layout(row_step.equals(stored.itemsize)):
        with e.loop(w.n_features) as j, e.loop(TILE, e.strip) as i:
            # The processor follows only a few columns by itself.
            for offset in range(0, e.strip * stored.itemsize, CACHE_LINE):
                (at(i + TILE, j).view(np.uint8) + offset).prefetch()
            put(i, j, convert(at(i, j)[0, e.strip]))
    for narrow in 2, 3:
        packed = w.n_features.equals(narrow) & row_step.equals(narrow * stored.itemsize)
        for _ in layout(by_rows & packed):
            with e.loop(TILE, e.lanes) as i:
                prefetch(narrow * e.lanes)
                values = convert(at(i, 0)[0, narrow * e.lanes])
                for k in range(narrow):
                    put(i, k, values.pick(range(k, narrow * e.lanes, narrow)))
    for _ in layout(by_rows & (w.n_features >= width)):
        with e.loop(TILE, e.lanes) as i, e.loop(w.n_features, width) as step:
            prefetch(width * e.lanes)
            j = e.minimum(step, w.n_features - width)  # the last panel overlaps the one before
            panel = transposed(e, lambda k, i=i, j=j: at(i + k, j)[0, width], convert)  # type: ignore[misc]
            for k, column in enumerate(panel):
                put(i, j + k, column)
    with e.when(loaded.value.equals(0)), e.loop(TILE) as i, e.loop(w.n_features) as j:
        put(i, j, convert(at(e.minimum(i, count - 1), j)[0]))


def load_weights(w: Lines, start: Value, count: Value) -> None:
    """Fill `row_weights`, with zeros past the end of a short tile."""
    e = w.e
    w.row_weights[0] = e.full(w.reals.weight_scale, TILE)
    for given in w.arguments.weights32, w.arguments.weights64:
        with e.when(given.shape[0] > 0):
            scale = w.arguments.reals.data[w.reals._fields.index("weight_scale")]
            whole = count & -e.lanes
            for first, end, lanes in (0, whole, e.lanes), (whole, count, None):
                with e.loop(end, lanes or 1, first) as i:
                    weights = given.data[start + i, lanes].to(np.float64)
                    w.row_weights[i] = (weights * scale).to(e.dtype)
    with e.loop(TILE, start=count) as i:
        w.row_weights[i] = e.full(0, None)


def _mark_missing(w: Workspace) -> None:
    """Zero each NaN, and note where values are present."""
    e = w.e
    with e.loop(TILE, e.strip) as i:
        count = Variable(e.full(0, e.strip))
        with e.loop(w.n_features) as j:
            values = w.columns[j * TILE + i, e.strip]
            present = e.where(values.equals(values), 1, 0)
            w.columns[j * TILE + i] = e.where(values.equals(values), values, 0)
            w.columns[(w.n_features + j) * TILE + i] = present
            count.value += present
        w.present[i] = count.value / w.n_features.to(e.dtype)


def _normalise_rows(w: Workspace) -> None:
    """Scale each row to length 1; by its largest value first, so that no square overflows."""
    e = w.e
    with e.loop(TILE, e.strip) as i:
        largest, squares = Variable(e.full(0, e.strip)), Variable(e.full(0, e.strip))
        with e.loop(w.n_features) as j:
            largest.value = e.maximum(abs(w.columns[j * TILE + i, e.strip]), largest.value)
        shrink = 1 / largest.value
        with e.loop(w.n_features) as j:
            values = w.columns[j * TILE + i, e.strip] * shrink
            squares.value = e.fma(values, values, squares.value)
        # A zero row of weight 0 is as if absent, so it must not spread NaN through the sums.
        ignored = w.row_weights[i, e.strip].equals(0)
        factor = e.where(ignored, 0, shrink / e.intrinsic("sqrt", squares.value))
        with e.loop(w.n_features) as j:
            w.columns[j * TILE + i, e.strip] *= factor


def _standardise_rows(w: Workspace) -> None:
    """Give the values present in each row a mean of 0 and a standard deviation of 1."""
    e = w.e

    def if_present(at: Value, values: Value, otherwise: float) -> Value:
        if not w.variant.missing:
            return values
        return e.where(w.columns[w.n_features * TILE + at, e.strip] > 0, values, otherwise)

    def features(i: Value) -> Iterator[tuple[Value, Value]]:
        with e.loop(w.n_features) as j:
            yield j * TILE + i, w.columns[j * TILE + i, e.strip]

    with e.loop(TILE, e.strip) as i:
        low, high, total, squares = (Variable(e.full(x, e.strip)) for x in (np.inf, -np.inf, 0, 0))
        for at, values in features(i):
            low.value = e.minimum(if_present(at, values, np.inf), low.value)
            high.value = e.maximum(if_present(at, values, -np.inf), high.value)
        # Mapped to [0, 1], a row neither overflows nor loses its shape to a large mean.
        shrink, count = 1 / (high.value - low.value), e.full(w.n_features.to(e.dtype), e.strip)
        if w.variant.missing:
            count *= w.present[i, e.strip]
        # A constant row of weight 0 is as if absent, so it must not spread NaN through the sums.
        ignored = w.row_weights[i, e.strip].equals(0)
        for at, values in features(i):
            w.columns[at] = mapped = if_present(at, (values - low.value) * shrink, 0)
            total.value += mapped
        mean = total.value / count
        for at, values in features(i):
            gap = if_present(at, values - mean, 0)
            squares.value = e.fma(gap, gap, squares.value)
        factor = e.intrinsic("sqrt", (count - 1) / squares.value)
        for at, values in features(i):
            w.columns[at] = e.where(ignored, 0, if_present(at, (values - mean) * factor, 0))
