"""Skip most of the Euclidean distances' arithmetic where clusters are well apart and m is near 1.

A sum of squares over the first few features is a lower bound. The centre with the least such sum
is measured in full, which bounds the row's nearest distance from above. A pair whose lower bound
is far enough beyond that keeps it in place of its distance: it cannot be the nearest, and its
weight is negligible either way. Nothing is remembered between passes, so rows cost no memory.

A row for which many pairs are left would spoil its tile. In a sweep it waits with others like it,
until they make a tile to measure in full.
"""

import numpy as np

from softmeans.backends.cpu import tiles
from softmeans.backends.cpu.emitter import Value, Variable
from softmeans.backends.cpu.listing import Listing, set_bits
from softmeans.backends.cpu.measures import Differences
from softmeans.backends.cpu.plan import OUTPUTS, TILE
from softmeans.backends.cpu.tiles import panel_width, transposed, untile
from softmeans.backends.cpu.tuning import SURVIVING_SHARE, pruned_cost
from softmeans.backends.cpu.workspace import Workspace


class Pruned(Differences):
    def __init__(self, w: Workspace) -> None:
        super().__init__(w)
        e = w.e
        self.stride = e.where(w.sizes.first_depth > 0, (w.n_features + (e.lanes - 1)) & -e.lanes, 0)
        self.rows = w.allocate(TILE * self.stride)
        self.pads = self.stride > w.n_features  # else the threads share the model's centres
        padded = w.allocate(e.where(self.pads, w.n_clusters * self.stride, 0))
        self.centers = e.choose(self.pads, padded, w.centers)
        self.guesses, self.bounds = w.allocate(TILE), w.allocate(TILE)
        self.listing = Listing(w, SURVIVING_SHARE)
        self.waiting_rows = w.allocate(2 * TILE * self.stride)
        self.waiting_weights, self.n_waiting = w.allocate(2 * TILE), Variable(e.index(0))
        self.depth = Variable(w.n_features)  # features summed before looking for pairs to skip

    def start_chunk(self) -> None:
        """Try the shallowest depth again."""
        w, e = self.w, self.w.e
        with e.when(w.sizes.first_depth > 0):
            self.depth.value = w.sizes.first_depth
            self.waiting_rows.clear(2 * TILE * self.stride)
            with e.when(self.pads), e.loop(w.n_clusters) as c:
                center = w.centers + c * w.n_features
                (self.centers + c * self.stride).copy_from(center, w.n_features)

    def has_waiting_rows(self) -> Value:
        return self.n_waiting.value > 0

    def next_tile(self, start: Value, count: Value) -> Value:
        """Waiting rows go first once they fill a tile, and at the end of the chunk."""
        e = self.w.e
        waiting = (self.n_waiting.value >= TILE) | (count <= 0)
        with e.either(waiting) as (old_rows, new_rows):
            with old_rows:
                self._load_waiting()
            with new_rows:
                tiles.load(self.w, start, count)
        self._measure_in_steps(in_full=waiting)
        return e.where(waiting, e.index(0), TILE)

    def _load_waiting(self) -> None:
        """Fill the tile with waiting rows. Past the last are zeros or older ones, at weight 0."""
        w, e = self.w, self.w.e
        count = e.minimum(self.n_waiting.value, TILE)
        self.n_waiting.value -= count
        rows, width = self.waiting_rows + self.n_waiting.value * self.stride, panel_width(e)
        with e.loop(TILE, e.lanes) as i, e.loop(self.stride, width) as j:
            panel = transposed(e, lambda k: rows[(i + k) * self.stride + j, width])
            for k, column in enumerate(panel):
                w.columns[(j + k) * TILE + i] = column
        w.row_weights.clear(TILE)
        w.row_weights.copy_from(self.waiting_weights + self.n_waiting.value, count)

    def _measure_in_steps(self, in_full: Value) -> None:
        """Each time too many pairs are left, the depth doubles."""
        w, e = self.w, self.w.e
        sweeping = w.sizes.output.equals(OUTPUTS.index("stats"))
        done = Variable(e.index(0))
        with e.repeat(lambda: done.value < w.n_features):
            depth = e.where(in_full, w.n_features, self.depth.value)
            self.add_features(done.value, depth)
            first_look = done.value.equals(0) & (depth < w.n_features)
            with e.when(first_look), e.loop(self.stride, e.lanes) as j:
                untile(e, w.columns + j * TILE, self.rows + j, self.stride)
            done.value = depth
            with e.when(depth < w.n_features):
                self._measure_guesses()
                pays, leaving = self._mark_survivors(depth, sweeping)
                with e.either(pays) as (few, many):
                    with few:
                        self._measure_survivors(~leaving)
                        self._set_aside(leaving)
                        w.count("pruned_tiles")
                        done.value = w.n_features
                    with many:
                        self.depth.value = e.where(
                            4 * depth > w.n_features, w.n_features, 2 * depth
                        )

    def _mark_survivors(self, depth: Value, sweeping: Value) -> tuple[Value, Value]:
        """Return whether stopping at this depth pays, and a bit for each row that is to wait."""
        w, e = self.w, self.w.e
        limits, counts = self.bounds[0, TILE] * w.reals.reach, Variable(e.full(0, TILE))

        def survives(c: Value) -> Value:
            beyond = w.pairs[c * TILE, TILE] > limits  # never, for NaN
            counts.value = e.where(beyond, counts.value, counts.value + 1)
            return ~beyond

        fits = self.listing.mark(survives)
        d, c = w.n_features.to(e.dtype), w.n_clusters.to(e.dtype)
        waits = (counts.value * SURVIVING_SHARE > c) & e.full(sweeping, TILE)
        n_waiting = e.where(waits, 1, 0).sum()
        n_pairs = e.where(waits, 0, counts.value - 1).sum()
        cost = pruned_cost(depth.to(e.dtype), d, c, n_waiting / TILE, n_pairs / (c * TILE))
        return (fits | sweeping) & (cost < 1), waits.bit_mask()

    def _set_aside(self, rows: Value) -> None:
        w = self.w
        for i in set_bits(w.e, rows):
            place = self.waiting_rows + self.n_waiting.value * self.stride
            place.copy_from(self.rows + i * self.stride, self.stride)
            self.waiting_weights[self.n_waiting.value] = w.row_weights[i]
            w.row_weights[i] = w.e.full(0, None)
            self.n_waiting.value += 1

    def _measure_guesses(self) -> None:
        w, e = self.w, self.w.e
        with e.loop(TILE, e.strip) as i:
            guess, least = Variable(e.full(0, e.strip)), w.nearest[i, e.strip]
            with e.loop(w.n_clusters) as c:
                is_least = w.pairs[c * TILE + i, e.strip].equals(least)
                guess.value = e.where(is_least, c.to(e.dtype), guess.value)
            self.guesses[i] = guess.value
        with e.loop(TILE) as i:
            self.bounds[i] = self._distance(self.guesses[i].to(np.int64), i)

    def _measure_survivors(self, rows: Value) -> None:
        w, e = self.w, self.w.e
        with e.loop(TILE) as i:  # the guesses are measured already
            guess = self.guesses[i].to(np.int64)
            w.pairs[guess * TILE + i] = self.bounds[i]
            self.listing.masks[guess] &= ~(e.index(1) << i)
        count = self.listing.fill(rows)
        w.nearest[0] = e.minimum(self.bounds[0, TILE], np.inf)
        with e.loop(count) as k:
            offset = self.listing.offsets[k]
            i = offset & (TILE - 1)
            w.pairs[offset] = self._distance(offset // TILE, i)
            w.nearest[i] = e.minimum(w.pairs[offset], w.nearest[i])

    def _distance(self, c: Value, i: Value) -> Value:
        e = self.w.e
        row, center = self.rows + i * self.stride, self.centers + c * self.stride
        total = Variable(e.full(0, e.lanes))
        with e.loop(self.stride, e.lanes) as j:
            gap = row[j, e.lanes] - center[j, e.lanes]
            total.value = e.fma(gap, gap, total.value)
        return total.value.sum()
