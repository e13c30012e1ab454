"""Lay rows and centres out on a plane, with distances as the model sees them."""

from dataclasses import dataclass

import numpy as np

from softmeans.data.rows import HOST
from softmeans.explain.sample import Drawn
from softmeans.solver.predict import predict
from softmeans.values import NOISE, Block, Floats, Result, State

LONGEST_NAME = 40
SMALL_SIDE = 64  # of a matrix whose full decomposition costs nothing


@dataclass(frozen=True)
class Plane:
    """One or two axes: the columns themselves if there are no more, or principal components."""

    state: State
    names: list[str]
    mean: Floats | None = None  # (D,), in the frame
    components: Floats | None = None  # (D, 2)

    def place(self, inside: Floats) -> Floats:
        """Return the coordinates, (n, 1) or (n, 2), of points in the form of centres."""
        if self.mean is None or self.components is None:
            return self.state.frame.outward(inside)
        return (inside - self.mean) @ self.components * self.state.frame.unit


def lay_out(result: Result, drawn: Drawn) -> tuple[Plane, Floats]:
    """Return the plane for the drawn rows, and their coordinates on it.

    A missing value is taken from the row's centre. Noise plays no part in choosing the plane.
    """
    state, rows = result.state, drawn.rows
    labels = predict(result, Block(rows), "labels", HOST)
    points = np.where(np.isnan(rows), state.centers[np.maximum(labels, 0)], state.as_centers(rows))
    n_features = points.shape[1]
    if n_features <= 2:
        plane = Plane(state, [column_label(result, column) for column in range(n_features)])
        return plane, plane.place(points)

    inside = points if (labels == NOISE).all() else points[labels != NOISE]
    mean = inside.mean(axis=0)
    components, shares = _principal(inside - mean)
    # Small clusters count for more in a sample than in the data, which keeps them in view.
    names, whole = [], "sample's variance" if drawn.is_sample else "variance"
    for number, (component, share) in enumerate(zip(components.T, shares, strict=True), 1):
        largest = int(component.argmax())
        mostly = f"\nmostly {column_label(result, largest)}" * bool(component[largest] ** 2 > 0.6)
        names.append(f"PC{number} ({share:.0%} of the {whole}){mostly}")
    plane = Plane(state, names, mean, components)
    return plane, plane.place(points)


def _principal(centred: Floats) -> tuple[Floats, Floats]:
    """Return two directions, (D, 2), whose largest entries are positive; and their shares."""
    if not centred.any():
        return np.eye(centred.shape[1], 2), np.zeros(2)
    centred = centred / np.abs(centred).max()
    if min(centred.shape) <= SMALL_SIDE:
        _, values, directions = np.linalg.svd(centred, full_matrices=False)
    else:
        from scipy.sparse.linalg import svds

        start = np.random.default_rng(0).normal(size=min(centred.shape))
        _, values, directions = svds(centred, k=2, v0=start, tol=1e-3)
    order = np.argsort(-values)[:2]
    directions = directions[order]
    directions *= np.sign(directions[[0, 1], np.abs(directions).argmax(axis=1)])[:, None]
    return directions.T, values[order] ** 2 / np.vdot(centred, centred)


def column_label(result: Result, column: int) -> str:
    if result.columns is None:
        return f"column {column}"
    name = "".join(char if char.isprintable() else " " for char in result.columns[column])
    if result.encoding is not None and column < len(result.encoding.log_units or ()):
        name = f"log {name}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
