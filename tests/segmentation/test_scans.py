"""What real scans need: a bias field, stray values, several channels, noise and saved models."""

import json

import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

import softmeans
from softmeans import segment
from softmeans.cli import app

LEVELS = np.array([60.0, 100, 140])


@pytest.fixture
def nibabel():
    return pytest.importorskip("nibabel")


def tissues(shape, width=5):
    """Three classes in blocks, all over the image."""
    return sum(axis // width for axis in np.indices(shape)) % 3


def noise(shape, sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def field(shape, turn=1):
    x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")[:2]
    return np.exp(0.25 * np.sin(1.5 * turn * x + 0.3) + 0.15 * x * y)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(90, 70), (30, 25, 20)])
def test_the_gain_field_is_recovered(shape, order):
    truth, gains = tissues(shape), field(shape)
    image = np.asarray(LEVELS[truth] * gains + noise(shape, 3), order=order)
    assert (segment(image, 3).labels == truth).mean() < 0.8
    found = segment(image, 3, bias=True)
    assert (found.labels == truth).mean() > 0.999
    np.testing.assert_allclose(found.bias, gains / np.exp(np.log(gains).mean()), rtol=0.03)


def test_colours_share_the_light_and_scans_have_a_field_each():
    shape = 80, 80
    truth, light = tissues(shape), field(shape)
    colours = np.array([[20, 30, 90], [150, 60, 50], [140, 150, 130]])[truth]
    photo = segment(
        (colours * light[..., None] + noise(colours.shape, 2)).astype("u1"), 3, bias=True
    )
    assert photo.bias.shape == shape and (photo.labels == truth).all()

    gains = [light, field(shape, -1)]
    scans = [LEVELS[truth] * gains[0], 20 * LEVELS[2 - truth] * gains[1]]
    found = segment([scan * (1 + noise(shape, 0.02)) for scan in scans], 3, bias=True)
    assert (found.labels == truth).all()
    for ours, theirs in zip(np.moveaxis(found.bias, -1, 0), gains, strict=True):
        assert (ours / theirs).std() < 0.01


@pytest.mark.parametrize("strength", [0, 0.4, 1])
def test_the_field_does_not_flatten_wide_noisy_bands(strength):
    truth = np.indices((150, 150))[1] // 50
    image = LEVELS[truth] * field(truth.shape) ** strength + noise(truth.shape, 8)
    assert (segment(image, 3, bias=True).labels == truth).mean() > 0.97  # noise allows 0.99


@pytest.mark.parametrize("shade", [0.5, 0.2])
@pytest.mark.parametrize("layout", ["bands", "rings", "specks"])
def test_shade_that_is_deeper_than_the_contrast(layout, shade):
    y, x = np.indices((120, 160))
    truth = {
        "bands": x // 54,
        "rings": (np.hypot(x - 80, y - 60) // 30).clip(0, 2).astype(int),
        "specks": np.where((x % 20 < 6) & (y % 20 < 6), x // 20 % 2 * 2, 1),
    }[layout]
    light = shade + (1 - shade) * np.exp(-(x**2 + y**2) / 125**2)
    found = segment(np.array([70, 140, 220])[truth] * light + noise(x.shape, 1), 3, bias=True)
    assert (found.labels == truth).mean() > 0.999
    assert np.log(found.bias / light).std() < 0.02


@pytest.mark.parametrize("contrast", [2, 4, 10])
def test_faint_blurred_borders_are_not_taken_for_shade(contrast):
    truth = np.indices((150, 150))[1] // 50
    image = ndimage.gaussian_filter(100.0 + contrast * truth, 2) + noise(truth.shape, contrast / 6)
    assert (segment(image, 3, bias=True).labels == truth).mean() > 0.97


def test_an_even_image_gets_an_even_field():
    image = LEVELS[tissues((60, 60))] + noise((60, 60), 5)
    np.testing.assert_allclose(segment(image, 3, bias=True).bias, 1, atol=0.025)


def test_a_bias_field_on_the_mni152_template(nibabel, shared_data):
    scan, tissue = (
        np.asarray(nibabel.load(shared_data / f"mni152_{name}.nii.gz").dataobj)
        for name in ("t1", "tissue")
    )
    ramp = np.linspace(0.75, 1.25, scan.shape[1], dtype="f4")[:, None]
    labels = segment(scan * ramp, 3, "nonzero", bias=True).labels[scan > 0]
    pairs = [(labels == k, tissue[scan > 0] == k + 1) for k in range(3)]
    dice = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
    assert dice > 0.845  # SimpleITK's N4 reaches 0.844, even on the template as it is


@pytest.mark.parametrize("spatial", [0, 1])
@pytest.mark.parametrize("count", [1, 30, 300])
@pytest.mark.parametrize("value", [-3000, 400, 3000, 1e9])
def test_strays_take_no_class(value, count, spatial):
    truth = np.indices((30, 30, 30))[0] // 10
    image = LEVELS[truth] + noise(truth.shape, 6)
    rng = np.random.default_rng(1)
    image.flat[rng.choice(image.size, count, replace=False)] = value * rng.uniform(1, 2, count)
    found = segment(image, 3, spatial=spatial)
    np.testing.assert_allclose(found.centers, LEVELS, atol=2)
    assert found.n_strays == count and (found.labels >= 0).all()


@pytest.mark.parametrize("shape", [(30, 30, 30), (150, 150)])
def test_strays_that_resampling_has_spread_take_no_class(shape):
    image = LEVELS[3 * np.indices(shape)[0] // shape[0]] + noise(shape, 6)
    image[(slice(4, None, 11),) * len(shape)][:2] = 9000
    image[(4,) * (len(shape) - 1)][6] = 9000  # this one will touch another
    found = segment(ndimage.shift(image, 0.4, order=1, mode="nearest"), 3)
    np.testing.assert_allclose(found.centers, LEVELS, atol=2)


@pytest.mark.parametrize("side", [2, 3, 6])
@pytest.mark.filterwarnings("ignore:Rows far from all others")
def test_a_small_bright_object_keeps_its_class(side):
    image = LEVELS[tissues((100, 100))] + noise((100, 100), 5)
    image[50 : 50 + side, 50 : 50 + side] = 3000
    found = segment(image, 4)
    np.testing.assert_allclose(found.centers, [*LEVELS, 3000], atol=2)
    assert found.sizes[3] == side**2


def test_single_stars_get_the_class_that_an_even_sky_does_not_need():
    sky = 10 + noise((100, 100), 2)
    sky[5::10, 5::20] = 2000
    np.testing.assert_array_equal(segment(sky, 2).labels, sky > 1000)


def test_scans_count_alike_whatever_their_units_and_the_first_orders_the_labels():
    truth = tissues((20, 20, 20))
    t1 = LEVELS[truth] + noise(truth.shape, 5)
    t2 = np.array([2300, 900, 900])[truth] + noise(truth.shape, 100, 1)
    found = segment([t1, t2], 3)
    assert (found.labels == truth).mean() > 0.999
    np.testing.assert_allclose(found.centers, np.c_[LEVELS, [2300, 900, 900]], rtol=0.01)
    np.testing.assert_array_equal(segment(np.stack([t1, t2 / 1e6], -1), 3).labels, found.labels)
    assert (segment([t1, t2], 3, scale="none").labels == truth).mean() < 0.8


@pytest.mark.parametrize("resampled", [False, True])
@pytest.mark.parametrize("sigma", [0, 6, 12, 20, 30])
@pytest.mark.parametrize("shape", [(150, 150), (40, 40, 40)])
def test_automatic_smoothing_is_near_the_best_fixed_strength(shape, sigma, resampled):
    truth, added = tissues(shape, 10), noise(shape, 1)
    if resampled:  # as after registration, when adjacent pixels share their noise
        added = ndimage.shift(added, 0.3, order=1, mode="wrap")
    image = LEVELS[truth] + sigma * added / added.std()
    right = {
        spatial: (segment(image, 3, spatial=spatial).labels == truth).mean()
        for spatial in ("auto", 0, 0.5, 1, 2, 4, 8)
    }
    assert right["auto"] > max(right.values()) - 0.01


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("Nifti1Image", "a.nii.gz"),
        ("Nifti1Pair", "a.img"),
        ("AnalyzeImage", "a.hdr"),
        ("MGHImage", "a.mgz"),
    ],
)
def test_volumes_in_millilitres(kind, name, nibabel, tmp_path):
    truth = tissues((10, 15, 5))
    scan = getattr(nibabel, kind)(LEVELS[truth].astype("f4"), np.diag([-2, 1, 4, 1]))
    scan.to_filename(tmp_path / name)
    for given in (scan, tmp_path / name):
        np.testing.assert_allclose(segment(given, 3).measures["volumes_ml"], [250 * 0.008] * 3)
    softmeans.segment_file(tmp_path / name, 3, out=tmp_path / "labels.nii")
    labels = nibabel.load(tmp_path / "labels.nii")
    np.testing.assert_array_equal(labels.get_fdata(), truth + 1)
    np.testing.assert_allclose(labels.affine, nibabel.load(tmp_path / name).affine)


def test_a_model_treats_the_next_scan_alike(nibabel, tmp_path, monkeypatch):
    def run(command, status=0):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stderr if status else done.stdout

    monkeypatch.chdir(tmp_path)
    truth = tissues((30, 30, 20), 10)
    head = np.indices(truth.shape)[0] > 2
    for name, gain in {"a.nii": field(truth.shape), "b.nii": 7 * field(truth.shape, -1)}.items():
        scan = (LEVELS[truth] + noise(truth.shape, 8)) * gain * head
        nibabel.Nifti1Image(scan.astype("f4"), np.eye(4)).to_filename(name)
    fitted = run("segment a.nii -c 3 --mask nonzero --bias --spatial auto --model m.json --json")
    applied = run("predict m.json b.nii --out labels.nii --json --plot b.png")

    for key in ("centers", "spatial"):
        assert json.loads(fitted)[key] == json.loads(applied)[key]
    labels = nibabel.load("labels.nii").get_fdata()
    assert (labels == (truth + 1) * head).mean() > 0.99
    for model in ("m.json", softmeans.load("m.json")):
        np.testing.assert_array_equal(segment("b.nii", model=model).labels + 1, labels)
    assert "of 1 channel" in run("predict m.json a.nii b.nii", 1)
    assert "never overwritten" in run("predict m.json a.nii --out m.json", 1)


def test_a_model_refuses_what_it_has_settled_and_recalls_its_mask():
    image = LEVELS[tissues((20, 20))]
    found = segment(image, 3, mask=np.tri(20))
    with pytest.raises(ValueError, match="leave out spatial, n_clusters, m"):
        segment(image, 3, spatial=1, model=found, m=2)
    with pytest.warns(UserWarning, match="inside a mask"):
        segment(image, model=found)


@pytest.mark.parametrize("factor", [1 / 255, 16])
def test_an_image_in_other_units_than_the_model_gets_a_warning(factor):
    image = LEVELS[tissues((20, 20))]
    with pytest.warns(UserWarning, match="If the units differ"):
        segment(image * factor, model=segment(image, 3))
    with pytest.warns(UserWarning, match="in channel 1 .* If the units differ"):
        segment([image, image * factor], model=segment([image, image], 3))
