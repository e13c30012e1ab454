"""Put together the text of a CUDA module from its constants and the files in kernels/."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from softmeans.backends.cuda.plan import THREADS, Layout
from softmeans.values import INVALID, NOISE, Metric, Output, Rule, working_dtype

OPTIONS = ("--std=c++17",)
REDUCE_LANES = 8
POWERS = ("hard", "square", "general")  # m = 1, m = 2, any other
METRICS, RULES, OUTPUTS = get_args(Metric), get_args(Rule), get_args(Output)
C_TYPES = {
    np.dtype(code): name
    for code, name in {
        "?": "bool",
        "i1": "signed char",
        "i2": "short",
        "i4": "int",
        "i8": "long long",
        "u1": "unsigned char",
        "u2": "unsigned short",
        "u4": "unsigned",
        "u8": "unsigned long long",
        "f2": "struct Half",
        "f4": "float",
        "f8": "double",
    }.items()
}
_COMMON = ("ptx.cuh", "common.cuh", "load.cuh", "metrics.cuh", "memberships.cuh")
_FAMILIES = {
    "rows": ("rows.cu",),
    "tiles": ("stages.cuh", "tiles.cu"),
    "panels": ("stages.cuh", "panels.cu"),
}


@dataclass(frozen=True)
class Variant:
    """What a module is compiled for, besides its layout. The defaults are those of `assign`."""

    input_dtype: np.dtype[Any]
    sweep: bool = False
    weight_dtype: np.dtype[Any] = np.dtype(np.float64)  # noqa: RUF009
    rule: Rule = "fuzzy"
    power: str = "general"
    noisy: bool = True


def power_of(m: float) -> str:
    return "hard" if m == 1 else "square" if m == 2 else "general"


def pass_source(layout: Layout, variant: Variant) -> str:
    shape = layout.shape
    types = {
        "Real": np.dtype(f"f{shape.itemsize}"),
        "Input": variant.input_dtype,
        "Weight": variant.weight_dtype,
    }
    names = {
        name.upper(): number
        for group in (METRICS, RULES, POWERS, OUTPUTS)
        for number, name in enumerate(group)
    }
    constants = {
        **names,
        "NOISE": NOISE,
        "INVALID": INVALID,
        "D": shape.n_features,
        "METRIC": METRICS.index(shape.metric),
        "MISSING": shape.missing,
        "EXPANDED": layout.expanded,
        "WIDE_INPUT": working_dtype(variant.input_dtype) == np.float64,
        "SWEEP": variant.sweep,
        "RULE": RULES.index(variant.rule),
        "POWER": POWERS.index(variant.power),
        "NOISY": variant.noisy,
        **layout.constants,
    }
    return _join(types, constants, _COMMON + _FAMILIES[layout.family])


def reduce_source(dtype: np.dtype[Any]) -> str:
    return _join({"Real": dtype}, {"LANES": REDUCE_LANES}, ("reduce.cu",))


def _join(
    types: dict[str, np.dtype[Any]], constants: dict[str, int], files: tuple[str, ...]
) -> str:
    # One string, because CuPy's disk cache would not notice a change in an included file.
    lines = [f"using {name} = {C_TYPES[dtype]};" for name, dtype in types.items()]
    constants = {"THREADS": THREADS, **constants}
    lines += [f"constexpr int {name} = {int(value)};" for name, value in constants.items()]
    lines += [f'#line 1 "{name}"\n{_read(name)}' for name in files]
    return "\n".join(lines)


@functools.cache
def _read(name: str) -> str:
    package = Path(__file__).parents[2]
    folder = package / "kernels"
    if not folder.is_dir():  # a checkout, where it lies beside src/
        folder = package.parents[1] / "kernels"
    # CuPy writes the text to a file in the locale's encoding, and only comments go beyond ASCII.
    return (folder / name).read_text("ascii", "ignore")
