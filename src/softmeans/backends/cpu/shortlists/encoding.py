"""Rows and centres in the form that their dot products are fastest in, with the error of that form.

A point x becomes integers or floats q and a step s, so that x̂ = s q is near x − middle. Then
|x̂ − v̂|² = |x̂|² + |v̂|² − 2 s_x s_v q_x·q_v, and by the triangle inequality

    |x − v| ≥ |x̂ − v̂| − error_x − error_v,    where error_x ≥ |x − middle − x̂|.

Each error is measured as the point is encoded. Rounding is allowed for on the safe side: the
squared lengths are made a little smaller, and the errors a little larger.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu.emitter import Emitter, Memory, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.processor import int8_product
from softmeans.backends.cpu.shortlists.plan import PANEL, round_up
from softmeans.backends.layout import Count, Layout

RUN = 128  # features whose products `ShortSums` adds up in 16 bits


class Terms(NamedTuple):
    """What is known of an encoded point besides q."""

    squared: Any  # |x̂|², or NaN if a distance might overflow
    step: Any
    error: Any


class Run(NamedTuple):
    number: Value
    start: Value  # word
    stop: Value


def encoded_layout(n_clusters: Count, depth: Count, itemsize: int, value_bytes: int) -> Layout:
    """The centres in bytes. `words` holds panels, in which centres lie along the vectors."""
    padded = round_up(n_clusters, PANEL)
    return Layout(
        words=(padded, depth * value_bytes + (depth // RUN + 1) * itemsize),
        **dict.fromkeys(Terms._fields, (padded, itemsize)),
        middle=(depth, itemsize),
    )


def rounding_slack(e: Emitter, count: Value) -> Value:
    """Twice the textbook bound on a sum of `count` products, and room for 16 more roundings."""
    return (count.to(e.dtype) + 8) * np.finfo(e.dtype).eps


class Encoding(ABC):
    """Of the first `depth` features. A word is what one lane of a product takes of a point."""

    word: np.dtype[Any]
    per_word: int  # features

    def __init__(self, e: Emitter, n_clusters: Value, depth: Value, encoded: Memory) -> None:
        self.e, self.n_clusters, self.depth = e, n_clusters, depth
        self.lanes = e.lanes * e.dtype.itemsize // self.word.itemsize
        self.panel = 2 * self.lanes  # centres
        self.n_words, self.padded = depth // self.per_word, round_up(n_clusters, PANEL)
        self.n_runs = e.index(1)
        self.block = 2 * e.group  # rows, so that half the registers hold sums
        self.n_steps = self.padded // self.panel * self.n_words * (TILE // self.block)  # per tile
        value_bytes = self.word.itemsize // self.per_word
        spans = encoded_layout(n_clusters, depth, e.dtype.itemsize, value_bytes).spans
        parts = {name: (encoded + span.start).view(e.dtype) for name, span in spans.items()}
        self._words, self.middle = parts["words"].view(self.word), parts["middle"]
        self.centers = Terms(*(parts[name] for name in Terms._fields))
        self.slack = rounding_slack(e, depth)

    def step(self, point: Memory) -> Value:
        """Return a point's s."""
        return self.e.full(1, None)

    @abstractmethod
    def encode(self, point: Memory, step: Value, words: Memory, is_row: bool) -> Terms:
        """Write a point's q, and return its terms for `bounded`: the error is still squared."""

    @abstractmethod
    def multiply_add(self, row: Value, centers: Value, total: Value) -> Value:
        """Add the products of one word of a row and a vector of centres' words."""

    def runs(self) -> Iterator[Run]:
        """Emit a loop over the runs of words that are each added up in registers."""
        yield Run(self.e.index(0), self.e.index(0), self.n_words)

    def first_total(self, words: Memory, run: Run | None = None) -> Value:
        """Return what the sum of a centre's products starts from."""
        return self.e.full(0, None)

    def store_totals(self, products: Memory, run: Run, totals: Value) -> None:
        products[0] = totals

    def panel_at(self, first: Value) -> Memory:
        """For the centres from `first`: each run's line of first totals, then each word's line."""
        return self._words + first * (self.n_runs + self.n_words)

    def encode_center(self, c: Value, center: Memory, scratch: Memory) -> None:
        e, place = self.e, self.panel_at(c & -self.panel) + (c & (self.panel - 1))
        terms = self.bounded(self.encode(center, self.step(center), scratch, is_row=False))
        for line, term in zip(self.centers, terms, strict=True):
            line[c] = term
        for run in self.runs():
            place[run.number * self.panel] = self.first_total(scratch, run)
        with e.loop(self.n_words) as j:
            place[(self.n_runs + j) * self.panel] = scratch[j]

    def multiply(
        self,
        rows: Memory,
        count: Value,
        products: Memory,
        stride: Value,
        each_step: Callable[[], None],
    ) -> None:
        """Write q_x·q_v for `count` encoded rows, rounded up to a multiple of 8."""
        e, block = self.e, self.block
        with e.loop(self.padded, self.panel) as first, e.loop(count, block) as i:
            panel = self.panel_at(first)
            points = [rows + (i + k) * self.n_words for k in range(block)]
            lines = panel + self.n_runs * self.panel
            for run in self.runs():
                starts = panel[run.number * self.panel, self.panel].split(self.lanes)
                totals = [[Variable(start) for start in starts] for _ in points]
                with e.loop(run.stop, start=run.start) as j:
                    each_step()
                    halves = lines[j * self.panel, self.panel].split(self.lanes)
                    for point, sums in zip(points, totals, strict=True):
                        word = e.full(point[j], self.lanes)
                        for half, total in zip(halves, sums, strict=True):
                            total.value = self.multiply_add(word, half, total.value)
                for k, sums in enumerate(totals):
                    joined = e.join([total.value for total in sums])
                    self.store_totals(products + ((i + k) * stride + first), run, joined)

    def _shifted(self, point: Memory, j: Value) -> Value:
        return point[j, self.e.lanes] - self.middle[j, self.e.lanes]

    def bounded(self, terms: Terms) -> Terms:
        """Allow for rounding in what `encode` returned, for one point or a vector of them."""
        e, info, (squared, step, squared_error) = self.e, np.finfo(self.e.dtype), terms
        underflow = self.depth.to(e.dtype) * (4 * info.tiny)
        error = e.intrinsic("sqrt", squared_error + underflow) * (1 + self.slack)
        error += e.intrinsic("sqrt", squared) * self.slack
        safe = squared < info.max / 8
        squared = e.where(safe, squared * (1 - self.slack), np.nan)
        return Terms(squared, step, e.where(safe, error, np.inf))


class Unrounded(Encoding):
    """q is x − middle itself: one instruction per feature where differences take two."""

    per_word = 1

    def __init__(self, e: Emitter, n_clusters: Value, depth: Value, encoded: Memory) -> None:
        self.word = e.dtype
        super().__init__(e, n_clusters, depth, encoded)

    def encode(self, point: Memory, step: Value, words: Memory, is_row: bool) -> Terms:
        e, squares = self.e, Variable(self.e.full(0, self.e.lanes))
        with e.loop(self.depth, e.lanes) as j:
            words[j] = values = self._shifted(point, j)
            squares.value = e.fma(values, values, squares.value)
        return Terms(squares.value.sum(), step, e.full(0, None))

    def multiply_add(self, row: Value, centers: Value, total: Value) -> Value:
        return self.e.fma(row, centers, total)


class Int8(Encoding):
    """q is in −127 to 127, so its products are exact, and four take one lane."""

    word, per_word = np.dtype(np.int32), 4
    most = 127

    def __init__(self, e: Emitter, n_clusters: Value, depth: Value, encoded: Memory) -> None:
        super().__init__(e, n_clusters, depth, encoded)
        instruction = int8_product()
        assert instruction
        self.instruction, self.offset = instruction, instruction.offset

    def step(self, point: Memory) -> Value:
        e, largest = self.e, Variable(self.e.full(0, self.e.lanes))
        with e.loop(self.depth, e.lanes) as j:
            largest.value = e.maximum(abs(self._shifted(point, j)), largest.value)
        step = largest.value.reduce(e.maximum) * (1 / self.most)
        return e.maximum(step, np.finfo(e.dtype).tiny ** 0.5)

    def encode(self, point: Memory, step: Value, words: Memory, is_row: bool) -> Terms:
        e, info = self.e, np.finfo(self.e.dtype)
        squares, errors = (Variable(e.full(0, e.lanes)) for _ in range(2))
        # Adding `rounder` leaves the nearest integer, plus any offset, in the lowest byte.
        inverse, rounder = 1 / step, 1.5 * 2.0**info.nmant + self.offset * is_row
        with e.loop(self.depth, e.lanes) as j:
            values = self._shifted(point, j)
            rounded = e.fma(values, inverse, rounder)
            words.view(np.int8)[j] = rounded.view(f"i{e.dtype.itemsize}").to(np.int8)
            kept = (rounded - rounder) * step
            squares.value = e.fma(kept, kept, squares.value)
            errors.value = e.fma(values - kept, values - kept, errors.value)
        return Terms(squares.value.sum(), step, errors.value.sum())

    def first_total(self, words: Memory, run: Run | None = None) -> Value:
        """Take off in advance what the rows' offset will add."""
        e, total = self.e, Variable(self.e.full(0, self.e.lanes))
        with e.loop(self.depth, e.lanes) as j:
            total.value += words.view(np.int8)[j, e.lanes].to(e.dtype)
        return total.value.sum().to(np.int32) * -self.offset

    def multiply_add(self, row: Value, centers: Value, total: Value) -> Value:
        name = self.instruction.name
        row, centers = (value.view(self.instruction.operand) for value in (row, centers))
        if not self.instruction.in_pairs:
            return _instruction(name, total, total, row, centers)
        # Its first operand is unsigned, so the row's signs move to the centres.
        row, centers = (_instruction("llvm.x86.avx2.psign.b", v, v, row) for v in (row, centers))
        return total + _widened(_instruction(name, total.view(np.int16), row, centers))


class ShortSums(Int8):
    """For AVX2, where widening each pair of products would take as long as making it.

    A word's two halves are added up apart, in 16 bits, for `RUN` features. The step leaves q no
    longer than 181 over the features of one such sum, so by Cauchy and Schwarz the sum ends within
    ±181² < 2¹⁵. That it wraps round on the way does no harm.
    """

    most = 90  # with as large an offset, a pair of products is at most 2 × 180 × 90 < 2¹⁵
    LONGEST = 176  # before rounding, which adds up to √(RUN / 2) / 2

    def __init__(self, e: Emitter, n_clusters: Value, depth: Value, encoded: Memory) -> None:
        super().__init__(e, n_clusters, depth, encoded)
        self.offset, self.n_runs = self.most, round_up(depth, RUN) // RUN

    def runs(self) -> Iterator[Run]:
        e, length = self.e, RUN // self.per_word
        with e.loop(self.n_runs) as number:
            yield Run(number, number * length, e.minimum((number + 1) * length, self.n_words))

    def step(self, point: Memory) -> Value:
        e, longest = self.e, Variable(self.e.full(0, 4))
        for run in self.runs():
            squares = Variable(e.full(0, e.lanes))
            with e.loop(4 * run.stop, e.lanes, 4 * run.start) as j:
                values = self._shifted(point, j)
                squares.value = e.fma(values, values, squares.value)
            by_byte = squares.value.fold(4)
            longest.value = e.maximum(by_byte + by_byte.pick([1, 0, 3, 2]), longest.value)
        step = e.intrinsic("sqrt", longest.value.reduce(e.maximum)) * (1 / self.LONGEST)
        return e.maximum(step, super().step(point))

    def first_total(self, words: Memory, run: Run | None = None) -> Value:
        assert run
        e, total = self.e, Variable(self.e.full(0, 4))
        with e.loop(run.stop, start=run.start) as j:
            total.value += words.view(np.int8)[4 * j, 4].to(e.dtype)
        halves = (total.value.pick([0, 2]) + total.value.pick([1, 3])).to(np.int32) * -self.offset
        return halves.to(np.int16).view(np.int32).sum()

    def multiply_add(self, row: Value, centers: Value, total: Value) -> Value:
        total = total.view(np.int16)
        pairs = _instruction(self.instruction.name, total, row.view("i1"), centers.view("i1"))
        return (total + pairs).view(np.int32)

    def store_totals(self, products: Memory, run: Run, totals: Value) -> None:
        for at, half in zip((0, self.lanes), totals.split(self.lanes), strict=True):
            earlier = products[at, self.lanes] & (0 - (run.number > 0).to(np.int32))
            products[at] = earlier + _widened(half.view(np.int16))


def _instruction(name: str, like: Value, *operands: Value) -> Value:
    """Call an instruction whose result has the type of `like`."""
    return Value(like.e, like.e.call(name, like.ir.type, *(value.ir for value in operands)))


def _widened(shorts: Value) -> Value:
    """Add neighbouring 16-bit lanes into 32-bit ones."""
    _, ones = shorts.e.alike(shorts, 1)
    return _instruction("llvm.x86.avx2.pmadd.wd", shorts.view(np.int32), shorts, ones)


def encoding_for(finder: str) -> type[Unrounded | Int8]:
    instruction = int8_product()
    if finder == "unrounded":
        return Unrounded
    return ShortSums if instruction and instruction.in_pairs else Int8
