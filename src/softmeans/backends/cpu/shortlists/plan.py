"""Which kernel a pass over shortlists needs, and what it is called with."""

from typing import Any, NamedTuple

import numpy as np

from softmeans.backends.cpu.processor import registers
from softmeans.backends.layout import Count, Layout, sums_layout

COUNTERS = ("tiles", "measured_pairs")  # what the threads count together
PANEL = 64  # screening pads the centres to a multiple of this


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    stored: str  # the rows' dtype
    dtype: str
    unit_rows: bool
    finder: str  # a key of `kernel.FINDERS`
    rule: str = "fuzzy"


class Sizes(NamedTuple):
    """A kernel's integer settings."""

    n_clusters: int
    n_listed: int  # centres that a row sees
    n_lines: int  # of those, how many get weights: 1 in a hard sweep, and 0 if there is no sweep
    whole_exponent: int  # as in the tile kernel
    depth: int = 0  # features that screening looks at
    exact: int = 1
    allowance: int = 0  # pairs per row that may survive screening before a thread gives up


class Arguments(NamedTuple):
    """The arrays that a kernel is called with. Those that do not apply are empty."""

    rows: Any
    weights32: Any
    weights64: Any
    model: Any  # in `model_layout`, with rows `padded_width` long
    sizes: Any
    reals: Any
    lists: Any  # (n, k), or (G, k) with `groups`
    groups: Any
    encoded: Any  # the centres in `encoded_layout`
    counters: Any
    done: Any  # whether each tile is finished
    nearest_centers: Any  # (n, kept)
    nearest_squared: Any
    # What a sweep leaves for `sums.py`.
    framed: Any  # the rows in the frame, padded
    pair_centers: Any  # (tiles, n_lines, TILE)
    pair_weights: Any
    costs: Any  # per tile


def round_up(count: Count, step: int) -> Count:
    return (count + (step - 1)) // step * step


def padded_width(n_features: Count, dtype: np.dtype[Any]) -> Count:
    """A whole number of vectors, and of the groups of four that int8 products take."""
    return round_up(n_features, max(registers()[0] // dtype.itemsize, 4))


def table_layout(n_clusters: Count, width: Count) -> Layout:
    """A sweep's sums. Eight columns for the mass keep each line's start on a cache line."""
    return sums_layout(n_clusters, width + 8, 0)
