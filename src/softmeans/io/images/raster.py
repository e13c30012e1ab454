"""Georeferenced rasters, through rasterio: the bands of one or more files, a window at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.extras import require
from softmeans.io.images.base import (
    TIFF,
    Channels,
    Image,
    Mask,
    Refusal,
    both,
    check_size,
    decoding,
    nonzero,
    suffix_of,
)
from softmeans.io.images.grid import Grid, Window, as_ranges
from softmeans.io.watch import Watch

# Naming the driver stops GDAL from taking a file for something else, such as a link to a server.
DRIVERS = {".jp2": "JP2OpenJPEG", ".vrt": "VRT", ".img": "HFA"} | dict.fromkeys(TIFF, "GTiff")
CACHE_BYTES = 64 << 20  # GDAL's own default is a twentieth of the machine's memory
ALPHA_WINDOW, MOST_OPACITIES = 32, 8
_TAGS = (33922, 34264, 34735, 42113, 50844)  # tie points, matrix, keys, nodata, camera model


def is_raster(path: Path) -> bool:
    """Whether a file has a place on the earth, nodata or a mask band, which only GDAL reads."""
    suffix = suffix_of(path)
    if suffix not in TIFF:
        return _driver(path) is not None
    beside = [path.with_suffix(end) for end in (".tfw", ".TFW", ".wld")]
    if any(file.exists() for file in (*beside, Path(f"{path}.msk"), Path(f"{path}.aux.xml"))):
        return True
    with decoding(path), require("tifffile", "images").TiffFile(path) as tiff:
        tags = tiff.pages.first.tags
        return any(tag in tags for tag in _TAGS) or any(page.is_mask for page in tiff.pages[1:2])


def _driver(path: Path) -> str | None:
    """An .img file is ERDAS's or ENVI's, or else half of an Analyze pair, which is a scan."""
    if suffix_of(path) != ".img" or _starts_with(path, b"EHFA"):
        return DRIVERS.get(suffix_of(path))
    headers = path.with_suffix(".hdr"), path.with_suffix(".HDR"), Path(f"{path}.hdr")
    return "ENVI" if any(_starts_with(header, b"ENVI") for header in headers) else None


def _starts_with(path: Path, magic: bytes) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


@contextmanager
def gdal(**settings: Any) -> Iterator[Any]:
    """Yield rasterio, with a small cache, and silent about rasters that have no place."""
    rasterio = require("rasterio", "geo")
    unplaced = rasterio.errors.NotGeoreferencedWarning
    with (
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_TIFF_INTERNAL_MASK=True, **settings),
        warnings.catch_warnings(action="ignore", category=unplaced),
    ):
        yield rasterio


@contextmanager
def open_raster(paths: Sequence[Path], grid: Grid | None = None) -> Iterator["Raster"]:
    """Open files as one raster, on `grid` or else on the finest of their grids."""
    with gdal() as rasterio, ExitStack() as stack:
        files = []
        for path in paths:
            watch = Watch(path)
            with decoding(path):
                dataset = rasterio.open(path.absolute(), driver=_driver(path))
                files.append(_File(stack.enter_context(dataset), watch))
        yield Raster(files, grid)


class Raster:
    """The bands of some files, on one grid."""

    def __init__(self, files: Sequence["_File"], grid: Grid | None) -> None:
        finest = max(files, key=lambda file: file.grid.shape)
        self._files, self.grid = files, grid or finest.grid
        for file in files:
            with decoding(file.watch.name):
                self.grid.require_same_ground(file.grid)
        self.name = finest.watch.name
        self.block_shape: tuple[int, int] = finest.dataset.block_shapes[0]
        self.n_channels = sum(file.n_channels for file in files)
        self.dtype = np.result_type(*(file.dtype for file in files))
        self.paths = tuple(path for file in files for path in file.dataset.files)
        # Files of different types, such as a band and a terrain model, do not share a unit.
        alike = len({file.dtype for file in files}) == 1
        self.channels: Channels = "colours" if alike else "scans"

    def read(self, window: Window) -> Image:
        """Return a window's pixels. One is visible only if every band has a value there."""
        shape = [part.stop - part.start for part in window]
        planes = np.empty((self.n_channels, *shape), self.dtype)
        start, visible = 0, None
        for file in self._files:
            with file.watch.reading(), decoding(file.watch.name):
                valid = file.read(window, self.grid, planes[start : start + file.n_channels])
            start, visible = start + file.n_channels, both(visible, valid)
        return Image(np.moveaxis(planes, 0, -1), visible, self.channels)

    def read_mask(self, window: Window) -> Mask:
        """Return where a window has a value other than 0."""
        part = self.read(window)
        return np.asarray(both(np.asarray(nonzero(part.values).any(axis=-1)), part.visible))

    def read_all(self) -> Image:
        way_out = "softmeans segment takes it window by window, with .tif outputs and no --bias."
        with decoding(self.name):
            check_size((*self.grid.shape, self.n_channels), way_out)
        whole, size = self.read(self.grid.whole), self.grid.pixel_size()
        place: dict[str, Any] = {"grid": self.grid, "pixel_size": size, "files": self.paths}
        return Image(whole.values, whole.visible, self.channels, **place)


def _holds_data(dataset: Any, band: int) -> bool:
    """Whether a band that is marked as alpha is a measurement.

    GDAL marks any fourth band of bytes so, and aerial photographs keep near infrared there.
    True alpha has one value over most of what is visible, or only a few.
    """
    sides = (
        [
            (at, min(at + ALPHA_WINDOW, length))
            for at in range(length // 10, length, -(-length // 5))
        ]
        for length in dataset.shape
    )
    seen = np.concatenate([dataset.read(band, window=window).ravel() for window in product(*sides)])
    counts = np.unique(seen[seen > 0], return_counts=True)[1]
    return len(counts) > MOST_OPACITIES and bool(counts.max() < counts.sum() / 2)


def _check_whole(dataset: Any) -> None:
    """GDAL would fill an ENVI raster that was cut short with zeros."""
    header, pixel_bytes = dataset.tags(ns="ENVI"), sum(np.dtype(t).itemsize for t in dataset.dtypes)
    promised = int(header.get("header_offset", 0)) + dataset.width * dataset.height * pixel_bytes
    if header.get("file_compression") != "1" and Path(dataset.name).stat().st_size < promised:
        raise EOFError(f"it holds fewer than its {promised:,} bytes")


class _File:
    """The bands of one file, without alpha, and in their true units or their palette's colours."""

    def __init__(self, dataset: Any, watch: Watch) -> None:
        if dataset.subdatasets or not dataset.count:
            raise Refusal("holds several rasters. Save them as the bands of one, or one per file.")
        if dataset.driver == "ENVI":
            _check_whole(dataset)
        self.dataset, self.watch, self.grid = dataset, watch, Grid.of(dataset)
        kinds = dict(zip(dataset.indexes, (kind.name for kind in dataset.colorinterp), strict=True))
        self._alphas = [band for band in kinds if kinds[band] == "alpha"]
        self._alphas = [band for band in self._alphas if not _holds_data(dataset, band)]
        self._bands = [band for band in kinds if band not in self._alphas]
        flags = {flag.name for flag in dataset.mask_flag_enums[0]}
        self._has_mask_band = not flags & {"all_valid", "alpha"} and flags != {"nodata"}
        self._nodata, self._scales, self._offsets, types = (
            [listed[band - 1] for band in self._bands]
            for listed in (dataset.nodatavals, dataset.scales, dataset.offsets, dataset.dtypes)
        )
        if any("complex" in name for name in types):
            raise Refusal("holds complex numbers. Save their amplitudes.")
        self._stored = self.dtype = np.result_type(*types)
        self.n_channels, self._palette = len(self._bands), None
        self._rescaled = set(self._scales) != {1} or set(self._offsets) != {0}
        if list(kinds.values()) == ["palette"]:
            colours = list(dataset.colormap(1).values())
            self._palette = np.array(colours, np.uint8).T[:3]
            self.n_channels, self.dtype = 3, self._palette.dtype
        elif self._rescaled:
            self.dtype = np.result_type(self._stored, np.float32)

    def read(self, window: Window, grid: Grid, out: NDArray[Any]) -> Mask | None:
        """Fill `out`, (channels, rows, columns), with a window of `grid`; return what is valid."""
        if grid.shape == self.grid.shape:
            return self._read(window, out)
        # Take the pixel under each centre. GDAL's own resampling depends on where a window ends.
        rows, columns = (
            (2 * np.arange(part.start, part.stop) + 1) * ours // (2 * theirs)
            for part, ours, theirs in zip(window, self.grid.shape, grid.shape, strict=True)
        )
        window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        rows, columns = rows - rows[0], columns - columns[0]
        own = np.empty((len(out), rows[-1] + 1, columns[-1] + 1), out.dtype)
        valid = self._read(window, own)
        out[:] = own.take(columns, axis=2).take(rows, axis=1)
        return None if valid is None else valid.take(columns, axis=1).take(rows, axis=0)

    def _read(self, window: Window, out: NDArray[Any]) -> Mask | None:
        ranges = as_ranges(window)
        direct = self._palette is None and out.dtype == self._stored
        stored = out if direct else np.empty((len(self._bands), *out.shape[1:]), self._stored)
        self.dataset.read(self._bands, out=stored, window=ranges)
        valid = self.dataset.read_masks(1, window=ranges) > 0 if self._has_mask_band else None
        for band in self._alphas:
            valid = both(valid, self.dataset.read(band, window=ranges) > 0)
        # GDAL's own mask of nodata would read each band a second time.
        for plane, nodata in zip(stored, self._nodata, strict=True):
            if nodata is not None:
                valid = both(valid, plane != (int(nodata) if nodata.is_integer() else nodata))
        if self._palette is not None:
            out[:] = self._palette[:, stored[0]]
        elif self._rescaled:
            for plane, into, scale, offset in zip(
                stored, out, self._scales, self._offsets, strict=True
            ):
                np.multiply(plane, scale, out=into, dtype=into.dtype)
                into += offset
        elif not direct:
            out[:] = stored
        return valid
