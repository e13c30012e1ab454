"""Reductions of the solver's own arrays, which are mostly tiny and now and then large.

On a few dozen numbers, NumPy's `sum`, `max` and `@` take several times as long as these calls.
Large products avoid BLAS, which would thread them: their sums would then depend on the number of
cores, and its threads would go on spinning while the next pass needs them.
"""

import numpy as np

from softmeans.values import Floats

LEAST_THREADED = 8192  # values


def inner(a: Floats, b: Floats) -> float:
    """Return Σ a b, for arrays of one shape."""
    a, b = a.ravel(), b.ravel()
    return float(a.dot(b) if len(a) < LEAST_THREADED else np.einsum("i,i->", a, b))


def times(matrix: Floats, vector: Floats) -> Floats:
    if matrix.size < LEAST_THREADED:
        return matrix.dot(vector)
    return np.einsum("ij,j->i", matrix, vector)


def least(values: Floats) -> float:
    return values.item(values.argmin())


def greatest(values: Floats) -> float:
    return values.item(values.argmax())
