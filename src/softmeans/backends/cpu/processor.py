"""What the processor that Numba compiles for can do."""

from functools import cache
from typing import Any

import numba
from llvmlite import binding

config: Any = numba.config


def processor() -> str:
    return str(config.CPU_NAME or binding.get_host_cpu_name())


@cache
def registers() -> tuple[int, int]:
    """Return the bytes in a vector register, and the number of registers."""
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 16, 32
    if config.CPU_NAME and not config.CPU_FEATURES:
        named = {"haswell": (32, 16), "skylake-avx512": (64, 32)}
        return named.get(config.CPU_NAME, (16, 16))
    features = (config.CPU_FEATURES or binding.get_host_cpu_features().flatten()).split(",")
    return (64, 32) if "+avx512f" in features else (32, 16) if "+avx" in features else (16, 16)
