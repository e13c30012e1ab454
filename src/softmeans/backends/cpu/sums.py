"""Add a tile's weighted rows to a chunk's sums."""

import numpy as np

from softmeans.backends.cpu.emitter import Memory, Value, Variable
from softmeans.backends.cpu.listing import Listing
from softmeans.backends.cpu.measures import subtract_center
from softmeans.backends.cpu.plan import HARD, TILE, chunk_layout
from softmeans.backends.cpu.product import Product
from softmeans.backends.cpu.rules import WEIGHTS, Strip, labels
from softmeans.backends.cpu.tuning import SPARSE_SHARE
from softmeans.backends.cpu.workspace import Workspace


class Sums:
    """`totals` holds a vector for each mass, for each mass left out of the sums, and for J."""

    def __init__(self, w: Workspace) -> None:
        self.w, e = w, w.e
        by_features = w.sizes.features_across > 0
        self.operands = (
            e.choose(by_features, w.columns, w.pairs),
            e.choose(by_features, w.pairs, w.columns),
        )
        n_across = e.where(by_features, w.n_columns, w.n_clusters)
        n_other = e.where(by_features, w.n_clusters, w.n_columns)
        self.product = Product(w, n_across, n_other, w.sizes.across_whole)
        self.n_totals = 2 * w.n_clusters + 1
        self.totals = w.allocate(self.n_totals * e.lanes)
        self.listing = Listing(w, SPARSE_SHARE)
        self.labels = w.allocate(TILE)
        if w.variant.whitened:
            d = w.n_features
            self.scatter = Product(w, d, d, w.sizes.scatter_whole, w.n_clusters, symmetric=True)
            self.weighted_gaps = w.tile(d)

    def clear(self) -> None:
        self.product.clear()
        self.totals.clear(self.n_totals * self.w.e.lanes)
        if self.w.variant.whitened:
            self.scatter.clear()

    def add_tile(self) -> None:
        w = self.w
        hard = w.sizes.whole_exponent.equals(HARD) & (not w.variant.whitened)
        with w.e.either(hard & (w.sizes.sparse > 0)) as (by_label, by_weight):
            with by_label:
                self._add_by_label()
            with by_weight:
                self._add_by_weight()

    def _add_by_label(self) -> None:
        """At m = 1 a row counts for one centre, so no line of weights is ever written."""
        w, e = self.w, self.w.e
        with e.loop(TILE, e.strip) as i:
            strip = Strip(w, i)
            self.labels[i] = labels(strip)
            self._add_cost(strip, strip.nearest_or_noise() * strip.read(w.row_weights))
        with e.loop(TILE) as i:
            c = e.maximum(self.labels[i], 0).to(np.int64)
            weight = e.where(self.labels[i] < 0, 0, w.row_weights[i])
            self.listing.offsets[i] = c * TILE + i
            w.pairs[c * TILE + i] = weight
            self.totals[c * e.lanes + (i & (e.lanes - 1))] += weight
        self.product.add_listed(w.columns, w.pairs, self.listing.offsets, e.index(TILE))

    def _add_by_weight(self) -> None:
        w, e = self.w, self.w.e
        with e.loop(TILE, e.strip) as i:
            self._weigh(Strip(w, i))
        dense = Variable(w.sizes.sparse.equals(0))
        with e.when(w.sizes.sparse > 0):
            dense.value = ~self.listing.mark(self._significant)
        with e.either(dense.value) as (all_pairs, few_pairs):
            with all_pairs:
                self.product.add(*self.operands)
            with few_pairs:
                w.count("sparse_tiles")
                count = self.listing.fill()
                self.product.add_listed(w.columns, w.pairs, self.listing.offsets, count)
                with e.when(w.reals.negligible > 0), e.loop(w.n_clusters) as c:
                    left_out = e.where(self._significant(c), 0, w.pairs[c * TILE, TILE])
                    self._add_total(w.n_clusters + c, left_out)
        if w.variant.whitened:
            self._add_scatter()

    def flush(self, chunks: Memory, chunk: Value) -> None:
        """Write this chunk's `chunk_layout`."""
        w, e, d = self.w, self.w.e, self.w.n_features
        layout = chunk_layout(w.variant, w.n_clusters, d)
        out = {name: chunks + (chunk * layout.size + at.start) for name, at in layout.spans.items()}
        width, by_features = w.n_columns + 1, w.sizes.features_across > 0

        def total(k: Value) -> Value:
            return self.totals[k * e.lanes, e.lanes].to(np.float64).sum()

        steps = e.where(by_features, 1, width), e.where(by_features, width, 1)
        self.product.flush(out["table"], *steps)
        out["costs"][0] = total(2 * w.n_clusters)
        with e.loop(w.n_clusters) as c:
            out["table"][c * width + w.n_columns] = total(c)
            out["skipped"][c] = total(w.n_clusters + c)
            if w.variant.whitened:
                self.scatter.flush(out["scatter"] + c * d * d, 1, d, c)

    def _add_total(self, k: Value, values: Value) -> None:
        lanes = self.w.e.lanes
        self.totals[k * lanes, lanes] += values.fold(lanes)

    def _weigh(self, strip: Strip) -> None:
        w = self.w

        def keep(c: Value, weight: Value) -> None:
            strip.write(c, weight)
            self._add_total(c, weight)

        def add_cost(cost: Value) -> None:
            total.value += cost

        total = Variable(w.e.full(0, w.e.strip))
        WEIGHTS[w.variant.rule](strip, strip.read(w.row_weights), keep, add_cost)
        self._add_cost(strip, total.value)

    def _add_cost(self, strip: Strip, cost: Value) -> None:
        w = self.w
        self._add_total(
            2 * w.n_clusters, cost * strip.read(w.present) if w.variant.missing else cost
        )

    def _significant(self, c: Value) -> Value:
        w = self.w
        return w.pairs[c * TILE, TILE] > w.row_weights[0, TILE] * w.reals.negligible

    def _add_scatter(self) -> None:
        w = self.w
        with w.e.loop(w.n_clusters) as c:
            subtract_center(w, c)
            weights = w.pairs[c * TILE, TILE]
            with w.e.loop(w.n_features) as j:
                self.weighted_gaps[j * TILE] = w.gaps[j * TILE, TILE] * weights
            self.scatter.add(w.gaps, self.weighted_gaps, c)
