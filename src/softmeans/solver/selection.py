"""Choose the number of clusters, from a hard fit of a sample for each candidate."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.solver.diagnosis import require_room
from softmeans.solver.prepare import Problem, prepare
from softmeans.solver.sampling import Sample
from softmeans.solver.softness import probe_m
from softmeans.solver.starts import Start
from softmeans.solver.structure import has_gaps, negligible
from softmeans.solver.survey import TooFewRows
from softmeans.solver.validity import silhouette_sample, silhouettes

FIRST_CLUSTERS = 20  # every number up to this is tried
MOST_CLUSTERS = 256
LEAST_ROWS = 10  # in an average cluster, beyond the first candidates
GROWTH = 1.5  # from one candidate to the next, beyond the first
PATIENCE = 2  # candidates in a row that do not raise the score by `RISE`
RISE = 1.02
HOPELESS = 0.75  # of the best score

Table = list[dict[str, Any]]  # per candidate: its rating, m, objective and validity indices


class Rating(NamedTuple):
    """What decides between numbers of clusters."""

    score: float  # the mean silhouette, with 0 for noise and for negligible clusters
    separated: bool  # rows thin out between the clusters
    n_large: int  # clusters that are not negligible


def _checked_counts(candidates: Iterable[int] | None, params: Params) -> list[int] | None:
    """Return the user's numbers of clusters in rising order, or raise ValueError."""
    if params.has_given_centers:
        raise ValueError("An init array fixes the number of clusters; name a way to seed instead.")
    if candidates is None:
        return None
    if not isinstance(candidates, Iterable):
        raise ValueError(
            f"Give the numbers of clusters to compare, like range(2, 9); got {candidates}."
        )
    counts = sorted({int(replace(params, n_clusters=count).n_clusters) for count in candidates})
    if not counts or counts[0] < 2:
        raise ValueError(f"The numbers of clusters to compare must be 2 or more; got {counts}.")
    return counts


class Search:
    """Rates the given numbers of clusters, or without them as many as it takes."""

    def __init__(self, engine: Engine, params: Params, candidates: Iterable[int] | None) -> None:
        counts = _checked_counts(candidates, params)
        require_room(params, engine.n_features, counts[-1] if counts else FIRST_CLUSTERS)
        self.starts: dict[int, Start] = {}
        self.ratings: dict[int, Rating] = {}
        self._problems = [prepare(engine, params, counts[-1] if counts else FIRST_CLUSTERS)]
        problem = self._problems[0]
        self.sample: Sample = silhouette_sample(engine, problem.survey, problem.most_clusters)
        if counts:
            problem.require_rows_for(counts[-1])
            for count in counts:
                self._rate(count)
        else:
            self._explore(problem.survey.n_positive)
        ranked = sorted(self.ratings, key=lambda count: (-self.ratings[count].score, count))
        separated = (count for count in ranked if self.ratings[count].separated)
        self.best = next(separated, ranked[0] if counts else 1)

    def problem_for(self, count: int) -> Problem:
        """Return the data prepared for this many clusters."""
        last = self._problems[-1]
        if count > last.most_clusters:
            most = min(3 * count, MOST_CLUSTERS)
            self._problems.append(prepare(last.engine, last.params, most))
        return next(problem for problem in self._problems if problem.most_clusters >= count)

    def common_m(self) -> float:
        """Return an m that suits the fewest and the most clusters, as the indices move with m."""
        ends = (self.starts[count] for count in {min(self.starts), max(self.starts)})
        given = self._problems[0].params.given_m
        return given or min(probe_m(start.problem, start.hard) for start in ends)

    def _explore(self, n_rows: int) -> None:
        try:
            for count in range(2, max(min(FIRST_CLUSTERS, math.isqrt(n_rows)), 2) + 1):
                self._rate(count)
            self._go_beyond(min(MOST_CLUSTERS, n_rows // LEAST_ROWS))
        except TooFewRows:  # too few differ
            pass
        self._narrow_down()

    def _go_beyond(self, most: int) -> None:
        """Try ever more clusters, while the score rises or wild rows use up the centres."""
        count, failures = max(self.ratings), 0
        while count < most and failures < PATIENCE:
            before = self.ratings[count]
            crowded_out = before.n_large <= count / 2
            best = max(rating.score for rating in self.ratings.values())
            earlier = self.ratings.get(round(count / GROWTH), before).score
            if before.score < min(HOPELESS * best, earlier) and not crowded_out:
                return
            count = min(math.ceil(count * GROWTH), most)
            rose = self._rate(count).score > RISE * before.score
            failures = 0 if rose or crowded_out else failures + 1

    def _narrow_down(self) -> None:
        """Halve the gaps on either side of the best separated candidate, until there are none."""
        while separated := [count for count, rating in self.ratings.items() if rating.separated]:
            best = max(separated, key=lambda count: self.ratings[count].score)
            below = max((count for count in self.ratings if count < best), default=best)
            above = min((count for count in self.ratings if count > best), default=best)
            other = below if best - below > above - best else above
            if abs(other - best) <= 1:
                return
            self._rate((best + other) // 2)

    def _rate(self, count: int) -> Rating:
        problem, sample = self.problem_for(count), self.sample
        problem.require_rows_for(count)
        start = Start(problem, count)
        hard = start.state(None) if start.is_seeded else start.hard
        labels = sample.assign(hard, "labels")
        found = labels >= 0
        weights = np.bincount(labels[found], sample.weights[found], count)
        small = negligible(weights, np.bincount(labels[found], minlength=count))
        # Far rows would make any other rows look like one tight cluster.
        labels[small[labels.clip(0)]] = -1
        measured, widths = silhouettes(sample, hard, labels)
        score = np.average(widths, weights=sample.weights[measured])
        score *= np.average(labels >= 0, weights=sample.weights)
        rating = Rating(float(score), has_gaps(problem.samples[0], hard), int((~small).sum()))
        self.starts[count], self.ratings[count] = start, rating
        return rating
