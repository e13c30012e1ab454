"""Measure this machine's backends over a grid of N and C."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from softmeans.backends import BackendUnavailable, cuda, dispatch
from softmeans.backends.cpu.threads import available_cores
from softmeans.benchmark.ceilings import Ceilings, cpu_ceilings, gpu_ceilings
from softmeans.benchmark.timing import Unmeasurable, best_seconds, seconds_per_iteration
from softmeans.benchmark.workloads import noise, scikit_learn_run, textbook_run
from softmeans.params import Params
from softmeans.values import Array

ROWS = (1_000, 10_000, 100_000, 1_000_000)
GPU_ROWS = (*ROWS, 10_000_000)
FIT_ITERATIONS = 30

Cell = dict[str, Any]


def measure_grid(
    row_counts: Sequence[int] | None,
    cluster_counts: Sequence[int],
    n_features: int,
    m: float = 2.0,
    backend: str = "auto",
    n_threads: int | None = None,
    budget: float = 0.2,
    say: Callable[[str], None] = lambda text: None,
    with_scikit_learn: bool = False,
) -> dict[str, Any]:
    """Time float32 iterations on the CPU and, unless `backend` is "cpu", on a GPU that works."""
    Params(m=m, backend=backend, n_threads=n_threads)
    if max(cluster_counts) > min(row_counts or ROWS):
        raise ValueError(
            f"{max(cluster_counts):,} clusters need as many rows, but the grid starts at "
            f"{min(row_counts or ROWS):,}. Ask for more rows or fewer clusters."
        )
    n_threads = n_threads or available_cores()
    found = dispatch.describe_backends()
    found["cpu"]["threads"] = n_threads
    if backend == "cuda" and not found["cuda"]["available"]:
        raise BackendUnavailable(found["cuda"]["reason"])
    device = cuda.open_device() if backend != "cpu" and found["cuda"]["available"] else None

    say("Measuring the ceilings")
    ceilings = {"cpu": cpu_ceilings(n_threads)}
    if device is not None:
        ceilings["cuda"] = gpu_ceilings(device)

    cells = []
    for n in sorted(row_counts or (ROWS if device is None else GPU_ROWS)):
        placed = {"cpu": noise(n, n_features)}
        if device is not None:
            placed["cuda"] = device.xp.asarray(placed["cpu"])
        for c in sorted(cluster_counts):
            say(f"Timing {n:,} rows and {c} clusters")
            cell: Cell = {"n": n, "d": n_features, "c": c}
            for name, rows in placed.items():
                params = {"m": m, "backend": name, "n_threads": n_threads}
                cell[name] = _time(rows, placed["cpu"], c, ceilings[name], budget, params)
            if with_scikit_learn:
                cell["scikit-learn"] = _time_scikit_learn(placed["cpu"], c, n_threads, budget)
            if device is not None:
                cell["speedup"] = cell["cpu"]["ms"] / cell["cuda"]["ms"]
                cell["fit_speedup"] = cell["cpu"]["fit_ms"] / cell["cuda"]["fit_with_upload_ms"]
            cells.append(cell)
    return {
        "m": m,
        "fit_iterations": FIT_ITERATIONS,
        "backends": found,
        "ceilings": {name: asdict(ceiling) for name, ceiling in ceilings.items()},
        "cells": cells,
        "gpu_wins_from": None if device is None else gpu_wins_from(cells),
    }


def gpu_wins_from(cells: Sequence[Cell]) -> list[dict[str, int | None]]:
    """For each C, the N from which a fit is always faster on the GPU, upload included."""
    least: dict[int, int | None] = {}
    for cell in sorted(cells, key=lambda cell: (cell["c"], cell["n"])):
        least[cell["c"]] = (least.get(cell["c"]) or cell["n"]) if cell["fit_speedup"] > 1 else None
    return [{"c": c, "n": n} for c, n in least.items()]


def _time(
    rows: Array,
    on_host: NDArray[Any],
    c: int,
    ceilings: Ceilings,
    budget: float,
    params: dict[str, Any],
) -> dict[str, Any]:
    run = textbook_run(rows, on_host[:c], **params)
    seconds = seconds_per_iteration(run, budget=budget)
    floor = ceilings.sweep_seconds(len(on_host), on_host.shape[1], c)
    figures = {
        "ms": 1e3 * seconds,
        "iterations_per_second": 1 / seconds,
        "floor_ms": 1e3 * floor,
        "share_of_ceiling": floor / seconds,
        "bound": ceilings.bound(c),
        "fit_ms": 1e3 * best_seconds(partial(run, FIT_ITERATIONS), budget, 1),
    }
    if rows is not on_host:
        uploading = partial(textbook_run(on_host, on_host[:c], **params), FIT_ITERATIONS)
        figures["fit_with_upload_ms"] = 1e3 * best_seconds(uploading, budget)
    return figures


def _time_scikit_learn(
    rows: NDArray[Any], c: int, n_threads: int, budget: float
) -> dict[str, float] | None:
    """Return None where it converges too soon to be timed, as it does on a handful of rows."""
    with threadpool_limits(n_threads):
        try:
            seconds = seconds_per_iteration(scikit_learn_run(rows, rows[:c]), 10, budget)
        except Unmeasurable:
            return None
    return {"ms": 1e3 * seconds, "iterations_per_second": 1 / seconds}
