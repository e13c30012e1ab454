"""The values that pass between the solver, the sources and the backends."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from softmeans.params import Params

Array = Any  # a NumPy array, or an array in a GPU's memory
Floats = NDArray[np.float64]
Metric = Literal["euclidean", "manhattan", "cosine", "mahalanobis"]
Rule = Literal["fuzzy", "possibilistic", "damped"]
Output = Literal["labels", "nearest", "squared", "distances", "memberships"]

NOISE = -1  # the label of a row that is nearer to the noise cluster than to any centre
INVALID = -2  # the label of a row whose distances are not finite


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows of a source. Nothing ever writes to them."""

    rows: Array  # (n, D), of any real dtype and any strides
    weights: Array | None = None  # (n,), contiguous float32 or float64; None means 1
    offset: int = 0  # the index of the first row in its source

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> "Block":
        """Return a view of rows start to stop − 1 of this block."""
        weights = None if self.weights is None else self.weights[start:stop]
        return Block(self.rows[start:stop], weights, self.offset + start)


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates that kernels work in, so that units and offsets change nothing.

    A row is loaded as (x − origin) * scale and its weight as w * weight_scale.
    """

    origin: Floats  # (D,), exact in `dtype`
    scale: Floats  # (D,), exact in `dtype`
    dtype: np.dtype[Any]  # of the arithmetic: float32 or float64
    unit: float = 1.0  # a distance of 1 in the frame, as users see it
    weight_scale: float = 1.0

    def inward(self, points: Array) -> Floats:
        return (np.asarray(points, np.float64) - self.origin) * self.scale

    def outward(self, points: Floats) -> Floats:
        return points / self.scale + self.origin


@dataclass(frozen=True, eq=False)
class State:
    """All that a pass needs to know about a model, in the frame's coordinates.

    `metric` gives the squared distance d of a row x to centre v_i:
        euclidean    |x − v_i|²
        manhattan    (Σ_j |x_j − v_ij|)²
        cosine       |x / |x| − v_i|²; the unit row also stands for x in the sums
        mahalanobis  |W_i (x − v_i)|², with W = `whiteners`

    `rule` gives the row's membership, its pull on the centre and its cost. With fuzzy
    memberships u_i ∝ d_i^(−1/(m−1)), which at m = 1 go to the first nearest centre:
        fuzzy          u_i                                     u_i^m        Σ u_i^m d_i
        possibilistic  t_i = 1 / (1 + (d_i/η_i)^(1/(m−1)))     t_i^m        Σ t_i^(m−1) d_i
        damped         t_i = 1 / (1 + d_i/η_i)                 u_i^m t_i²   Σ u_i^m t_i d_i

    `noise` is the squared distance of every row to one more, last cluster, which takes its share
    of the fuzzy memberships and of the cost but has no centre and no column in any output.

    With `missing` (euclidean and manhattan only), NaN is an absent value: the sum over j takes
    the k values present and is multiplied by D / k, and the row's cost is multiplied by k / D.
    A row with k = 0 has d = 0 and no pull.
    """

    frame: Frame
    centers: Floats  # (C, D)
    m: float
    metric: Metric = "euclidean"
    rule: Rule = "fuzzy"
    missing: bool = False
    noise: float = np.inf
    etas: Floats | None = None  # (C,), positive; for the rules other than "fuzzy"
    whiteners: Floats | None = None  # (C, D, D), lower triangular

    @property
    def rule_name(self) -> Rule:
        return self.rule

    def moved(self, centers: Floats, whiteners: Floats | None) -> "State":
        """Return this model elsewhere; several times as fast as `dataclasses.replace`."""
        state = object.__new__(State)
        state.__dict__.update(self.__dict__, centers=centers, whiteners=whiteners)
        return state


@dataclass(frozen=True, eq=False)
class Stats:
    """Float64 sums over rows, in the frame's coordinates. A row's pull includes its weight."""

    sums: Floats  # (C, D): Σ pull x
    mass: Floats  # (C, 1): Σ pull; or, with missing values, (C, D) over the values present
    objective: float  # Σ weight cost
    scatter: Floats | None = None  # (C, D, D): Σ pull (x − v)(x − v)ᵀ, for mahalanobis

    def __add__(self, other: Self) -> "Stats":
        scatter = None
        if self.scatter is not None and other.scatter is not None:
            scatter = self.scatter + other.scatter
        objective = self.objective + other.objective
        return Stats(self.sums + other.sums, self.mass + other.mass, objective, scatter)


@dataclass(frozen=True, eq=False)
class Result:
    """A fitted model: enough to predict, to go on learning and to save."""

    params: Params
    state: State
    objective: float  # at `centers`, over all rows, in the users' units
    mass: Floats  # (C, 1) or (C, D), as in `Stats`
    n_rows: int
    n_iter: int
    converged: bool
    history: tuple[float, ...]  # the objective after each iteration
    backend: str
    columns: tuple[str, ...] | None = None
    covariances: Floats | None = None  # (C, D, D) in the input's units, for Gustafson-Kessel

    @property
    def centers(self) -> Floats:
        """The centres, (C, D), in the input's units."""
        return self.state.frame.outward(self.state.centers)


@dataclass(frozen=True)
class Progress:
    """One finished pass of a fit, for whoever shows progress."""

    iteration: int
    n_rows: int  # in this pass; fewer than all while the fit works on a sample
    objective: float
    seconds: float


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the narrower of float32 and float64 that keeps the digits of `dtype`."""
    narrow = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.dtype(np.float32 if narrow else np.float64)
