"""Write vector code for Numba with Python's operators.

The kernels run once, at compile time: arithmetic on a `Value` appends an instruction, a Python
loop unrolls, and `Emitter.loop` and `Emitter.when` become loops and branches of the compiled code.
So a kernel says exactly which values live in registers.

This stores the sum of squares of x, whose length n is a whole number of vectors:

    total = Variable(e.full(0, e.lanes))        # a register of zeros
    with e.loop(n, e.lanes) as j:               # emitted once; runs n / lanes times
        values = x[j, e.lanes]                  # one vector load
        total.value = e.fma(values, values, total.value)
    out[0] = total.value.sum()                  # add up the lanes
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

INDEX, I32 = ir.IntType(64), ir.IntType(32)
Operand = Any  # a Value, or a Python number that takes the other operand's type
Combine = Callable[..., "Value"]


def ir_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)


def _shaped(element: Any, lanes: int | None) -> Any:
    return element if lanes is None else ir.VectorType(element, lanes)


def _arithmetic(on_floats: str, on_integers: str, swapped: bool = False) -> Callable[..., "Value"]:
    def operate(self: "Value", other: Operand) -> "Value":
        a, b = self.e.alike(other, self) if swapped else self.e.alike(self, other)
        instruction = getattr(self.e.builder, on_floats if a.is_float else on_integers)
        return Value(self.e, instruction(a.ir, b.ir))

    return operate


def _comparison(symbol: str) -> Callable[..., "Value"]:
    def compare(self: "Value", other: Operand) -> "Value":
        a, b = self.e.alike(self, other)
        builder = self.e.builder
        instruction = builder.fcmp_ordered if a.is_float else builder.icmp_signed
        return Value(self.e, instruction(symbol, a.ir, b.ir))

    return compare


class Value:
    """A number or a vector of the compiled code. A comparison with NaN is false."""

    def __init__(self, e: "Emitter", value: Any) -> None:
        self.e, self.ir = e, value
        self.lanes: int | None = getattr(value.type, "count", None)
        self.element = getattr(value.type, "element", value.type)
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swapped=True)
    __floordiv__ = _arithmetic("", "udiv")
    __and__, __or__ = _arithmetic("", "and_"), _arithmetic("", "or_")
    __xor__ = _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __abs__(self) -> "Value":
        return self.e.intrinsic("fabs", self)

    def __invert__(self) -> "Value":
        return Value(self.e, self.e.builder.not_(self.ir))

    def __bool__(self) -> bool:
        raise TypeError("A Value is unknown at compile time; branch with Emitter.when.")

    def to(self, dtype: Any, unsigned: bool = False) -> "Value":
        """Convert each lane. An integer is widened with zeros."""
        dtype, builder = np.dtype(dtype), self.e.builder
        target = ir_type(dtype)
        if target == self.element:
            return self
        if dtype.kind != "f":
            narrower = not self.is_float and target.width < self.element.width
            convert = (
                builder.fptosi if self.is_float else builder.trunc if narrower else builder.zext
            )
        elif self.is_float:
            convert = builder.fpext if dtype.itemsize == 8 else builder.fptrunc
        else:
            convert = builder.uitofp if unsigned else builder.sitofp
        return Value(self.e, convert(self.ir, _shaped(target, self.lanes)))

    def view(self, dtype: Any) -> "Value":
        """Read the bits as another type; in more lanes, if that is narrower."""
        dtype, lanes = np.dtype(dtype), self.lanes
        if lanes and not self.is_float:
            lanes = lanes * self.element.width // (8 * dtype.itemsize)
        target = _shaped(ir_type(dtype), lanes)
        return Value(self.e, self.e.builder.bitcast(self.ir, target))

    def bit_mask(self) -> "Value":
        """Pack a comparison's lanes into an integer, lane 0 lowest."""
        packed = self.e.builder.bitcast(self.ir, ir.IntType(self.lanes))
        return Value(self.e, packed).to(np.int64)

    def pick(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Return these lanes of this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        second = self if other is None else other
        return Value(self.e, self.e.builder.shuffle_vector(self.ir, second.ir, mask))

    def split(self, lanes: int) -> list["Value"]:
        assert self.lanes
        return [self.pick(range(at, at + lanes)) for at in range(0, self.lanes, lanes)]

    def fold(self, lanes: int, combine: Combine = operator.add) -> "Value":
        """Combine the vector's halves until `lanes` lanes remain."""
        assert self.lanes
        if self.lanes == lanes:
            return self
        return combine(*self.split(self.lanes // 2)).fold(lanes, combine)

    def reduce(self, combine: Combine) -> "Value":
        return Value(self.e, self.e.builder.extract_element(self.fold(1, combine).ir, I32(0)))

    def sum(self) -> "Value":
        return self.reduce(operator.add)


class Variable:
    """A value that a compiled loop or branch changes. The optimiser keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self.e = initial.e
        self._slot = cgutils.alloca_once(self.e.builder, initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self.e, self.e.builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self.e.builder.store(value.ir, self._slot)


class Memory:
    """Unchecked memory: `at[i]` is one element, `at[i, lanes]` a vector, `at + i` moves on."""

    def __init__(self, e: "Emitter", address: Any, dtype: Any) -> None:
        self.e, self.dtype = e, np.dtype(dtype)
        self.address = e.builder.bitcast(address, ir_type(self.dtype).as_pointer())

    def __add__(self, offset: Operand) -> "Memory":
        moved = self.e.builder.gep(self.address, [self.e.index(offset).ir])
        return Memory(self.e, moved, self.dtype)

    def view(self, dtype: Any) -> "Memory":
        return Memory(self.e, self.address, dtype)

    def __getitem__(self, key: Any) -> Value:
        offset, lanes = key if isinstance(key, tuple) else (key, None)
        pointer = self._pointer(offset, _shaped(ir_type(self.dtype), lanes))
        return Value(self.e, self.e.builder.load(pointer, align=1))

    def __setitem__(self, key: Any, value: Value) -> None:
        offset = key[0] if isinstance(key, tuple) else key
        self.e.builder.store(value.ir, self._pointer(offset, value.ir.type), align=1)

    def _pointer(self, offset: Operand, kind: Any) -> Any:
        return self.e.builder.bitcast((self + offset).address, kind.as_pointer())

    def clear(self, count: Operand) -> None:
        size = self.e.index(count) * self.dtype.itemsize
        cgutils.memset(self.e.builder, self.address, size.ir, 0)

    def copy_from(self, source: "Memory", count: Value) -> None:
        cgutils.raw_memcpy(
            self.e.builder, self.address, source.address, count.ir, self.dtype.itemsize
        )

    def prefetch(self) -> None:
        """Start reading this cache line into the second-level cache. Any address is safe."""
        pointer = self.view(np.uint8).address
        self.e.call("llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))

    def fetch_add(self, amount: Operand = 1) -> Value:
        """Return this int64 and add to it, in one step that no other thread can interrupt."""
        amount = self.e.index(amount).ir
        return Value(self.e, self.e.builder.atomic_rmw("add", self.address, amount, "monotonic"))


class Emitter:
    """Appends to a function, for one float type and one processor's registers."""

    def __init__(
        self, builder: Any, dtype: np.dtype[Any], register_bytes: int, registers: int
    ) -> None:
        self.builder, self.dtype = builder, dtype
        self.lanes = register_bytes // dtype.itemsize  # in one register
        self.strip = 4 * self.lanes  # rows at once: four registers hide latency
        self.group = registers // 8  # strips that fit in registers beside their operands

    def index(self, value: Operand) -> Value:
        return value if isinstance(value, Value) else Value(self, INDEX(value))

    def full(self, value: Operand, lanes: int | None) -> Value:
        """Return a vector with this number in every lane."""
        if not isinstance(value, Value):
            value = Value(self, ir_type(self.dtype)(float(value)))
        if value.lanes == lanes or lanes is None:
            return value
        empty = ir.Constant(ir.VectorType(value.element, 1), None)
        return Value(self, self.builder.insert_element(empty, value.ir, I32(0))).pick([0] * lanes)

    def zeros(self, dtype: Any) -> Value:
        """Return as many zeros as a register has floats."""
        return Value(self, ir.Constant(_shaped(ir_type(np.dtype(dtype)), self.lanes), None))

    def alike(self, *operands: Operand) -> list[Value]:
        """Give Python numbers the operands' type, and scalars their width."""
        known = [operand for operand in operands if isinstance(operand, Value)]
        model = max(known, key=lambda value: value.lanes or 0)
        number = float if model.is_float else int
        typed = (
            o if isinstance(o, Value) else Value(self, model.element(number(o))) for o in operands
        )
        return [self.full(value, model.lanes) for value in typed]

    def where(self, condition: Value, yes: Operand, no: Operand) -> Value:
        if not isinstance(yes, Value) and not isinstance(no, Value):
            yes = self.full(yes, None)
        yes, no = (self.full(value, condition.lanes) for value in self.alike(yes, no))
        return Value(self, self.builder.select(condition.ir, yes.ir, no.ir))

    def choose(self, condition: Value, yes: Memory, no: Memory) -> Memory:
        return Memory(self, self.builder.select(condition.ir, yes.address, no.address), yes.dtype)

    def minimum(self, value: Value, bound: Operand) -> Value:
        """The lesser, or `bound` where `value` is NaN: one instruction on x86."""
        return self.where(value < bound, value, bound)

    def maximum(self, value: Value, bound: Operand) -> Value:
        return self.where(value > bound, value, bound)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Value:
        return self.intrinsic("fmuladd", *self.alike(a, b, c))

    def join(self, parts: Sequence[Value]) -> Value:
        """Concatenate a power of two of equal vectors."""
        if len(parts) == 1:
            return parts[0]
        low, high = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        assert low.lanes
        return low.pick(range(2 * low.lanes), high)

    def sums(self, vectors: Sequence[Value]) -> Value:
        """Return the `sum` of each of a power of two of vectors, to the bit, in fewer shuffles."""
        joined, length = self.join(vectors), vectors[0].lanes
        while length and length > 1:
            length //= 2
            low = [2 * length * k + lane for k in range(len(vectors)) for lane in range(length)]
            joined = joined.pick(low) + joined.pick([lane + length for lane in low])
        return joined

    def intrinsic(self, name: str, *operands: Value) -> Value:
        first = operands[0]
        suffix = f"v{first.lanes}" * bool(first.lanes) + first.element.intrinsic_name
        values = (operand.ir for operand in operands)
        return Value(self, self.call(f"llvm.{name}.{suffix}", first.ir.type, *values))

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        test, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, end)
        self.builder.position_at_end(body)
        yield
        # The kernels unroll by hand; LLVM's own unrolling only slows compilation.
        self.builder.branch(test).set_metadata("llvm.loop", self._no_unrolling())
        self.builder.position_at_end(end)

    def _no_unrolling(self) -> Any:
        module = self.builder.module
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        node = module.add_metadata([f"loop {len(module.metadata)}", hint])
        node.operands = (node, hint)  # a loop's node must name itself first
        return node

    @contextmanager
    def loop(self, stop: Operand, step: Operand = 1, start: Operand = 0) -> Iterator[Value]:
        counter = Variable(self.index(start))
        with self.repeat(lambda: counter.value < stop):
            yield counter.value
            counter.value += step

    def in_groups(self, count: Value, size: int) -> Iterator[tuple[Value, int]]:
        """Yield (first, length) to emit a loop over whole groups, then each possible last one."""
        whole = count // size * size
        with self.loop(whole, size) as first:
            yield first, size
        for length in range(1, size):
            with self.when((count - whole).equals(length)):
                yield whole, length

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.ir)

    def either(self, condition: Value) -> Any:
        """`with either(c) as (yes, no)`, then `with yes:` and `with no:`."""
        return self.builder.if_else(condition.ir)
