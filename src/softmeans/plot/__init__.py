"""Pictures of fitted models, as matplotlib figures that need neither pyplot nor a display."""

from softmeans.plot.curves import convergence, validity
from softmeans.plot.figures import PALETTE, save
from softmeans.plot.profiles import profiles
from softmeans.plot.scatter import clusters, compare
from softmeans.plot.slices import segments

__all__ = [
    "PALETTE",
    "clusters",
    "compare",
    "convergence",
    "profiles",
    "save",
    "segments",
    "validity",
]
