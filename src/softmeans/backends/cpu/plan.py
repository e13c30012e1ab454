"""Fit a pass to the processor: which kernel, and the numbers that steer it."""

from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu import tuning
from softmeans.backends.cpu.processor import registers
from softmeans.backends.layout import Count, Layout, sums_layout

TILE = 64  # rows that go through the stages together
OUTPUTS = ("stats", "labels", "nearest", "squared", "distances", "memberships")
COUNTERS = ("chunks", "pruned_tiles", "sparse_tiles")  # what the threads count together
HARD, GENERAL = -1, 0  # values of Sizes.whole_exponent beside the exponents themselves


class Variant(NamedTuple):
    """What a kernel is compiled for. All else, the shape and m included, it reads as it runs."""

    stored: str  # the rows' dtype
    dtype: str
    measure: str  # a key of `kernel.MEASURES`
    norm: int  # the distance is the square of this norm, 1 or 2
    unit_rows: bool  # whether rows are scaled to length 1
    rule: str
    missing: bool
    standard_rows: bool = False  # whether rows are centred and divided by their deviation

    @property
    def whitened(self) -> bool:
        return self.measure == "whitened"


# Each metric's measure, norm and unit_rows.
METRICS = {
    "euclidean": ("pruned", 2, False),
    "cosine": ("pruned", 2, True),
    "correlation": ("pruned", 2, False),
    "manhattan": ("differences", 1, False),
    "mahalanobis": ("whitened", 2, False),
}


def choose_variant(
    stored: np.dtype[Any], dtype: np.dtype[Any], metric: str, rule: str, missing: bool
) -> Variant:
    if metric not in METRICS:
        raise ValueError(f"The CPU has no kernel for the metric {metric!r}; it has {[*METRICS]}.")
    measure, norm, unit_rows = METRICS[metric]
    # Pruning needs part of a sum to bound the whole, and a far centre never to matter.
    if measure == "pruned" and (missing or rule != "fuzzy"):
        measure = "differences"
    if stored.kind == "b":
        stored = np.dtype(np.uint8)
    elif not stored.isnative or stored.char in "eg":  # Numba cannot read these
        stored = dtype
    standard_rows = metric == "correlation"
    return Variant(stored.name, dtype.name, measure, norm, unit_rows, rule, missing, standard_rows)


def chunk_layout(variant: Variant, n_clusters: Count, n_features: Count) -> Layout:
    """A chunk's sums. `skipped` is the mass that sparse sums left out of each centre's."""
    table_width = n_features * (2 if variant.missing else 1) + 1
    scatter_width = n_features if variant.whitened else 0
    return sums_layout(n_clusters, table_width, scatter_width, skipped=(n_clusters,))


class Sizes(NamedTuple):
    """A kernel's integer settings."""

    n_clusters: int
    output: int  # index into OUTPUTS
    whole_exponent: int  # 1 / (m − 1) if that is a small integer, HARD or GENERAL
    chunk_rows: int  # summed in the working precision by one thread, then moved to float64
    features_across: int  # whether features lie along the vectors in the sums, or centres do
    across_whole: int  # how many of those are transposed; the rest are summed by lane
    scatter_whole: int
    sparse: int  # whether to look for weights too small to add
    first_depth: int  # features summed before looking for distances to skip; 0 for never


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
    softness: float = 0.0  # as in `State`
    one: float = 1.0  # unknown to the optimiser


def plan_sizes(
    variant: Variant, output: str, n_features: int, n_clusters: int, m: float, skip: bool
) -> Sizes:
    """Without `skip`, a sweep leaves out no weight, however small."""
    lanes = registers()[0] // np.dtype(variant.dtype).itemsize
    n_columns = n_features * (2 if variant.missing else 1)
    n_sums = n_clusters * n_columns
    sparse = m < tuning.SPARSE_BELOW_M and n_columns >= lanes and n_sums >= tuning.SPARSE_LEAST_SUMS
    by_features, features_whole = _cheapest_product(n_columns, n_clusters, lanes)
    by_centers, centers_whole = _cheapest_product(n_clusters, n_columns, lanes)
    features_across = sparse or by_features <= by_centers
    if sparse:
        features_whole = -(-n_columns // lanes) * lanes
    scatter = n_clusters * n_features**2 if variant.whitened else 0
    few_matter = output in ("labels", "nearest") or (skip and sparse and m < tuning.PRUNE_BELOW_M)
    depth = max(n_features // 8, 8)
    pays = tuning.pruned_cost(depth, n_features, n_clusters) < tuning.PRUNE_BELOW_COST
    return Sizes(
        n_clusters=n_clusters,
        output=OUTPUTS.index(output),
        whole_exponent=whole_exponent(m),
        chunk_rows=4096 if n_sums + scatter < 1024 else 2048,
        features_across=int(features_across),
        across_whole=features_whole if features_across else centers_whole,
        scatter_whole=_cheapest_product(n_features, n_features, lanes)[1],
        sparse=int(sparse),
        first_depth=depth if variant.measure == "pruned" and few_matter and pays else 0,
    )


def plan_reals(
    dtype: np.dtype[Any], n_clusters: int, m: float, noise: float, unit: float,
    weight_scale: float, skip: bool, softness: float = 0.0,
) -> Reals:  # fmt: skip
    info = np.finfo(dtype)
    skip = skip and 1 < m < tuning.SPARSE_BELOW_M
    negligible = float(info.eps) / (2 * n_clusters) if skip else 0
    return Reals(
        m=m,
        exponent=1 / (m - 1) if m > 1 else 0,
        least_ratio=2.0 ** (info.minexp * min(0.47 * (m - 1), 0.94)),
        noise=noise,
        unit=unit,
        weight_scale=weight_scale,
        negligible=negligible,
        reach=negligible ** (1 - m) if negligible else 1,
        softness=softness,
    )


def whole_exponent(m: float) -> int:
    if m == 1:
        return HARD
    exponent = 1 / (m - 1)
    close = abs(exponent - round(exponent)) < 1e-13 * exponent
    return round(exponent) if close and exponent <= 128 else GENERAL


def _cheapest_product(across: int, other: int, lanes: int) -> tuple[float, int]:
    """Return the multiply-adds per vector of rows, and how many of `across` to transpose."""
    down = across // lanes * lanes
    return min(
        (tuning.product_cost(whole, max(across - whole, 0), other, lanes), whole)
        for whole in (0, down, down + lanes)
    )
