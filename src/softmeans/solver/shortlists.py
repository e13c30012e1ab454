"""Sweeps in which each row sees only the few centres that were nearest when its list was made."""

from typing import Any

import numpy as np

from softmeans.backends import Backend
from softmeans.backends.base import ShortlistBackend, Shortlists
from softmeans.backends.dispatch import from_device
from softmeans.engine import Engine
from softmeans.values import Array, Block, State, Stats

HARD_LENGTH, FUZZY_LENGTH = 8, 16
# A listed centre costs as much as this many in a full sweep, on rows this much wider.
LISTED_COST, LISTED_OVERHEAD = 12, 40


def available(engine: Engine, state: State) -> bool:
    """Whether this model can have lists on these rows, which must be one array in memory."""
    backend = engine.backend
    takes_lists = engine.in_memory and hasattr(backend, "listed_sweep")
    return takes_lists and listing(backend).takes_shortlists(state)


def save_time(n_clusters: int, n_features: int) -> bool:
    """Whether a listed sweep is much cheaper than a full one, which on narrow rows it is not."""
    return n_clusters * n_features >= LISTED_COST * HARD_LENGTH * (n_features + LISTED_OVERHEAD)


class Listed:
    """An engine's rows, each with a list of centres. The lists stay in the backend's memory."""

    _lists: Array = None

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def renew(self, state: State) -> Stats:
        """List each row's nearest centres, and return the sums of a sweep over those."""
        length = min(HARD_LENGTH if state.m == 1 else FUZZY_LENGTH, len(state.centers))
        self._lists = None  # or two sets would be in memory at once

        def task(backend: Backend, block: Block) -> Stats:
            stats, found = listing(backend).listed_sweep(block, state, length, length)
            self._lists = found.centers
            return stats

        return self.engine.total(task)

    def sweep(self, state: State) -> Stats:
        """Return the sums over the lists as they are."""

        def task(backend: Backend, block: Block) -> Stats:
            if backend.xp is np:  # it may have taken over from a GPU
                self._lists = from_device(self._lists)
            return listing(backend).listed_sweep(block, state, Shortlists(self._lists))[0]

        return self.engine.total(task)


def listing(backend: Any) -> ShortlistBackend:
    return backend
