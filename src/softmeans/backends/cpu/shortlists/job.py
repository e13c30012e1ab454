"""One pass over a block with shortlists: the arrays, the launches, and the choice of screen."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.base import Neighbors, Shortlists
from softmeans.backends.cpu import threads, tuning
from softmeans.backends.cpu.job import as_stored, check_shape, weights_by_dtype
from softmeans.backends.cpu.plan import TILE, choose_variant, plan_reals, whole_exponent
from softmeans.backends.cpu.processor import int8_product
from softmeans.backends.cpu.shortlists.encoding import encoded_layout
from softmeans.backends.cpu.shortlists.kernel import encoder_for, kernel_for
from softmeans.backends.cpu.shortlists.plan import (
    COUNTERS,
    Arguments,
    Sizes,
    Variant,
    padded_width,
    round_up,
    table_layout,
)
from softmeans.backends.cpu.shortlists.sums import SumSizes, adder_for
from softmeans.backends.cpu.workspace import CACHE_LINE
from softmeans.backends.layout import Model, model_layout, read_stats
from softmeans.backends.shortlists import REFUSAL, check_lists
from softmeans.values import Block, State, Stats

MOST_INT8_FEATURES = 2**16  # so that a sum of products fits in 32 bits
UNLIMITED = 2**31  # more pairs than a row has

_NO_LISTS, _NO_GROUPS = np.empty((0, 0), np.int32), np.empty(0, np.int32)


def takes_shortlists(state: State) -> bool:
    """Shortlists need what pruning needs: sums of squares, and far centres that do not matter."""
    dtype = state.frame.dtype
    variant = choose_variant(dtype, dtype, state.metric, state.rule_name, state.missing)
    return variant.measure == "pruned" and not variant.standard_rows


class Stage(NamedTuple):
    """A way to find rows' centres. It gives up if it must measure more pairs per row than this."""

    finder: str
    depth: int = 0
    allowance: int = UNLIMITED
    exact: bool = True


def screening_stages(c: int, width: int, k: int, exact: bool) -> list[Stage]:
    """From the cheapest to the one that always works. All exact ones give the same bits."""
    int8 = int8_product() if tuning.INT8_LEAST_FEATURES <= width <= MOST_INT8_FEATURES else None
    if int8 and not exact and not int8.in_pairs:  # `ShortSums` is too rough to stand
        return [Stage("int8", width, exact=False)]
    finders = ["int8", "unrounded"] if int8 else ["unrounded"]
    stages = [Stage(name, width, 2 * k + c // tuning.SCREENED_SHARE) for name in finders]
    stages[-1] = stages[-1]._replace(allowance=UNLIMITED)
    depth = round_up(width // tuning.PREFIX_SHARE, 16)
    if k == 1 and 0 < 4 * depth <= width:  # enough if clusters are far apart
        stages.insert(0, Stage(finders[0], depth, 2 + c // tuning.PREFIX_SURVIVING_SHARE))
    return stages


class ShortlistJob:
    """Each row sees the centres in `among`, or if that is a number, so many nearest ones."""

    def __init__(
        self, block: Block, state: State, among: Shortlists | int, keep: int, exact: bool,
        n_threads: int | None, counts: Counter[str],
    ) -> None:  # fmt: skip
        if not takes_shortlists(state):
            raise ValueError(REFUSAL)
        c, d = check_shape(block, state)
        self.block, self.state, self.counts = block, state, counts
        self.dtype, self.width = state.frame.dtype, padded_width(d, state.frame.dtype)
        self.tiled = choose_variant(block.rows.dtype, self.dtype, state.metric, "fuzzy", False)
        check_lists(among, keep, len(block), c)
        self.keep, self.lists, self.groups = keep, _NO_LISTS, _NO_GROUPS
        if isinstance(among, Shortlists):
            self.lists = np.ascontiguousarray(among.centers, np.int32)
            if among.groups is not None:
                self.groups = np.ascontiguousarray(among.groups, np.int32)
            self.k, self.stages = self.lists.shape[1], [Stage("listed")]
            self.row_work = (2 * self.k + 8) * (d + 16)
        else:
            self.k, self.stages = among, screening_stages(c, self.width, among, exact)
            self.row_work = (c // 4 + 2 * among + 8) * (d + 16)
        n = len(block)
        self.n_threads = threads.worth_waking(n * self.row_work, n // TILE, n_threads)

        layout = model_layout(c, self.width, whitened=False)
        self.model = aligned(layout.size, self.dtype)
        Model.of(state).write(layout.views(self.model))
        self.centers = layout.view(self.model, "centers")
        frame = state.frame
        reals = plan_reals(
            self.dtype, c, state.m, state.noise, frame.unit, frame.weight_scale, False
        )
        self.reals = np.array(reals, np.float64)
        self.encoded: NDArray[np.uint8] | None = None  # for the first of `stages`

    def search(self) -> Neighbors:
        """Return each row's `keep` nearest of the centres that it sees."""
        found, n_threads = self._outputs(), self.n_threads
        launch_tiles = max(int(tuning.WORK_PER_LAUNCH / (TILE * self.row_work)), 4) * n_threads
        if self.block.rows.dtype != self.tiled.stored:  # each launch converts its rows
            row_bytes = self.width * self.dtype.itemsize
            launch_tiles = max(tuning.LAUNCH_BYTES // (TILE * row_bytes), n_threads)
        nothing = *self._pairs(0, 0), np.empty(0)
        for start in range(0, len(self.block), launch_tiles * TILE):
            self._find(slice(start, start + launch_tiles * TILE), 0, found, nothing)
        return found

    def sweep(self) -> tuple[Stats, Neighbors]:
        """Weigh as many rows as the cache holds, add them to the sums, and go on to the next."""
        found, c, width = self._outputs(), len(self.centers), self.width
        n_lines = 1 if self.state.m == 1 else self.k
        row_bytes = (width + 2 * n_lines) * self.dtype.itemsize
        segment_tiles = max(tuning.SEGMENT_BYTES // (TILE * row_bytes), 1)
        launch_tiles = segment_tiles * min(self.n_threads, tuning.MOST_SEGMENTS)
        task_clusters = -(-c // (self.n_threads * tuning.TASKS_PER_THREAD))
        costs, layout = np.empty(-(-len(self.block) // TILE)), table_layout(c, width)
        pairs = self._pairs(TILE * min(launch_tiles, len(costs)), n_lines)
        total = aligned(layout.size, np.dtype(np.float64))
        for first in range(0, len(costs), launch_tiles):
            own_costs = costs[first : first + launch_tiles]
            rows = slice(first * TILE, (first + launch_tiles) * TILE)
            self._find(rows, n_lines, found, (*pairs, own_costs))
            sizes = SumSizes(len(own_costs), n_lines, width, segment_tiles, task_clusters)
            settings = np.array(sizes, np.int64), np.zeros(1, np.int64)
            arguments = *pairs, *settings, layout.view(total, "table")
            threads.launch(adder_for(self.dtype.name), arguments, self.n_threads)
        total[layout.spans["costs"]] = costs.sum()
        return read_stats(layout, total, self.state.centers.shape, width, missing=False), found

    def _outputs(self) -> Neighbors:
        shape = len(self.block), self.keep
        return Neighbors(np.empty(shape, np.int32), np.empty(shape, self.dtype))

    def _pairs(self, n_rows: int, n_lines: int) -> tuple[NDArray[Any], ...]:
        """Return `framed`, `pair_centers` and `pair_weights`."""
        framed = aligned(n_rows * self.width, self.dtype, np.empty)
        return framed, np.empty(n_rows * n_lines, np.int32), np.empty(n_rows * n_lines, self.dtype)

    def _find(self, rows: slice, n_lines: int, found: Neighbors, pairs: tuple[Any, ...]) -> None:
        """Launch one stage after another, until one has not given up."""
        block, tiled = self.block.part(rows.start, rows.stop), self.tiled
        inputs = as_stored(block.rows, np.dtype(tiled.stored)), *weights_by_dtype(block), self.model
        lists = self.lists if len(self.groups) else self.lists[rows]
        outputs = found.centers[rows], found.squared[rows], *pairs
        done = np.zeros(-(-len(block) // TILE), np.uint8)
        while True:
            stage = self.stages[0]
            if self.encoded is None:
                self.encoded = self._encode(stage)
            sizes = Sizes(
                len(self.centers), self.k, n_lines, whole_exponent(self.state.m),
                stage.depth, stage.exact, stage.allowance,
            )  # fmt: skip
            counters = np.zeros(len(COUNTERS), np.int64)
            settings = np.array(sizes, np.int64), self.reals, lists, self.groups[rows], self.encoded
            kernel = kernel_for(Variant(tiled.stored, tiled.dtype, tiled.unit_rows, stage.finder))
            threads.launch(
                kernel, Arguments(*inputs, *settings, counters, done, *outputs), self.n_threads
            )
            self.counts["measured_pairs"] += int(counters[COUNTERS.index("measured_pairs")])
            if done.all():
                return
            self.counts["abandoned_screens"] += 1
            self.stages, self.encoded = self.stages[1:], None

    def _encode(self, stage: Stage) -> NDArray[np.uint8]:
        if stage.finder == "listed":
            return np.empty(0, np.uint8)
        c, size = len(self.centers), self.dtype.itemsize
        layout = encoded_layout(c, stage.depth, size, 1 if stage.finder == "int8" else size)
        encoded = aligned(layout.size, np.dtype(np.uint8))
        # Errors grow with the distance from the middle. A median ignores far centres.
        some = np.sort(self.centers[:: c // 32 + 1, : stage.depth], axis=0)
        encoder = encoder_for(stage.finder, self.dtype.name)
        threads.launch(encoder, (self.centers, some[len(some) // 2], encoded), 1)
        return encoded


def aligned(count: int, dtype: np.dtype[Any], allocate: Any = np.zeros) -> NDArray[Any]:
    """Return an array that starts on a cache line: a vector across two takes twice as long."""
    memory = allocate(count * dtype.itemsize + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + count * dtype.itemsize].view(dtype)
