"""Segment an unevenly lit picture, with and without `bias`.

Without a file it draws dark and pale beads on a grey cloth, lit from one corner.
"""

import argparse

import numpy as np

import softmeans
from softmeans import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", help="a photograph, a micrograph or a scan")
parser.add_argument("-c", type=int, default=3, help="the number of classes")
parser.add_argument("--plot", default="uneven_light.png")
args = parser.parse_args()

picture = args.picture
if picture is None:
    rng = np.random.default_rng(0)
    y, x = np.indices((240, 320))
    truth = np.ones(x.shape, int)
    for bead, (top, left) in enumerate(rng.uniform(0, x.shape, (70, 2))):
        truth[np.hypot(y - top, x - left) < 10] = 2 * (bead % 2)
    light = 0.4 + 0.6 * np.exp(-(x**2 + y**2) / 250**2)
    picture = np.array([70, 140, 220])[truth] * light + rng.normal(0, 2, x.shape)

plain = softmeans.segment(picture, args.c)
found = softmeans.segment(picture, args.c, bias=True)
print(f"The light varies {found.bias.max() / found.bias.min():.1f}-fold")
print(f"Correcting it changes {np.mean(plain.labels != found.labels):.0%} of the labels")

plot.save(plot.segments(found), args.plot)
