import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(file.stem for file in (ROOT / "examples").glob("*.py"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an example in an empty folder, check that it drew something, and return its names."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert np.asarray(Image.open(f"{name}.png").convert("L")).std() > 10
        return names

    return run


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_has_a_picture_in_the_docs(name):
    assert f"(pictures/{name}.png)" in (ROOT / "docs" / "examples.md").read_text("utf-8")
    assert (ROOT / "docs" / "pictures" / f"{name}.png").stat().st_size < 150_000


def test_banknotes(run):
    made = run("banknotes")
    labels = made["fuzzy"].labels_
    wrong = (labels == labels[0]) != (np.arange(200) < 100)
    assert wrong.sum() < 10
    assert made["certainty"][wrong].max() < np.quantile(made["certainty"], 0.25)

    frame = pd.DataFrame(made["notes"]).add_prefix("measure_")
    frame.to_csv("notes.csv", index=False)
    np.testing.assert_array_equal(run("banknotes", "notes.csv")["fuzzy"].predict(frame), labels)


def test_brain_mri(run, capsys):
    nibabel = pytest.importorskip("nibabel")
    made = run("brain_mri")
    plain, spatial = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert 100 - spatial < 0.6 * (100 - plain)

    nibabel.Nifti1Image(np.dstack([made["scan"]] * 3), np.eye(4)).to_filename("scan.nii.gz")
    centers = run("brain_mri", "scan.nii.gz")["clean"].centers
    np.testing.assert_allclose(centers, made["clean"].centers, rtol=1e-3)


def test_uneven_light(run):
    made = run("uneven_light")
    assert (made["plain"].labels == made["truth"]).mean() < 0.7
    assert (made["found"].labels == made["truth"]).mean() > 0.999

    Image.fromarray(made["picture"].astype(np.uint8)).save("beads.png")
    assert (run("uneven_light", "beads.png")["found"].labels == made["truth"]).mean() > 0.999


def test_land_cover(run):
    rasterio = pytest.importorskip("rasterio")
    made = run("land_cover")
    truth = np.where(made["bands"].any(axis=-1), made["ground"] + 1, 0)
    with rasterio.open("cover.tif") as cover:
        assert (cover.read(1) == truth).mean() > 0.999
    areas = run("land_cover", "coast.tif")["cover"].measures["areas_km2"]
    np.testing.assert_allclose(areas, np.bincount(truth.ravel())[1:] * 0.03**2, rtol=0.01)


def test_network_anomalies(run):
    made = run("network_anomalies")
    assert made["flagged"][-60:].all() and made["flagged"][:-60].mean() < 0.04  # twice the 1 in 50

    for name in ("usual", "new"):
        made[name].to_csv(f"{name}.csv", index=False)
    assert run("network_anomalies", "usual.csv", "new.csv")["flagged"][-60:].all()


def test_ftir_spectra(run):
    made = run("ftir_spectra")
    assert np.flatnonzero(made["memberships"].max(axis=1) < 0.6).tolist() == list(range(90, 96))

    np.save("pure.npy", made["spectra"][:90])
    labels = run("ftir_spectra", "pure.npy")["model"].labels_.reshape(3, 30)
    assert (labels[:, 0] == labels.T).all() and len(set(labels[:, 0])) == 3


def test_image_retrieval(run):
    made = run("image_retrieval")
    assert made["found"] >= 95 and made["work"] < 20

    np.save("embeddings.npy", made["embedded"].astype(np.float16))
    assert run("image_retrieval", "embeddings.npy", "-c", 20)["work"] < 25


def test_dask_pipeline(run):
    made = run("dask_pipeline")
    centers = made["pipeline"][-1].cluster_centers_
    gaps = np.abs(centers[:, None] - np.array(made["habits"])).max(axis=2)
    assert len(centers) == 4 and gaps.min(axis=0).max() < 0.25


def test_customers(run, capfd):
    trade = run("customers")["trade"]
    together = pd.crosstab(trade, pd.read_excel("segments.xlsx", engine="openpyxl")["cluster"])
    assert together.max().sum() > 0.95 * len(trade)
    assert "check the units" in capfd.readouterr().err


def test_genes(run):
    made = run("genes")
    phases = [{int(name[4:]) // 40 for name, _ in core} for core in made["cores"]]
    assert sorted(map(sorted, phases)) == [[phase] for phase in range(6)]

    made["genes"].to_csv("genes.txt", sep="\t")
    np.testing.assert_allclose(run("genes", "genes.txt")["overlap"], made["overlap"], atol=1e-6)
