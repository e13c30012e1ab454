"""What a user asks of a fit: the parameters, their defaults and their checks."""

import math
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from softmeans import models
from softmeans.models.base import Geometry, Rule
from softmeans.models.polynomial import MOST_BETA

CHOICES = {
    "stop": ("centers", "memberships"),
    "solver": ("auto", "bezdek", "quick"),
    "backend": ("auto", "cpu", "cuda"),
    "output": ("distances", "memberships"),
}
SOFTNESS_PARAMETERS = ("temperature", "beta")  # each is the `parameter` of a rule
AUTO_TOL = 1e-4
AUTO_RANDOM_RUNS = 10
INITS = ("k-means++", "random", "random-partition")


@dataclass(frozen=True, eq=False)
class Params:
    """The estimators' parameters, checked on construction.

    Two are not the estimators': `algorithm` names the estimator, and `column_scales` holds a
    positive number per column to divide it by.
    """

    n_clusters: int | Literal["auto"] = 8
    algorithm: str = "fcm"
    m: float | Literal["auto"] = "auto"
    metric: str = "euclidean"
    noise_distance: float | Literal["auto"] | None = None
    classic: bool = False
    init: Any = "k-means++"
    n_init: int | Literal["auto"] = 1
    max_iter: int = 300
    tol: float | Literal["auto"] = "auto"
    stop: str = "centers"
    solver: str = "auto"
    backend: str = "auto"
    n_threads: int | None = None
    memory_limit: int | str = "256MB"
    checkpoint: str | os.PathLike[str] | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    verbose: bool = False
    column_scales: tuple[float, ...] | None = None
    temperature: float | Literal["auto"] = "auto"
    beta: float | Literal["auto"] = "auto"
    fixed_centers: Any = None
    output: str = "distances"
    half_life: float | None = None

    def __post_init__(self) -> None:
        of_models = {"algorithm": tuple(models.ALGORITHMS), "metric": models.metrics()}
        for name, choices in (of_models | CHOICES).items():
            checked_choice(name, getattr(self, name), choices)
        for name, (allowed, rule) in _RANGES.items():
            if not allowed(getattr(self, name)):
                raise _refusal(name, rule, getattr(self, name))
        self._check_init()
        self._check_fixed_centers()
        self._check_combinations()

    @property
    def geometry(self) -> Geometry:
        return models.geometry_named(models.ALGORITHMS[self.algorithm].geometry or self.metric)

    @property
    def rule(self) -> Rule:
        algorithm = models.ALGORITHMS[self.algorithm]
        return models.rule_named((self.classic and algorithm.classic_rule) or algorithm.rule)

    @property
    def title(self) -> str:
        """The model's name, to begin a message with."""
        return models.ALGORITHMS[self.algorithm].title

    @property
    def given_m(self) -> float | None:
        """The m that the user or the algorithm has fixed, or None if the fit is to choose it."""
        return models.ALGORITHMS[self.algorithm].m if self.m == "auto" else float(self.m)

    @property
    def has_m(self) -> bool:
        """Whether m means anything in this model."""
        return models.ALGORITHMS[self.algorithm].m != models.UNUSED_M

    @property
    def chooses_softness(self) -> bool:
        """Whether the rule has a parameter in place of m, which the fit is to choose."""
        return self.rule.parameter is not None and _is_auto(getattr(self, self.rule.parameter))

    @property
    def is_seeded(self) -> bool:
        """Whether `init` is the default start."""
        return isinstance(self.init, str) and self.init == Params.init

    @property
    def has_given_centers(self) -> bool:
        """Whether `init` is an array."""
        return not (isinstance(self.init, str) or callable(self.init))

    @property
    def n_runs(self) -> int:
        """`n_init` as a number."""
        if isinstance(self.n_init, str):
            return 1 if self.is_seeded or self.has_given_centers else AUTO_RANDOM_RUNS
        return self.n_init

    @property
    def tolerance(self) -> float:
        """`tol` as a number. With "auto", a fit of many clusters has a rule of its own instead."""
        return AUTO_TOL if isinstance(self.tol, str) else self.tol

    @property
    def memory_bytes(self) -> int:
        """`memory_limit` as a number of bytes."""
        size = _parse_size(self.memory_limit)
        assert size is not None
        return size

    def _check_init(self) -> None:
        rule = f"one of {INITS}, a function or a finite array of shape (n_clusters, n_features)"
        if callable(self.init):
            return
        if isinstance(self.init, str):
            if self.init not in INITS:
                raise _refusal("init", rule, self.init)
            return
        try:
            centers = np.asarray(self.init, dtype=np.float64)
        except (TypeError, ValueError):
            raise _refusal("init", rule, self.init) from None
        if centers.ndim != 2 or len(centers) != self.n_clusters:
            raise ValueError(
                f"init must be {rule}. The shape of the initial centers {centers.shape} does not "
                f"match the number of clusters, n_clusters={self.n_clusters!r}."
            )
        if not np.isfinite(centers).all():
            raise ValueError(f"init must be {rule}; it holds NaN or infinity.")

    def _check_fixed_centers(self) -> None:
        if self.fixed_centers is None:
            return
        rule = "a finite array of shape (k, n_features), with k from 1 to n_clusters"
        try:
            centers = np.asarray(self.fixed_centers, dtype=np.float64)
        except (TypeError, ValueError):
            raise _refusal("fixed_centers", rule, self.fixed_centers) from None
        if isinstance(self.n_clusters, str):
            raise ValueError('fixed_centers needs a number of clusters; replace n_clusters="auto".')
        if centers.ndim != 2 or not 1 <= len(centers) <= self.n_clusters:
            raise ValueError(
                f"fixed_centers must be {rule}; got shape {centers.shape} "
                f"with n_clusters={self.n_clusters}."
            )
        if not np.isfinite(centers).all():
            raise ValueError(f"fixed_centers must be {rule}; it holds NaN or infinity.")
        if len(np.unique(centers, axis=0)) < len(centers):
            raise ValueError("fixed_centers has two equal rows; leave one out.")

    def _check_combinations(self) -> None:
        algorithm = models.ALGORITHMS[self.algorithm]
        title, own = algorithm.title, self.rule.parameter
        for name in set(SOFTNESS_PARAMETERS) - {own}:
            if getattr(self, name) != getattr(Params, name):
                raise ValueError(f"{title} takes no {name}; leave it out.")
        if not self.has_m and self.m != "auto":
            raise ValueError(f"{title} takes no m; " + (f"set {own}." if own else "leave it out."))
        if algorithm.m is not None and self.m not in (algorithm.m, "auto"):
            raise ValueError(
                f"{title} is m = {algorithm.m:g}; got m={self.m!r}. "
                "Use fuzzy c-means for another m."
            )
        if self.m == 1 and not self.rule.takes_m_of_1:
            raise ValueError(f"{title} needs m > 1; got m=1.")
        if self.noise_distance is not None and not self.rule.takes_noise:
            raise ValueError(
                f"{title} takes no noise_distance: its memberships leave no share to a noise "
                "cluster. Leave it out, or use fuzzy c-means."
            )
        if algorithm.geometry is not None and self.metric != Params.metric:
            raise ValueError(f"{title} learns its own metric; leave out metric={self.metric!r}.")
        if self.column_scales is not None and not self.geometry.shift_invariant:
            raise ValueError(
                f"{self.geometry.title} compares {self.geometry.compares}, which scaling the "
                "columns would change. Leave out the scaling, or use the Euclidean metric."
            )


def checked_choice(name: str, value: Any, choices: tuple[str, ...] = ()) -> Any:
    """Return a parameter's value, or raise ValueError unless it is one of its choices."""
    choices = choices or CHOICES[name]
    if not (isinstance(value, str) and value in choices):
        raise _refusal(name, f"one of {choices}", value)
    return value


def _refusal(name: str, rule: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {rule}; got {value!r}.")


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _at_least(value: Any, lowest: float, kind: type = Real) -> bool:
    # The test of an abstract class is slow enough to show in a small fit, so int comes first.
    is_number = isinstance(value, (int, kind)) and not isinstance(value, bool)
    return is_number and lowest <= value < math.inf


def _parse_size(size: Any) -> int | None:
    if not isinstance(size, str):
        return int(size) if _at_least(size, 0) else None
    return _parse_text_size(size)


@lru_cache(16)
def _parse_text_size(size: str) -> int | None:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    if match is None:
        return None
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


def _is_seed(value: object) -> bool:
    return (
        value is None
        or _at_least(value, 0, Integral)
        or isinstance(value, np.random.RandomState | np.random.Generator)
    )


_RANGES = {
    "n_clusters": (lambda c: _at_least(c, 1, Integral) or _is_auto(c), 'an integer ≥ 1 or "auto"'),
    "m": (lambda m: _is_auto(m) or _at_least(m, 1), 'a finite number ≥ 1 or "auto"'),
    "noise_distance": (
        lambda d: d is None or _is_auto(d) or (_at_least(d, 0) and d > 0),
        'a finite number > 0, "auto" or None',
    ),
    "temperature": (
        lambda t: _is_auto(t) or (_at_least(t, 0) and t > 0),
        'a finite number > 0 or "auto"',
    ),
    "beta": (
        lambda beta: _is_auto(beta) or (_at_least(beta, 0) and beta <= MOST_BETA),
        f'a number from 0 to {MOST_BETA} or "auto"',
    ),
    "half_life": (lambda n: n is None or _at_least(n, 1), "a finite number of rows ≥ 1, or None"),
    "classic": (lambda flag: isinstance(flag, bool | np.bool_), "True or False"),
    "n_init": (lambda n: _at_least(n, 1, Integral) or _is_auto(n), 'an integer ≥ 1 or "auto"'),
    "max_iter": (lambda n: _at_least(n, 1, Integral), "an integer ≥ 1"),
    "tol": (lambda tol: _is_auto(tol) or _at_least(tol, 0), 'a finite number ≥ 0 or "auto"'),
    "n_threads": (lambda n: n is None or _at_least(n, 1, Integral), "an integer ≥ 1 or None"),
    "memory_limit": (lambda size: _parse_size(size) is not None, 'bytes or a size like "256MB"'),
    "checkpoint": (lambda p: p is None or isinstance(p, str | os.PathLike), "a path or None"),
    "random_state": (_is_seed, "an integer ≥ 0, a NumPy generator or None"),
    "column_scales": (
        lambda scales: scales is None or all(_at_least(s, 0) and s > 0 for s in scales),
        "finite numbers > 0, or None",
    ),
}
