"""Launch kernels/lists.cu: a pass in which a row sees only a few centres."""

from typing import NamedTuple

import numpy as np

from softmeans.backends.base import Neighbors, Shortlists
from softmeans.backends.cuda.families.base import WARPS, round_up
from softmeans.backends.cuda.passes import PanelPass
from softmeans.values import Array, Block

LISTING = np.dtype(
    [(name, np.int32) for name in ("k", "ranked", "keep", "n_lists", "stride", "d_stride")]
)


class Request(NamedTuple):
    """What one call asks of a `ListPass`. Its arrays are on the card, and cover the whole block."""

    among: Shortlists | int
    found: Neighbors | None = None  # to fill
    sums: bool = True
    exact: bool = True

    @property
    def k(self) -> int:
        return self.among.centers.shape[1] if isinstance(self.among, Shortlists) else self.among


class ListPass(PanelPass):
    """`run` takes a `Request` for its results. Blocks' offsets count from its arrays' start."""

    def _prepare(self) -> None:
        super()._prepare()
        plan, launch = self.plan, self.launch
        self._rank, self._gather = (
            self.device.kernel(self.source, f"{name}_panel") for name in ("rank", "gather")
        )
        self._shares = self._empty(launch.wave_rows * plan.padded, self.dtype)

    def run(self, block: Block, out: Array = None) -> None:
        empty, stride = self.device.xp.empty, round_up(out.k, 4)
        self._shares.fill(0)  # an interrupted pass may have left weights there
        size = self.launch.grid * WARPS * stride
        scratch = empty(size, self.dtype), empty(size, np.int32)
        # Lists with gaps may be longer than there are centres.
        longer = stride > self.plan.padded
        distances = empty((self.launch.wave_rows, stride), self.dtype) if longer else self._ds
        for start in range(0, len(block), self.launch.wave_rows):
            self._run_lists(
                block.part(start, start + self.launch.wave_rows), out, distances, scratch
            )

    def _run_lists(
        self, block: Block, request: Request, distances: Array, scratch: tuple[Array, Array]
    ) -> None:
        grid = self.launch.grid
        xs, ds, job = self._load_panel(block)
        rows = slice(block.offset, block.offset + len(block))
        lists = groups = None
        if not isinstance(request.among, Shortlists):
            self._multiply(xs, ds, request.exact)
        elif request.among.groups is None:
            lists = request.among.centers[rows]
        else:
            lists, groups = request.among.centers, request.among.groups[rows]

        found = [None] * 2 if request.found is None else [part[rows] for part in request.found]
        keep = 0 if request.found is None else request.found.centers.shape[1]
        ranked = request.k if request.sums and self.state.m > 1 else max(keep, 1)
        strides = round_up(request.k, 4), distances.shape[1]
        listing = request.k, ranked, keep, 0 if lists is None else len(lists), *strides
        self._rank(
            grid,
            *(*job, np.array([listing], LISTING), block.weights, self.model, xs),
            *(distances, self._facts, lists, groups, *scratch),
            *(self._shares if request.sums else None, self.partial, *found),
        )
        if request.sums:
            products = self._products[: len(xs) // self.launch.steps]
            self._gather(grid, *job, xs, self._shares, products)
            self._add_slots(products, self.total[self.plan.sums.spans["table"]])
