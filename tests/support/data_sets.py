"""Data sets for the tests, and optima that two other implementations agree on."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())["cases"]
IRIS, IRIS_SPECIES = load_iris(return_X_y=True)
IRIS.flags.writeable = False
IRIS_CENTERS = np.array(EXPECTED["iris"]["centers"])
IRIS_J = EXPECTED["iris"]["objective"]


def zscore(x, axis=0):
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def wine():
    x, y = load_wine(return_X_y=True)
    return zscore(x), y


def blobs(n, d, c, spread=1.0, seed=0, dtype="f8"):
    """Rows, their clusters and the true centres."""
    rng = np.random.default_rng(seed)
    centers, labels = rng.uniform(-10, 10, (c, d)), rng.integers(c, size=n)
    return (centers[labels] + spread * rng.standard_normal((n, d))).astype(dtype), labels, centers


def real(folder, name):
    """Rows and classes of a data set that is not shipped."""
    if name in ("clinc_minilm", "coffee_ftir"):
        arrays = np.load(folder / f"{name}.npz")
        return arrays["X"], arrays["y"]
    read_csv = pytest.importorskip("pandas").read_csv
    if name == "banknote":
        table = read_csv(folder / "banknote.csv")
        return table.iloc[:, 1:].to_numpy(), table["Status"].to_numpy()
    if name == "yeast":
        table = read_csv(folder / "yeast_alpha.csv").dropna()
        return zscore(table.iloc[:, 2:].to_numpy(), axis=1), table["phase"].to_numpy()
    table = read_csv(folder / f"sipu_{name}.csv.gz")
    return table[["x", "y"]].to_numpy(float), table["label"].to_numpy()


def unmatched(found, true):
    """The centroid index of Fränti et al.: true centres that are no found centre's nearest."""
    return len(true) - len(set(((found[:, None] - true) ** 2).sum(axis=2).argmin(axis=1)))


def in_order(centers):
    return centers[np.lexsort(centers.T[::-1])]
