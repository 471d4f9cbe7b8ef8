"""Conversions between the float formats, and to and from integers of any width."""

from collections.abc import Callable
from functools import wraps

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import SSAValue

from snitch_lowering.analysis.ranges import known
from snitch_lowering.expand.floats import Float, each_register, fma, register_type
from snitch_lowering.expand.formats import BF16, E4M3, E5M2, F16, F32, F64, Format
from snitch_lowering.expand.integers import Int, width_of

Function = Callable[..., Float]

_WORD = 2.0**32
_DEEPEST_RANGE_SEARCH = 4
_TWICE_AS_WIDE = {E5M2: F16, E4M3: BF16, F16: F32, BF16: F32}


def convert(x: Float, format: Format, rounding: str | None = None) -> Float:
    """The values in another format, rounded once. Only one lane can take a `rounding` mode."""
    if format is x.format:
        return x
    if x.known is not None and format.bits > x.format.bits:
        return Float.constant(x.builder, format, x.known, x.lanes)
    if x.lanes == 1:
        mnemonic = f"fcvt.{format.suffix}.{x.format.suffix}"
        return each_register(mnemonic, format, x, rounding=rounding)
    if format.bits == x.format.bits:
        return convert(convert(x, F32), format)
    return _unpack(x, format) if format.bits > x.format.bits else _pack(x, format)


def _unpack(x: Float, format: Format) -> Float:
    """Each step doubles the width, by way of formats that need no other `fmode`."""
    wider = format if format.bits == 2 * x.format.bits else _TWICE_AS_WIDE[x.format]
    result = register_type(wider, x.lanes)
    registers = tuple(
        x.builder.instruction(f"{half}.{wider.suffix}.{x.format.suffix}", (register,), result)
        for register in x.registers
        for half in ("vfcvt", "vfcvtu")[: 1 + (x.lanes > wider.word_lanes)]
    )
    return convert(Float(x.builder, wider, x.lanes, registers), format)


def _pack(x: Float, format: Format) -> Float:
    """A conversion fills the low end of a register, and `vfcpk` puts two more lanes anywhere.

    Two half-filled registers are joined as if they were f32. That would spoil a half that looks
    like a NaN, which only a bf16 that is infinite or NaN can make it.
    """

    def emit(mnemonic: str, *sources: SSAValue) -> SSAValue:
        return x.builder.instruction(mnemonic, sources, register_type(format, x.lanes))

    wide = convert(x, F64).registers

    def filled(first: int, count: int) -> SSAValue:
        """A register whose low lanes are so many of `x`."""
        # `vfcpk` keeps the other lanes of its destination, for which any dead value will do.
        register, done = wide[first], 0
        if x.format is not F64:
            done = x.format.word_lanes
            register = emit(f"vfcvt.{format.suffix}.{x.format.suffix}", x.registers[first // done])
        for lane in range(done, count, 2):
            mnemonic = f"vfcpk{'abcd'[lane // 2]}.{format.suffix}.d"
            kept = () if format is F32 else (register,)
            register = emit(mnemonic, *wide[first + lane : first + lane + 2], *kept)
        return register

    def word(first: int) -> SSAValue:
        if x.format is F64 or format is BF16 or x.lanes < format.word_lanes:
            return filled(first, min(x.lanes, format.word_lanes))
        half = format.word_lanes // 2
        return emit("vfcpka.s.s", filled(first, half), filled(first + half, half))

    return Float(x.builder, format, x.lanes, tuple(map(word, range(0, x.lanes, format.word_lanes))))


def _is_negative(x: Float) -> Int:
    return Int(x.builder, x.builder.instruction("flt.d", (x.register, x.like(0).register), i1))


def computed_in(least: Format) -> Callable[[Function], Function]:
    """Run a function on narrower floats in the format `least`."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def widened(first: Float, *others: Float) -> Float:
            format = first.format
            wide = least if format.bits < least.bits else format
            return convert(function(*(convert(x, wide) for x in (first, *others))), format)

        return widened

    return decorate


def _signed_bits(value: SSAValue, depth: int = _DEEPEST_RANGE_SEARCH) -> int:
    """A width in which the integer certainly fits as a signed number."""
    op, width = value.owner, width_of(value.type)
    if isinstance(number := known(value), int):
        return min(width, number.bit_length() + 1)
    if isinstance(op, arith.ExtSIOp | arith.IndexCastOp):
        return min(width, width_of(op.input.type))
    if isinstance(op, arith.ExtUIOp):
        return width_of(op.input.type) + 1
    if depth and isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
        a, b = (_signed_bits(operand, depth - 1) for operand in op.operands)
        return min(width, a + b if isinstance(op, arith.MuliOp) else max(a, b) + 1)
    return width


def _from_word(x: Int, format: Format, signed: bool) -> Float:
    mnemonic = f"fcvt.{format.suffix}.{'w' if signed else 'wu'}"
    register = x.builder.instruction(mnemonic, (x.cast(i32, signed).value,), format.type)
    return Float(x.builder, format, 1, (register,))


def from_integer(x: Int, format: Format, signed: bool) -> Float:
    # Front ends widen quantized values to i64 before they convert them.
    if x.width <= 32 or (signed and _signed_bits(x.value) <= 32):
        return _from_word(x, format, signed)
    x = x.cast(i64, signed)
    if format is not F64:
        # Rounding to f64 first could make a tie. Fold the bits that it may drop into a sticky one.
        large = (x + (1 << 53 if signed else 0)).compare("uge", 1 << (54 if signed else 53))
        x = large.choose((x | (x & 0x7FF) + 0x7FF) & ~0x7FF, x)
    high, low = _from_word(x >> 32, F64, signed), _from_word(x, F64, signed=False)
    return convert(fma(high, _WORD, low), format)


def _to_word(x: Float, signed: bool) -> Int:
    mnemonic = f"fcvt.{'w' if signed else 'wu'}.{x.format.suffix}"
    return Int(x.builder, x.builder.instruction(mnemonic, (x.register,), i32, "rtz"))


def to_integer(x: Float, width: int, signed: bool) -> Int:
    """Round toward zero, to an i32 or, if `width` needs it, an i64."""
    if width <= 32:
        return _to_word(x, signed)
    x = convert(x, F64)
    size = abs(x) if signed else x
    high = _to_word(size * (1 / _WORD), signed=False)
    low = _to_word(fma(_from_word(high, F64, signed=False), -_WORD, size), signed=False)
    result = high.cast(i64, signed=False) << 32 | low.cast(i64, signed=False)
    if not signed:
        return result
    sign = _is_negative(x).cast(i64, signed=True)
    return (result ^ sign) - sign
