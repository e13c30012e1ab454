"""The model that kernels take and the sums that they give back, each as one flat array.

A backend may pad the centres and features, and may add parts of its own. Padding is never
written or read here.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.values import Floats, State, Stats

Count = Any  # an int, or an integer of a kernel that is being emitted
Parts = dict[str, NDArray[Any]]

_ABSENT = np.empty(0)


class Layout:
    """Named arrays that lie end to end, in the order given."""

    def __init__(self, **shapes: tuple[Count, ...]) -> None:
        self.shapes = shapes
        self.spans: dict[str, slice] = {}
        self.size: Count = 0
        for name, (count, *others) in shapes.items():
            for length in others:
                count = count * length
            self.spans[name] = slice(self.size, self.size + count)
            self.size = self.size + count

    def view(self, flat: Any, name: str) -> Any:
        """Return one part of a NumPy or CuPy array, in its shape."""
        return flat[self.spans[name]].reshape(self.shapes[name])

    def views(self, flat: NDArray[Any]) -> Parts:
        return {name: self.view(flat, name) for name in self.shapes}


class Model(NamedTuple):
    """A State's arrays in float64, in the order of `model_layout`. Absent ones are empty."""

    origin: Floats  # (D,)
    scale: Floats  # (D,)
    centers: Floats  # (C, D)
    whiteners: Floats = _ABSENT  # (C, D, D)
    offsets: Floats = _ABSENT  # (C,), wherever there are whiteners
    etas: Floats = _ABSENT  # (C,)

    @classmethod
    def of(cls, state: State) -> "Model":
        if not state.arrays:
            return cls(state.frame.origin, state.frame.scale, state.centers)
        whiteners, offsets, etas = state.whiteners, _ABSENT, state.etas
        if whiteners is not None:
            offsets = np.zeros(len(whiteners)) if state.offsets is None else state.offsets
        return cls(
            state.frame.origin,
            state.frame.scale,
            state.centers,
            _ABSENT if whiteners is None else whiteners,
            offsets,
            _ABSENT if etas is None else etas,
        )

    def packed(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return a new array in a layout with no padding and no extra parts."""
        parts = [self.origin, self.scale, self.centers.ravel()]
        if self.whiteners.size or self.etas.size:
            parts += self.whiteners.ravel(), self.offsets, self.etas
        return np.concatenate(parts) if dtype.itemsize == 8 else _narrowed(parts, dtype)

    @np.errstate(over="ignore")
    def write(self, parts: Parts) -> None:
        """Fill the views of any `model_layout`, apart from their padding and the extra parts."""
        for name, array in zip(self._fields, self, strict=True):
            if array.size:
                parts[name][tuple(map(slice, array.shape))] = array


@np.errstate(over="ignore")  # a centre too far for float32 is infinitely far
def _narrowed(parts: list[Floats], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.concatenate(parts, dtype=dtype)


def model_layout(
    n_centers: Count, width: Count, whitened: bool, **extra: tuple[Count, ...]
) -> Layout:
    """`n_centers` and `width` are C and D with any padding. The extra parts come last."""
    return Layout(
        origin=(width,),
        scale=(width,),
        centers=(n_centers, width),
        whiteners=(n_centers if whitened else 0, width, width),
        offsets=(n_centers if whitened else 0,),
        etas=(n_centers,),
        **extra,
    )


def sums_layout(
    n_centers: Count,
    table_width: Count,
    scatter_width: Count,
    n_costs: Count = 1,
    **extra: tuple[Count, ...],
) -> Layout:
    """Float64 sums, for `read_stats`. `scatter_width` is 0 if there are no scatter matrices."""
    return Layout(
        table=(n_centers, table_width),  # a line per centre: its weighted sums, then its masses
        scatter=(n_centers, scatter_width, scatter_width),
        costs=(n_costs,),  # they add up to the objective
        **extra,
    )


def read_stats(
    layout: Layout, flat: Floats, shape: tuple[int, int], mass_start: int, missing: bool
) -> Stats:
    """Copy the sums for (C, D) centres out of a `sums_layout`.

    The table's columns from `mass_start` on add up to a centre's mass, or with missing values
    hold a mass per feature.
    """
    c, d = shape
    table = layout.view(flat, "table")
    # Small fits spend much of their time here, so a lone mass or cost is not added up.
    masses = table[:c, mass_start : mass_start + d if missing else None]
    mass = masses.copy() if missing or masses.size == c else masses.sum(axis=1, keepdims=True)
    scatter = None
    if layout.shapes["scatter"][1]:
        scatter = layout.view(flat, "scatter")[:c, :d, :d].copy()
    costs = flat[layout.spans["costs"]]
    objective = costs.item() if len(costs) == 1 else float(costs.sum())
    return Stats(table[:c, :d].copy(), mass, objective, scatter)
