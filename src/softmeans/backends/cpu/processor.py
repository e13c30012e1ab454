"""What the processor that Numba compiles for can do."""

from functools import cache
from typing import Any, NamedTuple

import numba
from llvmlite import binding

config: Any = numba.config

# For NUMBA_CPU_NAME with no NUMBA_CPU_FEATURES.
NAMED_FEATURES = {
    "haswell": "+avx,+avx2",
    "alderlake": "+avx,+avx2,+avxvnni",
    "skylake-avx512": "+avx,+avx512f",
}


class Int8Product(NamedTuple):
    """An instruction that adds four products of bytes to each 32-bit lane."""

    name: str  # in LLVM
    operand: str  # the dtype that LLVM gives its lanes of bytes
    offset: int  # to add to the first operand: 128 if that is unsigned
    in_pairs: bool = False  # AVX2's only writes the sum of two products to each 16-bit lane


def processor() -> str:
    return str(config.CPU_NAME or binding.get_host_cpu_name())


@cache
def registers() -> tuple[int, int]:
    """Return the bytes in a vector register, and the number of registers."""
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 16, 32
    return (64, 32) if _has("avx512f") else (32, 16) if _has("avx") else (16, 16)


@cache
def int8_product() -> Int8Product | None:
    if _has("dotprod"):
        return Int8Product("llvm.aarch64.neon.sdot.v4i32.v16i8", "i1", 0)
    if _has("avx512vnni" if _has("avx512f") else "avxvnni"):
        return Int8Product(f"llvm.x86.avx512.vpdpbusd.{8 * registers()[0]}", "i4", 128)
    if _has("avx2") and not _has("avx512f"):
        return Int8Product("llvm.x86.avx2.pmadd.ub.sw", "i1", 0, in_pairs=True)
    return None


def _has(feature: str) -> bool:
    if config.CPU_NAME and not config.CPU_FEATURES:
        features = NAMED_FEATURES.get(config.CPU_NAME, "")
    elif config.CPU_FEATURES is not None:
        features = config.CPU_FEATURES
    else:
        features = numba.core.codegen.get_host_cpu_features()
    return f"+{feature}" in features.split(",")
