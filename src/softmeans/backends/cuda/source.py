"""Put together the text of a CUDA module from its constants and the files in kernels/."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from softmeans.backends.base import BackendUnavailable
from softmeans.backends.cuda.families.base import METRICS, THREADS, Plan
from softmeans.values import INVALID, NOISE, Output, Rule, working_dtype

OPTIONS = ("--std=c++17",)
REDUCE_LANES = 8
POWERS = ("hard", "square", "general")  # m = 1, m = 2, any other
RULES = get_args(Rule)  # the cases of kernels/memberships.cuh
OUTPUTS = get_args(Output)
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
_COMMON = ("ptx.cuh", "common.cuh", "load.cuh", "metrics.cuh", "memberships.cuh", "reduce.cu")


@dataclass(frozen=True)
class Variant:
    """What a module is compiled for, besides its plan. The defaults are those of `assign`."""

    input_dtype: np.dtype[Any]
    sweep: bool = False
    weight_dtype: np.dtype[Any] = np.dtype(np.float64)  # noqa: RUF009
    rule: str = "fuzzy"
    power: str = "general"
    noisy: bool = True


def rule_number(name: str) -> int:
    if name not in RULES:
        raise BackendUnavailable(f"There is no CUDA kernel for the rule {name!r}.")
    return RULES.index(name)


def power_of(m: float) -> str:
    return "hard" if m == 1 else "square" if m == 2 else "general"


def pass_source(plan: Plan, variant: Variant) -> str:
    shape = plan.shape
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
        "THREADS": THREADS,
        "REDUCE_LANES": REDUCE_LANES,
        "NOISE": NOISE,
        "INVALID": INVALID,
        "D": shape.n_features,
        "METRIC": list(METRICS).index(shape.metric),
        "MISSING": shape.missing,
        "EXPANDED": plan.expanded,
        "WIDE_INPUT": working_dtype(variant.input_dtype) == np.float64,
        "SWEEP": variant.sweep,
        "RULE": rule_number(variant.rule),
        "POWER": POWERS.index(variant.power) if plan.compiles_power else -1,
        "NOISY": variant.noisy or not plan.compiles_power,
        **plan.constants,
    }
    # One string, because CuPy's disk cache would not notice a change in an included file.
    lines = [f"using {name} = {C_TYPES[dtype]};" for name, dtype in types.items()]
    lines += [f"constexpr int {name} = {int(value)};" for name, value in constants.items()]
    lines += [f'#line 1 "{name}"\n{_read(name)}' for name in _COMMON + plan.files]
    return "\n".join(lines)


@functools.cache
def _read(name: str) -> str:
    package = Path(__file__).parents[2]
    folder = package / "kernels"
    if not folder.is_dir():  # a checkout, where it lies beside src/
        folder = package.parents[1] / "kernels"
    # CuPy writes the text to a file in the locale's encoding, and only comments go beyond ASCII.
    return (folder / name).read_text("ascii", "ignore")
