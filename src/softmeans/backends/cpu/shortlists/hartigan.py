"""The kernels of `rounded.py`: round the rows, choose their clusters, and move them there.

A row of weight w adds w d M / (M + w) to J by joining a cluster of mass M, and takes
w d M / (M − w) off by leaving its own. It goes where it costs least (Hartigan 1975). Lloyd's rule
compares d alone, which the row's own pull on its centre biases by 2 w / M. On wide rows that is
as large as the gaps between centres, so Lloyd's rule stalls at a higher J.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.listing import set_bits
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.encoding import Int8
from softmeans.backends.cpu.shortlists.loading import load_row, normalise
from softmeans.backends.cpu.workspace import CACHE_LINE, Scratch, read_settings
from softmeans.values import INVALID

AT_ONCE = 8  # centres of a list, whose length is a multiple of this
ROWS_PER_TASK = 256
ROWS_AHEAD = 8  # to prefetch
NO_MASS = 1e30  # stands for the mass of a centre that has no rows, and so makes both factors 1


class Rounding(NamedTuple):
    rows: Any
    frame: Any  # (2, width): the origin and the scale
    counter: Any
    words: Any  # (n, width / 4): the rows as in `encoding.Int8`
    terms: Any  # (3, n): |x̂|², the step and the squared error


class Span(NamedTuple):
    """A batch: the members at `visits[first:stop]`."""

    first: int
    stop: int
    task_clusters: int = 0  # centres that a thread takes at once


class Clusters(NamedTuple):
    """The arguments of the other two kernels. Its members are the p rows that take part."""

    words: Any  # these two as in `Rounding`
    terms: Any
    weights: Any  # (n,)
    members: Any  # (p,): their numbers among the rows
    visits: Any  # which of the members this pass visits, in rising order
    lists: Any  # (p, k), or (G, k) with `groups`; empty places come last
    groups: Any
    span: Any
    counter: Any
    labels: Any  # (p, up to a whole tile): the cluster whose sums hold the row, or −1
    chosen: Any  # the same shape: where it is to go
    margins: Any  # (p,): about 2²³ log₂ of the runner-up's cost over the least
    near_centers: Any  # (p, from 2 to `AT_ONCE`): where the row costs least
    near_squared: Any
    centers: Any  # (C, width)
    center_words: Any  # (C + 1, width / 4); the last stands for an empty place on a list
    center_terms: Any  # (C + 1, 4): |v̂|², the step, the mass, and the first total's bits
    sums: Any  # (C, width)
    totals: Any  # (3, C): the mass, the number of rows, and M |v|² − 2 v · sums
    stale: Any  # (C,): whether a centre must be computed and rounded again


CLUSTERS = Clusters(
    *(given("i4", 2), given("f4", 2), given("f4"), given("i8"), given("i8")),
    *(given("i4", 2), given("i4"), given("i8"), written("i8")),
    *(given("i4"), written("i4"), written("i4"), written("i4", 2), written("f4", 2)),
    *(written("f4", 2), written("i4", 2), written("f4", 2)),
    *(written("f8", 2), written("f8", 2), written("i4")),
)


def _encoding(scratch: Scratch, width: Value) -> Int8:
    """Points are rounded about the frame's origin, which is near the rows' median."""
    return Int8(scratch.e, scratch.e.index(0), width, scratch.allocate(width).view(np.uint8))


def _tasks(e: Emitter, counter: Memory, stop: Value, size: Any) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over the ranges, up to `stop`, that this thread takes from the counter."""
    first = Variable(counter.fetch_add(size))
    with e.repeat(lambda: first.value < stop):
        yield first.value, e.minimum(first.value + size, stop)
        first.value = counter.fetch_add(size)


def _prefetch(e: Emitter, start: Memory, n_bytes: Value) -> None:
    with e.loop(n_bytes, CACHE_LINE) as at:
        (start.view(np.uint8) + at).prefetch()


@cache
def rounder_for(stored: str, dtype: str, unit_rows: bool) -> Kernel:
    def emit(e: Emitter, a: Rounding) -> Value:
        scratch, (n, d), width = Scratch(e), a.rows.shape, a.frame.shape[1]
        encoding, row = _encoding(scratch, width), scratch.allocate(width)
        with scratch.running():
            for first, stop in _tasks(e, a.counter.data, n, ROWS_PER_TASK):
                with e.loop(stop, start=first) as i:
                    ahead = a.rows.data.view(np.uint8) + (i + 2) * a.rows.strides[0]
                    _prefetch(e, ahead, d * a.rows.data.dtype.itemsize)
                    load_row(e, a.rows, i, a.frame.data, a.frame.data + width, unit_rows, row)
                    words = a.words.data + i * encoding.n_words
                    terms = encoding.encode(row, encoding.step(row), words, is_row=True)
                    for line, term in enumerate(terms):
                        a.terms.data[line * n + i] = term.to(np.float32)
        return scratch.failed

    outputs = written("i8"), written("i4", 2), written("f4", 2)
    kinds = Rounding(given(stored, 2, "A"), given(dtype, 2), *outputs)
    return compile_kernel(("rounder", stored, dtype, unit_rows), dtype, kinds, emit)


@cache
def chooser() -> Kernel:
    return compile_kernel(("chooser",), "f4", CLUSTERS, lambda *given: _Chooser(*given).emit())


@cache
def mover_for(unit_rows: bool) -> Kernel:
    name = "mover", unit_rows
    return compile_kernel(name, "f4", CLUSTERS, lambda *given: _Mover(*given).emit(unit_rows))


class _Worker(Scratch):
    def __init__(self, e: Emitter, arguments: Clusters) -> None:
        super().__init__(e)
        self.a, self.span = arguments, read_settings(Span, arguments.span.data)
        self.n_clusters, self.width = arguments.centers.shape
        self.encoding = _encoding(self, self.width)

    def row(self, i: Value) -> tuple[Memory, Value, Value, Value]:
        """Return the words, |x̂|², step and weight of member i."""
        a, at = self.a, self.a.members.data[i]
        words, step = a.words.data + at * self.encoding.n_words, a.terms.data[a.terms.shape[1] + at]
        return words, a.terms.data[at], step, a.weights.data[at]


class _Chooser(_Worker):
    """Fills `chosen` and the nearest. Threads share out the rows."""

    def emit(self) -> Value:
        e, a, span, k = self.e, self.a, self.span, self.a.lists.shape[1]
        self.squared, places, mask = self.allocate(k), self.allocate(k, "i4"), Variable(e.index(1))
        self.keys = self.allocate(k, "i4")
        with self.running():
            with e.loop(k) as place:
                places[place] = place.to(np.int32)
            with e.repeat(lambda: mask.value < k - 1):
                mask.value = 2 * mask.value + 1
            for first, stop in _tasks(e, a.counter.data, span.stop - span.first, ROWS_PER_TASK):
                with e.loop(span.first + stop, start=span.first + first) as at:
                    ahead = a.visits.data[e.minimum(at + ROWS_AHEAD, span.stop - 1)]
                    _prefetch(e, self.row(ahead)[0], self.width)
                    self._choose(a.visits.data[at], places, mask.value.to(np.int32))
        return self.failed

    def _choose(self, i: Value, places: Memory, mask: Value) -> None:
        """A key is a cost whose lowest bits are its place, so the least key also says which."""
        e, a, k = self.e, self.a, self.a.lists.shape[1]
        grouped = a.groups.shape[0] > 0
        group = e.choose(grouped, a.groups.data + i, a.lists.data)[0].to(np.int64)
        listed = a.lists.data + e.where(grouped, group, i) * k
        most = e.full(e.index(2**31 - 1).to(np.int32), AT_ONCE)
        least, second, at = Variable(most), Variable(most), Variable(e.index(0))
        # Past the end of the list the load is repeated at its last place, and not used.
        with e.repeat(
            lambda: at.value.equals(0) | (at.value < k) & (listed[e.minimum(at.value, k - 1)] >= 0)
        ):
            costs = self._costs(i, listed + at.value, self.squared + at.value)
            self.keys[at.value] = keys = costs.view(np.int32) & ~mask | places[at.value, AT_ONCE]
            second.value = e.minimum(second.value, e.maximum(least.value, keys))
            least.value = e.minimum(least.value, keys)
            at.value += AT_ONCE
        best = least.value.reduce(e.minimum)
        runner_up = e.where(least.value.equals(best), second.value, least.value).reduce(e.minimum)
        a.margins.data[i] = runner_up - best
        a.chosen.data[i] = e.where(self.row(i)[3] > 0, listed[(best & mask).to(np.int64)], -1)

        def write(rank: Value | int, key: Value) -> None:
            place, to = (key & mask).to(np.int64), i * a.near_centers.shape[1] + rank
            a.near_centers.data[to] = e.where(listed[place] < 0, INVALID, listed[place])
            a.near_squared.data[to] = self.squared[place]

        write(0, best)
        write(1, runner_up)
        last = Variable(runner_up)
        with e.loop(a.near_centers.shape[1], start=2) as rank:
            least.value = most
            with e.loop(at.value, AT_ONCE) as first:
                keys = self.keys[first, AT_ONCE]
                least.value = e.minimum(least.value, e.where(keys > last.value, keys, most))
            last.value = least.value.reduce(e.minimum)
            write(rank, last.value)

    def _costs(self, i: Value, listed: Memory, squared: Memory) -> Value:
        """Store the distances to `AT_ONCE` centres, and return what the row costs in each."""
        e, a, encoding, lanes = self.e, self.a, self.encoding, self.e.lanes
        words, own_squared, own_step, weight = self.row(i)
        numbers = [e.minimum(listed[k].to(np.int64), self.n_clusters) for k in range(AT_ONCE)]
        centers = [a.center_words.data + c * encoding.n_words for c in numbers]
        totals = [Variable(e.zeros(np.int32)) for _ in numbers]
        with e.loop(encoding.n_words, lanes) as j:
            row = words[j, lanes]
            for center, total in zip(centers, totals, strict=True):
                total.value = encoding.multiply_add(row, center[j, lanes], total.value)
        terms = e.join([a.center_terms.data[4 * c, 4] for c in numbers])
        length, step, mass, first = (terms.pick(range(k, 4 * AT_ONCE, 4)) for k in range(4))
        products = (e.sums([total.value for total in totals]) + first.view(np.int32)).to(e.dtype)
        squared[0] = d = e.maximum(e.fma(products * step, own_step * -2, length + own_squared), 0)
        after = mass + e.where(listed[0, AT_ONCE].equals(a.labels.data[i]), 0 - weight, weight)
        return e.where(after > mass * 1e-6, d * (mass / after), 0)  # a cluster's only row stays


class _Mover(_Worker):
    """Moves rows between the sums, and renews the centres. Threads share out the centres."""

    def emit(self, unit_rows: bool) -> Value:
        e, a, span = self.e, self.a, self.span
        self.masses, self.counts, self.costs = (
            a.totals.data + k * self.n_clusters for k in range(3)
        )
        first, stop = Variable(e.index(0)), Variable(e.index(0))
        with e.when(span.stop > span.first):
            first.value = a.visits.data[span.first] & -TILE
            stop.value = a.visits.data[span.stop - 1] + 1
        with self.running():
            for low, high in _tasks(e, a.counter.data, self.n_clusters, span.task_clusters):
                with e.loop(stop.value, TILE, first.value) as tile:
                    old, new = a.labels.data + tile, a.chosen.data + tile
                    moved = ~old[0, TILE].equals(new[0, TILE])
                    for labels, sign in (old, -1), (new, 1):
                        found = labels[0, TILE]
                        own = (found >= low.to(np.int32)) & (found < high.to(np.int32))
                        for i in set_bits(e, (own & moved).bit_mask()):
                            self._add(tile + i, labels[i].to(np.int64), sign)
                with e.loop(high, start=low) as c, e.when(a.stale.data[c] > 0):
                    self._renew(c, unit_rows)
        return self.failed

    def _add(self, i: Value, c: Value, sign: int) -> None:
        e, sums, lanes = self.e, self.a.sums.data + c * self.width, self.e.lanes
        words, _, step, weight = self.row(i)
        weight = weight.to(np.float64) * sign
        factor, flip = weight * step.to(np.float64), 128 - self.encoding.instruction.offset
        with e.loop(self.width, lanes) as j:
            values = ((words.view(np.uint8)[j, lanes] - flip).to(np.int32) - 128).to(np.float64)
            sums[j] = e.fma(values, factor, sums[j, lanes])
        self.masses[c] += weight
        self.counts[c] += sign
        self.a.stale.data[c] = e.index(1).to(np.int32)

    def _renew(self, c: Value, unit_rows: bool) -> None:
        e, a, encoding, lanes = self.e, self.a, self.encoding, self.e.lanes
        sums, center = a.sums.data + c * self.width, a.centers.data + c * self.width
        has_rows = (self.counts[c] > 0) & (self.masses[c] > 0)
        self.masses[c] = mass = e.where(has_rows, self.masses[c], 0)
        cost = Variable(e.full(0, lanes).to(np.float64))
        with e.either(has_rows) as (filled, empty):
            with filled:
                inverse = 1 / mass
                with e.loop(self.width, lanes) as j:
                    center[j] = (sums[j, lanes] * inverse).to(e.dtype)
                if unit_rows:
                    normalise(e, center, self.width)
                with e.loop(self.width, lanes) as j:
                    values = center[j, lanes].to(np.float64)
                    cost.value = e.fma(values, values * mass - 2 * sums[j, lanes], cost.value)
            with empty:
                sums.clear(self.width)  # of what rounding has left
        self.costs[c] = cost.value.sum()
        words, terms = a.center_words.data + c * encoding.n_words, a.center_terms.data + 4 * c
        squared, terms[1], _ = encoding.encode(center, encoding.step(center), words, is_row=False)
        terms[0] = e.minimum(squared, np.inf)
        terms[2] = e.where(has_rows, mass.to(e.dtype), NO_MASS)
        terms.view(np.int32)[3] = encoding.first_total(words)
        a.stale.data[c] = e.index(0).to(np.int32)
