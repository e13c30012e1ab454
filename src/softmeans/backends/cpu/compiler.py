"""Turn a function that emits code into a Numba kernel, cached on disk."""

import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from softmeans.backends.cpu.emitter import Emitter, Memory, Value
from softmeans.backends.cpu.processor import registers

# Takes a tuple of arrays, whose types it does not check. True if it ran out of memory.
Kernel = Callable[[tuple[Any, ...]], bool]


class Argument(NamedTuple):
    """An array, as the code that is being emitted sees it."""

    data: Memory
    shape: list[Value]
    strides: list[Value]  # in bytes


_emitters: dict[str, Callable[[Any, list[Any]], Value]] = {}
_dispatchers: list[Any] = []  # each owns its kernel's code
_compiling = threading.Lock()


def given(dtype: Any, ndim: int = 1, layout: Any = "C") -> Any:
    """Return the type of an array that a kernel only reads; layout "A" allows any strides."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, layout, True, aligned=False)


def written(dtype: Any, ndim: int = 1) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


def compile_kernel(
    name: tuple[Any, ...], dtype: Any, kinds: Any, emit: Callable[[Emitter, Any], Value]
) -> Kernel:
    """Compile `emit`, or load it from the cache under `name`, which must determine the code.

    `kinds` is a named tuple of array types. `emit` gets the same tuple of `Argument`s, and returns
    whether the kernel ran out of memory.
    """
    symbol = "_".join(map(str, (*name, *registers())))
    key = f"{symbol} {_source_digest()}"

    def emit_all(builder: Any, arrays: list[Any]) -> Value:
        e = Emitter(builder, np.dtype(dtype), *registers())
        arguments = (_unpack(e, *pair) for pair in zip(arrays, kinds, strict=True))
        return emit(e, kinds._make(arguments))

    def kernel(arrays: Any) -> Any:
        return _run(key, arrays)  # type: ignore[call-arg]

    _emitters[key] = emit_all
    # Closures of one name share a symbol in the cache, and the wrong one may run.
    kernel.__qualname__ = kernel.__name__ = symbol
    compiled = jit(kernel)
    with _compiling, numba.core.event.install_listener("numba:compile", _CompileNotice()):
        entry_point: Kernel = compiled.compile(types.boolean(types.Tuple(kinds)))
    _dispatchers.append(compiled)
    return entry_point  # Numba's own dispatch would take longer than a small sweep


def jit(function: Callable[..., Any]) -> Any:
    compiled: Any = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # there is nowhere to write a cache
        compiled._cache = _ForgivingCache(function)
    return compiled


class _ForgivingCache(FunctionCache):
    """Numba's cache, except that a damaged file or a full disk costs only a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()  # so that the new compilation can be saved
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # saving also reads the index, which may still be damaged
            super().save_overload(signature, compiled)


@intrinsic(prefer_literal=True)
def _run(_typing_context: Any, key: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        structs = [
            context.make_array(kind)(context, builder, builder.extract_value(values[1], position))
            for position, kind in enumerate(arrays)
        ]
        return _emitters[key.literal_value](builder, structs).ir

    return types.boolean(key, arrays), generate


def _unpack(e: Emitter, array: Any, kind: Any) -> Argument:
    shape, strides = (
        [Value(e, e.builder.extract_value(field, axis)) for axis in range(kind.ndim)]
        for field in (array.shape, array.strides)
    )
    return Argument(Memory(e, array.data, as_dtype(kind.dtype)), shape, strides)


@cache
def _source_digest() -> str:
    """Numba's cache watches only this file, but the code is emitted by the others."""
    here = Path(__file__).parent
    sources = [*sorted(here.rglob("*.py")), here.parent / "layout.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


class _CompileNotice(numba.core.event.Listener):
    """Explains the wait on a terminal. Loading from the cache raises no event."""

    shown = False

    def on_start(self, event: Any) -> None:
        if not _CompileNotice.shown and sys.stderr is not None and sys.stderr.isatty():
            _CompileNotice.shown = True
            print("softmeans: compiling for this processor, once ...", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass
