"""The planner's promises, over random jobs on real cards' limits."""

import numpy as np
import pytest
from cards import CARDS

from softmeans.backends.cuda.families import base, choose_plan
from softmeans.backends.cuda.families.base import THREADS, Shape, bucket

METRICS = [
    ("euclidean", False),
    ("euclidean", True),
    ("manhattan", False),
    ("manhattan", True),
    ("cosine", False),
    ("mahalanobis", False),
]


def random_jobs(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        n, d, c = (int(top ** rng.random()) for top in (1e11, 20_000, 5_000))
        yield n, Shape(d, c, int(rng.choice([4, 8])), *METRICS[rng.integers(len(METRICS))])


@pytest.mark.parametrize("card", CARDS.values(), ids=lambda card: card.name)
def test_every_plan_fits_the_card(card):
    families = set()
    for n_rows, shape in random_jobs(3000):
        plan = choose_plan(shape, card)
        launch, k = plan.launch(n_rows, card), plan.constants
        families.add(plan.family)
        assert plan.padded >= shape.n_centers
        assert plan.table_width > plan.mass_start >= shape.n_features
        assert plan.shared_bytes <= card.shared_per_block
        assert k["RESIDENT"] * plan.shared_bytes <= card.shared_per_multiprocessor
        assert k["RESIDENT"] * THREADS <= 1024  # a T4's limit
        assert 1 <= launch.grid <= 6 * card.multiprocessors
        assert launch.steps >= 1
        assert launch.wave_rows % 4 == 0  # so that each wave starts on a quad
        if plan.family == "panels":
            assert launch.steps <= base.SHORT_RUN
            assert launch.wave_rows % launch.steps == 0
            assert launch.steps % 8 == 0
            numbers = launch.wave_rows * (plan.table_width + plan.padded)
            assert numbers * shape.itemsize <= card.work_bytes
            continue
        assert 8 * launch.grid * plan.splits * plan.sums.size <= card.work_bytes
        assert launch.wave_rows * shape.n_features * shape.itemsize <= base.WAVE_BYTES
        if plan.family == "rows":
            assert launch.steps * k["DEPTH"] * k["LANES"] <= base.SHORT_RUN
            assert plan.padded % k["LANES"] == 0
        else:
            assert launch.steps * k["TILE_ROWS"] / plan.splits <= base.SHORT_RUN
            owned = k["SUM_CENTERS"] * k["SUM_COLUMNS"]
            assert plan.splits * plan.padded * k["COLUMNS"] <= THREADS * owned
            assert k["X_STRIDE"] % 4 == k["D_STRIDE"] % 4 == 0
    assert families == {"rows", "tiles", "panels"}


@pytest.mark.parametrize(
    ("shape", "family", "lanes"),
    [
        ((100_000_000, 3, 8), "rows", 1),
        ((20_000_000, 16, 16), "rows", 4),
        ((10_000_000, 32, 64), "tiles", 1),
        ((2_000_000, 128, 256), "tiles", 2),
        ((1_000_000, 768, 1024), "panels", 32),
    ],
    ids=str,
)
def test_the_benchmarks_shapes_fill_an_h100(shape, family, lanes):
    plan = choose_plan(Shape(*shape[1:], 4), CARDS[90])
    assert (plan.family, plan.constants["LANES"]) == (family, lanes)
    assert plan.launch(shape[0], CARDS[90]).grid % 132 == 0


def test_buckets_are_few_and_waste_less_than_half():
    assert sorted({bucket(c) for c in range(1, 101)}) == [4, 8, 16, 32, 48, 64, 96, 128]
    assert all(c <= bucket(c) < 2 * c for c in range(3, 5000))
