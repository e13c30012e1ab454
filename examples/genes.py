"""Cluster genes by the shape of their time courses, as Mfuzz does.

Give it a table in Mfuzz's format, with tabs and a gene per row. Otherwise it uses synthetic genes.
"""

import argparse

import numpy as np
import pandas as pd

import softmeans
from softmeans import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", nargs="?", help="gene names, then a column for each time")
parser.add_argument("-c", "--clusters", type=int, default=6)
parser.add_argument("--plot", default="genes.png")
args = parser.parse_args()

if args.table:
    genes = pd.read_csv(args.table, sep="\t", index_col=0).drop("TIME", errors="ignore")
else:
    print("Using synthetic genes: 40 in each of six phases of a cycle, with a few gaps.")
    rng, minutes = np.random.default_rng(0), np.arange(0, 130, 10)
    phases = np.arange(240)[:, None] // 40 * np.pi / 3
    shapes = np.sin(2 * np.pi * minutes / 80 + phases) + rng.normal(0, 0.3, (240, 13))
    levels = rng.uniform(4, 12, (240, 1)) + rng.uniform(0.3, 3, (240, 1)) * shapes
    genes = pd.DataFrame(levels, [f"gene{i}" for i in range(240)], [f"{t} min" for t in minutes])
    genes = genes.mask(rng.random(genes.shape) < 0.02)

genes = genes[genes.isna().mean(axis=1) <= 0.25]  # Mfuzz's filter.NA

# The metric standardises each gene and passes over its gaps: standardise, fill.NA and mfuzz.
model = softmeans.FuzzyCMeans(args.clusters, metric="correlation").fit(genes)
cores = softmeans.cores(model, genes)  # acore
overlap = softmeans.describe(model, genes).overlap  # overlap

for cluster, core in enumerate(cores):
    strongest = ", ".join(str(name) for name, _ in core[:4])
    print(f"Cluster {cluster} has {len(core)} genes in its core: {strongest}, ...")
print(f"m = {model.m_:.3g}; overlap:", overlap.round(2), sep="\n")
plot.save(plot.profiles(model, genes), args.plot, dpi=80)  # mfuzz.plot
