"""All that a fit learns about the data before it iterates: its survey, frame and samples."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softmeans.data.rows import Rows
from softmeans.engine import Engine
from softmeans.models.base import hardened, unshaped
from softmeans.params import Params
from softmeans.solver import passes, sampling
from softmeans.solver.sampling import GOLDEN, Sample
from softmeans.solver.seeding import greedy_centers
from softmeans.solver.survey import Survey, require_distinct_rows, require_every_column, survey_all
from softmeans.values import FLOAT64, Floats, Frame, State, working_dtype

LEAST_SAMPLE = 4096
ROWS_PER_CLUSTER = 64
SAMPLE_BYTES = 14 * 2**20  # of the largest sample, with its weights and probabilities
SAMPLE_GROWTH = 8  # from one sample to the next
LEAST_SAVING = 3  # a sample has at most a third of the rows
ROUGH_CENTERS = 64  # enough to tell which rows are far
SAFE_CLUSTER_ROWS = 24  # a uniform draw will not miss a cluster with this many rows in the pilot
LEAST_NOISE = 1e-15  # in the frame; its square must not underflow
MEDIAN_ROWS = 255
# By the size of a float, as powers of 2: how far rows may lie from the origin, and how small
# u^m may be.
MOST_REACH = {4: 50, 8: 490}
MOST_FUZZINESS = {4: 60, 8: 900}


class Mode(NamedTuple):
    """What `solver` and `tol` allow. No other part of the solver reads them to choose a path."""

    accelerates: bool  # quasi-Newton steps, and samples beyond the first
    stops_early: bool  # before `max_iter`; a fit that cannot also gives no warnings
    takes_shortcuts: bool  # iterates on samples or merged rows, and tries each m on the way

    @classmethod
    def of(cls, params: Params) -> "Mode":
        accelerates, stops_early = params.solver == "auto", params.tol > 0
        return cls(accelerates, stops_early, accelerates and stops_early)


@dataclass(frozen=True, eq=False)
class Problem:
    """Data prepared for any number of clusters up to `most_clusters`.

    `merged` and `samples` cost a pass each, so they are computed only if a fit needs them.
    """

    engine: Engine
    params: Params
    mode: Mode
    most_clusters: int
    seed: int
    survey: Survey
    pilot: Sample  # drawn uniformly
    pilot_is_all: bool  # it holds every row of positive weight
    blank: State  # hard and unshaped, with one centre at the origin: what seeding starts from

    def rng(self, *purpose: int) -> np.random.Generator:
        """Return the random numbers for one purpose, whatever was drawn for the others."""
        return np.random.default_rng((self.seed, *purpose))

    def softened(self, state: State, m: float) -> State:
        """Return a hard model at this m, under the rule that is fitted first."""
        return replace(state, rule=self.params.rule.partition, m=m)

    def require_rows_for(self, n_clusters: int) -> None:
        """Raise ValueError unless there are this many distinct rows."""
        geometry, some = self.blank.geometry, self.pilot.counted_rows()
        require_distinct_rows(self.engine, self.survey.n_rows, some, n_clusters, geometry)

    def fingerprint(self) -> str:
        """Return a digest that tells this data from other data, without another pass."""
        survey = self.survey
        indices = np.unique(np.linspace(0, survey.n_rows - 1, 256).astype(np.int64))
        summary = [survey.n_rows, survey.n_positive, survey.most_weight, survey.low, survey.high]
        values = np.append([*summary, survey.missing], Rows(self.engine.take(indices)).dense())
        return hashlib.sha256(values.tobytes()).hexdigest()

    @cached_property
    def merged(self) -> Sample | None:
        """A weighted row for each distinct row, if that makes sweeps much cheaper."""
        if self.pilot_is_all or not self.mode.takes_shortcuts:
            return None
        return sampling.merged_sample(self.engine, self.survey, self.pilot.rows)

    @property
    def all_rows(self) -> Engine:
        """The cheapest engine whose sums are those of all rows."""
        return self.engine if self.merged is None else self.merged.engine

    @cached_property
    def samples(self) -> list[Sample]:
        """Samples that grow towards all rows. Seeding uses the first."""
        if self.pilot_is_all or self.merged is not None:
            return [self.merged or self.pilot]
        first, most = _sample_sizes(self.engine, self.most_clusters)
        sizes, largest = [first], min(most, self.survey.n_positive // LEAST_SAVING)
        while self.mode.accelerates and sizes[-1] * LEAST_SAVING <= largest:
            sizes.append(min(sizes[-1] * SAMPLE_GROWTH, largest))

        count = min(self.most_clusters, ROUGH_CENTERS)
        rough = greedy_centers(self.pilot, self.blank, count, self.rng())
        stats = passes.sweep(self.pilot.engine, rough)
        # Drop the centres of clusters with few rows in the pilot. Their rows then count as far,
        # and are drawn more often.
        shares = stats.mass.mean(axis=1) / max(stats.mass.mean(axis=1).sum(), 1e-300)
        safe = shares >= min(SAFE_CLUSTER_ROWS / len(self.pilot.rows), shares.mean() / 3)
        rough, seed = rough.selected(safe), int(self.rng(0, 0, 1).integers(2**32))
        return sampling.importance_samples(
            self.engine, self.survey, rough, stats.objective, sizes, seed
        )


def prepare(engine: Engine, params: Params, most_clusters: int) -> Problem:
    """Check the rows in one pass, draw a pilot sample, and choose the frame from it."""
    survey = survey_all(engine, params.geometry)
    require_every_column(survey, engine)
    seed = _seed(params.random_state)

    size, most = _sample_sizes(engine, most_clusters)
    few = min(2 * size, most)  # so few rows are not worth sampling
    pilot_is_all = survey.n_positive <= few
    if engine.in_memory and survey.n_rows <= few:
        pilot = Sample.whole(engine)
    else:
        size = survey.n_positive if pilot_is_all else size
        pilot = sampling.uniform_sample(engine, survey, size, seed % 2**32)

    frame = _choose_frame(pilot.counted_rows(), survey, params, most_clusters)
    noise = np.inf
    if not isinstance(params.noise_distance, str | None):
        noise = max(params.noise_distance / frame.unit, LEAST_NOISE)
    origin = np.zeros((1, engine.n_features))
    blank = State(frame, origin, params.geometry, params.rule.partition, 1.0, survey.missing)
    blank = replace(hardened(unshaped(blank)), noise=noise * noise)
    mode = Mode.of(params)
    return Problem(engine, params, mode, most_clusters, seed, survey, pilot, pilot_is_all, blank)


def _sample_sizes(engine: Engine, n_clusters: int) -> tuple[int, int]:
    """Return the rows of the first sample, and the most that any may have."""
    most = max(SAMPLE_BYTES // (engine.n_features * engine.dtype.itemsize + 32), 4 * n_clusters)
    return min(max(LEAST_SAMPLE, ROWS_PER_CLUSTER * n_clusters), most), most


def _seed(random_state: object) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    return int(random_state) * 2246822519  # type: ignore[call-overload]


def _choose_frame(some: Rows, survey: Survey, params: Params, n_clusters: int) -> Frame:
    """Return the coordinates and the precision that the fit works in."""
    if len(some) > MEDIAN_ROWS:  # at no fixed stride, which the rows' order may share
        fewer = some.select((np.arange(MEDIAN_ROWS) * GOLDEN % 2**32) * len(some) >> 32)
        some = some if survey.missing and fewer.missing().all(axis=0).any() else fewer
    stored = some.dense()
    values, d = stored.astype(np.float64), stored.shape[1]
    if params.geometry.shift_invariant:
        origin, scale, unit, float32_will_do = _centred(values, survey, _stretch(params, d))
    else:
        origin, scale, unit = np.zeros(d), np.ones(d), 1.0
        shortest = np.abs(values).max(axis=1).min()
        float32_will_do = bool(1e-30 < shortest <= max(-survey.low, survey.high) < 1e30)

    fuzziness = 0.0 if isinstance(params.m, str) else params.m * math.log2(n_clusters + 1)
    if fuzziness > MOST_FUZZINESS[8]:
        most = int(MOST_FUZZINESS[8] / math.log2(n_clusters + 1))
        raise ValueError(
            f"m must be at most {most} for {n_clusters} clusters, or u^m underflows; "
            f"got {params.m}."
        )
    narrow = float32_will_do and params.geometry.takes_float32 and fuzziness <= MOST_FUZZINESS[4]
    dtype = working_dtype(stored.dtype) if narrow else FLOAT64
    origin, scale = (part.astype(dtype).astype(np.float64) for part in (origin, scale))
    return Frame(origin, scale, dtype, unit, 1 / _power_of_two(survey.most_weight))


def _centred(values: Floats, survey: Survey, stretch: Floats) -> tuple[Floats, Floats, float, bool]:
    """Centre on the median, which a far row cannot drag, and scale typical rows to about 1.

    Return the origin, the scale, the unit, and whether float32 can square the result.
    """
    median = _median(values)
    gaps = np.abs(values - median)
    # An origin with few binary digits is subtracted exactly, so exact ties stay ties.
    grid = np.ldexp(1.0, np.frexp(_median(gaps) + np.spacing(np.abs(median)))[1] - 1)
    origin = np.round(median / grid) * grid
    extents = np.sort(np.fmax.reduce(gaps * stretch, axis=1, initial=0))
    extents = extents[extents > 0]
    reach = max(survey.high - origin.min(), origin.max() - survey.low) * stretch.max()
    unit = _power_of_two(extents[len(extents) // 2] if len(extents) else reach)
    scale, reach = stretch / unit, reach / unit * len(origin)
    if not reach < 2.0 ** MOST_REACH[8]:
        raise ValueError(
            f"The values run from {survey.low:g} to {survey.high:g}, but most rows lie within "
            f"{unit:g} of each other: too wide a range to square. Remove the extreme values."
        )
    in_range = max(-survey.low, survey.high) < 1e37 and 1e-35 < scale.min() <= scale.max() < 1e35
    return origin, scale, unit, in_range and reach < 2.0 ** MOST_REACH[4]


def _stretch(params: Params, n_features: int) -> Floats:
    if params.column_scales is None:
        return np.ones(n_features)
    if len(params.column_scales) != n_features:
        raise ValueError(
            f"There are {len(params.column_scales)} column scales for {n_features} columns."
        )
    return 1 / np.array(params.column_scales, np.float64)


def _median(values: Floats) -> Floats:
    """A middle value of each column, NaN aside; 0 where there is none."""
    ordered = np.sort(values, axis=0)
    if not np.isnan(ordered[-1]).any():
        return ordered[len(ordered) // 2]
    middle = (~np.isnan(ordered)).sum(axis=0) // 2
    return np.nan_to_num(ordered[middle, np.arange(values.shape[1])])


def _power_of_two(size: float) -> float:
    return math.ldexp(1, math.frexp(size)[1] - 1) if 1e-300 < size < math.inf else 1.0
