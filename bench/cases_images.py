"""The suites on scans and rasters."""

from functools import partial

import inputs
import numpy as np
import pytest
from cases_on_disk import peaks, python, written
from jobs import jobs
from settings import ON_CPU, SCALE, THREADS

import softmeans

# The shapes of some gain fields, over coordinates from −1 to 1, and their range within the brain.
FIELDS = {
    "wave": (lambda x, y, z: np.sin(1.6 * x + 0.4) + 0.8 * y * z + 0.5 * z, 0.4),
    "ramp": (lambda x, y, z: x + y - z, 0.2),
    "coil": (lambda x, y, z: np.exp(-((x - 0.7) ** 2 + (y + 0.5) ** 2 + z**2) / 0.9), 0.7),
    "bowl": (lambda x, y, z: -(x**2 + y**2 + z**2), 0.4),
    "ripple": (lambda x, y, z: np.sin(4 * x + 1) * np.cos(3 * y) + 0.5 * np.sin(3 * z), 0.4),
}
N4_SHRINK = 4  # as ANTs has it by default; on every voxel N4 takes minutes
BANDS, TILE = 4, 512

# Reads every block, and writes a map that is as hard to compress as ours but costs nothing to find.
RASTERIO = """
import rasterio
with rasterio.Env(GDAL_CACHEMAX=64 << 20), rasterio.open("{path}") as scene:
    storage = dict(count=1, dtype="uint8", compress="deflate", zlevel=1, bigtiff="if_safer")
    with rasterio.open("map.tif", "w", **scene.profile | storage) as out:
        for _, window in scene.block_windows():
            first = scene.read(window=window)[:1]
            out.write(((first >> 12) + (first > 0)).astype("uint8"), window=window)
"""


def scan(sigma, field=None):
    """Return the T1 template with noise and a gain field, its brain and its tissues."""
    values, tissues = inputs.scan("t1"), inputs.scan("tissue")
    brain = values > 0
    if field is not None:
        form, span = FIELDS[field]
        axes = (np.linspace(-1, 1, length, dtype="f4") for length in values.shape)
        wave = np.asfortranarray(form(*np.meshgrid(*axes, indexing="ij", sparse=True)))
        values = values * (1 + span * ((wave - wave[brain].min()) / np.ptp(wave[brain]) - 0.5))
    if sigma:
        values = values + sigma * np.random.default_rng(0).standard_normal(brain.T.shape, "f4").T
    return values, brain, tissues


def segment(given, seed, **options):
    return lambda: softmeans.segment(given[0], 3, given[1], **options, **ON_CPU).labels


def scikit_fuzzy(given, seed):
    (values, brain, _), cmeans = given, pytest.importorskip("skfuzzy").cmeans

    def call():
        labels = np.full(brain.shape, -1)
        centers, u, *_ = cmeans(values[brain][None], 3, 2, 0.005, 1000, seed=seed)
        labels[brain] = u[centers[:, 0].argsort()].argmax(axis=0)
        return labels

    return call


def n4_then_segment(given, seed):
    (values, brain, _), sitk = given, pytest.importorskip("SimpleITK")
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(THREADS)
    positive = np.maximum(values, 1, dtype="f4")  # N4 takes logarithms
    image, mask = (sitk.GetImageFromArray(array.T) for array in (positive, brain.view("u1")))

    def call():
        n4 = sitk.N4BiasFieldCorrectionImageFilter()
        n4.Execute(*(sitk.Shrink(part, [N4_SHRINK] * 3) for part in (image, mask)))
        gains = np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)).T)
        return segment((values / gains, brain), seed)()

    return call


def dice(given, labels):
    pairs = [(labels == k, given[2] == k + 1) for k in range(3)]
    return {"dice": float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))}


def images():
    clean = {"no noise": partial(scan, 0)}
    noisy = {f"noise {sigma}": partial(scan, sigma) for sigma in (5, 10, 20, 30)}
    strengths = "auto", 0, 0.25, 0.5, 1, 2, 4, 8
    ours = {f"spatial={spatial}": partial(segment, spatial=spatial) for spatial in strengths}
    theirs = {"scikit-fuzzy": scikit_fuzzy}
    return jobs("images", clean, ours, theirs, dice) + jobs("images", noisy, ours, judge=dice)


def bias():
    cases = {
        f"{field or 'even'}{f', noise {sigma}' * bool(sigma)}": partial(scan, sigma, field)
        for sigma in (0, 10)
        for field in (None, *FIELDS)
    }
    ours = {"bias=True": partial(segment, bias=True), "uncorrected": segment}
    return jobs("bias", cases, ours, {"N4, then segment": n4_then_segment}, dice)


def write_scene(path, gigabytes, **layout):
    """Six kinds of ground in fields of 16 pixels with stray ones among them, and a blank corner."""
    rasterio, rng = pytest.importorskip("rasterio"), np.random.default_rng(0)
    tiles = max(1, round((gigabytes * SCALE * 1e9 / (2 * BANDS)) ** 0.5 / TILE))
    side = tiles * TILE
    kinds = rng.integers(6, size=(TILE // 16, side // 16)).repeat(16, 0).repeat(16, 1)
    kinds = np.where(rng.random(kinds.shape) < 0.1, rng.integers(6, size=kinds.shape), kinds)
    spectra = 4096 * np.array([rng.permutation(6) for _ in range(BANDS)]) + 2048
    strip = (spectra[:, kinds] + 400 * rng.standard_normal((BANDS, *kinds.shape), "f4")).clip(1)
    place = {"crs": "EPSG:32618", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    options = {"dtype": "uint16", "nodata": 0, **place, **layout}
    with rasterio.open(path, "w", "GTiff", side, side, BANDS, **options) as scene:
        for top in range(0, side, TILE):
            rows = np.roll(strip.astype("u2"), rng.integers(side), axis=2)
            rows[..., : max(0, side // 2 - top)] = 0
            scene.write(rows, window=((top, top + TILE), (0, side)))


def rasters():
    tiled = {"tiled": True, "blockxsize": TILE, "blockysize": TILE}
    layouts = {"tiles": tiled, "strips": {}, "deflate": tiled | {"compress": "deflate"}}
    cases = {
        f"4 GB, {name}": partial(
            written, "scene.tif", partial(write_scene, gigabytes=4, bigtiff=True, **layout), 6
        )
        for name, layout in layouts.items()
    }
    command = "segment", "{path}", "-c", "{c}", "--out", "map.tif", "--backend", "cpu"
    ours = {"segment --out": python("-m", "softmeans", *command, "--threads", str(THREADS))}
    return jobs("rasters", cases, ours, {"rasterio": python("-c", RASTERIO)}, peaks)


JOBS = [job for suite in (images, bias, rasters) for job in suite()]
