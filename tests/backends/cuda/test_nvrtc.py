"""Every kernel compiles for real cards, and in float32 keeps all its values in registers."""

import numpy as np
import pytest
from cards import CARDS
from nvrtc import compile_for

from softmeans.backends.cuda.families import choose_plan
from softmeans.backends.cuda.families.base import METRICS, THREADS, Shape
from softmeans.backends.cuda.families.panels import ListsPlan
from softmeans.backends.cuda.source import (
    C_TYPES,
    POWERS,
    RULES,
    Variant,
    pass_source,
)

pytest.importorskip("cupy")

ARCHITECTURES = [75, 80, 90, 100]
SHAPES = [(3, 8), (16, 16), (32, 64), (128, 256), (768, 1024)]
SINGLE, DOUBLE = np.dtype("f4"), np.dtype("f8")
MODELS = {
    "manhattan": ({"metric": "manhattan"}, {}),
    "cosine": ({"metric": "cosine"}, {}),
    "mahalanobis": ({"metric": "mahalanobis"}, {}),
    "missing-noise": ({"missing": True}, {"noisy": True}),
    "possibilistic": ({}, {"rule": "possibilistic"}),
    "damped": ({}, {"rule": "damped"}),
    "correlation": ({"metric": "correlation"}, {}),
    "correlation-missing": ({"metric": "correlation", "missing": True}, {}),
    "entropy": ({}, {"rule": "entropy"}),
    "polynomial": ({}, {"rule": "polynomial"}),
    "gath-geva": ({"metric": "mahalanobis"}, {"rule": "entropy"}),
}


def sweep_of(dtype, **changes):
    return Variant(dtype, **{"sweep": True, "noisy": False, **changes})


def assert_compiles(shape, variant, architecture):
    plan = choose_plan(shape, CARDS[architecture])
    code, kernels = compile_for(pass_source(plan, variant), architecture)
    assert code.startswith(b"\x7fELF")
    assert len(kernels) == (6 if plan.family == "panels" else 3)
    for name, usage in kernels.items():
        assert usage.registers * THREADS * plan.constants["RESIDENT"] <= 65536
        if shape.itemsize == 4:
            assert usage.spilled_bytes == usage.stack_bytes == 0, (name, shape, variant, usage)


@pytest.mark.parametrize(
    "architecture", [90, *(pytest.param(a, marks=pytest.mark.slow) for a in (75, 80, 100))]
)
@pytest.mark.parametrize("size", SHAPES, ids=str)
def test_each_family(size, architecture):
    for variant in *(sweep_of(SINGLE, power=power) for power in POWERS), Variant(SINGLE):
        assert_compiles(Shape(*size, 4), variant, architecture)
    assert_compiles(Shape(*size, 8), sweep_of(DOUBLE), architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_lists(architecture):
    for d, metric in (3, "euclidean"), (768, "cosine"), (1536, "euclidean"):
        source = pass_source(ListsPlan.of(Shape(d, 1000, 4, metric)), sweep_of(SINGLE))
        for name, usage in compile_for(source, architecture)[1].items():
            assert usage.spilled_bytes == usage.stack_bytes == 0, (name, d, usage)


@pytest.mark.parametrize("name", MODELS)
def test_each_model(name):
    """Each family once, and over the models each family on every architecture."""
    of_shape, of_variant = MODELS[name]
    for turn, size in enumerate(SHAPES, list(MODELS).index(name)):
        variant = sweep_of(SINGLE, **of_variant)
        assert_compiles(Shape(*size, 4, **of_shape), variant, ARCHITECTURES[turn % 4])


def drawn_job(seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    metric, dtype = pick(list(METRICS)), np.dtype(pick(["f4", "f4", "f4", "f2", "u1", "i2"]))
    missing = metric in ("euclidean", "manhattan", "correlation") and rng.random() < 0.3
    shape = Shape(*(int(2 ** rng.uniform(0.5, 8.5)) for _ in "dc"), 4, metric, missing)
    model = {"rule": pick(RULES), "power": pick(POWERS), "noisy": rng.random() < 0.3}
    sweep = sweep_of(dtype, weight_dtype=pick([SINGLE, DOUBLE]), **model)
    return shape, sweep if rng.random() < 0.85 else Variant(dtype), pick(list(CARDS))


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 1500), marks=pytest.mark.slow)], ids=str
)
def test_drawn_shapes_and_models(seeds):
    for seed in seeds:
        assert_compiles(*drawn_job(seed))


@pytest.mark.parametrize("size", [(44, 53), (13, 70), (7, 236)], ids=str)
def test_manhattan_tiles_where_registers_are_tightest(size):
    assert_compiles(Shape(*size, 4, "manhattan"), sweep_of(SINGLE, power="square"), 100)


@pytest.mark.parametrize(("size", "architecture"), [((32, 140), 100), ((14, 24), 75)], ids=str)
def test_narrow_tiles_with_general_powers(size, architecture):
    assert_compiles(Shape(*size, 4), sweep_of(SINGLE, weight_dtype=SINGLE), architecture)


@pytest.mark.parametrize("dtype", C_TYPES, ids=str)
def test_each_type_of_input(dtype):
    shape = Shape(3, 8, 4 if dtype.itemsize < 4 else 8)
    assert_compiles(shape, sweep_of(dtype, weight_dtype=SINGLE), 90)
