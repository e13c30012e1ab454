"""Map the kinds of ground in a satellite scene, and give their areas.

Give it a GeoTIFF, or a file for each band; they may be larger than memory. Without one it draws
a coast of its own, in red, green and blue.
"""

import argparse

import numpy as np
import rasterio
from scipy import ndimage

import softmeans
from softmeans import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("bands", nargs="*")
parser.add_argument("-c", type=int, default=4, help="the number of classes")
parser.add_argument("--out", default="cover.tif")
parser.add_argument("--plot", default="land_cover.png")
args = parser.parse_args()

if not args.bands:
    rng = np.random.default_rng(0)
    height = ndimage.gaussian_filter(rng.normal(size=(300, 300)), 12)
    ground = np.digitize(height / height.std(), [-0.5, 0.5, 1.3])  # water, forest, fields, rock
    colours = np.array([[20, 40, 80], [40, 90, 40], [140, 150, 70], [210, 200, 190]])
    bands = (colours[ground] + rng.normal(0, 8, (300, 300, 3))).clip(1, 255).astype(np.uint8)
    bands[np.tri(300, k=-200, dtype=bool)] = 0  # beyond the satellite's swath
    profile = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    profile |= {"dtype": "uint8", "nodata": 0}
    args.bands = ["coast.tif"]
    with rasterio.open("coast.tif", "w", "GTiff", 300, 300, 3, **profile) as scene:
        scene.write(np.moveaxis(bands, -1, 0))

cover = softmeans.segment_file(args.bands, args.c, out=args.out)
for label, area in enumerate(cover.measures.get("areas_km2", ()), 1):
    print(f"Class {label}: {area:,.1f} km², around {cover.centers[label - 1].round()}")

plot.save(plot.segments(cover.preview, first_label=1), args.plot)
