"""Assemble the stages into one kernel per variant."""

from functools import cache

import numpy as np

from softmeans.backends.cpu.compiler import Kernel, compile_kernel, given, written
from softmeans.backends.cpu.emitter import Emitter, Value, Variable
from softmeans.backends.cpu.measures import Differences, Measure, Whitened
from softmeans.backends.cpu.outputs import Outputs
from softmeans.backends.cpu.plan import OUTPUTS, TILE, Variant
from softmeans.backends.cpu.pruning import Pruned
from softmeans.backends.cpu.sums import Sums
from softmeans.backends.cpu.workspace import Arguments, Workspace

MEASURES: dict[str, type[Measure]] = {
    "differences": Differences,
    "pruned": Pruned,
    "whitened": Whitened,
}


@cache
def kernel_for(variant: Variant) -> Kernel:
    kinds = Arguments(
        rows=given(variant.stored, 2, "A"),
        weights32=given("f4"),
        weights64=given("f8"),
        model=given(variant.dtype),
        sizes=given("i8"),
        reals=given("f8"),
        counters=written("i8"),
        out=written("u1"),
    )

    def emit(e: Emitter, arguments: Arguments) -> Value:
        return _emit_kernel(Workspace(e, variant, arguments))

    return compile_kernel(("tiles", *variant), variant.dtype, kinds, emit)


def _emit_kernel(w: Workspace) -> Value:
    """Take chunks of rows until none is left; each thread runs this on the same arguments."""
    e, sums, outputs = w.e, Sums(w), Outputs(w)
    measure = MEASURES[w.variant.measure](w)
    sweeping = w.sizes.output.equals(OUTPUTS.index("stats"))

    with w.running():
        chunk = Variable(w.count("chunks"))
        with e.repeat(lambda: chunk.value * w.sizes.chunk_rows < w.n_rows):
            start = Variable(chunk.value * w.sizes.chunk_rows)
            end = e.minimum(start.value + w.sizes.chunk_rows, w.n_rows)
            with e.when(sweeping):
                sums.clear()
            measure.start_chunk()
            with e.repeat(lambda: (start.value < end) | measure.has_waiting_rows()):
                first, count = start.value, e.minimum(end - start.value, TILE)
                start.value += measure.next_tile(first, count)
                with e.either(sweeping) as (sweep, assign):
                    with sweep:
                        sums.add_tile()
                    with assign:
                        outputs.write_tile(first, count)
            with e.when(sweeping):
                sums.flush(w.arguments.out.data.view(np.float64), chunk.value)
            chunk.value = w.count("chunks")
    return w.failed
