"""Figures and findings in words, alike for the terminal, Python and the report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from softmeans.params import SOFTNESS_PARAMETERS
from softmeans.values import Floats, Result

LEAST_CONTRAST = 0.3  # standard deviations; a smaller difference sets nothing apart


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None, digits: int = 6) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def figures(values: Sequence[float]) -> list[str]:
    """Write one column's means with the same decimals, so that they can be compared by eye."""
    sizes = [abs(value) for value in values if math.isfinite(value) and value]
    usual = float(np.quantile(sizes, 0.75, method="lower")) if sizes else 1.0
    if not 1e-3 <= usual < 1e9:
        return [figure(value, 4) for value in values]
    decimals = max(0, 3 - math.floor(math.log10(usual)) - (usual < 1))
    return ["-" if math.isnan(value) else f"{value:z.{decimals}f}" for value in values]


def longest_text(cells: Mapping[str, object], most: int = 90) -> str:
    """Return the start of a row's longest text, on one line."""
    text = max((cell for cell in cells.values() if isinstance(cell, str)), key=len, default="")
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 3]}..."


def listed(names: Sequence[str], most: int = 15) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def softness_in_words(values: Mapping[str, Any], digits: int = 6) -> list[str]:
    """Return a phrase such as "m = 2" if the values have a softness, as `Result.softness` may."""
    names = [name for name in ("m", *SOFTNESS_PARAMETERS) if values.get(name) is not None]
    return [f"{name} = {values[name]:.{digits}g}" for name in names]


def column_names(result: Result) -> list[str]:
    return list(result.columns or (f"column {i}" for i in range(result.state.centers.shape[1])))


def distinctive(
    names: Sequence[str], contrasts: Floats, n_numbers: int, most: int = 3
) -> dict[str, float]:
    """Return those of one cluster's (D,) contrasts that set it apart, by name; strongest first.

    Of the categories, which follow the numbers, the rare ones would only repeat the common ones.
    """
    contrasts = np.concatenate([contrasts[:n_numbers], contrasts[n_numbers:].clip(0)])
    order = np.argsort(-np.abs(contrasts), kind="stable")[:most]
    return {names[at]: float(contrasts[at]) for at in order if abs(contrasts[at]) >= LEAST_CONTRAST}


def high_and_low(contrasts: Mapping[str, float]) -> str:
    """Return a phrase such as "high Milk (+1.2), low Fresh (-0.4)"."""
    return ", ".join(
        f"{'high' if contrast > 0 else 'low'} {name} ({contrast:+.1f})"
        for name, contrast in contrasts.items()
    )
