"""A fill value such as 1e20 must not round a column's other values away."""

import numpy as np
import oracle
from grids import count_found, on_grid

from softmeans import FuzzyCMeans

FILL_VALUES = [-9999, 1e20, 9.96921e36, -3.4e38]


@on_grid([200, 20_000], [1, 5], FILL_VALUES, [0.1, 0.6, 0.97], ["f4", "f8"], [1, 2], quick=30)
def test_a_fill_value_is_a_cluster_and_erases_nothing(n, d, value, share, dtype, m, seed):
    rng, size = np.random.default_rng(seed), round(n * (1 - share) / 2)
    truth = rng.permutation(np.repeat(range(3), [size, size, n - 2 * size]))
    x = rng.normal(size=(n, d))
    x[:, 0] = np.where(truth == 2, value, x[:, 0] + 10 + 20 * truth)
    x = x.astype(dtype)

    model = FuzzyCMeans(3, m=m, random_state=seed).fit(x)

    objective = oracle.one_pass(x.astype("f8"), model.cluster_centers_, m).objective
    is_true = abs(model.objective_ / objective - 1) < 1e-3
    return count_found(truth, model.labels_) == 3 and is_true and objective < 1.3 * n * d
