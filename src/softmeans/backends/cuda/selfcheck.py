"""Try a kernel against the CPU, on a few hundred made-up rows, before trusting it with a job."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cuda.source import Variant
from softmeans.values import Block, Frame, Output, State, Stats

TOLERANCE = 1e-3  # of the largest value: far above rounding, far below any real fault
M_OF_POWER = {"hard": 1.0, "square": 2.0, "general": 1.7}


def find_fault(
    run: Callable[[Block, State], Any], like: State, variant: Variant, output: Output
) -> str | None:
    """Return which of `run`'s results is wrong, on a problem that needs the same kernel as `like`.

    The job's own rows would not do: ties may part the backends, and zeros would hide a fault.
    """
    block, state = _problem(like, variant)
    host = Block(block.rows.astype(like.frame.dtype), block.weights)
    cpu = CpuBackend(1)
    want = cpu.sweep(host, state) if variant.sweep else cpu.assign(host, state, output)
    got, want = (_named(found, output) for found in (run(block, state), want))
    for name in want:
        bound = 0 if name == "labels" else TOLERANCE * np.abs(want[name]).max()
        if not np.abs(got[name] - want[name]).max() <= bound:  # NaN fails too
            return name
    return None


def plain_problem() -> tuple[Block, State]:
    """Return a few rows and a model, for seeing whether a card works at all."""
    frame = Frame(np.zeros(3), np.ones(3), np.dtype(np.float32))
    plain = {"metric": "euclidean", "rule_name": "fuzzy", "etas": None, "whiteners": None}
    like: Any = SimpleNamespace(
        frame=frame, centers=np.empty((8, 3)), missing=False, noise=np.inf, **plain
    )
    return _problem(like, Variant(frame.dtype, power="square"))


def _named(found: Any, output: Output) -> dict[str, Any]:
    if not isinstance(found, Stats):
        return {output: found}
    named = {"sums": found.sums, "masses": found.mass, "costs": np.array(found.objective)}
    return named if found.scatter is None else named | {"scatter": found.scatter}


def _problem(like: State, variant: Variant) -> tuple[Block, Any]:
    rng, (c, d) = np.random.default_rng(0), like.centers.shape
    n = int(np.clip(2**22 // (c * d), 9, 300))
    # Values from 0 to `span` fit every type of input.
    span = 1 if variant.input_dtype.kind == "b" else 64
    points = rng.uniform(0.1, 0.9, (c, d))
    rows = span * (points[rng.integers(c, size=n)] + rng.uniform(-0.1, 0.1, (n, d)))
    rows = (rows if variant.input_dtype.kind == "f" else rows.round()).astype(variant.input_dtype)
    rows[~rows.any(axis=1), 0] = 1  # a row of zeros has no direction
    if like.missing and variant.input_dtype.kind == "f":
        rows[::3, 1::2] = np.nan
    frame = Frame(np.zeros(d), np.full(d, 1 / span), like.frame.dtype, 2.0, 0.5)
    shapes = None if like.whiteners is None else np.tril(rng.uniform(size=(c, d, d))) + np.eye(d)
    state: Any = SimpleNamespace(
        frame=frame,
        centers=points,
        m=M_OF_POWER[variant.power],
        metric=like.metric,
        rule_name=like.rule_name,
        missing=like.missing,
        noise=np.inf,
        etas=None if like.etas is None else rng.uniform(0.1, 0.2, c) * d,
        whiteners=shapes,
    )
    squared = CpuBackend(1).assign(Block(rows.astype(frame.dtype)), state, "squared")
    if np.isfinite(like.noise):
        state.noise = 4 * float(squared.min(axis=1).max())
    # Rounding may give either label to a row that is nearly as close to a second centre.
    squared = squared if state.etas is None else squared / state.etas
    clear = (squared <= 1.0005 * squared.min(axis=1, keepdims=True)).sum(axis=1) == 1
    rows = rows[clear] if clear.any() else rows
    return Block(rows, rng.uniform(size=len(rows)).astype(variant.weight_dtype)), state
