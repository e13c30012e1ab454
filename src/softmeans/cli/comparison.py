"""Fit k-means and fuzzy c-means to the same rows, and find the rows on which they differ."""

import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from softmeans import solver
from softmeans.cli import dataset, report
from softmeans.cli.job import Job
from softmeans.cli.terminal import Status
from softmeans.data.rows import HOST, Rows
from softmeans.encoding import in_raw_units
from softmeans.explain.assigned import assignments
from softmeans.explain.records import with_names_of
from softmeans.explain.tally import Tally
from softmeans.plot.scatter import match_clusters
from softmeans.values import Block, Floats, Result

MOST_LISTED = 1000


def run(job: Job, status: Status) -> tuple[list[Result], report.Report]:
    """Return the two models, k-means first, with their clusters numbered alike; and the report."""
    with warnings.catch_warnings(action="ignore"):  # the fits below warn for themselves
        pilot = solver.fit(job.source, job.params, status.iteration)
    start = _typical_rows(pilot, job.numbers.sample)
    shared = {"n_clusters": len(start), "init": start, "solver": "bezdek"}
    fuzzy, fuzzy_seconds = _timed_fit(job, status, m=pilot.state.m, **shared)
    hard, hard_seconds = _timed_fit(job, status, algorithm="kmeans", m=1, **shared)
    results = [hard.reordered(np.argsort(match_clusters(hard, fuzzy))), fuzzy]

    status.say("Comparing")
    tallies = [Tally(result) for result in results]
    differences: list[dict[str, Any]] = []
    n_different = 0
    for pieces in zip(*(assignments(result, job.source) for result in results), strict=True):
        for tally, piece in zip(tallies, pieces, strict=True):
            tally.add(piece)
        hard_labels, labels = (piece.labels for piece in pieces)
        rows = np.flatnonzero(hard_labels != labels)
        n_different += len(rows)
        differences += [
            {
                "row": pieces[1].offset + row,
                "kmeans": hard_labels[row],
                "fcm": labels[row],
                "membership": pieces[1].first[row],
            }
            for row in rows[: MOST_LISTED - len(differences)]
        ]

    found = report.describe_table(job.numbers, job)
    for result, tally, seconds in zip(results, tallies, (hard_seconds, fuzzy_seconds), strict=True):
        model = report.describe_model(result, tally) | report.describe_fit(result)
        found[result.params.algorithm] = model | {"seconds": seconds}
    start = in_raw_units(fuzzy, start)
    return results, found | {"start": start, "n_different": n_different, "differences": differences}


def _typical_rows(pilot: Result, sample: Floats) -> Floats:
    """Return a start that leaves work to do, but leads neither method to a poor optimum by luck.

    It is the row at the median distance from each centre of a first fit.
    """
    labels = solver.predict(pilot, Block(sample), "labels", HOST)
    distances = solver.predict(pilot, Block(sample), "nearest", HOST)
    start = pilot.centers.copy()
    for label, center in enumerate(start):
        members = np.flatnonzero(labels == label)
        if len(members):
            row = sample[members[np.argsort(distances[members])[len(members) // 2]]]
            undefined = pilot.state.geometry.undefined(Rows(np.nan_to_num(row)[None]))
            if undefined is None or not undefined.any():
                np.copyto(center, row, where=~np.isnan(row))
    return start


def _timed_fit(job: Job, status: Status, **changes: Any) -> tuple[Result, float]:
    params = replace(job.params, **changes)
    started = time.perf_counter()
    result = solver.fit(job.source, params, status.iteration)
    seconds = time.perf_counter() - started
    if job.numbers.counts.sum() < 10_000_000:  # mostly the time to load the kernels, so repeat it
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            solver.fit(job.source, params)
        seconds = time.perf_counter() - started
    return with_names_of(dataset.with_names(result, job.numbers, job.encoding), job.source), seconds
