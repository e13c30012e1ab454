"""Round clusters: d = |x − v|²."""

from softmeans.models.base import Geometry
from softmeans.values import Floats


class Euclidean(Geometry):
    kernel = "euclidean"
    title = "The Euclidean metric"
    takes_missing = takes_float32 = shift_invariant = gradient_step = True

    def squared_distance(self, a: Floats, b: Floats) -> Floats:
        return ((a - b) ** 2).sum(axis=-1)
