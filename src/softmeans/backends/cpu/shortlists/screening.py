"""Find each row's k nearest centres from dot products, measuring in full only those that may be.

The few centres with the least estimates are measured, and the k-th least distance is a radius.
Any other centre that `encoding.py` cannot prove to lie beyond that radius is measured too. So
the result is the one that measuring every centre would give, to the bit, whatever the encoding.
"""

from collections.abc import Callable

import numpy as np

from softmeans.backends.cpu.emitter import Memory, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.encoding import ENCODINGS, Terms, rounding_slack
from softmeans.backends.cpu.shortlists.finders import Finder, precedes
from softmeans.backends.cpu.shortlists.plan import PANEL, round_up
from softmeans.backends.cpu.shortlists.workspace import RowWorkspace
from softmeans.backends.cpu.tuning import RESOLUTION
from softmeans.values import INVALID


class Screened(Finder):
    def __init__(self, w: RowWorkspace) -> None:
        super().__init__(w)
        e, self.k = w.e, w.sizes.n_listed
        self.encoding = encoding = ENCODINGS[w.variant.finder](
            e, w.n_clusters, w.sizes.depth, w.arguments.encoded.data
        )
        padded = self.padded = encoding.padded
        self.stride = padded + 16  # lines a power of two apart would share sets of the cache
        self.words = w.allocate(TILE * encoding.n_words, encoding.word)
        self.terms = Terms(*(w.allocate(TILE) for _ in Terms._fields))
        self.products = w.allocate(TILE * self.stride, encoding.word)

        # For one row at a time.
        self.n_minima = e.minimum(round_up(2 * self.k, e.lanes), padded)  # one vector, if k is 1
        self.estimates, self.minima = w.allocate(padded), w.allocate(self.n_minima)
        self.masks, self.mask_starts = (w.allocate(padded // PANEL + 1, np.int64) for _ in range(2))
        self.candidates = w.allocate(padded + e.lanes, np.int32)
        self.squared = w.allocate(padded + e.lanes)
        self.ranks = w.allocate(e.lanes, np.int32)

        self.credit = Variable(w.sizes.allowance * TILE)  # pairs that may still be measured
        self.n_measured = Variable(e.index(0))

    def pays(self) -> Value:
        return self.credit.value >= 0

    def measured_pairs(self) -> Value:
        return self.n_measured.value

    def find(self, n_sorted: Value) -> None:
        w, e, encoding = self.w, self.w.e, self.encoding
        with e.loop(w.count) as i:
            w.load_row(i)
            terms = encoding.encode(w.row(i), self.words + i * encoding.n_words, is_row=True)
            for line, term in zip(self.terms, terms, strict=True):
                line[i] = term
        encoding.multiply(self.words, w.count, self.products, self.stride)
        with e.loop(w.count) as i, e.when(self.pays()):
            w.prefetch_row(i)
            self.credit.value += w.sizes.allowance
            self._select(i)

    def _select(self, i: Value) -> None:
        w, e = self.w, self.w.e
        self._estimate(i)
        threshold = self._threshold()
        count = self._collect(lambda c: self.estimates[c, PANEL] <= threshold, self.candidates)
        exact = Variable(w.sizes.exact > 0)
        with e.when(~exact.value):
            exact.value = ~self._take_estimates(i, count, threshold)
        # Two rounds of one loop, so that its body is compiled once.
        first, end, rounds = Variable(e.index(0)), Variable(count), Variable(e.index(0))
        with e.repeat(lambda: (first.value < end.value) & self.pays()):
            with e.when(exact.value):
                self._measure(i, first.value, end.value)
            first.value = end.value = self._rank(i, end.value, rounds.value > 0)
            with e.when(exact.value & rounds.value.equals(0)):
                end.value += self._collect_doubtful(i, threshold, self.candidates + end.value)
            rounds.value += 1

    def _estimate(self, i: Value) -> None:
        """Fill `estimates` with |x̂ − v̂|², or 0 if unknown, and `minima` with the least of each set.

        A set takes every `n_minima`-th centre, since neighbours by number are often near as well.
        """
        e, centers = self.w.e, self.encoding.centers
        products, factor = self.products + i * self.stride, self.terms.step[i] * -2
        own = self.terms.squared[i]
        with e.loop(self.n_minima, e.lanes) as first:
            least = Variable(e.full(np.inf, e.lanes))
            with e.loop(self.padded, self.n_minima, start=first) as c:
                product = products[c, e.lanes].to(e.dtype) * centers.step[c, e.lanes]
                estimate = e.fma(product, factor, centers.squared[c, e.lanes] + own)
                self.estimates[c] = estimate = e.maximum(estimate, 0)
                least.value = e.minimum(estimate, least.value)
            self.minima[first] = least.value

    def _threshold(self) -> Value:
        """Return the k-th least of `minima`: at least k estimates, and few more, are that low."""
        e, threshold = self.w.e, Variable(self.w.e.full(0, None))
        with e.either(self.k.equals(1)) as (least, any_other):
            with least:
                threshold.value = self.minima[0, e.lanes].reduce(e.minimum)
            with any_other, e.loop(self.n_minima, e.lanes) as first:
                values, below = self.minima[first, e.lanes], Variable(e.zeros(np.int32))
                with e.loop(self.n_minima) as other:
                    below.value += (self.minima[other] < values).to(np.int32)
                chosen = e.where(below.value < self.k.to(np.int32), values, 0)
                threshold.value = e.maximum(chosen.reduce(e.maximum), threshold.value)
        return threshold.value

    def _collect(self, chosen: Callable[[Value], Value], out: Memory) -> Value:
        """List the centres that `chosen(first of a panel)` is true for, and return their number.

        No branch depends on where they lie, as the processor could not predict it.
        """
        e = self.w.e
        n_masks, count = Variable(e.index(0)), Variable(e.index(0))
        with e.loop(self.padded, PANEL) as first:
            mask = chosen(first).bit_mask()
            self.masks[n_masks.value], self.mask_starts[n_masks.value] = mask, first
            n_masks.value += (~mask.equals(0)).to(np.int64)
            count.value += e.intrinsic("ctpop", mask)
        at = Variable(e.index(0))
        with e.loop(count.value) as a:
            mask = self.masks[at.value]
            lowest = e.intrinsic("ctpop", (mask - 1) & ~mask)
            out[a] = (self.mask_starts[at.value] + lowest).to(np.int32)
            self.masks[at.value] = rest = mask & (mask - 1)
            at.value += rest.equals(0).to(np.int64)
        return count.value

    def _take_estimates(self, i: Value, count: Value, threshold: Value) -> Value:
        """Let the candidates' estimates stand. Return whether the encoding is fine enough."""
        e, error = self.w.e, Variable(self.w.e.full(0, None))
        with e.loop(count) as a:
            c = self.candidates[a].to(np.int64)
            self.squared[a] = self.estimates[c]
            error.value = e.maximum(self.encoding.centers.error[c], error.value)
        both = error.value + self.terms.error[i]
        return both < e.intrinsic("sqrt", threshold) * RESOLUTION

    def _collect_doubtful(self, i: Value, threshold: Value, out: Memory) -> Value:
        """List the centres not yet measured that may be as near as the k-th that was."""
        w, e, encoding = self.w, self.w.e, self.encoding
        radius = e.intrinsic("sqrt", self._kth(i)) * (1 + rounding_slack(e, w.width))
        radius += self.terms.error[i]

        def doubtful(c: Value) -> Value:
            reach, estimates = encoding.centers.error[c, PANEL] + radius, self.estimates[c, PANEL]
            return (estimates > threshold) & (estimates <= reach * reach)

        return self._collect(doubtful, out)

    def _measure(self, i: Value, first: Value, end: Value) -> None:
        self.credit.value -= end - first
        with self.w.e.when(self.pays()):
            self.n_measured.value += end - first
            self.w.measure(i, self.candidates + first, end - first, self.squared + first)

    def _kth(self, i: Value) -> Value:
        return self.w.pairs[(self.k - 1) * TILE + i]

    def _rank(self, i: Value, count: Value, again: Value) -> Value:
        """Write the k nearest candidates to row i's lines. Return how many are still in the list.

        Those that cannot be among them are dropped first, since ranking compares all pairs.
        """
        w, e = self.w, self.w.e
        largest = np.finfo(e.dtype).max
        limit = e.where(again, e.minimum(self._kth(i), largest), largest)
        kept = Variable(e.index(0))
        with e.loop(e.where(self.pays(), count, 0)) as a:
            center, squared = self.candidates[a], self.squared[a]
            self.candidates[kept.value], self.squared[kept.value] = center, squared
            kept.value += (squared <= limit).to(np.int64)
        with e.loop(self.k, start=kept.value) as a:
            w.listed[a * TILE + i] = e.index(INVALID).to(np.int32)
            w.pairs[a * TILE + i] = e.full(np.inf, None)
        with e.loop(kept.value, e.lanes) as first:
            own = self.squared[first, e.lanes], self.candidates[first, e.lanes]
            ranks = Variable(e.zeros(np.int32))
            with e.loop(kept.value) as b:
                ranks.value += precedes(self.squared[b], self.candidates[b], *own).to(np.int32)
            self.ranks[0] = ranks.value
            with e.loop(e.minimum(kept.value - first, e.lanes)) as a:
                line = e.minimum(self.ranks[a].to(np.int64), self.k)  # line k is never read
                w.listed[line * TILE + i] = self.candidates[first + a]
                w.pairs[line * TILE + i] = self.squared[first + a]
        return kept.value
