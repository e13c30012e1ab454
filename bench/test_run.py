"""The one runner: pytest-benchmark times every job of every suite.

    pytest bench -k "many and words"

The contenders of a case take turns, so that a drift in the machine's speed meets all alike. Turn 0
is a single call, which warms up and shows how many calls a later turn has time for.
"""

import re
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack
from functools import lru_cache

import cases_images
import cases_in_memory
import cases_inputs
import cases_on_disk
import pytest
from settings import SCALE, TURNS

from softmeans.benchmark.timing import settle

JOBS = cases_in_memory.JOBS + cases_images.JOBS + cases_on_disk.JOBS + cases_inputs.JOBS
TURN_SECONDS = 0.15 * min(SCALE, 1)
MOST_CALLS = 200  # in one turn
SLOW_SECONDS = 1.5  # a call that takes longer gets no further turn


def in_turns(jobs):
    by_case = defaultdict(list)
    for job in jobs:
        by_case[job.suite, job.case].append(job)
    for rivals in by_case.values():
        for turn in range(TURNS + 1):
            for job in rivals:
                words = job.suite, job.case, job.contender, job.iterations or "", f"turn{turn}"
                name = "-".join(re.sub(r"\W+", "_", str(word)) for word in words if word)
                yield pytest.param(job, turn, id=name)


@pytest.fixture(scope="module")
def input_of():
    """A function that builds a case's input, and keeps it until the next case begins."""
    with ExitStack() as files_and_clusters:

        @lru_cache(1)
        def built(build):
            files_and_clusters.close()
            made = build()
            needs_closing = isinstance(made, AbstractContextManager)
            return files_and_clusters.enter_context(made) if needs_closing else made

        yield built


@pytest.fixture(scope="module")
def last_seconds():
    return {}


@pytest.mark.parametrize(("job", "turn"), list(in_turns(JOBS)))
def test_job(benchmark, input_of, last_seconds, job, turn):
    calls = 1
    if job in last_seconds:
        if last_seconds[job] > SLOW_SECONDS and not (job.compiles and turn == 1):
            pytest.skip("slow, and timed already")
        calls = min(max(int(TURN_SECONDS / last_seconds[job]), 1), MOST_CALLS)
    given = input_of(job.build)
    call = job.prepare(given, max(turn - 1, 0))
    settle()

    result = benchmark.pedantic(call, (job.iterations,) if job.iterations else (), rounds=calls)

    last_seconds[job] = benchmark.stats["min"]
    benchmark.group = f"{job.suite}: {job.case}"
    benchmark.extra_info.update(
        {"suite": job.suite, "case": job.case, "contender": job.contender, "turn": turn},
        asked=job.iterations,
        figures=job.judge(given, result),
    )
