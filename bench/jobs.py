"""A job is one contender on one case of a suite."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from settings import SCALE, SHAPE


class Job(NamedTuple):
    suite: str
    case: str
    contender: str
    build: Callable  # () -> the case's input, or a context manager that gives it
    prepare: Callable  # (input, seed) -> the call to time
    judge: Callable  # (input, what the call returned) -> figures to record beside the time
    iterations: int | None  # if given, the call is asked for this many
    compiles: bool  # so its first call does not count, however slow


def jobs(suite, cases, ours=None, peers=None, judge=lambda given, result: {}, lengths=(None,)):
    """Pair each of `cases`, {name: build}, with each of `ours` and `peers`, {name: prepare}."""
    return [
        Job(suite, case, contender, build, prepare, judge, iterations, side is ours)
        for case, build in cases.items()
        for side in (ours, peers)
        for contender, prepare in (side or {}).items()
        for iterations in lengths
    ]


def iteration_jobs(suite, cases, ours=None, peers=None, lengths=(2, 14)):
    """Time fits of two lengths. The report takes their difference, in which the set-up cancels."""
    return jobs(suite, cases, ours, peers, lambda given, made: {"iterations": made}, lengths)


def shapes(build, *sizes):
    """Return a case for each (N, D, C), whose input is `build(n, d, c)`."""
    return {
        f"{count_name(n)}, {d}, {c}": partial(build, max(int(n * SCALE), min(n, 40 * c)), d, c)
        for n, d, c in ([SHAPE] if SHAPE else sizes)
    }


def count_name(n):
    for unit, suffix in ((2**20, "M"), (10**6, "M"), (2**10, "k"), (1000, "k")):
        if n % unit == 0:
            return f"{n // unit}{suffix}"
    return str(n)
