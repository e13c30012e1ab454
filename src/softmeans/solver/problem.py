"""All that a fit learns about the data before it iterates: survey, frame and samples."""

import copy
import hashlib

import numpy as np

from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.solver import passes, sampling
from softmeans.solver.distinct import require_enough_rows
from softmeans.solver.frames import choose_frame
from softmeans.solver.merging import merged_rows
from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import greedy_centers
from softmeans.solver.survey import require_every_column, survey_source
from softmeans.values import State

LEAST_SAMPLE = 4096
ROWS_PER_CLUSTER = 64
SAMPLE_BYTES = 14 * 2**20  # of the largest sample, with its weights and chances
LEAST_NOISE = 1e-15  # in the frame; its square must not underflow
ROUGH = 64  # centres are enough to tell which rows are far
WELL_MET = 24  # rows of a cluster in the pilot, from which an even draw cannot miss it
GROWTH = 8  # from one sample to the next
LEAST_SAVING = 3  # a sample has at most this fraction of the rows


class Problem:
    """Prepared for at most `n_clusters`; a fit with fewer can share it."""

    def __init__(self, source: Engine, params: Params, n_clusters: int | None = None) -> None:
        self.source, self.params = source, params
        self.survey = survey = survey_source(source, params)
        require_every_column(survey, source)
        self.seed = _entropy(params.random_state)
        self.n_clusters = n_clusters = n_clusters or int(params.n_clusters)
        self.all_rows = source  # or fewer, weighted rows that give the same sums
        self._levels: list[Sample] | None = None

        row_bytes = source.n_features * source.dtype.itemsize + 32
        self._most = max(SAMPLE_BYTES // row_bytes, 4 * n_clusters)
        size = min(max(LEAST_SAMPLE, ROWS_PER_CLUSTER * n_clusters), self._most)
        self._complete = survey.n_positive <= min(2 * size, self._most)
        if source.in_memory and survey.n_rows <= min(2 * size, self._most):
            rows, weights = source.block.rows, source.block.weights
            to_host = source.backend.to_host
            weights = None if weights is None else to_host(weights)
            self.pilot = Sample(to_host(rows), weights, source)
        else:
            size = survey.n_positive if self._complete else size
            self.pilot = sampling.uniform_sample(source, survey, size, self.seed % 2**32, params)
        self._size = size

        self.some = self.pilot.rows
        if not self.pilot.weights.all():
            self.some = self.some[self.pilot.weights > 0]
        frame = choose_frame(self.some, survey, params, n_clusters)
        noise = np.inf
        if not isinstance(params.noise_distance, str | None):
            noise = max(params.noise_distance / frame.unit, LEAST_NOISE)
        self.blank = State(
            frame,
            np.zeros((1, source.n_features)),
            1.0,
            params.metric,  # type: ignore[arg-type]
            missing=survey.missing,
            noise=noise * noise,
        )

    def require_rows_for(self, n_clusters: int) -> None:
        cosine = self.params.metric == "cosine"
        require_enough_rows(self.source, self.survey.n_rows, self.some, n_clusters, cosine)

    def rng(self, *purpose: int) -> np.random.Generator:
        """Return the random numbers for one purpose, whatever was drawn for the others."""
        return np.random.default_rng((self.seed, *purpose))

    def fingerprint(self) -> str:
        """Tell this data from other data, without another pass."""
        survey = self.survey
        some = self.source.take(np.unique(np.linspace(0, survey.n_rows - 1, 256).astype(np.int64)))
        summary = [survey.n_rows, survey.n_positive, survey.most_weight, survey.low, survey.high]
        summary.append(survey.missing)
        return hashlib.sha256(np.append(summary, some).tobytes()).hexdigest()

    @property
    def levels(self) -> list[Sample]:
        """Samples that grow towards all rows. Seeding uses the first."""
        if self._levels is None:
            self._levels = [self.pilot] if self._complete else self._merge() or self._draw()
        return self._levels

    def with_params(self, params: Params) -> "Problem":
        """Return the same data and samples, for a fit with another m or checkpoint."""
        other = copy.copy(self)
        other._levels, other.all_rows, other.params = self.levels, self.all_rows, params
        return other

    def _merge(self) -> list[Sample]:
        if self.params.solver != "auto" or self.params.tol == 0:
            return []
        merged = merged_rows(self.source, self.survey.n_rows, self.pilot.rows)
        if merged is None:
            return []
        sample = Sample.of(*merged, self.params)
        self.all_rows = sample.source
        return [sample]

    def _draw(self) -> list[Sample]:
        sizes, largest = [self._size], min(self._most, self.survey.n_positive // LEAST_SAVING)
        while sizes[-1] * LEAST_SAVING <= largest and self.params.solver == "auto":
            sizes.append(min(sizes[-1] * GROWTH, largest))
        rough = greedy_centers(self.pilot, self.blank, min(self.n_clusters, ROUGH), self.rng())
        stats = passes.sweep(self.pilot.source, rough)
        # A cluster that the pilot barely met loses its centre here, so that its rows count as far.
        shares = stats.mass.mean(axis=1) / max(stats.mass.mean(axis=1).sum(), 1e-300)
        well_met = shares >= min(WELL_MET / len(self.pilot.rows), shares.mean() / 3)
        rough, cost = rough.moved(rough.centers[well_met], None), stats.objective
        seed = int(self.rng(0, 0, 1).integers(2**32))
        return sampling.importance_samples(
            self.source, self.survey, rough, cost, sizes, seed, self.params
        )


def _entropy(random_state: object) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    return int(random_state) * 2246822519  # type: ignore[call-overload]
