"""One pool of threads for every fit in the process."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from softmeans.backends.cpu import tuning

MOST_THREADS = 1024
_local = threading.local()


def available_cores() -> int:
    """Return the least that the container's quota, the affinity and OMP_NUM_THREADS allow."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    asked = int(outermost) if outermost.isdecimal() else 0
    allowed = _allowed_cores(os.getpid())
    return min(asked, allowed) if asked else allowed


# Both are kept per process: a forked child inherits no threads, and may be given other cores.
@cache
def _allowed_cores(_process: int) -> int:
    import joblib  # slow to import, and small jobs never ask

    return int(joblib.cpu_count())


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "softmeans")  # threads start only when needed


def worth_waking(work: float, n_jobs: int, n_threads: int | None) -> int:
    """Return how many threads should share this much work, of at most `n_threads` if given."""
    useful = min(n_jobs, int(work / tuning.WORK_PER_THREAD))
    return min(useful, n_threads or available_cores()) if useful > 1 else 1


def launch(kernel: Callable[..., bool], arguments: tuple[Any, ...], n_threads: int) -> None:
    """Run a kernel that takes its jobs from a counter among its arguments."""
    if n_threads > 1:
        share(lambda: launch(kernel, arguments, 1), n_threads)
    elif kernel(arguments):
        raise MemoryError("There is no memory left for a tile of rows and the centres.")


def share(work: Callable[[], None], n_threads: int) -> None:
    """Call `work`, which takes jobs until none is left, here and on n_threads − 1 other threads.

    Work that is shared already is not shared again.
    """
    if n_threads == 1 or getattr(_local, "sharing", False):
        return work()

    def marked() -> None:
        _local.sharing = True
        try:
            work()
        finally:
            _local.sharing = False

    helpers = [_pool(os.getpid()).submit(marked) for _ in range(n_threads - 1)]
    try:
        marked()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
    for helper in started:
        helper.result()
