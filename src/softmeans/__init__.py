"""Fuzzy c-means on fused CPU and CUDA kernels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from softmeans.api import load, predict_file, save, select, validity
    from softmeans.estimators import FuzzyCMeans, GustafsonKessel, KMeans, PossibilisticCMeans
    from softmeans.estimators.fuzzifiers import PolynomialCMeans, SoftKMeans
    from softmeans.estimators.gath_geva import GathGeva
    from softmeans.estimators.medoids import FuzzyCMedoids
    from softmeans.explain.description import describe
    from softmeans.explain.members import cores
    from softmeans.explain.resampling import stability
    from softmeans.plot.page import report
    from softmeans.segmentation import segment, segment_file
    from softmeans.solver import CollapseWarning

__all__ = [
    "CollapseWarning",
    "FuzzyCMeans",
    "FuzzyCMedoids",
    "GathGeva",
    "GustafsonKessel",
    "KMeans",
    "PolynomialCMeans",
    "PossibilisticCMeans",
    "SoftKMeans",
    "cores",
    "describe",
    "load",
    "predict_file",
    "report",
    "save",
    "segment",
    "segment_file",
    "select",
    "stability",
    "validity",
]
_MODULES = {  # of the names that are in neither `estimators` nor `api`
    "CollapseWarning": "solver",
    "cores": "explain.members",
    "describe": "explain.description",
    "report": "plot.page",
    "segment": "segmentation",
    "segment_file": "segmentation",
    "stability": "explain.resampling",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and Dask workers never load scikit-learn."""
    if name in ("plot", "skfuzzy"):
        return importlib.import_module(f"softmeans.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'softmeans' has no attribute {name!r}")
    usual = "estimators" if name[0].isupper() else "api"
    module = _MODULES.get(name, usual)
    globals()[name] = getattr(importlib.import_module(f"softmeans.{module}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plot", "skfuzzy"]
