"""Fit a pass to the processor: which kernel, and the numbers that steer it."""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding

from softmeans.values import Metric, Rule

config: Any = numba.config

TILE = 64  # rows that go through the stages together
OUTPUTS = ("stats", "labels", "nearest", "squared", "distances", "memberships")
HARD, GENERAL = -1, 0  # values of Sizes.whole_exponent beside the exponents themselves
SPARSE_BELOW_M = 1.3  # above it, too few pulls are negligible to be worth the search
PRUNE_BELOW_M = 1.13


class Variant(NamedTuple):
    """What a kernel is compiled for. All else, the shape and m included, it reads as it runs."""

    stored: str  # the rows' dtype
    dtype: str
    metric: Metric
    rule: Rule
    missing: bool

    @property
    def prunes(self) -> bool:
        """Whether part of a distance's sum bounds it, and a far centre is sure not to matter."""
        return self.metric in ("euclidean", "cosine") and self.rule == "fuzzy" and not self.missing


class Sizes(NamedTuple):
    """A kernel's integer settings."""

    output: int  # index into OUTPUTS
    whole_exponent: int  # 1 / (m − 1) if that is a small integer, HARD or GENERAL
    chunk_rows: int  # summed in the working precision by one thread, then moved to float64
    features_across: int  # whether features lie along the vectors in the sums, or centres do
    across_whole: int  # how many of those are transposed; the rest are summed by lane
    scatter_whole: int
    sparse: int  # whether to look for pulls too small to add
    first_depth: int  # features summed before looking for distances to skip; 0 for never
    stats_size: int


class Reals(NamedTuple):
    """A kernel's real settings."""

    m: float
    exponent: float  # 1 / (m − 1)
    least_ratio: float  # below it, ratio**exponent counts as 0, which avoids slow subnormals
    noise: float
    unit: float
    weight_scale: float
    negligible: float  # the largest u^m that a sparse sum leaves out
    reach: float  # times the nearest distance: beyond it u, and so u^m, is negligible
    one: float = 1.0  # unknown to the optimiser


def processor() -> str:
    return str(config.CPU_NAME or binding.get_host_cpu_name())


@cache
def registers() -> tuple[int, int]:
    """Return the bytes in a vector register and their number, on the processor Numba targets."""
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 16, 32
    if config.CPU_NAME and not config.CPU_FEATURES:
        named = {"haswell": (32, 16), "skylake-avx512": (64, 32)}
        return named.get(config.CPU_NAME, (16, 16))
    features = (config.CPU_FEATURES or binding.get_host_cpu_features().flatten()).split(",")
    return (64, 32) if "+avx512f" in features else (32, 16) if "+avx" in features else (16, 16)


def plan_sizes(
    variant: Variant, output: str, n_features: int, n_clusters: int, m: float, skip: bool
) -> Sizes:
    """Without `skip`, a sweep leaves out no pull, however small."""
    lanes = registers()[0] // np.dtype(variant.dtype).itemsize
    n_columns = n_features * (2 if variant.missing else 1)
    sparse = m < SPARSE_BELOW_M and n_columns >= lanes and n_clusters * n_columns >= 1024
    by_features, features_whole = _cheapest_product(n_columns, n_clusters, lanes)
    by_centers, centers_whole = _cheapest_product(n_clusters, n_columns, lanes)
    features_across = sparse or by_features <= by_centers
    if sparse:
        features_whole = -(-n_columns // lanes) * lanes
    scatter = n_clusters * n_features**2 if variant.metric == "mahalanobis" else 0
    few_matter = output in ("labels", "nearest") or (skip and sparse and m < PRUNE_BELOW_M)
    depth = max(n_features // 8, 8)
    prune = variant.prunes and few_matter and pruned_cost(depth, n_features, n_clusters) < 0.8
    return Sizes(
        output=OUTPUTS.index(output),
        whole_exponent=_whole_exponent(m),
        chunk_rows=4096 if n_clusters * n_columns + scatter < 1024 else 2048,
        features_across=int(features_across),
        across_whole=features_whole if features_across else centers_whole,
        scatter_whole=_cheapest_product(n_features, n_features, lanes)[1],
        sparse=int(sparse),
        first_depth=depth if prune else 0,
        stats_size=n_clusters * (n_columns + 2) + 1 + scatter,
    )


def pruned_cost(depth: Any, d: Any, c: Any, rows_waiting: Any = 0, pairs_left: Any = 0) -> Any:
    """Estimate a pruned tile's time over a full one's, from the shares of rows and pairs left.

    The constants are fitted to timings: the search through the pairs, the transposed copy of the
    rows, and a pair measured by itself.
    """
    return (depth + 24) / d + 16 / c + rows_waiting + pairs_left * (2 + 640 / d)


def _whole_exponent(m: float) -> int:
    if m == 1:
        return HARD
    exponent = 1 / (m - 1)
    close = abs(exponent - round(exponent)) < 1e-13 * exponent
    return round(exponent) if close and exponent <= 128 else GENERAL


def _cheapest_product(across: int, other: int, lanes: int) -> tuple[float, int]:
    """Return the multiply-adds per vector of rows, and how many of `across` to transpose."""

    def cost(whole: int) -> float:
        step = 8 if whole == lanes else 4
        by_lane = max(across - whole, 0) * other
        in_cache = by_lane * lanes <= 6000
        return whole * (-(-other // step) * step + 5) + by_lane * (1.2 if in_cache else 2)

    down = across // lanes * lanes
    return min((cost(whole), whole) for whole in (0, down, down + lanes))
