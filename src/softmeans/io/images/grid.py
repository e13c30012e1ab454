"""Where a raster's pixels lie on the earth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softmeans.extras import require
from softmeans.io.images.base import PixelSize, Refusal

Window = tuple[slice, slice]  # rows and columns, each with its start and stop

_EQUAL_AREA, _WEB_MERCATOR = "EPSG:6933", "EPSG:3857"


def as_ranges(window: Window) -> tuple[tuple[int, int], ...]:
    """Return a window as rasterio takes it."""
    return tuple((int(part.start), int(part.stop)) for part in window)


@dataclass(frozen=True, eq=False)
class Grid:
    """A raster is placed by `transform`, by control points or by a camera model, or not at all."""

    shape: tuple[int, int]
    crs: Any
    transform: Any  # from column and row to the coordinates of `crs`, or None
    gcps: Any
    rpcs: Any

    @classmethod
    def of(cls, dataset: Any) -> "Grid":
        transform = None if dataset.transform.is_identity else dataset.transform
        gcps, their_crs = dataset.gcps
        return cls(dataset.shape, dataset.crs or their_crs, transform, gcps or None, dataset.rpcs)

    @property
    def whole(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def require_same_ground(self, other: "Grid") -> None:
        """Raise Refusal unless `other` covers what this does, at any resolution."""
        if self.transform is None or other.transform is None:
            same = self.shape == other.shape
        else:
            to_ours = np.linalg.solve(*(np.reshape(g.transform, (3, 3)) for g in (self, other)))
            corners = np.array([[0, 1, 0], [0, 0, 1]])
            theirs = to_ours[:2, :2] @ (corners * np.c_[other.shape[::-1],]) + to_ours[:2, 2:]
            apart = np.abs(theirs - corners * np.c_[self.shape[::-1],]).max()  # in our pixels
            # Landsat lines its bands up by their pixels' centres, so their edges differ a little.
            same = self.crs == other.crs and apart < (0.01 if self.shape == other.shape else 0.51)
        if not same:
            raise Refusal(
                "does not cover the same ground in the same projection as the other bands. "
                "Resample it to their grid, as with rio warp --like."
            )

    def pixel_size(self) -> PixelSize | None:
        """Return a pixel's area on the map; or on the ground, where the map distorts it badly."""
        place = self.transform
        if place is None or not self.crs:
            return None
        if self.crs.is_projected and self.crs != _WEB_MERCATOR:
            metres = self.crs.linear_units_factor[1]
            return PixelSize("areas_km2", abs(place.determinant) * metres**2 / 1e6)
        if place.b or place.d or not (self.crs.is_geographic or self.crs.is_projected):
            return None
        edges = place.f + place.e * np.arange(self.shape[0] + 1)
        if self.crs.is_geographic:
            edges = edges.clip(-90, 90)
        project = require("rasterio.warp", "geo").transform
        try:
            northings = project(self.crs, _EQUAL_AREA, np.zeros(len(edges)), edges)[1]
            left, right = project(self.crs, _EQUAL_AREA, [0, place.a], [0, 0])[0]
        except Exception:  # PROJ's errors have no public class; this is a map of another planet
            return None
        return PixelSize("areas_km2", np.abs(np.diff(northings) * (right - left)) / 1e6)
