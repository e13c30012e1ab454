"""Find each row's k nearest centres from dot products, measuring in full only those that may be.

The few centres with the least estimates are measured, and the k-th least distance is a radius.
Any other centre that `encoding.py` cannot prove to lie beyond that radius is measured too. So
the result is the one that measuring every centre would give, to the bit, whatever the encoding.

Each step is done for a batch of rows before the next, and no branch depends on a row's own
candidates. The processor can then overlap rows, which it could not after a mispredicted branch.
"""

from collections.abc import Callable

import numpy as np

from softmeans.backends.cpu.emitter import Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.shortlists.encoding import Terms, encoding_for, rounding_slack
from softmeans.backends.cpu.shortlists.finders import Finder
from softmeans.backends.cpu.shortlists.plan import PANEL, round_up
from softmeans.backends.cpu.shortlists.ranking import Candidates, Ranking
from softmeans.backends.cpu.shortlists.workspace import RowWorkspace
from softmeans.backends.cpu.tuning import BATCH_ROWS, CACHED_CENTER_BYTES, ENCODED_ROWS

# An estimate may stand if its error bound is under this share of the distance. The errors of the
# features seldom line up, so d is then off by a few percent, and on usual data by far less.
RESOLUTION = 0.15


class Screened(Finder):
    """Row r of the batch is row `first` + r of the tile."""

    def __init__(self, w: RowWorkspace) -> None:
        super().__init__(w)
        e, self.k = w.e, w.sizes.n_listed
        self.encoding = encoding = encoding_for(w.variant.finder)(
            e, w.n_clusters, w.sizes.depth, w.arguments.encoded.data
        )
        padded = self.padded = encoding.padded
        self.stride = padded + 16  # lines a power of two apart would share sets of the cache
        self.words = w.allocate(TILE * encoding.n_words, encoding.word)
        self.terms = Terms(*(w.allocate(TILE) for _ in Terms._fields))
        self.products = w.allocate(TILE * self.stride, encoding.word)

        self.estimates = w.allocate(BATCH_ROWS * self.stride)
        self.n_minima = e.minimum(round_up(2 * self.k, e.lanes), padded)  # one vector, if k is 1
        self.minima, self.thresholds = w.allocate(self.n_minima), w.allocate(BATCH_ROWS)
        self.pending = w.allocate(BATCH_ROWS, np.int64)  # the rows that need full precision
        self.candidates = Candidates(w, BATCH_ROWS * padded // PANEL)
        self.ranking = Ranking(w, BATCH_ROWS, self.k)

        self.credit = Variable(w.sizes.allowance * TILE)  # pairs that may still be measured
        self.n_measured = Variable(e.index(0))

    def pays(self) -> Value:
        return self.credit.value >= 0

    def measured_pairs(self) -> Value:
        return self.n_measured.value

    def find(self, n_sorted: Value) -> None:
        w, e, encoding = self.w, self.w.e, self.encoding
        self._encode_rows()
        prefetch = w.prefetch_in_steps(encoding.n_steps)
        # Few rows' products stay in the first-level cache. Many rows share a read of the centres.
        center_bytes = self.padded * encoding.n_words * encoding.word.itemsize
        together = e.where(center_bytes <= CACHED_CENTER_BYTES, e.index(BATCH_ROWS), TILE)
        with e.loop(w.count, together) as self.multiplied, e.when(self.pays()):
            end = e.minimum(self.multiplied + together, w.count)
            words = self.words + self.multiplied * encoding.n_words
            encoding.multiply(words, end - self.multiplied, self.products, self.stride, prefetch)
            with e.loop(end, BATCH_ROWS, self.multiplied) as self.first, e.when(self.pays()):
                self._select(e.minimum(end - self.first, BATCH_ROWS))

    def _encode_rows(self) -> None:
        w, e, encoding = self.w, self.w.e, self.encoding
        with e.loop(w.count, ENCODED_ROWS) as first:
            end = e.minimum(first + ENCODED_ROWS, w.count)
            with e.loop(end, start=first) as i:
                w.load_row(i)
            with e.loop(end, start=first) as i:
                self.terms.step[i] = encoding.step(w.row(i))
            with e.loop(end, start=first) as i:
                words = self.words + i * encoding.n_words
                terms = encoding.encode(w.row(i), self.terms.step[i], words, is_row=True)
                self.terms.squared[i], self.terms.error[i] = terms.squared, terms.error
        with e.loop(w.count, e.lanes) as i:
            terms = encoding.bounded(Terms(*(line[i, e.lanes] for line in self.terms)))
            self.terms.squared[i], self.terms.error[i] = terms.squared, terms.error

    def _select(self, count: Value) -> None:
        w, e = self.w, self.w.e
        with e.loop(count) as r:
            self._estimate(r)
            self.thresholds[r], self.pending[r] = self._threshold(), r
        n_pending = Variable(count)
        with e.when(w.sizes.exact.equals(0)):
            n_pending.value = self._rank_estimates(count)
        self.credit.value += w.sizes.allowance * count
        # Two rounds of one loop, so that the measuring is compiled once.
        with e.loop(2) as turn, e.when(self.pays()):
            with e.loop(n_pending.value) as place, e.either(turn > 0) as (second, first):
                with first:
                    self._start_row(self.pending[place])
                with second:
                    self._mark_doubtful(self.pending[place])
            self._measure_candidates()
        with e.loop(count) as r, e.loop(self.k) as a:
            at = a * TILE + (self.first + r)
            w.pairs[at], w.listed[at] = self.ranking.entry(r, a)

    def _estimate(self, r: Value) -> None:
        """Fill `estimates` with |x̂ − v̂|², or 0 if unknown, and `minima` with each set's least.

        A set takes every `n_minima`-th centre, since neighbours by number are often near as well.
        """
        e, centers, i = self.w.e, self.encoding.centers, self.first + r
        products = self.products + (i - self.multiplied) * self.stride
        estimates = self.estimates + r * self.stride
        own, factor = self.terms.squared[i], self.terms.step[i] * -2
        with e.loop(self.n_minima, e.lanes) as first:
            least = Variable(e.full(np.inf, e.lanes))
            with e.loop(self.padded, self.n_minima, start=first) as c:
                product = products[c, e.lanes].to(e.dtype) * centers.step[c, e.lanes]
                estimate = e.fma(product, factor, centers.squared[c, e.lanes] + own)
                estimates[c] = estimate = e.maximum(estimate, 0)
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
                with e.loop(self.n_minima, 2) as other:
                    one, two = ((self.minima[other + k] < values).to(np.int32) for k in range(2))
                    below.value += one + two
                chosen = e.where(below.value < self.k.to(np.int32), values, 0)
                threshold.value = e.maximum(chosen.reduce(e.maximum), threshold.value)
        return threshold.value

    def _mark(self, r: Value, chosen: Callable[[Value, Value], Value]) -> None:
        """Make candidates of the centres that `chosen(first of a panel, its estimates)` picks."""
        estimates = self.estimates + r * self.stride
        with self.w.e.loop(self.padded, PANEL) as c:
            self.candidates.mark(r, c, chosen(c, estimates[c, PANEL]))

    def _start_row(self, r: Value) -> None:
        threshold = self.thresholds[r]
        self.ranking.clear(r)
        self._mark(r, lambda _, estimates: estimates <= threshold)

    def _mark_doubtful(self, r: Value) -> None:
        """Mark the centres not yet measured that may be as near as the k-th that was."""
        w, e, threshold = self.w, self.w.e, self.thresholds[r]
        radius = e.intrinsic("sqrt", self.ranking.entry(r, self.k - 1)[0])
        radius = radius * (1 + rounding_slack(e, w.width)) + self.terms.error[self.first + r]

        def doubtful(c: Value, estimates: Value) -> Value:
            reach = self.encoding.centers.error[c, PANEL] + radius
            return (estimates > threshold) & (estimates <= reach * reach)

        self._mark(r, doubtful)

    def _measure_candidates(self) -> None:
        w, e, candidates = self.w, self.w.e, self.candidates
        self.credit.value -= candidates.count.value
        with e.when(self.pays()):
            self.n_measured.value += candidates.count.value
            for count in candidates.take():
                w.measure(
                    lambda a: w.row(self.first + candidates.rows[a]),
                    *(candidates.centers, count, candidates.squared),
                )
                for a in candidates.interleaved(count):
                    self.ranking.insert(
                        candidates.rows[a], candidates.squared[a], candidates.centers[a]
                    )

    def _rank_estimates(self, count: Value) -> Value:
        """Let estimates stand. Return how many rows are `pending`, as theirs are too rough."""
        e, candidates, n_pending = self.w.e, self.candidates, Variable(self.w.e.index(0))
        with e.loop(count) as r:
            self._start_row(r)
        for n_taken in candidates.take():
            for a in candidates.interleaved(n_taken):
                r, c = candidates.rows[a], candidates.centers[a]
                self.ranking.insert(r, self.estimates[r * self.stride + c.to(np.int64)], c)
        with e.loop(count) as r:
            worst = Variable(e.full(0, None))
            with e.loop(self.k) as a:
                c = e.maximum(self.ranking.entry(r, a)[1], 0).to(np.int64)
                worst.value = e.maximum(self.encoding.centers.error[c], worst.value)
            error = worst.value + self.terms.error[self.first + r]
            fine = error * error < self.thresholds[r] * RESOLUTION**2
            self.pending[n_pending.value] = r
            n_pending.value += (~fine).to(np.int64)
        return n_pending.value
