"""Try a kernel against the CPU, on a few hundred made-up rows, before trusting it with a job."""

from dataclasses import replace
from typing import Any

import numpy as np

from softmeans.backends.base import BackendUnavailable, Shortlists
from softmeans.backends.cpu import CpuBackend
from softmeans.backends.cuda.device import INSTALL
from softmeans.backends.cuda.families.base import Plan
from softmeans.backends.cuda.families.panels import ListsPlan, PanelsPlan
from softmeans.backends.cuda.lists import Request
from softmeans.backends.cuda.runner import Runner, result_like
from softmeans.backends.cuda.source import Variant
from softmeans.models import geometry_named, rule_named
from softmeans.values import Block, Frame, Output, State, Stats

TOLERANCE = 1e-3  # of the largest value: far above rounding, far below any real fault
PANEL_CENTERS = 10
M_OF_POWER = {"hard": 1.0, "square": 2.0, "general": 1.7}


def require_sound(
    runner: Runner, plan: Plan, variant: Variant, state: State, output: Output
) -> None:
    """Raise BackendUnavailable unless this kernel, in this mode, agrees with the CPU."""
    # C is among the constants wherever it is compiled in.
    key = plan.family, replace(plan.shape, n_centers=0), *plan.constants.values(), variant, output
    checked = runner.device.checked
    if key not in checked:
        checked[key] = find_fault(runner, plan, variant, state, output)
    if checked[key] is not None:
        raise BackendUnavailable(f"The CUDA kernels on {runner.card.name} {checked[key]}")


def find_fault(
    runner: Runner, plan: Plan, variant: Variant, like: State, output: Output
) -> str | None:
    """Say what is wrong on a made-up problem that needs the same kernel as `like`, if anything.

    The job's own rows would not do: ties may part the backends, and zeros would hide a fault.
    """
    shape, cpu = plan.shape, CpuBackend(1)
    if isinstance(plan, PanelsPlan):  # its kernels are the same for any C
        plan = plan.of(replace(shape, n_centers=PANEL_CENTERS))
    block, state = _problem(like, plan.shape.n_centers, variant)
    host = Block(block.rows.astype(like.frame.dtype), block.weights)
    want = cpu.sweep(host, state) if variant.sweep else cpu.assign(host, state, output)
    try:
        answers = _answers(runner, plan, variant, block, state, output)
    except (MemoryError, BackendUnavailable):
        raise
    except Exception as error:  # NVRTC, the driver and cuBLAS each raise their own kinds
        return f"do not run: {error}\n{INSTALL}"
    for got in answers:
        for name, expected in _named(want, output).items():
            bound = 0 if name == "labels" else TOLERANCE * np.abs(expected).max()
            if not np.abs(_named(got, output)[name] - expected).max() <= bound:  # NaN fails too
                return (
                    f"disagree with the CPU in their {name} (D = {shape.n_features}, C = "
                    f"{shape.n_centers}, {shape.metric}, {variant.rule}, m = {like.m:.4g}, "
                    f"{like.frame.dtype}). Please report this, with the output of `softmeans info`."
                )
    return None


def plain_problem() -> tuple[Block, State]:
    """Return a few rows and a model, for seeing whether a card works at all."""
    frame = Frame(np.zeros(3), np.ones(3), np.dtype(np.float32))
    like = State(frame, np.zeros((8, 3)), geometry_named("euclidean"), rule_named("fuzzy"), 2.0)
    return _problem(like, 8, Variant(frame.dtype, power="square"))


def _answers(
    runner: Runner, plan: Plan, variant: Variant, block: Block, state: State, output: Output
) -> list[Any]:
    if not variant.sweep:
        return [
            runner.assign(plan, output, block, state, np.empty(*result_like(block, state, output)))
        ]
    c = len(state.centers)
    requests = [Request(c)]
    if isinstance(plan, ListsPlan):  # a list of all centres must give the same sums
        everyone = np.arange(c)[None], np.zeros(len(block))
        requests.append(Request(Shortlists(*map(runner.integers, everyone))))
    return [runner.sweep(plan, request, block, state) for request in requests]


def _named(found: Any, output: Output) -> dict[str, Any]:
    if not isinstance(found, Stats):
        return {output: found}
    named = {"sums": found.sums, "masses": found.mass, "costs": np.array(found.objective)}
    return named if found.scatter is None else named | {"scatter": found.scatter}


def _problem(like: State, c: int, variant: Variant) -> tuple[Block, State]:
    rng, d = np.random.default_rng(0), like.centers.shape[1]
    n = int(np.clip(2**18 // (c * d), 9, 300))
    # Values from 0 to `span` fit every type of input.
    span = 1 if variant.input_dtype.kind == "b" else 64
    points = rng.uniform(0.1, 0.9, (c, d))
    rows = span * (points[rng.integers(c, size=n)] + rng.uniform(-0.1, 0.1, (n, d)))
    rows = (rows if variant.input_dtype.kind == "f" else rows.round()).astype(variant.input_dtype)
    rows[~rows.any(axis=1), 0] = 1  # a row of zeros has no direction
    if like.missing and variant.input_dtype.kind == "f":
        rows[::3, 1::2] = np.nan
    frame = Frame(np.zeros(d), np.full(d, 1 / span), like.frame.dtype, 2.0, 0.5)
    # By their number of axes, per-cluster arrays are scales, points or lower triangular matrices.
    made_up = {
        1: lambda: rng.uniform(0.1, 0.2, c) * d,
        2: lambda: rng.uniform(0.1, 0.9, (c, d)),
        3: lambda: np.tril(rng.uniform(size=(c, d, d))) + np.eye(d),
    }
    arrays = {name: made_up[array.ndim]() for name, array in like.arrays.items()}
    m = M_OF_POWER[variant.power]
    if like.rule_name == "polynomial":  # its threshold only moves for rows between centres
        points = 0.2 * points + 0.8 * points.mean(axis=0)
    state = replace(like, frame=frame, centers=points, m=m, noise=np.inf, arrays=arrays)
    squared = CpuBackend(1).assign(Block(rows.astype(frame.dtype)), state, "squared")
    defined = np.isfinite(squared).all(axis=1)  # a constant row has no correlation
    rows, squared = rows[defined], squared[defined]
    state = _softened(state, squared)
    if state.rule_name == "entropy" and state.offsets is not None:
        squared = squared + state.offsets
    if np.isfinite(like.noise):
        state = replace(state, noise=4 * float(squared.min(axis=1).max()))
    # Rounding may give either label to a row that is nearly as close to a second centre.
    squared = squared if state.etas is None else squared / state.etas
    clear = (squared <= 1.0005 * squared.min(axis=1, keepdims=True)).sum(axis=1) == 1
    rows = rows[clear] if clear.any() else rows
    return Block(rows, rng.uniform(size=len(rows)).astype(variant.weight_dtype)), state


def _softened(state: State, squared: Any) -> State:
    """Return the model at a softness at which rows with these distances share memberships."""
    if state.rule_name == "polynomial":
        ratios = squared.min(axis=1, keepdims=True) / np.maximum(squared, 1e-30)
        return replace(state, softness=0.8 * float(np.median(ratios)))
    return replace(state, softness=float(squared.mean()) / 2)
