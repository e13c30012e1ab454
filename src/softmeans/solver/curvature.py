"""Quasi-Newton steps on the centres: L-BFGS, preconditioned so that its first step is Bezdek's.

With the memberships eliminated, J is a function of the centres V alone. A pass gives the masses T
and Bezdek's next centres G, and so the gradient, T (V − G) up to a factor, for free.
"""

import numpy as np

from softmeans.values import Floats

MOST_PAIRS = 24
MOST_BYTES = 8 * 2**20  # beyond this, reading the pairs would rival a pass


class Curvature:
    """The last few moves and changes of gradient, in the compact form of Byrd, Nocedal and
    Schnabel (1994): a few matrix products take the place of the two loops."""

    def __init__(self, size: int) -> None:
        capacity = min(max(MOST_BYTES // (16 * size), 3), MOST_PAIRS)
        self._moves, self._changes = np.zeros((2, capacity, size))
        self._products = np.zeros(capacity)  # move · change
        self._inverse = np.zeros((capacity, capacity))  # of (older move · newer change)
        self.count = 0

    def forget(self) -> None:
        self._inverse[:] = 0
        self.count = 0

    def learn(self, move: Floats, change: Floats) -> None:
        move, change = move.ravel(), change.ravel()
        product = _times(move[None], change)[0]
        if not product > 0:
            return
        slot, inverse = self.count % len(self._products), self._inverse
        inverse[slot] = inverse[:, slot] = 0  # drops the oldest pair
        self._moves[slot], self._changes[slot], self._products[slot] = move, change, product
        inverse[:, slot] = inverse @ _times(self._moves, change) / -product
        inverse[slot, slot] = 1 / product
        self.count += 1

    def step(self, gradient: Floats, stiffness: Floats) -> Floats:
        """Return what to subtract from the centres."""
        first = self._inverse @ _times(self._moves, gradient.ravel())
        plain = (gradient - _times(self._changes.T, first).reshape(gradient.shape)) / stiffness
        second = (self._products * first - _times(self._changes, plain.ravel())) @ self._inverse
        return plain + _times(self._moves.T, second).reshape(gradient.shape)


def _times(matrix: Floats, vector: Floats) -> Floats:
    # BLAS would thread a large product: its sums would then depend on the number of cores, and
    # its threads would go on spinning while the next pass needs them.
    return matrix @ vector if matrix.size < 8192 else np.einsum("ij,j->i", matrix, vector)
