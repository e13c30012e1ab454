"""The values that pass between the solver, the sources and the backends."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from softmeans.encoding import Encoding
    from softmeans.models import base
    from softmeans.params import Params

Array = Any  # a NumPy array, or an array in a GPU's memory
Floats = NDArray[np.float64]
# The kernels' names for the geometries and the rules in `softmeans.models`.
Metric = Literal["euclidean", "manhattan", "cosine", "correlation", "mahalanobis"]
Rule = Literal["fuzzy", "possibilistic", "damped", "entropy", "polynomial"]
Output = Literal["labels", "nearest", "squared", "distances", "memberships"]

FLOAT64 = np.dtype(np.float64)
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

    def objective_in_units(self, objective: float) -> float:
        return objective * self.unit * self.unit / self.weight_scale


@dataclass(frozen=True, eq=False)
class State:
    """All that a pass needs to know about a model, in the frame's coordinates.

    The geometry gives a row's squared distance d to each cluster, and the rule gives its
    memberships, weights and cost from those. Their files in `softmeans.models` have the formulas.

    `noise` is the squared distance of every row to one more, last cluster, which takes its share
    of the fuzzy memberships and of the cost but has no centre and no column in any output.

    With `missing`, NaN is an absent value: a distance sums over the k values present and is
    multiplied by D / k, and the row's cost is multiplied by k / D. A row with k = 0 has d = 0 and
    no weight.
    """

    frame: Frame
    centers: Floats  # (C, D)
    geometry: "base.Geometry"
    rule: "base.Rule"
    m: float
    missing: bool = False
    noise: float = np.inf
    arrays: Mapping[str, Floats] = field(default_factory=dict)  # of both; each is (C, ...)
    softness: float = 0.0  # what a rule reads in place of m: a temperature, or β
    n_fixed: int = 0  # the first centres, which no update moves

    def moved(self, centers: Floats, **arrays: Floats) -> "State":
        """Return this model elsewhere; several times as fast as `dataclasses.replace`."""
        state = object.__new__(State)
        state.__dict__.update(self.__dict__, centers=centers)
        if arrays:
            state.__dict__["arrays"] = {**self.arrays, **arrays}
        return state

    def selected(self, clusters: Any) -> "State":
        """Return the model of these clusters alone, in this order and none of them fixed."""
        arrays = {name: array[clusters] for name, array in self.arrays.items()}
        state = self.moved(self.centers[clusters], **arrays)
        return replace(state, n_fixed=0) if self.n_fixed else state

    def widened(self) -> "State":
        """Return this model computing in float64."""
        return replace(self, frame=replace(self.frame, dtype=FLOAT64))

    def as_centers(self, points: Array, fill: Floats | float = 0.0) -> Floats:
        """Return (n, D) rows in the input's units as centres, with `fill` for missing values."""
        centers = self.geometry.prepare(self.frame.inward(points))
        return np.where(np.isnan(centers), fill, centers) if self.missing else centers

    def given_centers(self, points: Array) -> Floats:
        """Return a user's (n, D) centres, which are in the input's units, in the frame."""
        return self.geometry.adopt(self.frame.inward(points))

    # What the kernels read.

    @property
    def metric(self) -> Metric:
        return self.geometry.kernel  # type: ignore[return-value]

    @property
    def rule_name(self) -> Rule:
        return self.rule.kernel  # type: ignore[return-value]

    @property
    def etas(self) -> Floats | None:
        """The clusters' scales, (C,) and positive, if the rule has them."""
        return self.arrays.get("etas")

    @property
    def whiteners(self) -> Floats | None:
        """The clusters' shapes, (C, D, D) and lower triangular, if the geometry has them."""
        return self.arrays.get("whiteners")

    @property
    def offsets(self) -> Floats | None:
        """What the entropy rule adds to whitened distances, (C,), if the geometry has that."""
        return self.arrays.get("offsets")


@dataclass(frozen=True, eq=False)
class Stats:
    """Float64 sums over rows, in the frame's coordinates.

    A row's weight in a cluster, a, is its own weight w times what the rule gives, such as u^m.
    """

    sums: Floats  # (C, D): Σ a x
    mass: Floats  # (C, 1): Σ a; or, with missing values, (C, D) over the values present
    objective: float  # Σ w cost
    scatter: Floats | None = None  # (C, D, D): Σ a (x − v)(x − v)ᵀ, for mahalanobis

    def lacks_mass(self) -> bool:
        """Whether any mass is 0. For few clusters, counting is several times as fast as `all`."""
        return bool(np.count_nonzero(self.mass) < self.mass.size)

    def __add__(self, other: Self) -> "Stats":
        scatter = None
        if self.scatter is not None and other.scatter is not None:
            scatter = self.scatter + other.scatter
        objective = self.objective + other.objective
        return Stats(self.sums + other.sums, self.mass + other.mass, objective, scatter)


@dataclass(frozen=True)
class ImageSteps:
    """What was done to an image before its pixels were clustered, and is done to the next one."""

    spatial: float = 0.0  # the weight of a pixel's neighbours
    bias: bool = False  # a gain field is divided out
    mask: Literal["none", "nonzero", "given"] = "none"


@dataclass(frozen=True, eq=False)
class Extent:
    """What a model saw, by which to tell rows that are unlike it."""

    low: Floats  # (D,), each column's least value
    quartile: Floats  # (D,), its lower quartile
    high: Floats
    reach: float  # the greatest d from a row to its nearest centre


@dataclass(frozen=True, eq=False)
class Summary:
    """A bounded, weighted sample of a stream, and what has happened since it was last fitted."""

    parts: tuple[Array, ...]  # its rows, on the host; joining them at each batch would be slow
    weights: Floats  # of all parts
    mean_cost: float  # J per unit of weight at that fit, in the users' units
    recent_weight: float = 0.0  # of the rows since
    surprise: float = 0.0  # what those added to J beyond the mean cost


@dataclass(frozen=True, eq=False)
class Result:
    """A fitted model: enough to predict, to go on learning and to save."""

    params: "Params"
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
    image: ImageSteps | None = None  # if the rows were pixels
    encoding: "Encoding | None" = None  # makes the input, which all else here is of, from a table
    extent: Extent | None = None
    summary: Summary | None = None  # if `partial_fit` made the model

    @property
    def centers(self) -> Floats:
        """The centres, (C, D), in the input's units."""
        state = self.state
        centers = state.frame.outward(state.centers)
        if k := state.n_fixed:  # the way through the frame may have rounded them
            given = np.asarray(self.params.fixed_centers, np.float64)
            np.copyto(centers[:k], given, where=state.frame.inward(given) == state.centers[:k])
        return centers

    @property
    def softness(self) -> dict[str, float | None]:
        """m, or None if the model has none, and then any parameter in its place; by name."""
        state, rule = self.state, self.state.rule
        own = {} if rule.parameter is None else {rule.parameter: rule.softness_in_units(state)}
        return {"m": state.m if self.params.has_m else None, **own}

    def reordered(self, order: NDArray[np.intp]) -> "Result":
        """Return the same model, whose cluster i is this one's cluster order[i]."""
        covariances = None if self.covariances is None else self.covariances[order]
        state, mass = self.state.selected(order), self.mass[order]
        state = replace(state, n_fixed=self.state.n_fixed) if self.state.n_fixed else state
        return replace(self, state=state, mass=mass, covariances=covariances)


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
