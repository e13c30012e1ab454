"""Random blocks and models, and the comparison of a backend with the oracle on them."""

import numpy as np
import oracle
from states import make_state, plain_frame

from softmeans.values import Block

TOLERANCE = {np.dtype("f4"): 2e-5, np.dtype("f8"): 1e-11}
MODELS = {
    "manhattan": {"metric": "manhattan"},
    "cosine": {"metric": "cosine"},
    "mahalanobis": {"metric": "mahalanobis"},
    "noise": {"noise": 9.0},
    "missing": {"missing": True},
    "missing-manhattan-noise": {"missing": True, "metric": "manhattan", "noise": 30.0},
    "possibilistic": {"rule": "possibilistic"},
    "damped": {"rule": "damped"},
}


def make_case(shape, dtype, m, **model):
    n, d, c = shape
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n, d)).astype(dtype)
    centers = rng.normal(size=(c, d)).astype(dtype).astype(float)
    if model.get("metric") == "cosine":
        centers = oracle.unit_rows(centers)
    elif n > 1:
        rows[0] = centers[-1]  # the textbook formula is 0/0 here
    if model.get("metric") == "mahalanobis":
        model["whiteners"] = np.tril(rng.normal(size=(c, d, d))) / d + np.eye(d)
    if "rule" in model:
        model["etas"] = rng.uniform(1, 3, c) * d
    if model.get("missing"):
        rows[rng.random((n, d)) < 0.2] = np.nan
        rows[n // 2] = np.nan
    block = Block(rows, rng.uniform(0, 2, n))
    return block, make_state(plain_frame(d, dtype), centers, m, **model)


def assert_matches_oracle(backend, block, state):
    frame = state.frame
    weights = np.ones(len(block)) if block.weights is None else block.weights
    want = oracle.one_pass(
        frame.inward(block.rows), state.centers, state.m, weights * frame.weight_scale,
        state.metric, state.rule_name, state.noise, state.etas, state.whiteners,
    )  # fmt: skip

    def close(got, expected):
        bound = TOLERANCE[frame.dtype] * np.abs(expected).max()
        np.testing.assert_allclose(got, expected, rtol=0, atol=bound, equal_nan=False)

    stats = backend.sweep(block, state)
    close(stats.sums, want.sums)
    assert stats.mass.shape[1] == (block.rows.shape[1] if state.missing else 1)
    close(np.broadcast_to(stats.mass, want.mass.shape), want.mass)
    close(stats.objective, want.objective)
    if state.metric == "mahalanobis":
        close(stats.scatter, want.scatter)
    np.testing.assert_array_equal(backend.assign(block, state, "labels"), want.labels)
    close(backend.assign(block, state, "nearest"), want.squared.min(axis=1))
    close(backend.assign(block, state, "squared"), want.squared)
    close(backend.assign(block, state, "distances"), np.sqrt(want.squared) * frame.unit)
    close(backend.assign(block, state, "memberships"), want.memberships)
