"""Find a small, distant cluster that has no centre.

Splitting the cluster that holds its rows would cut through the bulk instead, so look along the
lines from the centres to far rows.
"""

import numpy as np

from softmeans.solver.sampling import Sample
from softmeans.values import Floats, State

CUTS = np.array([0.25, 0.6])  # along a line; on wide rows, most of its length is one row's noise


def best_jump(sample: Sample, state: State, least_gain: float) -> Floats | None:
    """Return a place for one more centre, (D,), if one would take `least_gain` off J.

    The lines go to the farthest row, and to the 2nd, 4th, 8th and so on, so that a few wild rows
    cannot hide a cluster. The new centre is at the mean, along a line, of the rows beyond a cut.
    """
    weights = sample.weights * state.frame.weight_scale
    nearest = np.where(weights > 0, sample.assign(state, "nearest"), 0)
    # A row nearer than most to its centre is in no missed cluster.
    far = nearest.argsort()[: -len(nearest) // 4 - 1 : -1]
    far = far[nearest[far] > 0]
    if not np.einsum("i,i->", weights[far], nearest[far]) > least_gain:
        return None
    ends = far[2 ** np.arange(len(far).bit_length()) - 1]
    points, lengths = sample.as_centers(state, ends), nearest[ends].astype(np.float64)[:, None]
    to_ends = sample.assign(state.moved(points), "squared")[far].T
    along = (nearest[far] - to_ends) / (2 * lengths) + 0.5  # by the law of cosines
    beyond = (along > CUTS[:, None, None]) * weights[far]
    masses = beyond.sum(axis=2)
    shares = np.einsum("cki,ki->ck", beyond, along.clip(0)) / (masses + 1e-300)
    gains = masses * shares * shares * lengths.T
    cut, line = divmod(int(gains.argmax()), len(ends))
    if not gains[cut, line] > least_gain:
        return None
    own = state.centers[state.geometry.squared_distance(state.centers, points[line]).argmin()]
    return own + shares[cut, line] * (points[line] - own)
