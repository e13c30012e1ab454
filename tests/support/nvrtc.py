"""Compile kernels for any card with NVRTC, as CuPy does but with no driver."""

import re
from typing import NamedTuple

from softmeans.backends.cuda.source import OPTIONS

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # it adds these to any module


class Usage(NamedTuple):
    registers: int
    spilled_bytes: int
    stack_bytes: int


def compile_for(source, architecture):
    """Return the machine code, and ptxas's report on each kernel."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(source, "softmeans.cu", [], [])
    options = [*OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError as error:
            raise AssertionError(nvrtc.getProgramLog(program)) from error
        code, log = nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)
    pattern = r"entry function '(\w+)'.*?(\d+) bytes stack.*?(\d+) bytes spill.*?Used (\d+) reg"
    found = re.findall(pattern, log, re.DOTALL)
    return code, {name: Usage(int(r), int(spill), int(stack)) for name, stack, spill, r in found}
