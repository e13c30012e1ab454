"""Segment a raster that is larger than memory, in two passes: one samples, and one labels."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softmeans.backends.cpu.threads import available_cores
from softmeans.data import ArraySource
from softmeans.data.raster import RasterSource, read_each, window_shape, windows_of
from softmeans.engine import Engine
from softmeans.io.atomic import StrPath
from softmeans.io.images.base import Image, Mask
from softmeans.io.images.geotiff import map_writer
from softmeans.io.images.grid import Window
from softmeans.io.images.raster import Raster, gdal, open_raster
from softmeans.segmentation import labelling, pixels, whole
from softmeans.segmentation.classes import Request, fit_classes, in_terms_of_pixels
from softmeans.segmentation.spatial import smoothed
from softmeans.segmentation.strays import Fences, fit_around_strays, without_strays
from softmeans.values import Floats, Result

SAMPLE_PIXELS, SAMPLE_BYTES = 1 << 21, 32 << 20
MOST_OVERSAMPLING = 2  # beyond this, half of the sample is dropped
EXTREMES_SHARE = 16  # extremes get a sample of their own, this many times smaller
PATCHES, PATCH_SHAPE = 64, (16, 256)  # a first look, for the fences and the noise
LEAST_COVERAGE = 1 / 16  # of those patches, or better ones are sought
PREVIEW_SIDE = 1000
MOST_DECODERS = 8  # a window has about as many tiles
SMOOTHING_BYTES = 16  # per pixel, besides the smoothed values


class _Part(NamedTuple):
    """A window as it is clustered."""

    values: NDArray[Any]
    inside: Mask
    extremes: Mask | None
    trusted: Mask


@contextmanager
def open_scene(paths: Sequence[Path], mask: Any, request: Request) -> Iterator["Scene"]:
    """Open bands with a mask, which is None, "nonzero" or the path of another raster."""
    threads = min(request.params.n_threads or available_cores(), MOST_DECODERS)
    # Decoding a compressed scene takes longer than clustering it.
    with gdal(GDAL_NUM_THREADS=threads), ExitStack() as stack:
        raster = stack.enter_context(open_raster(paths))
        if pixels.is_mask_file(mask):
            mask = stack.enter_context(open_raster([Path(mask).expanduser()], raster.grid))
        yield Scene(raster, mask, request)


class Scene:
    """A raster with its mask. `fit` sets `n_fitted` and `n_strays`."""

    n_fitted = n_strays = 0

    def __init__(self, raster: Raster, mask: Any, request: Request) -> None:
        request.require_channels(raster.n_channels)
        self.raster, self._mask, self._request = raster, mask, request
        self._pixel_bytes = raster.n_channels * raster.dtype.itemsize + 8
        self._patches, inside = self._look_at(_spread_patches(raster.grid.shape))
        self._coverage = float(inside.mean())  # the share of all pixels that is inside
        if self._coverage < LEAST_COVERAGE:
            found, self._coverage = self._search_for_patches()
            self._patches, inside = self._look_at(found)
        request.check_units(self._patches.values, inside)
        self._fences = Fences.of(self._patches.values, inside)
        self._trusted = without_strays(self._fences.extremes(self._patches.values, inside), inside)
        self.spatial = request.strength(self._patches, self._trusted)
        if self.spatial:
            self._pixel_bytes += raster.n_channels * 4 + SMOOTHING_BYTES

    def fit(self) -> Result:
        """Fit a sample, which holds its share of the extremes; or every pixel, in more passes."""
        request, channels = self._request, self.raster.channels
        windows = self._windows()
        ordinary, objects, strays = self._sample(windows)

        def fit(leave_out_strays: bool) -> Result:
            drawn = [ordinary, objects] if leave_out_strays else [ordinary, objects, strays]
            rows = np.concatenate([part for sample in drawn for part in sample.parts])
            weights = np.concatenate([sample.weights() for sample in drawn])
            params, count = request.params_for(rows, channels, weights), round(weights.sum())

            def rows_in(window: Window) -> NDArray[Any]:
                part = self._part(window, find_strays=leave_out_strays)
                return pixels.rows_of(
                    part.values, part.trusted if leave_out_strays else part.inside
                )

            if request.all_pixels:
                source = RasterSource(windows, rows_in, (count, rows.shape[1]), rows.dtype)
                engine = Engine(source, None, replace(params, memory_limit=0))
            else:
                sample = ArraySource(rows, lambda row: f"a pixel of value {rows[row].tolist()}")
                engine = Engine(sample, weights, params)
            self.n_fitted = engine.source.n_rows
            result = fit_classes(engine, params, channels, request.progress)
            return replace(result, n_rows=count, image=request.steps(self.spatial, self._mask))

        with in_terms_of_pixels(request.params):
            if not strays.count:
                return fit(False)
            found = fit_around_strays(fit, self._fences, self._patches.values, self._trusted)
        self.n_strays = strays.count * found[1]
        return found[0]

    def label(
        self,
        result: Result,
        out: StrPath | None,
        maps: StrPath | None,
        say: Callable[[float], None],
    ) -> tuple[NDArray[np.int64], dict[str, Floats], whole.Segmentation]:
        """Write the labels and the memberships as GeoTIFFs, telling `say` the share that is done.

        Return the classes' sizes and areas, and every so many rows and columns as a preview.
        """
        raster, grid, count = self.raster, self.raster.grid, len(result.centers)
        step = window_shape(raster, self._pixel_bytes + 8 * count * (maps is not None))
        windows, size = windows_of(grid.shape, step), grid.pixel_size()
        tiled = raster.block_shape[1] < grid.shape[1] != step[1]
        blocks = raster.block_shape if tiled else (math.gcd(step[0], 16), grid.shape[1])
        kind, numbers = np.min_scalar_type(count), range(1, count + 1)
        sizes, measures = np.zeros(count, np.int64), np.zeros(count)
        preview = _Preview(grid.shape, raster.n_channels)
        with ExitStack() as stack:
            write_labels, write_maps = (
                path and stack.enter_context(map_writer(path, grid, n, dtype, blocks))
                for path, n, dtype in ((out, 1, kind), (maps, count, np.dtype(np.float32)))
            )
            parts = stack.enter_context(closing(read_each(windows, self._part)))
            for done, (window, part) in enumerate(zip(windows, parts, strict=True)):
                say(done / len(windows))
                labels = _numbered_labels(result, part, kind)
                if write_labels:
                    write_labels(window, labels[..., None])
                if write_maps:
                    shares = labelling.assign(result, part.values, part.inside, "memberships")
                    write_maps(window, shares)
                sizes += (found := labelling.count_labels(labels, numbers))
                if size is not None:
                    measures += labelling.measure(labels, numbers, size, found, window[0].start)
                preview.add(window, part, labels)
        seen = preview.values, preview.inside, preview.labels
        centers = whole.without_lone_channel(result.centers)
        drawn = whole.Segmentation(
            result, *seen, centers, self.spatial, None, self.n_strays, raster.channels
        )
        return sizes, {} if size is None else {size.name: measures}, drawn

    def _read(self, window: Window) -> tuple[NDArray[Any], Mask]:
        image, mask = self.raster.read(window), self._mask
        mask = mask.read_mask(window) if isinstance(mask, Raster) else mask
        return image.values, pixels.inside_of(image, mask, [part.start for part in window])

    def _part(self, window: Window, find_strays: bool = False) -> _Part:
        """Read a window, with a margin if its pixels depend on their neighbours."""
        margin = int(self.spatial > 0)
        wider: Any = tuple(
            slice(max(part.start - margin, 0), min(part.stop + margin, length))
            for part, length in zip(window, self.raster.grid.shape, strict=True)
        )
        values, inside = self._read(wider)
        extremes = self._fences.extremes(values, inside) if find_strays or self.spatial else None
        trusted = without_strays(extremes, inside)
        if self.spatial:
            values = smoothed(values, inside, trusted, self.spatial)
        own = tuple(
            slice(part.start - whole.start, part.stop - whole.start)
            for part, whole in zip(window, wider, strict=True)
        )
        return _Part(
            values[own], inside[own], None if extremes is None else extremes[own], trusted[own]
        )

    def _windows(self) -> list[Window]:
        return windows_of(self.raster.grid.shape, window_shape(self.raster, self._pixel_bytes))

    def _search_for_patches(self) -> tuple[list[Window], float]:
        """Read a nearly empty raster, and return patches with pixels inside, and its coverage."""
        shape, windows = self.raster.grid.shape, self._windows()
        rng, cells, count = np.random.default_rng(0), set(), 0
        for window in windows:
            inside = self._read(window)[1]
            places = np.flatnonzero(inside)
            drawn = np.unravel_index(rng.choice(places, min(len(places), PATCHES)), inside.shape)
            places_in_all = np.stack(drawn, axis=1) + [part.start for part in window]
            cells |= set(map(tuple, (places_in_all // PATCH_SHAPE).tolist()))
            count += len(places)
        pixels.require_pixels(count)
        chosen = rng.permutation(sorted(cells))[:PATCHES]
        return _patches_at(chosen, shape), count / math.prod(shape)

    def _look_at(self, patches: Sequence[Window]) -> tuple[Image, Mask]:
        """Return the patches as one image, one below another with a gap between."""
        shape = len(patches) * (PATCH_SHAPE[0] + 1), PATCH_SHAPE[1]
        values = np.zeros((*shape, self.raster.n_channels), self.raster.dtype)
        inside = np.zeros(shape, bool)
        for top, window in zip(range(0, shape[0], PATCH_SHAPE[0] + 1), patches, strict=True):
            some, valid = self._read(window)
            place = np.s_[top : top + len(valid), : valid.shape[1]]
            values[place], inside[place] = some, valid
        return Image(values, channels=self.raster.channels), inside

    def _sample(self, windows: Sequence[Window]) -> list["_Sample"]:
        """Draw from the ordinary pixels, from the extremes in objects, and from the strays."""
        size = min(SAMPLE_PIXELS, SAMPLE_BYTES // self._pixel_bytes * 2)
        rate = size / math.prod(self.raster.grid.shape) / self._coverage
        few = size // EXTREMES_SHARE
        samples = [_Sample(size, min(rate, 1)), _Sample(few, 1), _Sample(few, 1)]
        with closing(read_each(windows, lambda window: self._part(window, True))) as parts:
            for values, inside, extremes, trusted in parts:
                if extremes is None:
                    samples[0].add(values, inside)
                    continue
                kinds = inside & ~extremes, extremes & trusted, extremes & ~trusted
                for sample, mask in zip(samples, kinds, strict=True):
                    sample.add(values, mask)
        return samples


def _spread_patches(shape: tuple[int, int]) -> list[Window]:
    down, across = (-(-length // side) for length, side in zip(shape, PATCH_SHAPE, strict=True))
    chosen = np.random.default_rng(0).choice(down * across, min(PATCHES, down * across), False)
    return _patches_at(np.stack(np.divmod(np.sort(chosen), across), axis=1), shape)


def _patches_at(cells: NDArray[Any], shape: tuple[int, int]) -> list[Window]:
    """Return the patches in these rows and columns, (n, 2), of a grid of patches."""
    corners = cells * PATCH_SHAPE
    stops = np.minimum(corners + PATCH_SHAPE, shape).tolist()
    return [
        (slice(top, bottom), slice(left, right))
        for (top, left), (bottom, right) in zip(corners.tolist(), stops, strict=True)
    ]


class _Sample:
    """Pixels drawn at one rate, which is halved whenever they become too many."""

    def __init__(self, size: int, rate: float) -> None:
        self.parts: list[NDArray[Any]] = []
        self.count = 0  # of all that were offered
        self._size, self._rate, self._rng = size, rate, np.random.default_rng(0)

    def add(self, values: NDArray[Any], mask: Mask) -> None:
        self.count += int(np.count_nonzero(mask))
        if self._rate == 1:
            self.parts.append(values[np.unravel_index(np.flatnonzero(mask), mask.shape)])
        else:  # one pixel from each run of 1 / rate
            starts = np.arange(math.ceil(mask.size * self._rate), dtype=np.float64)
            places = ((starts + self._rng.random(len(starts))) / self._rate).astype(np.intp)
            where = np.unravel_index(places[places < mask.size], mask.shape)
            self.parts.append(values[tuple(axis[mask[where]] for axis in where)])
        while sum(map(len, self.parts)) > MOST_OVERSAMPLING * self._size:
            self.parts = [part[self._rng.random(len(part)) < 0.5] for part in self.parts]
            self._rate /= 2

    def weights(self) -> NDArray[np.float64]:
        drawn = sum(map(len, self.parts))
        return np.full(drawn, self.count / max(drawn, 1))


class _Preview:
    """Every so many rows and columns of a raster and its labels."""

    def __init__(self, shape: tuple[int, int], n_channels: int) -> None:
        side = min(PREVIEW_SIDE, math.isqrt(SAMPLE_BYTES // (4 * n_channels)))
        self._step = -(-max(shape) // side)
        thinned = [-(-length // self._step) for length in shape]
        self.values = np.zeros((*thinned, n_channels), np.float32)
        self.inside, self.labels = np.zeros(thinned, bool), np.zeros(thinned, np.int32)

    def add(self, window: Window, part: _Part, labels: NDArray[Any]) -> None:
        step = self._step
        taken = tuple(slice(-side.start % step, None, step) for side in window)
        place = tuple(slice(-(-side.start // step), -(-side.stop // step)) for side in window)
        self.values[place], self.inside[place] = part.values[taken], part.inside[taken]
        self.labels[place] = labels[taken].astype(np.int32) - 1


def _numbered_labels(result: Result, part: _Part, kind: np.dtype[Any]) -> NDArray[Any]:
    """Return a window's labels from 1, with 0 outside."""
    values, inside = part.values, part.inside
    # Labelling the pixels outside too is quicker than picking out those inside, if they allow it.
    if values.dtype.kind == "f" or not result.state.geometry.shift_invariant or not inside.any():
        labels = labelling.assign(result, values, inside, "labels")
    else:
        labels = labelling.predict_rows(result, values.reshape(inside.size, -1), "labels")
    numbered = labels.reshape(inside.shape).astype(kind)
    numbered += 1
    numbered *= inside
    return numbered
