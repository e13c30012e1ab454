"""`--algorithm` and `--metric` give the estimators' models, and say which softness they have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import softmeans

CHOICES = {
    "--algorithm soft": (softmeans.SoftKMeans(3), "temperature"),
    "--algorithm soft --temperature 900": (softmeans.SoftKMeans(3, temperature=900), "temperature"),
    "--algorithm polynomial --beta 0.2": (softmeans.PolynomialCMeans(3, beta=0.2), "beta"),
    "--algorithm gg": (softmeans.GathGeva(3), None),
    "--metric correlation": (softmeans.FuzzyCMeans(3, metric="correlation"), "m"),
}


@pytest.mark.parametrize("flags", CHOICES)
def test_a_fit_is_the_estimators_and_its_file_predicts(flags, run, report, blobs):
    model, softness = CHOICES[flags]
    found = report("fit", "blobs.csv", "-c", 3, *flags.split(), "--model", "model.json")
    summary = run("predict", "model.json", "blobs.csv", "--out", "u.npy").stdout

    assert_allclose(found["centers"], model.fit(blobs).cluster_centers_, rtol=1e-9)
    assert_allclose(np.load("u.npy"), model.predict_proba(blobs), atol=1e-9)
    for name in "m", "temperature", "beta":
        assert found.get(name) == pytest.approx(getattr(model, f"{name}_", None))
        assert (f" {name} = " in summary) == (name == softness)


@pytest.mark.parametrize("algorithm", ["soft", "polynomial", "gg"])
def test_select_and_segment_take_them_too(algorithm, report, blobs):
    assert report("select", "blobs.csv", "-c", "2-4", "--algorithm", algorithm)["n_clusters"] == 3
    noise = np.random.default_rng(0).normal(size=(20, 30))
    Image.fromarray(np.uint8(np.repeat([10, 30, 50], 10) + noise)).save("image.png")
    assert report("segment", "image.png", "-c", 3, "--algorithm", algorithm)["sizes"] == [200] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--algorithm soft -m 2", "takes no m"), ("--beta 0.5", "takes no beta")],
)
def test_another_models_softness_is_refused(flags, message, run, blobs):
    assert message in run("fit", "blobs.csv", "-c", 3, *flags.split(), status=1).stderr
