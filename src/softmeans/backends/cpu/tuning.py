"""The numbers that were chosen by timing. They change speed, and results only by rounding.

They come from AMD Zen 5 cores (48 KB and 1 MB of cache each) in float32, and those for AVX2 alone
from an older EPYC. To choose one again, time the two paths that it decides between, on one thread
and on shapes either side of it.
"""

from typing import Any

from softmeans.backends.cpu.processor import int8_product

# Work is rows × (centres + 4) × (features + 4); a core does about 4e10 of it in a second.
WORK_PER_THREAD = 4e6  # 0.1 ms, which is what waking a thread costs
WORK_PER_LAUNCH = 4e9  # per thread: 0.1 s, after which Python sees Ctrl-C
LAUNCH_BYTES = 8 * 2**20  # of the chunks' sums, or of converted rows
PIECE_BYTES = 2**20  # keeps array code within the second-level cache
LEAST_AHEAD = 2048  # bytes to prefetch: a tile of narrow rows is over before memory answers

# Sparse sums add only the weights that are large enough to count.
SPARSE_BELOW_M = 1.3  # at a larger m, too few are negligible to be worth the search
SPARSE_LEAST_SUMS = 1024  # centres × features
SPARSE_SHARE = 8  # a listed pair costs about as much as this many in the dense product

# Pruning stops a distance's sum early.
PRUNE_BELOW_M = 1.13  # at a larger m, centres ten times as far (squared) as the nearest count
PRUNE_BELOW_COST = 0.8  # `pruned_cost` at its best must be under this
SURVIVING_SHARE = 16  # with more pairs than one in this many left, whole tiles are cheaper


def pruned_cost(depth: Any, d: Any, c: Any, rows_waiting: Any = 0, pairs_left: Any = 0) -> Any:
    """Estimate a pruned tile's time over a full one's, from the shares of rows and pairs left.

    Each term is fitted to one stage's timings: the search through the pairs costs as much as 24
    features, the transposed copy of the rows as 16 centres, and a pair measured by itself as
    2 D + 640 features in a tile.
    """
    return (depth + 24) / d + 16 / c + rows_waiting + pairs_left * (2 + 640 / d)


def product_cost(transposed: int, by_lane: int, other: int, lanes: int) -> float:
    """Estimate a `Product`'s multiply-adds per vector of rows.

    Transposing a line costs 5. A sum by lane goes through memory, which costs 1.2 while such sums
    fill half the first-level cache at most, and 2 after that.
    """
    step = 8 if transposed == lanes else 4
    in_cache = by_lane * other * lanes <= 6000
    return transposed * (-(-other // step) * step + 5) + by_lane * other * (1.2 if in_cache else 2)


# Shortlists. A pair measured by itself costs about as much as 4 in a product of floats, or 16 in
# one of int8; the shares follow from that, and were not timed one by one.
SEGMENT_BYTES = 4 * 2**20  # of rows that wait in the cache to be added up; timed from 1 to 16 MB
MOST_SEGMENTS = 16  # in a launch, which has one for each thread
TASKS_PER_THREAD = 2  # ranges of centres to add up; more balance better, but each reads all pairs
BATCH_ROWS = 16  # screened together
ENCODED_ROWS = 8  # encoded together, a step at a time, so that their reductions overlap
CACHED_CENTER_BYTES = 2**16  # so few encoded centres are cheap to read again for each batch
INT8_LEAST_FEATURES = 32  # on narrower rows, rounding them takes longer than it saves
SCREENED_SHARE = 5  # with more survivors than one in this many, int8 is slower than floats
PREFIX_SHARE = 8  # the first screen looks at one feature in this many, as pruning does
PREFIX_SURVIVING_SHARE = 32  # and gives up when its survivors cost half a whole int8 screen


def screening_pays(c: int, d: int) -> bool:
    """Whether the nearest centre is found sooner by screening than in tiles.

    Timed for D from 32 to 768 and C from 16 to 1,024, on clusters far apart and overlapping, and
    on noise for AVX2's products in pairs. On these boundaries the two ways are about level.
    """
    product = int8_product()
    if product and product.in_pairs and d < 512:
        return d >= 96 and c >= 128
    return d >= 96 and c >= 64 and c * d >= 8192
