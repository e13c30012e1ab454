"""The table of models, from which `Params`, the command line and the model file take their names.

A model is a `Geometry`, which measures distances, and a `Rule`, which turns them into memberships.
Classes are listed by their import paths, so that `softmeans --help` need not load NumPy.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from softmeans.models.base import Geometry, Rule


class Algorithm(NamedTuple):
    """What an estimator, or a value of `--algorithm`, stands for."""

    title: str
    rule: str = "fuzzy"
    classic_rule: str | None = None  # takes the place of `rule` with classic=True
    geometry: str | None = None  # None leaves it to the parameter `metric`
    m: float | None = None  # None leaves it to the parameter `m`


UNUSED_M = 2.0  # for rules that have no m: to the solver it says only that they are not hard
ALGORITHMS = {
    "fcm": Algorithm("Fuzzy c-means"),
    "kmeans": Algorithm("k-means", m=1.0),
    "pcm": Algorithm("Possibilistic c-means", rule="damped", classic_rule="possibilistic"),
    "gk": Algorithm("Gustafson-Kessel", geometry="mahalanobis"),
    "soft": Algorithm("Soft k-means", rule="entropy", m=UNUSED_M),
    "polynomial": Algorithm("Polynomial c-means", rule="polynomial", m=UNUSED_M),
    "gg": Algorithm("Gath-Geva", rule="posterior", geometry="gaussian", m=UNUSED_M),
}
GEOMETRIES = {
    "euclidean": "softmeans.models.euclidean:Euclidean",
    "cosine": "softmeans.models.cosine:Cosine",
    "manhattan": "softmeans.models.manhattan:Manhattan",
    "correlation": "softmeans.models.correlation:Correlation",
    "mahalanobis": "softmeans.models.mahalanobis:Mahalanobis",
    "gaussian": "softmeans.models.gaussian:Gaussian",
}
RULES = {
    "fuzzy": "softmeans.models.fuzzy:Fuzzy",
    "possibilistic": "softmeans.models.possibilistic:Possibilistic",
    "damped": "softmeans.models.damped:Damped",
    "entropy": "softmeans.models.entropy:Entropy",
    "polynomial": "softmeans.models.polynomial:Polynomial",
    "posterior": "softmeans.models.posterior:Posterior",
}


def metrics() -> tuple[str, ...]:
    """Return the choices of `metric`: the geometries that belong to no one algorithm."""
    owned = {algorithm.geometry for algorithm in ALGORITHMS.values()}
    return tuple(name for name in GEOMETRIES if name not in owned)


def geometry_named(name: str) -> "Geometry":
    """Return the geometry of this name in the table, or raise ValueError."""
    return _look_up(GEOMETRIES, name, "metric")


def rule_named(name: str) -> "Rule":
    """Return the rule of this name in the table, or raise ValueError."""
    return _look_up(RULES, name, "rule")


def _look_up(table: dict[str, str], name: str, kind: str) -> Any:
    if not (isinstance(name, str) and name in table):
        raise ValueError(f'"{kind}" must be one of {tuple(table)}; got {name!r}.')
    return _instance(table[name], name)


@cache
def _instance(path: str, name: str) -> Any:
    return resolve_name(path)(name)
