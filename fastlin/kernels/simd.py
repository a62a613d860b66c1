"""A small language for explicit SIMD code, on top of LLVM's vector types.

A function under `@intrinsic` runs once, at compile time, and its arithmetic writes instructions.
So a Python loop is unrolled, a list of vectors is a set of registers, and `code.loop` is a loop
in the machine code.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target

F64 = ir.DoubleType()
F32 = ir.FloatType()
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)


class Target(NamedTuple):
    """The vector unit that code is generated for."""

    lanes: int
    registers: int


AVX512 = Target(8, 32)
AVX2 = Target(4, 16)
NEON = Target(2, 32)
SSE2 = Target(2, 16)


def _numba_target() -> Target:
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if not triple.startswith("x86"):
        return NEON
    enabled = features.split(",")
    return AVX512 if "+avx512f" in enabled else AVX2 if "+avx" in enabled else SSE2


TARGET = _numba_target()


def _operator(on_floats: str, on_integers: str) -> Callable[[Value, Value | float], Value]:
    def apply(left: Value, right: Value | float) -> Value:
        operand = right.ir if isinstance(right, Value) else left.ir.type(right)
        name = on_integers if left.is_integer else on_floats
        return Value(left.builder, getattr(left.builder, name)(left.ir, operand))

    return apply


class Value:
    """A number or a vector, in a register."""

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        self.builder = builder
        self.ir = value

    __add__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __mul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv", "")
    __floordiv__ = _operator("", "udiv")
    __mod__ = _operator("", "urem")

    @property
    def lanes(self) -> int:
        """The length of a vector."""
        return self.ir.type.count

    @property
    def is_integer(self) -> bool:
        """Whether this is an integer, or a vector of them."""
        return isinstance(getattr(self.ir.type, "element", self.ir.type), ir.IntType)

    def cast(self, instruction: str, element: ir.Type) -> Value:
        """Convert each lane, by one of LLVM's instructions."""
        kind = ir.VectorType(element, self.lanes)
        return Value(self.builder, getattr(self.builder, instruction)(self.ir, kind))

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """Pick lanes from the concatenation of two vectors."""
        mask = ir.VectorType(I32, len(lanes))(list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.ir, other.ir, mask))

    def splat(self, lanes: int) -> Value:
        """Repeat a number across a vector."""
        empty = ir.VectorType(self.ir.type, 1)(ir.Undefined)
        single = Value(self.builder, self.builder.insert_element(empty, self.ir, I32(0)))
        return single.shuffle(single, [0] * lanes)

    @staticmethod
    def of_lanes(numbers: Sequence[Value]) -> Value:
        """Return a vector of some numbers."""
        builder = numbers[0].builder
        vector = ir.VectorType(numbers[0].ir.type, len(numbers))(ir.Undefined)
        for lane, number in enumerate(numbers):
            vector = builder.insert_element(vector, number.ir, I32(lane))
        return Value(builder, vector)

    def widened(self) -> Value:
        """Return an integer as one of 64 bits."""
        return Value(self.builder, self.builder.sext(self.ir, I64))

    def load(self, element: ir.Type, lanes: int | None = None) -> Value:
        """Read from this address, which need not be aligned."""
        kind = ir.VectorType(element, lanes) if lanes else element
        pointer = self.builder.inttoptr(self.ir, kind.as_pointer())
        return Value(self.builder, self.builder.load(pointer, align=1))

    def store(self, value: Value) -> None:
        """Write to this address."""
        pointer = self.builder.inttoptr(self.ir, value.ir.type.as_pointer())
        self.builder.store(value.ir, pointer, align=1)


class Array:
    """A C-ordered array argument, indexed without bounds checks."""

    def __init__(self, builder: ir.IRBuilder, struct: Any) -> None:
        self.builder = builder
        self.data = struct.data
        self.shape = [Value(builder, n) for n in cgutils.unpack_tuple(builder, struct.shape)]

    def load(self, *index: Value | int, lanes: int | None = None) -> Value:
        """Read an element, or a vector that starts there."""
        element = self.data.type.pointee
        pointer = self._pointer(index, ir.VectorType(element, lanes) if lanes else element)
        return Value(self.builder, self.builder.load(pointer, align=1))

    def store(self, *index: Value | int, value: Value) -> None:
        """Write an element, or a vector that starts there."""
        self.builder.store(value.ir, self._pointer(index, value.ir.type), align=1)

    def address(self, *index: Value | int) -> Value:
        """Return where an element lies."""
        return Value(self.builder, self.builder.ptrtoint(self._pointer(index, F64), I64))

    def _pointer(self, index: Sequence[Value | int], kind: ir.Type) -> Any:
        offset = Value(self.builder, I64(0))
        for size, i in zip(self.shape, index, strict=True):
            offset = offset * size + i
        return self.builder.bitcast(self.builder.gep(self.data, [offset.ir]), kind.as_pointer())


class Variable:
    """A register whose value changes inside a loop."""

    def __init__(self, start: Value) -> None:
        self.builder = start.builder
        self.slot = cgutils.alloca_once_value(self.builder, start.ir)

    @property
    def value(self) -> Value:
        """What the register holds now."""
        return Value(self.builder, self.builder.load(self.slot))

    @value.setter
    def value(self, new: Value) -> None:
        self.builder.store(new.ir, self.slot)


class Code:
    """Control flow, and the instructions that have no Python operator."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def constant(self, number: float) -> Value:
        """Return a float."""
        return Value(self.builder, F64(number))

    def zeros(self, lanes: int, element: ir.Type = F64) -> Value:
        """Return a vector of zeros."""
        return Value(self.builder, element(0)).splat(lanes)

    @contextlib.contextmanager
    def loop(self, stop: Value, step: int = 1) -> Iterator[Value]:
        """Loop over `range(0, stop, step)`, exactly as written."""
        with cgutils.for_range_slice(self.builder, I64(0), stop.ir, I64(step)) as (index, _):
            yield Value(self.builder, index)
            latch = self.builder.block
        # Unrolling a full register tile only adds spills and compile time.
        module = self.builder.module
        name = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        node = ir.MDValue(module, [], name=str(len(module.metadata)))
        node.operands = (node, name)
        latch.terminator.set_metadata("llvm.loop", node)

    def when(self, flag: Value) -> contextlib.AbstractContextManager[None]:
        """Run the body only if an integer is not zero."""
        return self.builder.if_then(self.builder.icmp_signed("!=", flag.ir, I64(0)))

    def cases[T](self, selector: Value, choices: Sequence[T]) -> Iterator[T]:
        """Emit the body for each choice. Integers are selected by value, others by position."""
        end = self.builder.append_basic_block()
        switch = self.builder.switch(selector.ir, end)
        for position, choice in enumerate(choices):
            block = self.builder.append_basic_block()
            switch.add_case(choice if isinstance(choice, int) else position, block)
            self.builder.position_at_end(block)
            yield choice
            self.builder.branch(end)
        self.builder.position_at_end(end)

    def call(self, name: str, first: Value, *others: Value | int) -> Value:
        """Apply an LLVM intrinsic whose result has the type of its first operand."""
        kind = first.ir.type
        operands = [v.ir if isinstance(v, Value) else kind(v) for v in (first, *others)]
        count = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        element = getattr(kind, "element", kind).intrinsic_name
        return self._call(f"llvm.{name}.{count}{element}", kind, operands)

    def prefetch(self, address: Value) -> None:
        """Start to fetch a cache line. A prefetch never faults, whatever the address."""
        pointer = self.builder.inttoptr(address.ir, ir.IntType(8).as_pointer())
        read = I32(0)
        second_level = I32(2)
        data = I32(1)
        self._call("llvm.prefetch.p0", ir.VoidType(), [pointer, read, second_level, data])

    def _call(self, name: str, result: ir.Type, operands: list[Any]) -> Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Value(self.builder, self.builder.call(function, operands))


def intrinsic(generate: Callable[..., Value | None]) -> Any:
    """Turn `generate(code, *arguments)` into a function that kernels call with the arguments.

    One that is annotated to return a `Value` returns the type of its first argument, or an
    integer if that is an array.
    """
    returns = inspect.signature(generate).return_annotation is not None

    def typer(_: Any, *arguments: Any) -> Any:
        kinds = [types.int64 if isinstance(a, types.Integer) else a for a in arguments]
        result = types.int64 if isinstance(kinds[0], types.Array) else kinds[0]

        def codegen(context: Any, builder: ir.IRBuilder, _: Any, packed: Any) -> Any:
            operands = [
                Array(builder, context.make_array(kind)(context, builder, value))
                if isinstance(kind, types.Array)
                else Value(builder, value)
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            value = generate(Code(builder), *operands)
            return context.get_dummy_value() if value is None else value.ir

        return (result if returns else types.void)(types.StarArgTuple.from_types(kinds)), codegen

    typer.__name__ = generate.__name__
    return extending.intrinsic(typer)


@intrinsic
def invoke(code: Code, routine: Value, record: Value) -> None:
    """Call the function at an address, with the address of a tuple."""
    builder = code.builder
    kind = ir.FunctionType(ir.VoidType(), [I64])
    address = builder.ptrtoint(cgutils.alloca_once_value(builder, record.ir), I64)
    builder.call(builder.inttoptr(routine.ir, kind.as_pointer()), [address])


@intrinsic
def address_of(code: Code, array: Array) -> Value:
    """Return where an array starts."""
    return array.address(*[0] * len(array.shape))


@intrinsic
def prefetch(code: Code, address: Value) -> None:
    """Start to fetch the cache line at an address."""
    code.prefetch(address)


@intrinsic
def load_word(code: Code, address: Value) -> Value:
    """Return the eight bytes at an address as an integer, the first as its lowest."""
    word = address.load(I64)
    return word if sys.byteorder == "little" else code.call("bswap", word)


@intrinsic
def load_code(code: Code, address: Value) -> Value:
    """Return the 32-bit integer at an address."""
    return address.load(I32).widened()
