"""Segment a brain scan, and see how much of it survives added noise with and without `spatial`.

Give it a skull-stripped NIfTI volume. Without a file it uses the MRI slice of a head in
matplotlib's sample data.
"""

import argparse

import nibabel
import numpy as np
from matplotlib.cbook import get_sample_data

import softmeans
from softmeans import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scan", nargs="?", help="a .nii or .nii.gz file that is 0 outside the brain")
parser.add_argument("--plot", default="brain_mri.png")
args = parser.parse_args()

if args.scan:
    scan = nibabel.load(args.scan).get_fdata(dtype=np.float32)
else:
    with get_sample_data("s1045.ima.gz") as file:
        scan = np.frombuffer(file.read(), ">u2").reshape(256, 256)
head = scan > 0

clean = softmeans.segment(scan, 3, mask=head)
print("Centres, from dark to bright:", clean.centers.round(1))

noisy = scan.astype(np.float32)
noisy[head] += np.random.default_rng(0).normal(0, 0.1 * np.ptp(scan), head.sum())
for spatial in (0, "auto"):
    found = softmeans.segment(noisy, 3, mask=head, spatial=spatial)
    kept = np.mean(found.labels[head] == clean.labels[head])
    print(f"With noise and spatial={found.spatial:g}, {kept:.1%} of the labels stay the same")

plot.save(plot.segments(clean), args.plot)
