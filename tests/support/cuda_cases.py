"""A shape for each kernel family, and ways to reach a long job's paths with few rows."""

from dataclasses import replace

import numpy as np

from softmeans.backends.cuda import backend as backend_module
from softmeans.backends.cuda import runner
from softmeans.backends.cuda.families import base
from softmeans.backends.cuda.families.panels import PanelsPlan
from softmeans.values import Block

# (D, C). "panels" is small, so that the oracle is quick; `steer` sends it there.
FAMILIES = {"thread": (3, 8), "lanes": (16, 16), "tiles": (37, 70), "panels": (21, 10)}


def steer(monkeypatch, family, short_waves=False):
    """With `short_waves`, a few thousand rows make many waves, panels and streamed pieces."""
    if family == "panels":
        monkeypatch.setattr(backend_module, "choose_plan", lambda shape, card: PanelsPlan.of(shape))
    if not short_waves:
        return
    monkeypatch.setattr(base, "WAVE_BYTES", 70_000)
    monkeypatch.setattr(runner, "PIECE_BYTES", 20_000)
    kind, small = base.FusedPlan, {"multiprocessors": 2}
    if family == "panels":
        monkeypatch.setattr(base, "SHORT_RUN", 32)
        kind, small = PanelsPlan, small | {"work_bytes": 30_000}
    launch = kind.launch
    monkeypatch.setattr(
        kind, "launch", lambda plan, n, card: launch(plan, n, replace(card, **small))
    )


def long_job(family):
    """(N, D, C) that is more than two short waves."""
    return {"thread": 20_001, "lanes": 4_444, "tiles": 1_111, "panels": 333}[family], *FAMILIES[
        family
    ]


def on_card(backend, block):
    weights = None if block.weights is None else backend.xp.asarray(block.weights)
    return Block(backend.xp.asarray(block.rows), weights, block.offset)


def assert_same_bits(got, want):
    np.testing.assert_array_equal(got.sums, want.sums)
    np.testing.assert_array_equal(got.mass, want.mass)
    assert got.objective == want.objective
