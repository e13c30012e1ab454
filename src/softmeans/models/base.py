"""What the solver asks of a model. Every default is the safe answer: strict, or slow.

The distances and memberships of rows are computed by the kernels; all else about a model is here.
Points and centres are in the frame's coordinates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.models import geometry_named, rule_named
from softmeans.values import Array, Floats, Frame, State, Stats

if TYPE_CHECKING:
    from softmeans.data.rows import Rows
    from softmeans.params import Params


@dataclass(frozen=True)
class Geometry(ABC):
    """How far a row is from a cluster, and how a sweep's sums move the cluster."""

    name: str  # its key in the table

    kernel: ClassVar[str]  # the name under which the backends measure it
    title: ClassVar[str]  # starts a message, as "The cosine metric"
    # Its per-cluster arrays in `State.arrays`, each with its number of axes of length D.
    arrays: ClassVar[Mapping[str, int]] = {}
    without_arrays: ClassVar[str | None] = None  # if it has any: the geometry that seeds it
    between_centers: ClassVar[str | None] = None  # measures centres, if `prepare` would move them

    takes_missing = False  # NaN is a missing value, and no error
    takes_float32 = False  # float32 rows may be computed in float32
    shift_invariant = False  # the data may be shifted and rescaled
    gradient_step = False  # `update` is a scaled gradient step on J, as quasi-Newton steps need
    normalizes = False  # the kernels rescale each row, so no value is too large and none is exact
    first_noise: ClassVar[float | None] = None  # a squared distance that is far in any data
    compares = "rows as they are"  # for messages: why it is not `shift_invariant`
    distinct_rows = "distinct rows"  # for messages: what `canonical` tells apart
    undefined_because = ""  # for messages, with a place for {row}: why `undefined` flags it

    @abstractmethod
    def squared_distance(self, a: Floats, b: Floats) -> Floats:
        """Return d between points along the last axis, leaving any per-cluster arrays aside."""

    def normalize(self, points: Floats) -> Floats:
        """Return (n, D) points in the form that a centre must have."""
        return points

    def prepare(self, rows: Floats) -> Floats:
        """Return (n, D) rows as the kernels see them."""
        return self.normalize(rows)

    def adopt(self, points: Floats) -> Floats:
        """Return (n, D) points that a user gave as centres, which may be rows or fitted centres."""
        return self.normalize(points)

    def canonical(self, points: Floats) -> Floats:
        """Return (n, D) points in a form that is equal for those at distance 0."""
        return points

    def undefined(self, rows: "Rows") -> Array | None:
        """Return a flag for each row that has no distance to anything, or None if all have."""
        return None

    def start(self, state: State) -> State:
        """Return seeded centres under this geometry, with neutral per-cluster arrays."""
        return replace(state, geometry=self)

    def best_start(self, fits: Sequence[tuple[State, Stats]], rows: Floats) -> int:
        """Choose among short fits of these rows: one from k-means centres, then random ones."""
        return int(np.argmin([stats.objective for _, stats in fits]))

    def update(self, state: State, stats: Stats) -> tuple[State, bool]:
        """Return the next model from a sweep's sums, and whether a bound held it back."""
        return state.moved(self.normalize(weighted_means(state, stats))), False

    def arrays_settled(self, before: State, after: State, tol: float) -> bool:
        """Whether an update left the per-cluster arrays within `tol`."""
        return all(np.allclose(before.arrays[k], after.arrays[k], tol, 0) for k in self.arrays)

    def spread(self, state: State, stats: Stats) -> float:
        """Return the rows' mean squared distance to their centres, the yardstick of a step."""
        return stats.objective * stats.mass.shape[1] / max(float(stats.mass.sum()), 1e-300)

    def covariances(self, state: State, stats: Stats) -> Floats | None:
        """Return the clusters' (C, D, D) covariances, if the sweep gives them."""
        return None

    # For quasi-Newton steps. A move is a change of the model as a (C, K) array, whose first D
    # columns shift the centres.

    def move_between(self, here: State, there: State) -> Floats:
        """Return the move from one model to another."""
        return there.centers - here.centers

    def apply_move(self, state: State, move: Floats, share: float) -> State:
        """Return the model after at most this share of a move."""
        return state.moved(self.normalize(state.centers + share * move))

    def preconditioner(self, state: State, stats: Stats) -> Floats:
        """Return P, which broadcasts to a move, such that `update` moves by −gradient / P."""
        return stats.mass


class HardFit(NamedTuple):
    """A hard fit of a sample, from which a rule may choose its softness. Arrays are (C,)."""

    state: State
    masses: Floats
    mean_costs: Floats  # each cluster's mean d
    neighbors: NDArray[np.intp]  # the nearest other centre
    separations: Floats  # d to that one


@dataclass(frozen=True)
class Rule:
    """How a row's distances d_i become its memberships, its weights in the means and its cost."""

    name: str  # its key in the table

    kernel: ClassVar[str]  # the name under which the backends compute it
    arrays: ClassVar[Mapping[str, int]] = {}  # as in `Geometry`; `start` gives them
    # The rule to fit first, if this one has arrays or memberships that need not sum to 1.
    starts_from: ClassVar[str | None] = None
    # What m="auto" tries, softest first. 1 / (m − 1) is whole for each, so that the kernels
    # multiply instead of taking logarithms.
    m_candidates = tuple(1 + 1 / k for k in (1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 100))

    parameter: ClassVar[str | None] = None  # the field of `Params` that it reads in place of m
    usual_softness: ClassVar[float | None] = None  # what its "auto" is with no rows to judge by

    takes_m_of_1 = False
    takes_noise = False  # a noise cluster may take a share of the memberships
    gradient_step = False  # its weights are ∂J/∂d_i, as quasi-Newton steps need
    adds_penalty = False  # its cost is more than its weights times the distances
    centers_may_coincide = False  # its clusters can differ all the same
    collapse_advice: ClassVar[str | None] = None  # if the rule itself makes clusters merge

    @property
    def partition(self) -> "Rule":
        """This rule if its memberships sum to 1, and otherwise the one that it starts from."""
        return self if self.starts_from is None else rule_named(self.starts_from)

    def start(self, fitted: State, mean_costs: Floats) -> State:
        """Go on from a fit by `starts_from`, whose clusters have these (C,) mean distances d."""
        return with_rule(fitted, self)

    def softnesses(
        self, frame: Frame, params: "Params", hard: Callable[[], HardFit]
    ) -> Sequence[float]:
        """Return the values of `State.softness` to try, softest first.

        A fit takes the first at which the clusters stay apart. Calling `hard` may cost a fit.
        """
        return [0.0]

    def weights(self, memberships: Floats, state: State) -> Floats:
        """Return the weights in the means that go with these memberships."""
        return memberships**state.m

    def softness_in_units(self, state: State) -> float:
        """Return the value of `parameter` that gives this model's softness."""
        return state.softness

    def accepts(self, state: State) -> bool:
        """Whether kernels can use this softness and these arrays, which have the right shapes."""
        return True


def weighted_means(state: State, stats: Stats) -> Floats:
    """Return Bezdek's next centres, (C, D).

    A centre that is fixed or has no mass stays. A coordinate that none of its rows has is the
    column's mean.
    """
    centers = _means(state, stats)
    if state.n_fixed:
        centers[: state.n_fixed] = state.centers[: state.n_fixed]
    return centers


def _means(state: State, stats: Stats) -> Floats:
    if not stats.lacks_mass():
        return stats.sums / stats.mass
    centers = np.divide(stats.sums, stats.mass, out=state.centers.copy(), where=stats.mass > 0)
    columns = stats.mass.sum(axis=0)
    unknown = (stats.mass == 0) & stats.mass.any(axis=1, keepdims=True) & (columns > 0)
    return np.where(unknown, stats.sums.sum(axis=0) / np.maximum(columns, 1e-300), centers)


def with_rule(state: State, rule: Rule, **arrays: Floats) -> State:
    """Return the model under another rule, which has these per-cluster arrays."""
    return replace(state, rule=rule, arrays=_kept(state, state.geometry) | arrays)


def hardened(state: State) -> State:
    """Return the model in which each row belongs wholly to its nearest cluster."""
    kept = _kept(state, state.geometry)
    return replace(state, rule=rule_named("fuzzy"), m=1.0, arrays=kept)


def unshaped(state: State) -> State:
    """Return the model without its geometry's per-cluster arrays, so that all measure alike."""
    if state.geometry.without_arrays is None:
        return state
    plain = geometry_named(state.geometry.without_arrays)
    return replace(state, geometry=plain, arrays=_kept(state, state.rule))


def _kept(state: State, owner: Geometry | Rule) -> dict[str, Floats]:
    return {name: array for name, array in state.arrays.items() if name in owner.arrays}


def for_centers(state: State) -> State:
    """Return the model that measures points which are centres already, and not rows."""
    name = state.geometry.between_centers
    return state if name is None else replace(state, geometry=geometry_named(name))
