"""The automatic noise distance."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from softmeans.solver.sampling import Sample
from softmeans.solver.seeding import hard_fit
from softmeans.values import State

NOISE_ROUNDS = 3
FENCE = 4  # noise begins this many interquartile ranges above the third quartile
MOST_WIDTH = 5  # of a cluster, against the large ones; a wider one is made of outliers


def hard_fit_with_noise(sample: Sample, blank: State, count: int, rng: Generator) -> State:
    """As `hard_fit`, and choose the noise distance too."""
    # A first distance, around the median, keeps the seeding from giving outliers a centre.
    first = blank.geometry.first_noise
    hard = _fenced(sample, blank) if first is None else replace(blank, noise=first)
    # An outlier is still worth a centre at a large distance, so seed again as that shrinks.
    for _ in range(NOISE_ROUNDS):
        seeded = hard_fit(sample, hard, count, rng)
        hard = _fenced(sample, seeded)
        if hard.noise > seeded.noise / 2:
            break
    return hard


def _fenced(sample: Sample, state: State) -> State:
    """Put the noise cluster at a fence well past the widest cluster's distances."""
    state = replace(state, noise=np.inf)
    labels, distances = sample.assign(state, "labels"), np.sqrt(sample.assign(state, "nearest"))
    fences, shares = np.zeros((2, len(state.centers)))
    for cluster in range(len(state.centers)):
        members = (labels == cluster) & (sample.weights > 0)
        if members.any():
            weights = sample.weights[members]
            low, high = np.quantile(
                distances[members], [0.25, 0.75], weights=weights, method="inverted_cdf"
            )
            fences[cluster], shares[cluster] = high + FENCE * (high - low), weights.sum()
    usual = fences[shares >= shares.mean() / 4].max()
    return replace(state, noise=float(fences[fences <= MOST_WIDTH * usual].max() or 1) ** 2)
