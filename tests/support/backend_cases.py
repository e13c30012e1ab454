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
# These are tested at one m, which most of them ignore.
FAMILY = {
    "correlation": {"metric": "correlation"},
    "correlation-missing": {"metric": "correlation", "missing": True},
    "entropy": {"rule": "entropy", "softness": 7.0},
    "polynomial": {"rule": "polynomial", "softness": 0.1},
    "gath-geva": {"metric": "gaussian", "rule": "posterior", "softness": 2.0},
}


def make_case(shape, dtype, m, **model):
    n, d, c = shape
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n, d)).astype(dtype)
    centers = rng.normal(size=(c, d)).astype(dtype).astype(float)
    if model.get("metric") == "cosine":
        centers = oracle.unit_rows(centers)
    elif n > 1 and model.get("metric") != "correlation":
        rows[0] = centers[-1]  # the textbook formula is 0/0 here
    if model.get("metric") in ("mahalanobis", "gaussian"):
        model["whiteners"] = np.tril(rng.normal(size=(c, d, d))) / d + np.eye(d)
    if model.get("metric") == "gaussian":
        model["offsets"] = rng.uniform(-1, 3, c)
    if model.get("rule") in ("possibilistic", "damped"):
        model["etas"] = rng.uniform(1, 3, c) * d
    if model.get("missing"):
        rows[rng.random((n, d)) < 0.2] = np.nan
        rows[n // 2] = np.nan
        if model.get("metric") == "correlation":
            rows[(~np.isnan(rows)).sum(axis=1) == 1] = np.nan
    block = Block(rows, rng.uniform(0, 2, n))
    return block, make_state(plain_frame(d, dtype), centers, m, **model)


def oracle_pass(block, state):
    frame = state.frame
    weights = np.ones(len(block)) if block.weights is None else block.weights
    return oracle.one_pass(
        frame.inward(block.rows), state.centers, state.m, weights * frame.weight_scale,
        state.metric, state.rule_name, state.noise, state.etas, state.whiteners, state.softness,
        state.offsets,
    )  # fmt: skip


def assert_close(got, expected, size, dtype):
    """Rounding errors are in proportion to the size of what was added up, entry by entry."""
    assert np.shape(got) == np.shape(expected)
    error, bound = np.abs(got - expected), TOLERANCE[dtype] * size
    wrong = np.argwhere(~(np.atleast_1d(error) <= bound))  # NaN is wrong too
    assert not len(wrong), f"{len(wrong)} are off, by up to {np.max(error / bound):.3g} bounds"


def distance_sizes(block, state, squared):
    """A distance is judged by itself, but loading a row already moves it by a rounding error."""
    dtype, rows = state.frame.dtype, np.nan_to_num(state.frame.inward(block.rows))
    length = 1 if state.metric == "cosine" else np.linalg.norm(rows, axis=1, keepdims=True)
    return np.sqrt(squared) + np.finfo(dtype).eps * length / TOLERANCE[dtype]


def assert_stats_match(stats, want, state):
    """Judge each cluster by its own mass, and by the size of the rows that it weighs."""
    dtype, n_features = state.frame.dtype, state.centers.shape[1]
    assert stats.mass.shape[1] == (n_features if state.missing else 1)
    # Kernels round a weight to 0 well before its square would underflow.
    floor = np.finfo(dtype).tiny ** 0.4 / TOLERANCE[dtype]
    mass = want.mass + floor
    assert_close(np.broadcast_to(stats.mass, mass.shape), want.mass, mass, dtype)
    assert_close(stats.sums, want.sums, want.absolute_sums + floor, dtype)
    assert_close(stats.objective, want.objective, want.objective, dtype)
    if want.scatter is not None:
        spread = np.sqrt(np.einsum("cjj->cj", want.scatter) + floor)
        assert_close(stats.scatter, want.scatter, spread[:, :, None] * spread[:, None], dtype)


def assert_matches_oracle(backend, block, state):
    want, frame = oracle_pass(block, state), state.frame
    assert_stats_match(backend.sweep(block, state), want, state)
    np.testing.assert_array_equal(backend.assign(block, state, "labels"), want.labels)
    size = distance_sizes(block, state, want.squared)
    for output, expected, own_size in (
        ("nearest", want.squared.min(axis=1), size.min(axis=1) ** 2),
        ("squared", want.squared, size**2),
        ("distances", np.sqrt(want.squared) * frame.unit, size * frame.unit),
    ):
        assert_close(backend.assign(block, state, output), expected, own_size, frame.dtype)
    largest = want.memberships.max(axis=1, keepdims=True)
    found = backend.assign(block, state, "memberships")
    assert_close(found, want.memberships, largest, frame.dtype)
