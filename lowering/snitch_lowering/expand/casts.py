"""Conversions between the float formats, and to and from integers of any width."""

from collections.abc import Callable
from functools import wraps

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import SSAValue

from snitch_lowering.analysis.ranges import known
from snitch_lowering.expand.floats import Float, each_register, fma, register_type
from snitch_lowering.expand.formats import BF16, F16, F32, F64, Format
from snitch_lowering.expand.integers import Int, width_of
from snitch_lowering.expand.words import MAGIC, from_single_word, low_word, single_word

Function = Callable[..., Float]

_WORD = 2.0**32
_DEEPEST_RANGE_SEARCH = 4


def convert(x: Float, format: Format, rounding: str | None = None) -> Float:
    """The values in another format, rounded once. Only one lane can take a `rounding` mode."""
    if format is x.format:
        return x
    if x.known is not None and format.bits > x.format.bits:
        return Float.constant(x.builder, format, x.known, x.lanes)
    if x.format is BF16:
        return convert(from_single_word(fma(low_word(x), 2.0**16, MAGIC)), format, rounding)
    if format is BF16:
        wide = convert(x, F64)
        return round_to_bf16(wide, wide, rounding)
    if x.lanes == 1:
        mnemonic = f"fcvt.{format.suffix}.{x.format.suffix}"
        return each_register(mnemonic, format, x, rounding=rounding)
    return _unpack(x, format) if format.bits > x.format.bits else _pack(x, format)


def _unpack(x: Float, format: Format) -> Float:
    wider = F32 if x.format is F16 else F64
    result = register_type(wider, x.lanes)
    registers = tuple(
        x.builder.instruction(f"{half}.{wider.suffix}.{x.format.suffix}", (register,), result)
        for register in x.registers
        for half in ("vfcvt", "vfcvtu")
    )
    return convert(Float(x.builder, wider, x.lanes, registers), format)


def _pack(x: Float, format: Format) -> Float:
    def emit(mnemonic: str, *sources: SSAValue) -> SSAValue:
        return x.builder.instruction(mnemonic, sources, register_type(format, x.lanes))

    wide = convert(x, F64).registers
    if format is F32:
        registers = tuple(emit("vfcpka.s.d", *wide[i : i + 2]) for i in range(0, x.lanes, 2))
        return Float(x.builder, F32, x.lanes, registers)
    # `vfcpka.h` keeps the upper lanes of its destination, for which any dead value will do.
    if x.format is F32:
        lower = emit("vfcvt.h.s", x.registers[0])
    else:
        lower = emit("vfcpka.h.d", wide[0], wide[1], wide[0])
    return Float(x.builder, F16, x.lanes, (emit("vfcpkb.h.d", wide[2], wide[3], lower),))


def round_to_bf16(below: Float, above: Float, rounding: str | None = None) -> Float:
    """The bf16 for a number that lies between two f64, which are equal or adjacent.

    A bf16 is the upper half of an f32. The bits of the two f32 around the number have a mean that
    is on its side of every tie, and rounding that mean's upper half rounds the number.
    """
    doubled = single_word(below, "rdn") + single_word(above, "rup")
    # The bits are a sign and a magnitude, so rounding them down rounds the number toward zero.
    if rounding in ("rup", "rdn"):
        outward, inward = (fma(doubled, 2.0**-17, MAGIC, mode).register for mode in ("rup", "rdn"))
        choices = (inward, outward) if rounding == "rup" else (outward, inward)
        bits = doubled.builder.insert(arith.SelectOp(_is_negative(doubled).value, *choices))
    else:
        bits = fma(doubled, 2.0**-17, MAGIC, rounding).registers
    return Float(doubled.builder, BF16, 1, tuple(bits))


def _is_negative(x: Float) -> Int:
    return Int(x.builder, x.builder.instruction("flt.d", (x.register, x.like(0).register), i1))


def computed_in(least: Format) -> Callable[[Function], Function]:
    """Run a function on narrower floats in the format `least`, and on bf16 in f64."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def widened(first: Float, *others: Float) -> Float:
            format = first.format
            wide = F64 if format is BF16 else least if format.bits < least.bits else format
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
        return convert(_from_word(x, F64 if format is BF16 else format, signed), format)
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
        return _to_word(convert(x, F64) if x.format is BF16 else x, signed)
    x = convert(x, F64)
    size = abs(x) if signed else x
    high = _to_word(size * (1 / _WORD), signed=False)
    low = _to_word(fma(_from_word(high, F64, signed=False), -_WORD, size), signed=False)
    result = high.cast(i64, signed=False) << 32 | low.cast(i64, signed=False)
    if not signed:
        return result
    sign = _is_negative(x).cast(i64, signed=True)
    return (result ^ sign) - sign
