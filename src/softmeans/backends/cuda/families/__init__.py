"""The kernel families, and the choice among them. Pure arithmetic, with no GPU."""

import functools

from softmeans.backends.cuda.card import Card
from softmeans.backends.cuda.families.base import Plan, Shape
from softmeans.backends.cuda.families.panels import PanelsPlan
from softmeans.backends.cuda.families.rows import RowsPlan
from softmeans.backends.cuda.families.tiles import TilesPlan


@functools.lru_cache(maxsize=256)
def choose_plan(shape: Shape, card: Card) -> Plan:
    """Return the first family that the shape fits: in registers, shared memory or global memory."""
    return RowsPlan.of(shape, card) or TilesPlan.of(shape, card) or PanelsPlan.of(shape)
