"""A running kernel's arguments and its thread's scratch memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils

from softmeans.backends.cpu.emitter import INDEX, Emitter, Memory, Operand, Value
from softmeans.backends.cpu.plan import COUNTERS, TILE, Reals, Sizes, Variant
from softmeans.backends.layout import model_layout

CACHE_LINE = 64
PADDING = 16  # lines of zeros after a tile, for register blocks that overhang it


class Arguments(NamedTuple):
    """The arrays that a kernel is called with. Those that do not apply are empty."""

    rows: Any
    weights32: Any
    weights64: Any
    model: Any  # in `model_layout`, in the working precision
    sizes: Any
    reals: Any
    counters: Any  # one for each of COUNTERS
    out: Any  # as bytes: float64 sums per chunk, or a result per row


class Scratch:
    """A thread's own memory."""

    def __init__(self, e: Emitter) -> None:
        self.e = e
        self._allocations: list[Any] = []
        self.failed = e.index(0) > 0

    def allocate(self, count: Operand, dtype: Any = None) -> Memory:
        """Return zeros that start on a cache line, valid in `running`."""
        e, dtype = self.e, np.dtype(dtype or self.e.dtype)
        size = e.index(count) * dtype.itemsize + CACHE_LINE
        start = e.call("calloc", cgutils.voidptr_t, size.ir, INDEX(1))
        self._allocations.append(start)
        address = Value(e, e.builder.ptrtoint(start, INDEX))
        self.failed |= address.equals(0)
        return (Memory(e, start, np.uint8) + ((0 - address) & (CACHE_LINE - 1))).view(dtype)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Emit the body unless an allocation failed, and free the memory after it."""
        with self.e.when(self.failed.equals(0)):
            yield
        for start in self._allocations:
            self.e.call("free", cgutils.ir.VoidType(), start)


def read_settings(kind: Any, values: Memory) -> Any:
    """Return a named tuple of numbers that was passed as an array."""
    return kind._make(values[i] for i in range(len(kind._fields)))


class Lines(Scratch):
    """What a rule works on: a line of TILE values, one per row, for each centre that rows see."""

    sizes: Any
    etas: Memory
    offsets: Memory

    def __init__(
        self, e: Emitter, variant: Any, arguments: Any, n_lines: Value, room: Value
    ) -> None:
        super().__init__(e)
        self.variant, self.arguments, self.n_lines = variant, arguments, n_lines
        reals = read_settings(Reals, arguments.reals.data)
        self.reals: Any = Reals._make(real.to(e.dtype) for real in reals)
        self.pairs = self.tile(room)  # distances, then what the rule makes of them
        self.nearest = self.allocate(TILE)
        self.row_weights = self.allocate(TILE)

    def tile(self, lines: Operand, dtype: Any = None) -> Memory:
        return self.allocate((lines + PADDING) * TILE, dtype)


class Workspace(Lines):
    """The tile kernel's. Rows see every centre, and there is a line for each feature too."""

    def __init__(self, e: Emitter, variant: Variant, arguments: Arguments) -> None:
        self.sizes = read_settings(Sizes, arguments.sizes.data)
        self.n_clusters = self.sizes.n_clusters
        super().__init__(e, variant, arguments, self.n_clusters, self.n_clusters)
        self.n_rows, self.n_features = arguments.rows.shape
        self.n_columns = self.n_features * (2 if variant.missing else 1)

        spans = model_layout(self.n_clusters, self.n_features, variant.whitened).spans
        model = {name: arguments.model.data + span.start for name, span in spans.items()}
        self.origin, self.scale, self.centers = model["origin"], model["scale"], model["centers"]
        self.whiteners, self.offsets = model["whiteners"], model["offsets"]
        self.etas = model["etas"]

        self.columns = self.tile(self.n_columns)  # the rows, then 1 where a value is present
        self.present = self.allocate(TILE)  # the share of a row's values that are not missing
        if variant.whitened:
            self.gaps = self.tile(self.n_features)  # rows minus one centre

    def count(self, name: str) -> Value:
        """Raise a counter by one, and return what it was."""
        return (self.arguments.counters.data + COUNTERS.index(name)).fetch_add()
