"""Merging equal rows, against `np.unique`."""

import numpy as np
import pytest

from softmeans.backends.cpu.repeats import merge_repeats


@pytest.mark.parametrize(("dtype", "d"), [("u1", 1), ("u1", 3), ("f4", 1), ("f4", 3), ("f8", 2)])
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_rows_are_merged_unless_too_many_differ(dtype, d, weighted):
    rng = np.random.default_rng(0)
    rows = rng.integers(round(200 ** (1 / d)), size=(3000, d)).astype(dtype)
    weights = rng.integers(3, size=len(rows)).astype("f4") if weighted else None
    _, firsts, numbers = np.unique(rows, axis=0, return_index=True, return_inverse=True)

    distinct, totals = merge_repeats(rows, weights, len(firsts))

    np.testing.assert_array_equal(distinct, rows[np.sort(firsts)])
    np.testing.assert_array_equal(totals, np.bincount(numbers.ravel(), weights)[firsts.argsort()])
    assert merge_repeats(rows, weights, len(firsts) - 1) is None
