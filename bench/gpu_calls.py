"""Time what users call, on clustered rows, and say how much of it is spent waiting for the card."""

import time
import timeit
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import numpy as np

import softmeans
from softmeans.backends.cuda import CudaBackend
from softmeans.benchmark.workloads import blobs

HOST_VALUES = 1 << 24  # drawn on the host; the card makes the rest from them


def clustered_rows(xp, n, d, c):
    """Repeat some clustered rows, each copy a little shifted so that no two rows are equal."""
    some = xp.asarray(blobs(min(n, HOST_VALUES // d), d, c))
    rows, rng = xp.empty((n, d), np.float32), np.random.default_rng(0)
    for start in range(0, n, len(some)):
        shift = xp.asarray(0.1 * rng.standard_normal(d, np.float32))
        rows[start : start + len(some)] = some[: n - start] + shift
    return rows


class CardClock:
    """Adds up the time inside the CUDA backend: its kernels, copies and launches."""

    def __init__(self):
        self.seconds, self.calls, self._inside = 0.0, 0, False

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            for name in "keep", "sweep", "assign", "total", "to_host":
                timed = self._timed(getattr(CudaBackend, name))
                stack.enter_context(mock.patch.object(CudaBackend, name, timed))
            yield self

    def _timed(self, method):
        def timed(*arguments, **keywords):
            if self._inside:
                return method(*arguments, **keywords)
            self._inside, start = True, time.perf_counter()
            try:
                return method(*arguments, **keywords)
            finally:
                self.seconds += time.perf_counter() - start
                self.calls, self._inside = self.calls + 1, False

        return timed


def time_call(call, budget):
    """Return the first call's time, and the parts of the median later one, in ms."""
    first, runs = timeit.timeit(call, number=1), []
    while not runs or (sum(seconds for seconds, _ in runs) < budget and len(runs) < 9):
        with CardClock().running() as clock:
            runs.append((timeit.timeit(call, number=1), clock))
    seconds, clock = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
    return {
        "ms": 1e3 * seconds,
        "device_ms": 1e3 * clock.seconds,
        "host_ms": 1e3 * (seconds - clock.seconds),
        "backend_calls": clock.calls,
        "first_ms": 1e3 * first,
    }


def main_calls(xp, n, d, c):
    """Yield (name, call): the default fit on resident rows, and its predictions."""
    rows, model = clustered_rows(xp, n, d, c), softmeans.FuzzyCMeans(c)
    yield "fit", partial(model.fit, rows)
    yield "predict_proba", partial(model.predict_proba, rows)
    yield "KMeans.fit", partial(softmeans.KMeans(c).fit, rows)


def other_calls(xp, n, d, c):
    rows = clustered_rows(xp, n, d, c)
    yield "fit in float64", partial(softmeans.FuzzyCMeans(c).fit, rows.astype(np.float64))
    on_host = rows.get()
    for name, backend in ("fit from the host", "cuda"), ("fit on the CPU", "cpu"):
        yield name, partial(softmeans.FuzzyCMeans(c, backend=backend).fit, on_host)
    if c <= 16:
        yield "select", partial(softmeans.select, rows, range(2, c + 1))
        yield "PossibilisticCMeans.fit", partial(softmeans.PossibilisticCMeans(c).fit, rows)
