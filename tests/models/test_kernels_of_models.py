"""The kernels of the correlation metric, and of the rules that have no m, against the oracle."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
from backend_cases import FAMILY, assert_matches_oracle, make_case
from cuda_cases import FAMILIES, steer
from states import make_state, plain_frame

from softmeans.backends.cpu import CpuBackend
from softmeans.values import INVALID, Block

SMALL = 70, *FAMILIES["thread"]


def case(name, shape):
    return make_case(shape, "f8" if name == "gath-geva" else "f4", 2, **FAMILY[name])


@pytest.mark.parametrize("name", FAMILY)
def test_on_the_cpu(name):
    for shape in (70, 5, 1), (70, 5, 8), (129, 37, 70):
        assert_matches_oracle(CpuBackend(2), *case(name, shape))


@pytest.mark.parametrize(
    "family", ["tiles", *(pytest.param(f, marks=pytest.mark.slow) for f in ("lanes", "panels"))]
)
@pytest.mark.parametrize("name", FAMILY)
def test_on_a_gpu(cuda_backend, name, family, monkeypatch):
    steer(monkeypatch, family)
    assert_matches_oracle(cuda_backend, *case(name, (70, *FAMILIES[family])))


@pytest.mark.parametrize("beta", [0, 0.5, 0.99])
def test_polynomial_memberships_at_ties_and_on_centres(backend, beta):
    centers = np.array([[0.0, 0, 0], [10, 0, 0], [10, 0, 0], [0, 99, 0], *np.eye(4, 3) + 500])
    rows = np.array([[0, 0, 0], [10, 0, 0], [5, 0, 0], [4.99, 0, 0], [1, 1, 1]], "f4")
    state = make_state(plain_frame(3, "f4"), centers, 2, rule="polynomial", softness=beta)
    want = oracle.one_pass(rows, centers, 2, rule="polynomial", softness=beta).memberships
    found = backend.assign(Block(rows), state, "memberships")
    np.testing.assert_allclose(found, want, atol=5e-5)
    np.testing.assert_array_equal(found == 0, want == 0)


@pytest.mark.parametrize("temperature", [1e-30, 1e30])
def test_extreme_temperatures_give_hard_and_equal_memberships(backend, temperature):
    block, state = case("entropy", SMALL)
    hard = np.eye(8)[oracle.squared_distances(block.rows, state.centers).argmin(axis=1)]
    found = backend.assign(block, replace(state, softness=temperature), "memberships")
    np.testing.assert_allclose(found, hard if temperature < 1 else 1 / 8, atol=1e-6)


@pytest.mark.parametrize(("factor", "shift"), [(2.0**90, 0), (2.0**-90, 0), (1, 2.0**22)])
def test_correlation_ignores_the_level_and_size_of_a_row(backend, factor, shift):
    block, state = case("correlation", SMALL)
    rows = np.float32(np.round(block.rows * 4) + np.array([0, 20, 40]))
    want = oracle.one_pass(rows, state.centers, 2, metric="correlation").memberships
    found = backend.assign(Block(np.float32(rows * factor + shift)), state, "memberships")
    np.testing.assert_allclose(found, want, atol=1e-5)


def test_a_constant_row_has_no_correlation_and_at_weight_0_no_effect(backend):
    block, state = case("correlation", SMALL)
    block.rows[0], block.weights[0] = 0.1, 0
    assert np.flatnonzero(backend.assign(block, state, "labels") == INVALID).tolist() == [0]
    rest = backend.sweep(block.part(1, len(block)), state)
    np.testing.assert_allclose(backend.sweep(block, state).sums, rest.sums, atol=1e-5)
