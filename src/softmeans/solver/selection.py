"""Choose the number of clusters, from a hard fit of a sample for each candidate."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.engine import Engine
from softmeans.params import Params
from softmeans.solver.diagnosis import require_room
from softmeans.solver.gaps import find_gaps, has_valley, unrounded
from softmeans.solver.prepare import Problem, prepare
from softmeans.solver.references import beats_noise
from softmeans.solver.sampling import Sample
from softmeans.solver.softness import probe_m
from softmeans.solver.starts import Start
from softmeans.solver.structure import negligible
from softmeans.solver.survey import TooFewRows
from softmeans.solver.validity import silhouette_sample, silhouettes
from softmeans.values import State

FIRST_CLUSTERS = 20  # every number up to this is tried
MOST_CLUSTERS = 256
LEAST_ROWS = 10  # in an average cluster, beyond the first candidates
GROWTH = 1.5  # from one candidate to the next, beyond the first
PATIENCE = 2  # candidates in a row that do not raise the score by `RISE`
RISE = 1.02
HOPELESS = 0.75  # of the best score
COMPARED, MOST_COMPARED = 3, 10  # candidates that get a closer look, and their clusters
REFERENCES, UNROUNDING = 3, 4  # purposes of `Problem.rng`
CLEAR = 0.5  # a silhouette at which the next cluster is twice as far from a row as its own

Table = list[dict[str, Any]]  # per candidate: its rating, m, objective and validity indices


class Rating(NamedTuple):
    """What decides between numbers of clusters."""

    score: float  # the mean silhouette, with 0 for noise and for negligible clusters
    separated: bool  # rows thin out between the clusters, or these are tighter than in noise
    all_apart: bool  # each cluster has a gap around it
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


def verdict(table: Table) -> str:
    """Say in a sentence or two how much the choice means."""
    row = next((row for row in table if row["chosen"]), None)
    if row is None:
        return "The data shows no clusters: with no candidate do the rows thin out between them."
    best = row["n_clusters"]
    opening = f"The best number of clusters is {best}, with a silhouette of {row['score']:.2f}"
    if not row["separated"]:
        return (
            f"{opening}, but the rows do not thin out between them. These are slices of one mass "
            "of rows: they can summarise it, but are no evidence of groups."
        )
    if row["score"] > CLEAR:
        return f"{opening}: they are well apart."
    return (
        f"{opening}. Noise has no such clusters, but at {CLEAR} or less they are wide for the "
        "distance between them, as is usual with many columns."
    )


class Search:
    """Rates the given numbers of clusters, or without them as many as it takes."""

    def __init__(self, engine: Engine, params: Params, candidates: Iterable[int] | None) -> None:
        counts = _checked_counts(candidates, params)
        require_room(params, engine.n_features, counts[-1] if counts else FIRST_CLUSTERS)
        self.starts: dict[int, Start] = {}
        self.ratings: dict[int, Rating] = {}
        self._unrounded: dict[Problem, Sample] = {}
        self._problems = [prepare(engine, params, counts[-1] if counts else FIRST_CLUSTERS)]
        problem = self._problems[0]
        self.sample: Sample = silhouette_sample(engine, problem.survey, problem.most_clusters)
        if counts:
            problem.require_rows_for(counts[-1])
            for count in counts:
                self._rate(count)
        else:
            self._explore(problem.survey.n_positive)
        if self._best_separated() is None:
            self._look_closer()
        self.best = self._best_separated() or (self._ranked()[0] if counts else 1)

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

    def _ranked(self) -> list[int]:
        return sorted(self.ratings, key=lambda count: (-self.ratings[count].score, count))

    def _best_separated(self) -> int | None:
        """Return the separated candidate of the best score, or a finer one that is all apart.

        The silhouette prefers a few far groups to the distinct clusters within them.
        """
        ratings = self.ratings
        ranked = [count for count in self._ranked() if ratings[count].separated]
        if not ranked:
            return None
        least = HOPELESS * ratings[ranked[0]].score
        finer = [c for c in ranked if ratings[c].all_apart and ratings[c].score >= least]
        best = max([ranked[0], *finer], key=lambda count: ratings[count].n_large)
        while best + 1 in ranked and self._adds_far_cluster(best):
            best += 1
        return best

    def _adds_far_cluster(self, count: int) -> bool:
        """Whether one more centre goes to a far cluster that is too small to show in the score.

        The score's sample is uniform, but that of the hard fits favours far rows.
        """
        old, new = self.ratings[count], self.ratings[count + 1]
        if new.n_large != old.n_large or new.score * RISE < old.score:
            return False
        starts = self.starts[count], self.starts[count + 1]
        before, after = (start.problem.partition_of(start.hard).least_contrast for start in starts)
        return after * RISE >= before

    def _look_closer(self) -> None:
        """Give the best few candidates the tests that are too slow or too weak for all."""
        for count in [count for count in self._ranked() if count <= MOST_COMPARED][:COMPARED]:
            start = self.starts[count]
            labels, rng = self._labels(start.hard), start.problem.rng(REFERENCES, count)
            in_valley = has_valley(self._rows_for_gaps(start.problem), start.hard)
            if in_valley or beats_noise(self.sample, start.problem.blank, labels, rng):
                self.ratings[count] = self.ratings[count]._replace(separated=True)
                return

    def _explore(self, n_rows: int) -> None:
        try:
            for count in range(2, max(min(FIRST_CLUSTERS, math.isqrt(n_rows)), 2) + 1):
                self._rate(count)
            self._go_beyond(min(MOST_CLUSTERS, n_rows // LEAST_ROWS))
        except TooFewRows as error:  # too few differ, so the last candidate is a cluster for each
            if error.n_rows > max(self.ratings, default=1):
                with suppress(TooFewRows):  # the sample may lack some
                    self._rate(error.n_rows)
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
        while best := self._best_separated():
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
        labels = self._labels(hard)
        measured, widths = silhouettes(sample, hard, labels)
        score = np.average(widths, weights=sample.weights[measured])
        score *= np.average(labels >= 0, weights=sample.weights)
        found = find_gaps(self._rows_for_gaps(problem), hard, problem.survey.n_positive)
        rating = Rating(float(score), *found, len(np.unique(labels[labels >= 0])))
        self.starts[count], self.ratings[count] = start, rating
        return rating

    def _rows_for_gaps(self, problem: Problem) -> Sample:
        if problem not in self._unrounded:
            # Merged rows are too few to tell a gap from chance, whatever their weights.
            sample = problem.samples[0] if problem.merged is None else problem.pilot
            self._unrounded[problem] = unrounded(sample, problem.rng(UNROUNDING))
        return self._unrounded[problem]

    def _labels(self, hard: State) -> NDArray[np.int32]:
        """Return the sample's labels, with −1 for negligible clusters.

        Far rows would make any other rows look like one tight cluster.
        """
        labels, count = self.sample.assign(hard, "labels"), len(hard.centers)
        found = labels >= 0
        weights = np.bincount(labels[found], self.sample.weights[found], count)
        small = negligible(weights, np.bincount(labels[found], minlength=count))
        labels[small[labels.clip(0)]] = -1
        return labels
