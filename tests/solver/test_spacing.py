import numpy as np
import pytest
from scipy.spatial.distance import pdist
from states import make_state, plain_frame

from softmeans.solver.spacing import Spacing


@pytest.mark.parametrize("step", [0.002, 0.05, 1])
def test_it_answers_as_measuring_every_pair_does(step):
    rng, spacing, answers = np.random.default_rng(0), Spacing(), set()
    centers = rng.normal(size=(30, 4))
    for _ in range(100):
        centers = centers + step * rng.normal(size=centers.shape) * rng.random((30, 1))
        factor = rng.choice([0.999, 1.001])
        state = make_state(plain_frame(4, "f8"), centers, 2)
        answers.add((factor, spacing.is_below(state, pdist(centers, "sqeuclidean").min() * factor)))
    assert answers == {(0.999, False), (1.001, True)}
