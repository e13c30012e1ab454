"""The flat arrays that pass to and from kernels."""

import numpy as np
from states import make_state, plain_frame

from softmeans.backends.layout import Model, model_layout, read_stats, sums_layout


def test_a_packed_model_lies_as_its_layout_says():
    rng = np.random.default_rng(0)
    centers, whiteners = rng.normal(size=(3, 2)), rng.normal(size=(3, 2, 2))
    state = make_state(plain_frame(2, "f8"), centers, 2, "mahalanobis", whiteners=whiteners)
    layout, flat = model_layout(3, 2, whitened=True), Model.of(state).packed(np.dtype("f8"))
    np.testing.assert_array_equal(layout.view(flat, "scale"), [1, 1])
    np.testing.assert_array_equal(layout.view(flat, "centers"), centers)
    np.testing.assert_array_equal(layout.view(flat, "whiteners"), whiteners)


def test_writing_a_model_leaves_padding_and_extra_parts_alone():
    state = make_state(plain_frame(1, "f4"), np.array([[5.0]]), 2, rule="damped", etas=np.ones(1))
    layout = model_layout(2, 2, whitened=False, bases=(2,))
    flat = np.full(layout.size, 9, "f4")
    Model.of(state).write(layout.views(flat))
    assert flat.tolist() == [0, 9, 1, 9, 5, 9, 9, 9, 1, 9, 9, 9]


def test_reading_padded_sums():
    layout = sums_layout(n_centers=2, table_width=4, scatter_width=2, n_costs=2)
    stats = read_stats(layout, np.arange(18.0), (1, 1), mass_start=2, missing=False)
    assert (stats.sums.tolist(), stats.mass.tolist()) == ([[0]], [[2 + 3]])
    assert (stats.scatter.tolist(), stats.objective) == ([[[8]]], 16 + 17)
