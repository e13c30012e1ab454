"""Write a map as a GeoTIFF, a window at a time."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.io.atomic import StrPath, atomic_write
from softmeans.io.images.grid import Grid, Window, as_ranges
from softmeans.io.images.raster import gdal

Write = Callable[[Window, NDArray[Any]], None]

TILE_STEP = 16  # the sides of a TIFF's tiles are multiples of this
SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL reads these as part of the file before them


@contextmanager
def map_writer(
    path: StrPath,
    grid: Grid,
    n_bands: int,
    dtype: np.dtype[Any],
    block_shape: tuple[int, int] = (256, 256),
) -> Iterator[Write]:
    """Yield a function that writes a window's values, whose last axis is the band.

    Integers are labels, with 0 for no data. Floats are memberships, for which 0 is a value, so
    they get a mask band. Windows should be whole blocks: one written twice takes room twice.
    """
    labels = dtype.kind == "u"
    layout: dict[str, Any] = {"blockysize": block_shape[0]}
    if block_shape[1] < grid.shape[1]:
        layout |= {"blockxsize": block_shape[1], "tiled": True}
    place = {name: getattr(grid, name) for name in ("crs", "transform", "gcps", "rpcs")}
    storage = {"compress": "deflate", "zlevel": 1, "interleave": "band", "bigtiff": "if_safer"}
    storage |= {"photometric": "minisblack", "nodata": 0 if labels else None}
    storage["num_threads"] = 1  # on a full disk GDAL's threads lose the error, or crash

    def write(window: Window, values: NDArray[Any]) -> None:
        ranges = as_ranges(window)
        for band, plane in enumerate(np.moveaxis(values, -1, 0), 1):
            dataset.write(plane[None], [band], ranges)
        if not labels:
            dataset.write_mask(values @ np.ones(n_bands, dtype) > 0, ranges)

    with gdal() as rasterio, _with_sidecars(path) as temporary:
        size = (*grid.shape[::-1], n_bands)
        options = {"dtype": dtype, **place, **layout, **storage}
        try:
            with rasterio.open(temporary, "w", "GTiff", *size, **options) as dataset:
                if not labels:
                    dataset.descriptions = [f"class {band}" for band in dataset.indexes]
                yield write
            # GDAL only logs a failure to write its last blocks, as on a full disk.
            with rasterio.open(temporary) as written:
                last = tuple((length - 1, length) for length in grid.shape)
                written.read(window=last), written.read_masks(1, window=last)
        except rasterio.errors.RasterioError as error:
            cause = error.__cause__ or error
            raise OSError(f"Cannot write {path}; the disk may be full ({cause}).") from error


@contextmanager
def _with_sidecars(path: StrPath) -> Iterator[Path]:
    """Replace a raster atomically, then its sidecars, as GDAL does when it overwrites one.

    A new one holds a projection that GeoTIFF has no keys for. Old ones would show the old map.
    """
    with ExitStack() as cleanup:
        with atomic_write(path) as temporary:
            for end in SIDECARS:
                cleanup.callback(Path(f"{temporary}{end}").unlink, missing_ok=True)
            yield temporary
        for end in SIDECARS:
            new, old = Path(f"{temporary}{end}"), Path(f"{path}{end}")
            if new.exists():
                shutil.move(new, old)
            else:
                old.unlink(missing_ok=True)
