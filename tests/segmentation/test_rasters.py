"""Georeferenced rasters, in memory and window by window."""

import json
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import oracle
import pytest
from typer.testing import CliRunner

from softmeans import segment, segment_file
from softmeans.cli import app
from softmeans.segmentation import windowed

rasterio = pytest.importorskip("rasterio")
pytest.importorskip("tifffile")

SHAPE = 70, 100
UTM = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}
TRUTH = np.array([2, 0, 1])[np.indices(SHAPE)[1] // 34]
CENTERS = np.array([[30, 40, 20], [90, 120, 60], [200, 180, 220]])
BANDS = np.moveaxis(CENTERS[TRUTH] + np.random.default_rng(0).integers(-9, 10, (*SHAPE, 3)), -1, 0)
VALID = np.tri(*SHAPE, 50, dtype=bool)
LABELS = (TRUTH + 1) * VALID


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["in memory", "by windows"])
def limit(request, small_blocks):
    return {"memory_limit": 0 if request.param == "by windows" else "1GB"}


def write(name, bands, dtype="uint8", mask=None, attributes=None, **options):
    size = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2]}
    with rasterio.open(name, "w", dtype=dtype, **size, **UTM | options) as raster:
        for key, value in (attributes or {}).items():
            setattr(raster, key, value)
        raster.write(bands.astype(dtype))
        if mask is not None:
            raster.write_mask(mask)
    return name


def read(name):
    with rasterio.open(name) as raster:
        return raster.read()


def with_nodata(name, dtype, nodata, **options):
    return write(name, np.where(VALID, BANDS, nodata), dtype, nodata=nodata, **options)


def with_external_mask():
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        return write("a.tif", BANDS, mask=VALID)


def with_world_file():
    Path("a.tfw").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        return write("a.tif", BANDS, mask=VALID, crs=None, transform=None)


def as_vrt():
    pytest.importorskip("rasterio.shutil").copy(with_nodata("b.tif", "uint8", 0), "a.vrt", "VRT")
    return "a.vrt"


SCENES = {
    "nodata 0": lambda: with_nodata("a.tif", "uint8", 0),
    "nodata -32768": lambda: with_nodata("a.TIFF", "int16", -32768, compress="lzw", **TILES),
    "nodata NaN": lambda: with_nodata("a.tif", "float32", np.nan, interleave="band"),
    "nodata -3.4e38": lambda: with_nodata("a.tif", "float32", -3.4e38, bigtiff=True),
    "nodata -inf": lambda: with_nodata("a.tif", "float64", -np.inf, endianness="big"),
    "nodata -9999.9": lambda: with_nodata("a.tif", "float32", -9999.9),
    "mask band": lambda: write("a.tif", BANDS, mask=VALID, **TILES),
    "mask file": with_external_mask,
    "alpha": lambda: write("a.tif", np.r_[BANDS, [255 * VALID]], photometric="rgb", alpha="yes"),
    "scaled": lambda: write(
        "a.tif",
        (BANDS + 50) * 100 * VALID,
        "uint16",
        nodata=0,
        attributes={"scales": [0.01] * 3, "offsets": [-50] * 3},
    ),
    "world file": with_world_file,
    "cloud optimised": lambda: with_nodata("a.tif", "uint16", 0, driver="COG", blocksize=32),
    "ERDAS": lambda: with_nodata("a.img", "uint8", 0, driver="HFA"),
    "ENVI": lambda: with_nodata("a.img", "int16", -9999, driver="ENVI", interleave="bil"),
    "VRT": as_vrt,
    "a file per band": lambda: [
        write(f"b{i}.tif", (band * (VALID | (i != 1)))[None], "uint16", nodata=0)
        for i, band in enumerate(BANDS)
    ],
}


@pytest.mark.parametrize("scene", SCENES)
def test_scenes_as_they_are_shipped(scene, limit):
    found = segment_file(SCENES[scene](), 3, out="labels.tif", **limit)
    np.testing.assert_allclose(found.centers, CENTERS, atol=0.5)
    with rasterio.open("labels.tif") as labels:
        np.testing.assert_array_equal(labels.read(1), LABELS)
        assert labels.transform == UTM["transform"] and labels.nodata == 0
        assert labels.crs == (None if scene == "world file" else UTM["crs"])
    assert found.sizes.tolist() == np.bincount(LABELS.ravel())[1:].tolist()
    if scene != "world file":
        np.testing.assert_allclose(found.measures["areas_km2"], found.sizes * 0.03**2)


@pytest.mark.parametrize("layout", [{}, TILES], ids=["strips", "tiles"])
@pytest.mark.parametrize("all_pixels", [False, True])
def test_memberships_match_the_oracle(layout, all_pixels, limit):
    scene = with_nodata("a.tif", "uint8", 0, **layout)
    found = segment_file(scene, 3, memberships="u.tif", all_pixels=all_pixels, m=2, **limit)
    rows = BANDS[:, VALID].T.astype(float)
    centers = oracle.iterate(rows, CENTERS.astype(float), 2, 20)
    np.testing.assert_allclose(found.centers, centers, atol=0.01)
    with rasterio.open("u.tif") as maps:
        want = oracle.one_pass(rows, centers, 2).memberships
        np.testing.assert_allclose(maps.read()[:, VALID].T, want, atol=1e-4)
        np.testing.assert_array_equal(maps.dataset_mask() > 0, VALID)
        assert maps.crs == UTM["crs"] and maps.descriptions[2] == "class 3"


@pytest.mark.parametrize("layout", [{}, TILES], ids=["strips", "tiles"])
def test_smoothing_leaves_no_seams_between_windows(layout, small_blocks):
    scene = with_nodata("a.tif", "uint8", 0, **layout)
    whole = segment(scene, 3, spatial=2)
    segment_file(scene, model=whole, memberships="u.tif", memory_limit=0)
    np.testing.assert_allclose(np.moveaxis(read("u.tif"), 0, -1), whole.memberships, atol=1e-6)


@pytest.mark.parametrize("all_pixels", [False, True])
def test_windows_on_a_gpu(all_pixels, cuda_backend, small_blocks):
    scene, options = with_nodata("a.tif", "uint8", 0), {"backend": "cuda", "memory_limit": 0}
    found = segment_file(scene, 3, out="labels.tif", all_pixels=all_pixels, **options)
    assert found.preview.result.backend == "cuda"
    np.testing.assert_allclose(found.centers, segment(scene, 3, backend="cpu").centers, atol=0.01)
    np.testing.assert_array_equal(read("labels.tif")[0], LABELS)


def test_bands_and_a_mask_of_other_resolutions(limit):
    coarse = {"transform": rasterio.Affine(60, 0, 5e5, 0, -60, 4e6)}
    lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
    bands = [
        write("20m.jp2", BANDS[:1, ::2, ::2], "uint16", **coarse, **lossless),
        write("10m.jp2", BANDS[1:2], "uint16", **lossless),
    ]
    mask = write("clear.tif", VALID[None, ::2, ::2], **coarse)
    found = segment_file(bands, 3, mask, out="labels.tif", **limit)
    np.testing.assert_allclose(found.centers, CENTERS[:, :2], atol=1)
    clear = VALID[::2, ::2].repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(read("labels.tif")[0], (TRUTH + 1) * clear)


def test_near_infrared_that_gdal_marks_as_alpha_is_clustered(limit):
    scene = write("a.tif", BANDS[[0, 1, 2, 0]])
    with rasterio.open(scene) as raster:
        assert raster.colorinterp[3].name == "alpha"
    found = segment_file(scene, 3, **limit)
    np.testing.assert_allclose(found.centers, CENTERS[:, [0, 1, 2, 0]], atol=0.5)


@pytest.mark.parametrize("opacity", [255, 128])
@pytest.mark.parametrize("feather", [1, 5, 20])
def test_a_feathered_or_translucent_alpha_is_not_clustered(feather, opacity):
    alpha = opacity * (np.indices(SHAPE)[0] / feather).clip(0, 1)
    found = segment(write("a.tif", np.r_[BANDS, [alpha]]), 3)
    np.testing.assert_allclose(found.centers, CENTERS, atol=0.5)
    np.testing.assert_array_equal(found.mask, alpha > 0)


def test_areas_in_degrees_add_up_to_the_earth(limit):
    world = {"crs": "EPSG:4326", "transform": rasterio.Affine(3.6, 0, -180, 0, -2, 90)}
    tropics = np.abs(89 - 2 * np.indices((90, 100))[0]) < 30
    found = segment_file(write("a.tif", tropics[None], **world), 2, **limit)
    areas = found.measures["areas_km2"]
    np.testing.assert_allclose(areas.sum(), 510_065_622, rtol=1e-6)  # of the WGS 84 ellipsoid
    np.testing.assert_allclose(areas[1] / areas.sum(), np.sin(np.radians(30)), atol=0.003)


def test_control_points_and_an_unusual_projection_reach_the_map(limit):
    points = [rasterio.control.GroundControlPoint(r, c, c, -r) for r in (0, 9) for c in (0, 9)]
    segment_file(write("a.tif", BANDS, transform=None, gcps=points), 3, out="l.tif", **limit)
    with rasterio.open("l.tif") as labels:
        assert [(p.x, p.y) for p in labels.gcps[0]] == [(p.x, p.y) for p in points]

    segment_file(write("a.tif", BANDS, crs="+proj=eqearth +lon_0=11"), 3, out="l.tif", **limit)
    with rasterio.open("a.tif") as scene, rasterio.open("l.tif") as labels:
        assert scene.crs and labels.crs == scene.crs
    assert not list(Path().glob(".*"))


def test_a_new_map_is_not_shown_through_the_overviews_of_the_old():
    write("labels.tif", np.full((1, *SHAPE), 9))
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("labels.tif", "r+") as old:
        old.build_overviews([2])
    segment_file(write("a.tif", BANDS), 3, out="labels.tif")
    with rasterio.open("labels.tif") as labels:
        assert labels.read(1, out_shape=(35, 50)).max() == 3


def test_a_large_raster_is_sampled_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("softmeans.data.base.BLOCK_BYTES", 1 << 18)
    for name, value in {"SAMPLE_PIXELS": 5000, "PREVIEW_SIDE": 50, "PATCHES": 4}.items():
        monkeypatch.setattr(windowed, name, value)
    bands = np.tile(BANDS, (1, 12, 12)).astype("f4")
    bands[:, 400:410, 500:510] = 9000  # one pixel in 10,000
    scene = write("a.tif", bands, "float32")
    segment_file(scene, 4, out="labels.tif", memory_limit=0)  # imports and compiles

    tracemalloc.start()
    found = segment_file(scene, 4, out="labels.tif", memory_limit=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < bands.nbytes / 4 and found.n_fitted < 11_000
    np.testing.assert_allclose(found.centers, [*CENTERS, [9000] * 3], atol=1)
    assert found.sizes[3] == 100


def test_a_small_field_in_an_empty_scene_is_fitted_whole(monkeypatch):
    monkeypatch.setattr(windowed, "SAMPLE_PIXELS", 8000)
    monkeypatch.setattr(windowed, "PATCHES", 4)
    bands = np.zeros((3, 1000, 1500))
    bands[:, 700:770, 900:1000] = BANDS
    bands[0, 705:765:7, 950] = 30_000
    found = segment_file(write("a.tif", bands, "uint16", nodata=0), 3, memory_limit=0)
    np.testing.assert_allclose(found.centers, CENTERS, atol=0.5)
    assert (found.preview.n_strays, found.n_fitted) == (9, 7000 - 9)


def test_the_command_line_applies_a_model_to_the_next_scene():
    def run(command):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    with_nodata("a.tif", "uint8", 0)
    assert "km²" in run("segment a.tif -c 3 --model m.json")
    bright = TRUTH > 0  # a fit to this scene would number its classes otherwise
    bands = [write(f"b{i}.tif", band[None] * bright, nodata=0) for i, band in enumerate(BANDS)]
    command = f"predict m.json {' '.join(bands)} --out l.tif --memberships u.tif --json"
    assert json.loads(run(command))["sizes"] == [0, 32 * 70, 34 * 70]
    np.testing.assert_array_equal(read("l.tif")[0], (TRUTH + 1) * bright)
    np.testing.assert_array_equal(read("u.tif").argmax(axis=0)[bright], TRUTH[bright])


def cut_short():
    whole = Path(write("a.tif", BANDS)).read_bytes()
    Path("a.tif").write_bytes(whole[: len(whole) // 2])
    return "a.tif"


def with_a_bad_tile():
    with rasterio.open(write("a.tif", BANDS, compress="deflate", **TILES)) as raster:
        start = int(raster.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1))
    with open("a.tif", "r+b") as file:
        file.seek(start)
        file.write(bytes(100))
    return "a.tif"


def envi_cut_short():
    Path(write("a.img", BANDS, driver="ENVI")).write_bytes(Path("a.img").read_bytes()[:-900])
    return "a.img"


ELSEWHERE = {"transform": rasterio.Affine(30, 0, 5e5 + 30, 0, -30, 4e6)}
MISTAKES = {
    "same ground": lambda: [write("a.tif", BANDS), write("b.tif", BANDS, **ELSEWHERE)],
    "same projection": lambda: [write("a.tif", BANDS), write("b.tif", BANDS, crs="EPSG:32619")],
    "nothing to cluster": lambda: write("a.tif", 0 * BANDS, nodata=0),
    "distinct values": lambda: write("a.tif", VALID[None]),
    "complex numbers": lambda: write("a.tif", BANDS, "complex64"),
    r"\(0, 51\) is infinite": lambda: write("a.tif", np.where(VALID, BANDS, np.inf), "float32"),
    "damaged": cut_short,
    "fewer than its 21,000 bytes": envi_cut_short,
    "is damaged": with_a_bad_tile,
    "never overwritten": lambda: [write("a.tif", BANDS), write("labels.tif", BANDS)],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_nothing_is_written(message, limit):
    scene = MISTAKES[message]()
    before = {file: file.read_bytes() for file in Path().iterdir()}
    with pytest.raises(ValueError, match=message):
        segment_file(scene, 3, out="labels.tif", **limit)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_the_files_behind_a_vrt_are_never_overwritten(limit):
    with pytest.raises(ValueError, match="never overwritten"):
        segment_file(as_vrt(), 3, out="b.tif", **limit)


@pytest.mark.parametrize("scene", ["nodata 0", "mask band", "world file"])
def test_without_rasterio_the_extra_is_named(scene, monkeypatch):
    name = SCENES[scene]()
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(ImportError, match=r"\[geo\]"):
        segment(name, 3)


def test_the_landsat_scene(shared_data):
    with rasterio.open(shared_data / "landsat_rgb.tif") as scene:
        bands, valid = scene.read(), scene.read_masks().all(axis=0)
    found = segment(shared_data / "landsat_rgb.tif", 4)
    np.testing.assert_array_equal(found.mask, valid)
    rows = bands[:, valid].T.astype(float)
    np.testing.assert_allclose(oracle.iterate(rows, found.centers, 2, 1), found.centers, atol=0.02)
