"""City-block distances, squared as in scikit-fuzzy: d = (Σ_j |x_j − v_j|)².

The centres are still means. Those do not minimise d, so an update is no gradient step.
"""

import numpy as np

from softmeans.models.base import Geometry
from softmeans.values import Floats


class Manhattan(Geometry):
    kernel = "manhattan"
    title = "The Manhattan metric"
    takes_missing = takes_float32 = shift_invariant = True

    def squared_distance(self, a: Floats, b: Floats) -> Floats:
        return np.abs(a - b).sum(axis=-1) ** 2
