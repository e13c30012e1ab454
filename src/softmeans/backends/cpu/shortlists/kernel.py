"""Assemble the kernel that finds each row's centres and weighs them, and the centres' encoder."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Value, Variable
from softmeans.backends.cpu.plan import TILE
from softmeans.backends.cpu.rules import WEIGHTS, Strip
from softmeans.backends.cpu.shortlists.encoding import encoding_for
from softmeans.backends.cpu.shortlists.finders import Finder, Listed
from softmeans.backends.cpu.shortlists.plan import COUNTERS, Arguments, Variant
from softmeans.backends.cpu.shortlists.screening import Screened
from softmeans.backends.cpu.shortlists.workspace import RowWorkspace
from softmeans.backends.cpu.tiles import load_weights
from softmeans.backends.cpu.workspace import Scratch
from softmeans.values import INVALID

FINDERS: dict[str, type[Finder]] = {"listed": Listed, "int8": Screened, "unrounded": Screened}


@cache
def kernel_for(variant: Variant) -> Kernel:
    kinds = Arguments(
        rows=given(variant.stored, 2, "A"),
        weights32=given("f4"),
        weights64=given("f8"),
        model=given(variant.dtype),
        sizes=given("i8"),
        reals=given("f8"),
        lists=given("i4", 2),
        groups=given("i4"),
        encoded=given("u1"),
        counters=written("i8"),
        done=written("u1"),
        nearest_centers=written("i4", 2),
        nearest_squared=written(variant.dtype, 2),
        framed=written(variant.dtype),
        pair_centers=written("i4"),
        pair_weights=written(variant.dtype),
        costs=written("f8"),
    )

    def emit(e: Emitter, arguments: Arguments) -> Value:
        return _emit_kernel(RowWorkspace(e, variant, arguments))

    return compile_kernel(("rows", *variant), variant.dtype, kinds, emit)


def _emit_kernel(w: RowWorkspace) -> Value:
    """Take tiles until none is left; each thread runs this on the same arguments."""
    e, finder, done = w.e, FINDERS[w.variant.finder](w), w.arguments.done.data
    tiles, measured_pairs = (w.arguments.counters.data + i for i in range(len(COUNTERS)))
    n_kept = w.arguments.nearest_centers.shape[1]
    with w.running():
        tile = Variable(tiles.fetch_add())
        with e.repeat(lambda: (tile.value * TILE < w.n_rows) & finder.pays()):
            following = tiles.fetch_add()  # known early, so that it can be prefetched
            with e.when(done[tile.value].equals(0)):
                w.start_tile(tile.value * TILE, following * TILE)
                finder.find(n_sorted=e.maximum(n_kept, 1))
                with e.when(finder.pays()):
                    _write_nearest(w, n_kept)
                    with e.when(w.n_lines > 0):
                        _write_weights(w, tile.value)
                    done[tile.value] = e.index(1).to(np.uint8)
            tile.value = following
        measured_pairs.fetch_add(finder.measured_pairs())
    return w.failed


def _write_nearest(w: RowWorkspace, n_kept: Value) -> None:
    e, out = w.e, w.arguments
    with e.loop(n_kept) as a, e.loop(w.count) as i:
        at, squared = (w.start + i) * n_kept + a, w.pairs[a * TILE + i]
        out.nearest_squared.data[at] = squared
        out.nearest_centers.data[at] = e.where(squared < np.inf, w.listed[a * TILE + i], INVALID)


def _write_weights(w: RowWorkspace, tile: Value) -> None:
    """Apply the tile kernel's rule to the listed centres."""
    e, out, size = w.e, w.arguments, w.n_lines * TILE
    load_weights(w, w.start, w.count)
    w.nearest[0] = w.pairs[0, TILE]
    total = Variable(e.full(0, None).to(np.float64))
    with e.loop(TILE, e.strip) as i:
        strip, cost = Strip(w, i), Variable(e.full(0, e.strip))

        def add_cost(more: Value) -> None:
            cost.value += more

        weights = strip.read(w.row_weights)
        WEIGHTS[w.variant.rule](strip, weights, strip.write, add_cost)
        nan_if_invalid = strip.read(w.nearest) * 0
        # A row of weight 0 is as if absent, whatever its distances.
        counted = e.where(weights.equals(0), 0, cost.value + nan_if_invalid)
        total.value += counted.fold(e.lanes).to(np.float64).sum()
    out.costs.data[tile] = total.value
    (out.pair_centers.data + tile * size).copy_from(w.listed, size)
    (out.pair_weights.data + tile * size).copy_from(w.pairs, size)


class EncoderArguments(NamedTuple):
    centers: Any  # (C, padded width)
    middle: Any  # (depth,)
    encoded: Any  # zeros, in `encoded_layout`


@cache
def encoder_for(name: str, dtype: str) -> Kernel:
    def emit(e: Emitter, arguments: EncoderArguments) -> Value:
        (n_clusters, width), (depth,) = arguments.centers.shape, arguments.middle.shape
        encoding, scratch = (
            encoding_for(name)(e, n_clusters, depth, arguments.encoded.data),
            Scratch(e),
        )
        words = scratch.allocate(encoding.n_words, encoding.word)
        with scratch.running():
            encoding.middle.copy_from(arguments.middle.data, depth)
            with e.loop(n_clusters) as c:
                encoding.encode_center(c, arguments.centers.data + c * width, words)
            with e.loop(encoding.padded, start=n_clusters) as c:
                encoding.centers.squared[c] = e.full(np.inf, None)
        return scratch.failed

    kinds = EncoderArguments(given(dtype, 2), given(dtype), written("u1"))
    return compile_kernel(("encoder", name, dtype), dtype, kinds, emit)
