"""Real files as they were found, against sums worked out independently."""

import numpy as np
import pytest

from softmeans.io.tables.roles import doubts

FILES = [
    ("air_quality", (600, 13), 3664582.1116, ["Date", "Time"], "--na=-200"),
    ("gistemp", (143, 18), 154.03, ["Year"], None),
    ("ozone", (112, 11), 28408.9044, ["obs", "vent", "pluie"], None),
    ("quality_of_life", (36, 22), 3654481.69, ["column_1", "Région"], None),
    ("wholesale", (440, 8), 14621201, [], "--exclude Channel,Region"),
    ("yeast_cdc28", (2951, 17), 52.215, ["GENE.ID"], None),
    ("wheat_seeds", (210, 8), 10557.3759, [], "--exclude column_8"),
]


@pytest.mark.parametrize(("name", "shape", "total", "left_out", "flag"), FILES)
def test_wild_file(load, shared_data, name, shape, total, left_out, flag):
    numbers = load(next((shared_data / "wild").glob(f"{name}.*")))
    assert numbers.spool.read().shape == shape
    assert np.nansum(numbers.spool.read()) == pytest.approx(total, rel=1e-12)
    assert list(numbers.left_out) == left_out
    if flag:
        assert any(note.endswith(flag) for note in doubts(numbers.names, numbers.sample, False))


def test_marker_for_missing(load, shared_data):
    absent = np.isnan(load(shared_data / "wild" / "air_quality.csv", na=["-200"]).spool.read())
    assert (absent.sum(), absent.any(axis=1).sum()) == (327, 172)
