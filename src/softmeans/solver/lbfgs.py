"""Quasi-Newton steps on the centres: L-BFGS, preconditioned so that its first step is Bezdek's.

With the memberships eliminated, J is a function of the centres V alone. A pass gives the masses T
and Bezdek's next centres G, and so the gradient, T (V − G) up to a factor, for free.
"""

import numpy as np

from softmeans.solver.reductions import inner, times
from softmeans.values import Floats

MOST_PAIRS = 24
MOST_BYTES = 8 * 2**20  # beyond this, reading the pairs would rival a pass


class LBFGS:
    """The last few moves and changes of gradient, in the compact form of Byrd, Nocedal and
    Schnabel (1994): a few matrix products take the place of the two loops."""

    count = 0  # of the pairs learnt since it last forgot

    def _allocate(self, size: int) -> None:
        capacity = min(max(MOST_BYTES // (16 * size), 3), MOST_PAIRS)
        self._moves, self._changes = np.zeros((2, capacity, size))
        self._products = np.zeros(capacity)  # move · change
        self._inverse = np.zeros((capacity, capacity))  # of (older move · newer change)

    def forget(self) -> None:
        """Drop every pair, so that the next step is Bezdek's."""
        self.count = 0

    def learn(self, move: Floats, change: Floats) -> None:
        """Take in a move and the change of gradient along it, unless J curves down there."""
        move, change = move.ravel(), change.ravel()
        product = inner(move, change)
        if not product > 0:
            return
        if not self.count:
            self._allocate(len(move))
        slot, inverse = self.count % len(self._products), self._inverse
        inverse[slot] = inverse[:, slot] = 0  # drops the oldest pair
        self._moves[slot], self._changes[slot], self._products[slot] = move, change, product
        inverse[:, slot] = inverse.dot(times(self._moves, change)) / -product
        inverse[slot, slot] = 1 / product
        self.count += 1

    def step(self, gradient: Floats, preconditioner: Floats) -> Floats:
        """Return the move to subtract from the model. At least one pair must have been learnt."""
        first = self._inverse.dot(times(self._moves, gradient.ravel()))
        plain = gradient - times(self._changes.T, first).reshape(gradient.shape)
        plain /= preconditioner
        second = (self._products * first - times(self._changes, plain.ravel())).dot(self._inverse)
        return plain + times(self._moves.T, second).reshape(gradient.shape)
