"""All that a fit learns about the data before it iterates: its survey, frame and samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from softmeans.engine import Engine
from softmeans.models.base import hardened, unshaped
from softmeans.params import Params
from softmeans.solver import passes, sampling, shortlists
from softmeans.solver.frame import choose_frame
from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import greedy_centers
from softmeans.solver.structure import Partition
from softmeans.solver.survey import Survey, require_distinct_rows, require_every_column, survey_all
from softmeans.values import State

MANY_CLUSTERS = 100
LEAST_SAMPLE = 4096
ROWS_PER_CLUSTER = 64
LEAST_ROWS_PER_CLUSTER = 32  # where `memory_limit` allows no more
LISTED_ROWS_PER_CLUSTER = 256  # shortlists make a larger first sample affordable
WHOLE_ROWS_PER_CLUSTER = 1024  # with no more than this, they need no sample at all
SAMPLE_BYTES = 14 * 2**20  # of any sample after the first, with its weights and probabilities
# A smaller sample of sparse rows has seen too few words, and a step on it costs C × D all the same.
SPARSE_BYTES_PER_COLUMN = 256
SAMPLE_GROWTH = 8  # from one sample to the next
LEAST_GROWTH = 3
LEAST_SAVING = 12  # a later sample has at most one row in this many
ROUGH_CENTERS = 64  # enough to tell which rows are far
SAFE_CLUSTER_ROWS = 24  # a uniform draw will not miss a cluster with this many rows in the pilot
LEAST_NOISE = 1e-15  # in the frame; its square must not underflow


class Mode(NamedTuple):
    """What `solver` and `tol` allow. No other part of the solver reads them to choose a path."""

    accelerates: bool  # quasi-Newton steps, and samples beyond the first
    stops_early: bool  # before `max_iter`; a fit that cannot also gives no warnings
    takes_shortcuts: bool  # iterates on samples or merged rows, and tries each m on the way
    stops_within_error: bool  # with many clusters, once steps are small beside the standard error
    is_quick: bool  # ends after the cheap stages, and promises no fixed point

    @classmethod
    def of(cls, params: Params) -> "Mode":
        accelerates, stops_early = params.solver != "bezdek", params.tolerance > 0
        takes_shortcuts = accelerates and stops_early
        within_error, quick = params.tol == "auto", params.solver == "quick"
        return cls(
            accelerates, stops_early, takes_shortcuts, takes_shortcuts and within_error,
            takes_shortcuts and quick,
        )  # fmt: skip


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

    @property
    def has_many_clusters(self) -> bool:
        return _are_many(self.params, self.most_clusters)

    def seeds_by_tree(self, engine: Engine, n_clusters: int) -> bool:
        """Whether so many centres come from `swaps.hard_fit` on these rows."""
        wanted = n_clusters >= MANY_CLUSTERS and self.params.noise_distance is None
        return wanted and shortlists.available(engine, self.blank)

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

    @cached_property
    def partition_of(self) -> Callable[[State], Partition]:
        """Gives a hard fit's clusters in the first sample, which is measured once for each fit."""
        return cache(partial(Partition.of, self.samples[0]))

    @cached_property
    def merged(self) -> Sample | None:
        """A weighted row for each distinct row, if that makes sweeps much cheaper."""
        if self.pilot_is_all or not self.mode.takes_shortcuts:
            return None
        return sampling.merged_sample(self.engine, self.survey, self.pilot.rows)

    @property
    def all_rows(self) -> Engine:
        """The cheapest engine whose sums are those of all rows."""
        if self.pilot_is_all and self.has_many_clusters and self.mode.takes_shortcuts:
            return self.pilot.engine  # which, unlike a file, can have shortlists
        return self.engine if self.merged is None else self.merged.engine

    @cached_property
    def samples(self) -> list[Sample]:
        """Samples that grow towards all rows. Seeding uses the first."""
        if self.pilot_is_all or self.merged is not None:
            return [self.merged or self.pilot]
        first, most = _sample_sizes(self.engine, self.params, self.most_clusters)
        if self.has_many_clusters and self.engine.in_memory:
            few = 2 * first
            if self.seeds_by_tree(self.engine, self.most_clusters):
                first = LISTED_ROWS_PER_CLUSTER * self.most_clusters
                few = WHOLE_ROWS_PER_CLUSTER * self.most_clusters
            if self.survey.n_rows <= few:
                return [Sample.whole(self.engine, on_host=False)]
        sizes, largest = [first], min(most, self.survey.n_positive // LEAST_SAVING)
        while self.mode.accelerates and sizes[-1] * LEAST_GROWTH <= largest:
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
    seed = seed_of(params.random_state)

    size, most = _sample_sizes(engine, params, most_clusters)
    few = min(2 * size, max(most, size))  # so few rows are not worth sampling
    if _are_many(params, most_clusters):  # the pilot seeds no more than the rough centres
        size = min(size, max(LEAST_SAMPLE, 4 * most_clusters))
        few = 2 * size if engine.in_memory else few
    pilot_is_all = survey.n_positive <= few
    if engine.in_memory and survey.n_rows <= few:
        pilot = Sample.whole(engine)
    else:
        size = survey.n_positive if pilot_is_all else size
        pilot = sampling.uniform_sample(engine, survey, size, seed % 2**32)

    frame = choose_frame(pilot.counted_rows(), survey, params, most_clusters)
    noise = np.inf
    if not isinstance(params.noise_distance, str | None):
        noise = max(params.noise_distance / frame.unit, LEAST_NOISE)
    origin = np.zeros((1, engine.n_features))
    blank = State(frame, origin, params.geometry, params.rule, 1.0, survey.missing, noise * noise)
    blank = hardened(unshaped(blank))
    mode = Mode.of(params)
    return Problem(engine, params, mode, most_clusters, seed, survey, pilot, pilot_is_all, blank)


def _are_many(params: Params, most_clusters: int) -> bool:
    return params.n_clusters == most_clusters >= MANY_CLUSTERS


def _sample_sizes(engine: Engine, params: Params, n_clusters: int) -> tuple[int, int]:
    """Return the rows of the first sample, and the most that a later one may have."""
    row_bytes = engine.row_bytes + 32
    most, first = SAMPLE_BYTES // row_bytes, ROWS_PER_CLUSTER * n_clusters
    if engine.sparse:
        size = min(SPARSE_BYTES_PER_COLUMN * engine.n_features, 2 * SAMPLE_BYTES)
        first = max(first, size // engine.row_bytes)
    if not engine.in_memory:
        allowed = max(params.memory_bytes // row_bytes, most, LEAST_ROWS_PER_CLUSTER * n_clusters)
        first = min(first, allowed)
    return max(first, min(LEAST_SAMPLE, most)), most


def seed_of(random_state: object) -> int:
    """Return the integer from which all of a fit's random numbers come."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    return int(random_state) * 2246822519  # type: ignore[call-overload]
