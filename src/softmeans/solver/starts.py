"""One run of a fit: its start, its m, and the stages that its model goes through."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.solver import passes, seeding, variants
from softmeans.solver.descent import Descent
from softmeans.solver.fuzzifier import LADDER, fuzziest, probe_m
from softmeans.solver.loop import Run
from softmeans.solver.sampling import Sample
from softmeans.values import State

SEEDING, START = 1, 2  # purposes of random numbers
NOISE_ROUNDS = 3


class Attempt:
    """The `number`th of a fit's `n_init` runs."""

    def __init__(
        self, descent: Descent, n_clusters: int, number: int, memberships: NDArray[Any] | None
    ) -> None:
        self.descent, self.problem, self.params = descent, descent.problem, descent.params
        self.n_clusters, self.number, self.memberships = n_clusters, number, memberships
        init = self.params.init
        self.kind = (
            "memberships" if memberships is not None else init if isinstance(init, str) else "array"
        )

    @property
    def sample(self) -> Sample:
        return self.problem.levels[0]

    @cached_property
    def hard(self) -> State:
        """k-means centres on the sample: the default start, and the measure of a collapse."""
        blank, rng = self.problem.blank, self.problem.rng(SEEDING, self.number)
        if self.params.noise_distance != "auto":
            return seeding.hard_clusters(self.sample, blank, self.n_clusters, rng)
        hard = variants.with_rough_noise(self.sample, blank)
        # An outlier is worth a centre at a large noise distance, so seed again as that shrinks.
        for _ in range(NOISE_ROUNDS):
            seeded = seeding.hard_clusters(self.sample, hard, self.n_clusters, rng)
            hard = variants.with_noise(self.sample, seeded)
            if hard.noise > seeded.noise / 2:
                break
        return hard

    def run(self, m: float | None) -> Run:
        """Fit at this m, or choose one."""
        if self.kind != "k-means++":
            start = self._start(m or probe_m(self.sample, self.hard))
            return self.finish(self.descent.solve(start))
        start = self.hard
        if self.params.algorithm == "gk":
            start = replace(start, m=m or probe_m(self.sample, start))
            rng = self.problem.rng(START, self.number)
            start = variants.best_shapes(self.sample, start, m is None, rng)
        if m is None and self.params.solver == "auto" and self.params.tol > 0:
            return self.finish(fuzziest(start, self.descent.solve))
        return self.finish(self.descent.solve(replace(start, m=m or probe_m(self.sample, start))))

    def finish(self, run: Run) -> Run:
        """A possibilistic fit goes on from the fuzzy one."""
        if self.params.algorithm != "pcm" or run.point.state.rule != "fuzzy":
            return run
        state = variants.possibilistic(self.problem.all_rows, run.point, self.params.classic)
        return self.descent.solve(replace(state, m=max(state.m, LADDER[-1])))

    def _start(self, m: float) -> State:
        problem, rng = self.problem, self.problem.rng(START, self.number)
        noise = self.hard.noise if self.params.noise_distance == "auto" else problem.blank.noise
        state = replace(problem.blank, m=m, noise=noise)
        if self.memberships is not None:
            state = seeding.from_memberships(problem.source, state, self.memberships)
        elif self.kind == "array":
            state = state.moved(self._given_centers(), None)
        else:
            draw = seeding.random_rows if self.kind == "random" else seeding.random_partition
            state = draw(self.sample, state, self.n_clusters, rng)
        state = self._without_twins(state)
        if self.params.algorithm != "gk":
            return state
        if self.kind == "array":
            return variants.round_shapes(state)
        return variants.pooled_shapes(self.sample, state)

    def _given_centers(self) -> NDArray[np.float64]:
        centers, blank = np.asarray(self.params.init, np.float64), self.problem.blank
        if centers.shape[1] != blank.centers.shape[1]:
            raise ValueError(
                f"init must have shape (n_clusters, n_features) = "
                f"({self.n_clusters}, {blank.centers.shape[1]}); got {centers.shape}."
            )
        if blank.metric == "cosine" and not centers.any(axis=1).all():
            raise ValueError("The cosine metric needs directions, but a row of init is all zeros.")
        # A centre this far out attracts nothing either way, and its distances stay finite.
        farthest = np.finfo(blank.frame.dtype).max ** 0.45 / centers.shape[1]
        return passes.as_centers(blank, centers).clip(-farthest, farthest)

    def _without_twins(self, state: State) -> State:
        """Centres that start in the same place would never part."""
        while passes.separation(state) == 0 and state.m > 1:
            twins = np.ones(self.n_clusters, bool)
            twins[np.unique(state.centers, axis=0, return_index=True)[1]] = False
            if not twins.any():
                break
            state = passes.relocate(self.problem.all_rows, state, twins)
        return state
