"""A fit of medoids: seed on a sample, choose m there, and iterate on all rows."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softmeans.data.dissimilarities import Dissimilarities, Indices
from softmeans.params import Params
from softmeans.solver.loop import iterate
from softmeans.solver.medoids.start import Seeded, seeded
from softmeans.solver.medoids.step import Step
from softmeans.solver.prepare import seed_of
from softmeans.solver.softness import APART
from softmeans.values import FLOAT64, Floats, Frame, State, Stats


class MedoidFit(NamedTuple):
    medoids: Indices  # (C,), rising
    m: float
    history: tuple[float, ...]  # J after each iteration on all rows
    converged: bool


def fit_medoids(among: Dissimilarities, weights: Floats, params: Params) -> MedoidFit:
    """Return the best of `n_init` runs, all at the first one's m."""
    seed, m, fits = seed_of(params.random_state), params.given_m, []
    for number in range(params.n_runs):
        rng = np.random.default_rng((seed, number))
        sample = seeded(among, weights, int(params.n_clusters), rng)
        fit = _softest(sample, params) if m is None else _on_sample(sample, m, params)
        m, medoids = fit.m, sample.rows[fit.medoids]
        if len(sample.rows) < np.count_nonzero(weights):
            fit = _descend(Step(among, weights, m, seed), medoids, params)
            medoids = fit.medoids
        fits.append(fit._replace(medoids=np.sort(medoids)))
    return min(fits, key=lambda fit: fit.history[-1])


def _softest(sample: Seeded, params: Params) -> MedoidFit:
    """Fit at the first m at which the medoids stay apart, each in the hard cluster that it had.

    The second test is for many dimensions, in which no two rows are close.
    """
    matrix, hard = sample.among.matrix, sample.medoids
    own = np.arange(len(hard))

    def separation(medoids: Indices) -> float:
        return float(
            matrix[np.ix_(medoids, medoids)].min(where=own != own[:, None], initial=np.inf)
        )

    for m in params.rule.m_candidates:
        fit = _on_sample(sample, m, params)
        at_home = (matrix[np.ix_(fit.medoids, hard)].argmin(axis=1) == own).all()
        if at_home and separation(fit.medoids) >= APART * separation(hard):
            return fit
    return _on_sample(sample, 1.0, params)


def _on_sample(sample: Seeded, m: float, params: Params) -> MedoidFit:
    return _descend(Step(sample.among, sample.weights, m, 0), sample.medoids, params)


def _descend(step: Step, medoids: Indices, params: Params) -> MedoidFit:
    """Run the solver's loop. To it a centre is a row's number, and a sweep names the next one."""

    @lru_cache(1)  # the loop sweeps a start that is already a fixed point twice
    def votes(*medoids: int) -> Stats:
        moved, objective = step(np.array(medoids))
        return Stats(moved[:, None].astype(float), np.ones((len(moved), 1)), objective)

    def numbers(state: State) -> Indices:
        return state.centers[:, 0].astype(np.intp)

    frame = Frame(np.zeros(1), np.ones(1), FLOAT64)
    start = State(frame, medoids[:, None].astype(float), params.geometry, params.rule, step.m)
    run = iterate(
        lambda state: votes(*numbers(state)),
        start,
        lambda before, after: not after.step.any(),
        params.max_iter,
    )
    converged = run.ending == "converged"
    return MedoidFit(numbers(run.point.state), step.m, tuple(run.history), converged)
