"""Measure tiles of sparse rows, and hand the distances to the rules that dense rows use.

A distance is |x|² + |v|² − 2x·v, so only a row's nonzero values are read. Where that cancels, the
pair is measured again in float64.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu import tiles
from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.listing import set_bits
from softmeans.backends.cpu.outputs import Outputs
from softmeans.backends.cpu.plan import OUTPUTS, TILE, Sizes, Variant
from softmeans.backends.cpu.rules import WEIGHTS, Strip, labels
from softmeans.backends.cpu.workspace import Lines, read_settings
from softmeans.backends.csr import CANCELLING, UNRESOLVED

FACTS = ("factors", "weights", "costs")  # a sweep's numbers for each row


class Arguments(NamedTuple):
    data: Any
    indices: Any
    indptr: Any
    weights32: Any
    weights64: Any
    scale: Any  # one number: the frame's, for every column
    centers: Any  # these two are a `CenterTable`
    squared_lengths: Any
    etas: Any
    sizes: Any
    reals: Any
    counter: Any  # of the tiles that threads have taken
    # A sweep's results. It writes either `labels` or, to `out`, a line of weights for each row.
    facts: Any  # (FACTS, n); a row times its factor is what the sums add
    labels: Any
    out: Any  # as bytes


@cache
def kernel_for(variant: Variant, index_dtype: str) -> Kernel:
    kinds = Arguments(
        *(given(variant.stored), given(index_dtype), given("i8"), given("f4"), given("f8")),
        *(given("f8"), given(variant.dtype, 2), given("f8"), given(variant.dtype)),
        *(given("i8"), given("f8"), written("i8"), written("f8", 2), written("i4"), written("u1")),
    )

    def emit(e: Emitter, arguments: Arguments) -> Value:
        return _emit_kernel(_Tile(e, variant, arguments))

    return compile_kernel(("sparse", index_dtype, *variant), variant.dtype, kinds, emit)


def _emit_kernel(w: "_Tile") -> Value:
    e, outputs = w.e, Outputs(w)  # type: ignore[arg-type]
    with w.running():
        start = Variable(w.arguments.counter.data.fetch_add(TILE))
        with e.repeat(lambda: start.value < w.n_rows):
            first, count = start.value, e.minimum(w.n_rows - start.value, TILE)
            w.measure(first, count)
            with e.either(w.sizes.output.equals(OUTPUTS.index("stats"))) as (sweep, assign):
                with sweep:
                    w.weigh(first, count)
                with assign:
                    outputs.write_tile(first, count)
            start.value = w.arguments.counter.data.fetch_add(TILE)
    return w.failed


class _Tile(Lines):
    def __init__(self, e: Emitter, variant: Variant, arguments: Arguments) -> None:
        self.sizes = read_settings(Sizes, arguments.sizes.data)
        self.n_clusters, self.padded = self.sizes.n_clusters, arguments.centers.shape[1]
        super().__init__(e, variant, arguments, self.n_clusters, self.padded)
        self.n_rows, self.etas = arguments.indptr.shape[0] - 1, arguments.etas.data
        self.by_row = self.allocate(TILE * self.padded)  # the distances, before they are turned
        self.factors = self.allocate(TILE, np.float64)
        self.costs, self.labels = self.allocate(TILE), self.allocate(TILE, np.int32)

    def measure(self, first: Value, count: Value) -> None:
        """Fill `pairs`, `nearest` and `row_weights`."""
        e = self.e
        tiles.load_weights(self, first, count)
        with e.loop(count) as i:
            self.factors[i], squared_length = self._scaled(first + i)
            if self.variant.unit_rows:  # an empty row is at right angles to all, and adds nothing
                self.row_weights[i] = e.where(self.factors[i] > 0, self.row_weights[i], 0)
            self._measure_row(first + i, i, squared_length.to(e.dtype))
        with e.loop(TILE, e.lanes) as i, e.loop(self.n_clusters, tiles.panel_width(e)) as c:
            corner = self.by_row + (i * self.padded + c)
            for k, line in enumerate(self._turned(corner)):
                self.pairs[(c + k) * TILE + i] = line
        with e.loop(TILE, e.strip) as i:
            nearest = Variable(e.full(np.inf, e.strip))
            for _, distance in Strip(self, i).clusters():
                nearest.value = e.minimum(distance, nearest.value)
            self.nearest[i] = nearest.value

    def weigh(self, first: Value, count: Value) -> None:
        """Write what the sums need of each row."""
        e, arguments = self.e, self.arguments
        with e.either(arguments.labels.shape[0] > 0) as (hard, soft):
            with hard:
                with e.loop(TILE, e.strip) as i:
                    strip = Strip(self, i)
                    self.labels[i] = labels(strip).to(np.int32)
                    self.costs[i] = strip.nearest_or_noise() * strip.read(self.row_weights)
                (arguments.labels.data + first).copy_from(self.labels, count)
            with soft:
                with e.loop(TILE, e.strip) as i:
                    self._weigh_strip(Strip(self, i))
                lines = arguments.out.data.view(e.dtype) + first * self.padded
                with e.loop(self.padded, e.lanes) as c:
                    tiles.untile(e, self.pairs + c * TILE, lines + c, self.padded)
        with e.loop(count) as i:
            for k, fact in enumerate((self.factors, self.row_weights, self.costs)):
                arguments.facts.data[k * self.n_rows + first + i] = fact[i].to(np.float64)

    def _weigh_strip(self, strip: Strip) -> None:
        total = Variable(self.e.full(0, self.e.strip))

        def add_cost(cost: Value) -> None:
            total.value += cost

        WEIGHTS[self.variant.rule](strip, strip.read(self.row_weights), strip.write, add_cost)
        self.costs[strip.first] = total.value

    def _turned(self, corner: Memory) -> list[Value]:
        return tiles.transposed(
            self.e, lambda k: corner[k * self.padded, tiles.panel_width(self.e)]
        )

    def _nonzeros(self, row: Value) -> Iterator[tuple[Value, Memory]]:
        """Emit a loop over a row's values, in float64, and their lines of the centres."""
        given = self.arguments
        with self.e.loop(given.indptr.data[row + 1], start=given.indptr.data[row]) as at:
            line = given.centers.data + given.indices.data[at].to(np.int64) * self.padded
            yield given.data.data[at].to(np.float64), line

    def _scaled(self, row: Value) -> tuple[Value, Value]:
        """Return the factor that takes a row into the frame, and its squared length there."""
        e, factor = self.e, self.arguments.scale.data[0]
        squares, largest = Variable(factor * 0), Variable(factor * 0)
        if self.variant.unit_rows:  # by its largest value first, so that no square overflows
            for value, _ in self._nonzeros(row):
                largest.value = e.maximum(abs(value), largest.value)
            factor = 1 / largest.value
        for value, _ in self._nonzeros(row):
            squares.value = e.fma(value * factor, value * factor, squares.value)
        if not self.variant.unit_rows:
            return factor, squares.value
        factor = e.where(largest.value > 0, factor / e.intrinsic("sqrt", squares.value), 0)
        return factor, self.arguments.reals.data[self.reals._fields.index("one")]

    def _measure_row(self, row: Value, i: Value, squared_length: Value) -> None:
        e, distances = self.e, self.by_row + i * self.padded
        factor, limit = self.factors[i] * -2, squared_length * CANCELLING
        least = Variable(e.full(np.inf, e.lanes))
        for vector, size in e.in_groups(self.padded // e.lanes, 2 * e.group):
            places = [(vector + k) * e.lanes for k in range(size)]
            totals = [Variable(e.full(0, e.lanes)) for _ in places]
            for value, line in self._nonzeros(row):
                scaled = (value * factor).to(e.dtype)
                for c, total in zip(places, totals, strict=True):
                    total.value = e.fma(line[c, e.lanes], scaled, total.value)
            for c, total in zip(places, totals, strict=True):
                lengths = self.arguments.squared_lengths.data[c, e.lanes].to(e.dtype)
                distances[c] = distance = total.value + lengths + squared_length
                least.value = e.minimum(distance, least.value)
        with e.when((least.value < limit).bit_mask() > 0), e.loop(self.padded, e.lanes) as c:
            for lane in set_bits(e, (distances[c, e.lanes] < limit).bit_mask()):
                distances[c + lane] = self._by_differences(row, self.factors[i], c + lane)

    def _by_differences(self, row: Value, factor: Value, c: Value) -> Value:
        e, whole = self.e, self.arguments.squared_lengths.data[c]
        gaps, covered = Variable(factor * 0), Variable(factor * 0)
        for value, line in self._nonzeros(row):
            center = line[c].to(np.float64)
            gap = (value * factor).to(e.dtype).to(np.float64) - center
            gaps.value = e.fma(gap, gap, gaps.value)
            covered.value = e.fma(center, center, covered.value)
        rest = whole - covered.value  # from the columns in which the row is 0
        return (gaps.value + e.where(rest > whole * UNRESOLVED, rest, 0)).to(e.dtype)
