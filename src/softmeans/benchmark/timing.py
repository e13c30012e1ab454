"""Time calls and iterations."""

import math
import time
from collections.abc import Callable

Run = Callable[[int], int]  # makes at most this many iterations, and returns how many it made

FEW = 2  # iterations in the shorter of two runs
MOST_ROUNDS = 200


class Unmeasurable(RuntimeError):
    """A longer run made no more iterations, or took no more time."""


def settle() -> None:
    """Wait for this process's other threads to rest: BLAS and OpenMP spin after their work."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def best_seconds(call: Callable[[], object], budget: float = 0.3, least_rounds: int = 2) -> float:
    """Return the shortest time of a call that is repeated for about `budget` seconds."""
    settle()
    times: list[float] = []
    while len(times) < least_rounds or (sum(times) < budget and len(times) < MOST_ROUNDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_per_iteration(run: Run, more: int = 20, budget: float = 0.3) -> float:
    """Return the time that one more iteration adds to a run, so that its set-up cancels.

    Runs of FEW and of FEW + `more` iterations alternate, and the best of each counts.
    """
    run(FEW)  # compiles, and touches the memory
    settle()
    best, made = [math.inf, math.inf], [0, 0]
    began = time.perf_counter()
    for rounds in range(1, MOST_ROUNDS + 1):
        for index, asked in enumerate((FEW, FEW + more)):
            start = time.perf_counter()
            made[index] = run(asked)
            best[index] = min(best[index], time.perf_counter() - start)
        if made[1] <= made[0]:
            raise Unmeasurable(f"The run ends after {made[1]} iterations, too few to time one.")
        if rounds >= 2 and best[1] > best[0] and time.perf_counter() - began > budget:
            return (best[1] - best[0]) / (made[1] - made[0])
    if best[1] <= best[0]:
        raise Unmeasurable("More iterations took no more time; the machine is too busy to measure.")
    return (best[1] - best[0]) / (made[1] - made[0])
