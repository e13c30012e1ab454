"""Image files, through `softmeans segment` and `softmeans.segment`."""

import json
import struct
import zlib

import numpy as np
import pytest
from typer.testing import CliRunner

import softmeans
from softmeans.cli import app
from softmeans.io.images import read_image

Image = pytest.importorskip("PIL.Image")
imagecodecs, nibabel, tifffile = map(pytest.importorskip, ["imagecodecs", "nibabel", "tifffile"])

TRUTH = np.array([2, 0, 1])[np.indices((48, 32))[0] // 16]
GREY = np.array([20, 120, 220], np.uint8)[TRUTH]
COLOURS = np.array([[0, 0, 200], [200, 0, 0], [0, 200, 0]], np.uint8)
FAINT = (30_000 + TRUTH).astype(np.uint16)  # equal in their high 8 bits
FAINT_RGB = np.dstack([FAINT] * 3)
VOLUME = np.stack([GREY] * 5)
AFFINE = np.array([[0, -2, 0, 90], [1.5, 0, 0, -126], [0, 0, 3, -72], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(app, ["segment", *command.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def with_palette(name):
    picture = Image.fromarray((2 - TRUTH).astype(np.uint8))
    picture.putpalette(COLOURS[::-1].tobytes())
    picture.save(name)


def turned(name):
    exif = Image.Exif()
    exif[0x0112] = 6  # a phone held upright
    Image.fromarray(np.rot90(GREY)).save(name, exif=exif, quality=95)


PICTURES = {
    "grey.png": Image.fromarray(GREY).save,
    "colour.PNG": Image.fromarray(COLOURS[TRUTH]).save,
    "opaque.png": Image.fromarray(COLOURS[TRUTH]).convert("RGBA").save,
    "grey16.png": Image.fromarray(FAINT).save,
    "colour16.png": lambda name: imagecodecs.imwrite(name, FAINT_RGB),
    "palette.png": with_palette,
    "jpeg.png": lambda name: Image.fromarray(GREY).save(name, "JPEG"),
    "colour.jpg": Image.fromarray(COLOURS[TRUTH]).save,
    "cmyk.jpg": Image.fromarray(COLOURS[TRUTH]).convert("CMYK").save,
    "turned.jpg": turned,
    "lzw16.tif": lambda name: tifffile.imwrite(name, FAINT, compression="lzw", byteorder=">"),
    "colour16.tiff": lambda name: tifffile.imwrite(name, FAINT_RGB),
    "jpeg.tif": lambda name: tifffile.imwrite(name, COLOURS[TRUTH], compression="jpeg"),
    "float.tif": lambda name: tifffile.imwrite(name, GREY * np.float32(1e-6)),
    "palette.tif": with_palette,
    "negative.tif": lambda name: tifffile.imwrite(name, 255 - GREY, photometric="miniswhite"),
    "cmyk.tif": Image.fromarray(COLOURS[TRUTH]).convert("CMYK").save,
    "planar.tif": lambda name: tifffile.imwrite(
        name, np.moveaxis(COLOURS[TRUTH], -1, 0), photometric="rgb", planarconfig="separate"
    ),
    "channels.tif": lambda name: tifffile.imwrite(name, np.stack([GREY] * 2), imagej=True),
    "flat.nii": nibabel.Nifti1Image(GREY, AFFINE).to_filename,
}


@pytest.mark.parametrize("name", PICTURES)
def test_pictures_as_people_save_them(name):
    PICTURES[name](name)
    run(f"{name} -c 3 --out labels.png")
    np.testing.assert_array_equal(Image.open("labels.png"), TRUTH + 1)


@pytest.mark.parametrize("depth", [3, 5])
@pytest.mark.parametrize("appended", [False, True])
def test_a_tiff_stack_is_a_volume(depth, appended):
    for part in VOLUME[:depth] if appended else [VOLUME[:depth]]:
        tifffile.imwrite("stack.tif", part, photometric="minisblack", append=True)
    run("stack.tif -c 3 --out labels.tif --memberships maps.tif --plot picture.png")
    np.testing.assert_array_equal(tifffile.imread("labels.tif"), [TRUTH + 1] * depth)
    np.testing.assert_array_equal(tifffile.imread("maps.tif").argmax(axis=1), [TRUTH] * depth)
    assert Image.open("picture.png").width > 1000


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("code", ["sform", "qform"])
def test_a_volume_keeps_its_place_and_drops_its_scaling(kind, code):
    values = np.dstack([GREY] * 3).astype(np.int16)  # three slices, not three colours
    values[:, :4] = 0
    scan = kind(values[..., None], None)
    getattr(scan, f"set_{code}")(AFFINE, code="mni")
    scan.header.set_slope_inter(0.5, 0)
    scan.header["descrip"] = "a patient's name"
    scan.to_filename("scan.nii.gz")
    command = "scan.nii.gz -c 3 --mask nonzero --out l.nii.gz --memberships u.nii --json"
    report = json.loads(run(command))

    want = np.where(values > 0, TRUTH[..., None] + 1, 0)
    np.testing.assert_allclose(report["centers"], [[10], [60], [110]], atol=1e-3)
    assert report["sizes"] == np.bincount(want.ravel())[1:].tolist()
    labels, maps = nibabel.load("l.nii.gz"), nibabel.load("u.nii")
    np.testing.assert_array_equal(labels.get_fdata(), want)
    np.testing.assert_allclose(maps.get_fdata(), np.eye(4)[want][..., 1:], atol=1e-6)
    for written in (labels, maps):
        np.testing.assert_allclose(written.affine, AFFINE, atol=1e-5)
        assert written.header[f"{code}_code"] == 4 and written.header["descrip"] == b""


def test_the_fourth_axis_of_a_volume_holds_channels():
    values = np.random.default_rng(0).random((4, 5, 6, 2), np.float32)
    nibabel.Nifti1Image(values, AFFINE).to_filename("two.nii")
    np.testing.assert_array_equal(read_image("two.nii").values, values)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg", "mask.tif", "bits.png", "bits.tif"])
def test_masks(name):
    inside = np.indices(TRUTH.shape)[1] > 10
    Image.fromarray(GREY).save("a.png")
    picture = Image.fromarray(inside)
    (picture if "bits" in name else picture.convert("RGB")).save(name)
    run(f"a.png -c 3 --mask {name} --out labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), (TRUTH + 1) * inside)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_pixels_are_outside(name):
    alpha = np.where(np.indices(TRUTH.shape)[1] > 10, 255, 0).astype(np.uint8)
    Image.fromarray(np.dstack([COLOURS[TRUTH], alpha])).save(name)
    np.testing.assert_array_equal(softmeans.segment(name, 3).labels, np.where(alpha, TRUTH, -1))


def test_more_labels_than_a_byte_holds():
    values = np.arange(300, dtype=np.uint16).reshape(15, 20)
    Image.fromarray(values * 100).save("a.png")
    assert "300 clusters" in run("a.png -c 300 --algorithm kmeans --out labels.png")
    np.testing.assert_array_equal(Image.open("labels.png"), values + 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("absent.png -c 3", "No such file"),
        ("a.png -c 3 --mask nonzer", "nonzer: No such file"),
        ("a.png -c 3 --out a.png", "never overwritten"),
        ("v.nii -c 3 --mask moved.nii --out moved.nii", "never overwritten"),
        ("a.png -c 3 --out b.tif --memberships b.tif", "same name"),
        ("a.png -c 3 --out b.jpg", "cannot hold labels"),
        ("a.png -c 3 --out b.png --memberships c.png", "cannot hold membership maps"),
        ("v.nii -c 3 --out b.png", "labels of a volume"),
        ("v.nii -c 3 --mask a.png", "shape"),
        ("v.nii -c 3 --mask moved.nii", "affine"),
        ("a.png -c 4 --out b.png", "3 distinct values"),
        ("a.png -c 3000000 --memberships b.npy", "limit"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(command, message, tmp_path):
    Image.fromarray(GREY).save("a.png")
    nibabel.Nifti1Image(VOLUME, AFFINE).to_filename("v.nii")
    nibabel.Nifti1Image(VOLUME, np.diag([-1, 1, 1, 1])).to_filename("moved.nii")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert message in run(command, status=1)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.8])
@pytest.mark.parametrize(
    "name", ["a.png", "a.jpg", "a.tif", "imagej.tif", "long.tif", "pages.tif", "a.nii", "a.nii.gz"]
)
def test_a_truncated_file_is_refused(name, kept, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (6, 50, 50), np.uint8)
    if "nii" in name:
        nibabel.Nifti1Image(noise, AFFINE).to_filename(name)
    elif name in ("a.tif", "imagej.tif", "long.tif"):
        tifffile.imwrite(name, noise, imagej=name != "a.tif", truncate=name == "long.tif")
    else:
        first, *more = map(Image.fromarray, noise)
        first.save(name, **{"save_all": True, "append_images": more} if "tif" in name else {})
    assert read_image(name).shape[-2:] == (50, 50)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(ValueError, match="damaged"):
        read_image(name)


def test_size_is_refused_from_the_header_alone(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    header["vox_offset"] = 352
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))

    Image.fromarray(GREY).save("a.png")
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">II", 50_000, 50_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)

    tifffile.imwrite("a.tif", GREY, metadata=None, rowsperstrip=50_000)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(50_000)

    for name in ("a.nii", "a.png", "a.tif"):
        with pytest.raises(ValueError, match="the limit"):
            read_image(name)


@pytest.mark.parametrize(
    ("photometric", "dtype"),
    [("cielab", "i1"), ("cielab", "u1"), ("cielab", "i2"), ("icclab", "u1")],
)
def test_lab_values_keep_their_signs(photometric, dtype):
    lab = np.array([[20, -1, 1], [60, 40, -30], [80, -50, 60]])
    levels = 256 ** np.dtype(dtype).itemsize
    stored = lab * [(levels - 1) / 100, levels / 256, levels / 256]
    stored[:, 1:] += 128 * (photometric == "icclab")
    pixels = stored.round().astype(int).astype(dtype)[TRUTH]
    tifffile.imwrite("a.tif", pixels, photometric=photometric)
    np.testing.assert_allclose(softmeans.segment("a.tif", 3).centers, lab, atol=0.01)


@pytest.mark.parametrize("mode", ["LA", "RGBA", "PA"])
def test_the_alpha_of_a_pillow_image_is_no_channel(mode):
    alpha = np.array([0, 90, 255], np.uint8)[np.indices(TRUTH.shape)[1] % 3]
    picture = Image.fromarray(GREY).convert(mode)
    picture.putalpha(Image.fromarray(alpha))
    np.testing.assert_array_equal(softmeans.segment(picture, 3).labels, np.where(alpha, TRUTH, -1))


def test_a_pillow_image_in_lab():
    picture = Image.fromarray(COLOURS[TRUTH]).convert("LAB")
    found = softmeans.segment(picture, 3)
    np.testing.assert_array_equal(found.labels, TRUTH)
    # Blue has a negative b*, red a positive a*, and green a negative a*.
    assert found.centers[0, 2] < -50 and found.centers[1, 1] > 50 and found.centers[2, 1] < -50


@pytest.mark.parametrize(("name", "lost"), [("a.hdr", "a.img"), ("a.img", "a.hdr")])
def test_half_of_a_pair_is_not_called_damaged(name, lost, tmp_path):
    nibabel.Nifti1Pair(VOLUME, AFFINE).to_filename(name)
    (tmp_path / lost).unlink()
    assert f"{lost[1:]} beside it" in run(f"{name} -c 3", status=1)


@pytest.mark.parametrize("name", ["minc1_4d.mnc", "minc2_4d.mnc"])
def test_time_is_not_space_though_minc_keeps_it_first(name):
    pytest.importorskip("h5py")
    path = pytest.importorskip("nibabel.testing").data_path / name
    run(f"{path} -c 2 --out labels.nii")
    scan, labels, image = nibabel.load(path), nibabel.load("labels.nii"), read_image(path)
    np.testing.assert_array_equal(image.values, np.moveaxis(scan.dataobj, 0, -1))
    np.testing.assert_allclose(labels.affine, scan.affine)
    assert labels.shape == (10, 20, 20) and image.pixel_size == ("volumes_ml", 0.008)


@pytest.mark.parametrize("name", ["a.gif", "a.dcm", "a.nrrd"])
def test_another_format_is_not_called_damaged(name):
    Image.fromarray(GREY).save(name, "GIF")
    assert "not in a supported format" in run(f"{name} -c 3", status=1)


def test_the_calibration_of_imagej_gives_volumes():
    metadata = {"axes": "ZYX", "unit": "mm", "spacing": 3}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(2, 2), metadata=metadata)
    volumes = json.loads(run("a.tif -c 3 --json"))["volumes_ml"]
    np.testing.assert_allclose(volumes, [VOLUME.size / 3 * 0.5 * 0.5 * 3 / 1000] * 3)
