"""Run one FPU instruction on whole registers: formats, NaN-boxing and lanes."""

from snitch_sim.fp.formats import ALL_ONES, DOWN, F32, F64, NEAREST_EVEN, Format, format_of
from snitch_sim.fp.host import UNDECIDED, host_multiply_add_f32, host_multiply_add_f64
from snitch_sim.fp.operation import (
    KIND_MASK,
    NEGATE,
    NEGATE_ADDEND,
    PACKED,
    PAIR_SHIFT,
    REPLICATE,
    RESULT_SHIFT,
    SOURCE_SHIFT,
    UNSIGNED,
    UPPER_HALF,
    Kind,
    Width,
)
from snitch_sim.fp.ordering import classify, compare, extreme
from snitch_sim.fp.soft import (
    convert,
    divide,
    dot_product,
    from_integer,
    multiply_add,
    square_root,
    to_integer,
)
from snitch_sim.native import i32, u32, u64

ALTERNATE_RESULT = 1
ALTERNATE_SOURCE = 2
UPPER_WORD = ALL_ONES ^ 0xFFFF_FFFF
DOT_LANES = 4


def execute(operation: u32, a: u64, b: u64, c: u64, rounding: u32, fmode: u32) -> tuple[u64, u32]:
    """The result register and the flags.

    `a` is rs1, `b` rs2, and `c` rs3 or the old rd. `rounding` is 0 to 4, and `fmode` is that CSR.
    An integer operand or result is in the low 32 bits.
    """
    kind: u32 = operation & KIND_MASK
    if kind <= Kind.FUSED and operation >> SOURCE_SHIFT & 3 == Width.DOUBLE:
        return _multiply_add(operation, F64, F64, a, b, c, rounding)
    alternate_result: bool = fmode & ALTERNATE_RESULT != 0
    alternate_source: bool = fmode & ALTERNATE_SOURCE != 0
    # The FPU's decoder lets one bit of `fmode` decide both formats of most instructions.
    if kind <= Kind.FUSED:
        alternate_source |= alternate_result
    elif kind <= Kind.XOR_SIGN:
        alternate_source = alternate_result
    elif kind <= Kind.CLASSIFY:
        alternate_source |= alternate_result
    of: Format = format_of(operation >> SOURCE_SHIFT & 3, alternate_source)
    to: Format = format_of(operation >> RESULT_SHIFT & 3, alternate_result)
    if not operation & PACKED:
        return _scalar(operation, of, to, a, b, c, rounding)
    if operation & REPLICATE:
        replicated: u64 = (b & of.mask) * (ALL_ONES // of.mask)
        # For a dot product, the decoder puts it in the accumulator's place.
        if kind == Kind.DOT:
            c = replicated
        else:
            b = replicated
    if kind == Kind.PACK:
        return _pack(operation, of, to, a, b, c, rounding)
    if kind == Kind.CONVERT:
        return _convert_lanes(operation, of, to, a, rounding)
    if kind in (Kind.SUM, Kind.DOT):
        return _sum_pairs(operation, of, to, a, b, c, rounding)
    return _lanewise(operation, of, to, a, b, c, rounding)


def _multiply_add(
    operation: u32, of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    if operation & KIND_MASK == Kind.ADD:
        b, c = of.one, b
    elif operation & KIND_MASK == Kind.MULTIPLY:
        c = 0 if rounding == DOWN else to.sign  # the zero that keeps a zero product's sign
    if operation & NEGATE:
        a ^= of.sign
    if operation & NEGATE_ADDEND:
        c ^= to.sign
    if rounding == NEAREST_EVEN and of.bits >= 32:
        if of is F32:
            quick = host_multiply_add_f32(u32(a), u32(b), u32(c))
        else:
            quick = host_multiply_add_f64(a, b, c)
        if quick[1] != UNDECIDED:
            return quick
    return multiply_add(of, to, a, b, c, rounding)


def _one_lane(
    operation: u32, of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    kind: u32 = operation & KIND_MASK
    if kind <= Kind.FUSED:
        return _multiply_add(operation, of, to, a, b, c, rounding)
    if kind == Kind.COPY_SIGN:
        return a & ~of.sign | (~b if operation & NEGATE else b) & of.sign, 0
    if kind == Kind.XOR_SIGN:
        return a ^ b & of.sign, 0
    if kind in (Kind.MINIMUM, Kind.MAXIMUM):
        return extreme(of, kind == Kind.MAXIMUM, a, b)
    if kind == Kind.CONVERT:
        return convert(of, to, a, rounding)
    if kind == Kind.TO_INTEGER:
        return to_integer(of, a, operation & UNSIGNED != 0, rounding)
    if kind == Kind.CLASSIFY:
        return classify(of, a), 0
    if kind == Kind.DIVIDE:
        return divide(of, a, b, rounding)
    if kind == Kind.SQUARE_ROOT:
        return square_root(of, a, rounding)
    return compare(of, kind, operation & NEGATE != 0, a, b)


def _gives_integer(operation: u32) -> bool:
    return Kind.EQUAL <= operation & KIND_MASK <= Kind.TO_INTEGER


def _scalar(
    operation: u32, of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    kind: u32 = operation & KIND_MASK
    if kind == Kind.MOVE_TO_INTEGER:
        return u32(of.box(a) if of.is_negative(a) else a & of.mask), 0
    if kind == Kind.MOVE_FROM_INTEGER:
        return to.box(a), 0
    if kind == Kind.FROM_INTEGER:
        bits, flags = from_integer(to, u32(a), operation & UNSIGNED != 0, rounding)
    else:
        second: u64 = to.unbox(b) if kind == Kind.ADD else of.unbox(b)
        bits, flags = _one_lane(operation, of, to, of.unbox(a), second, to.unbox(c), rounding)
    return bits if _gives_integer(operation) else to.box(bits), flags


def _lanewise(
    operation: u32, of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    step_bits: i32 = 1 if _gives_integer(operation) else of.bits
    result: u64 = 0
    raised: u32 = 0
    position: i32 = 0
    shift: i32 = 0
    while shift < 64:
        bits, flags = _one_lane(
            operation,
            of,
            to,
            a >> shift & of.mask,
            b >> shift & of.mask,
            c >> shift & of.mask,
            rounding,
        )
        result |= bits << position
        raised |= flags
        position += step_bits
        shift += of.bits
    return result, raised


def _with_lane(to: Format, register: u64, index: i32, bits: u64) -> u64:
    shift: i32 = index * to.bits
    return register & ~(to.mask << shift) | bits << shift if shift < 64 else register


def _pack(
    operation: u32, of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    first: i32 = 2 * (operation >> PAIR_SHIFT & 3)
    low, low_flags = convert(of, to, a & of.mask, rounding)
    high, high_flags = convert(of, to, b & of.mask, rounding)
    return _with_lane(to, _with_lane(to, c, first, low), first + 1, high), low_flags | high_flags


def _convert_lanes(
    operation: u32, of: Format, to: Format, a: u64, rounding: u32
) -> tuple[u64, u32]:
    """Lanes that get no value are ones. A second lane runs even for f64, and raises its flags."""
    if operation & UPPER_HALF and to.bits > of.bits:
        a >>= 32
    result: u64 = ALL_ONES
    raised: u32 = 0
    lane: i32
    for lane in range(max(2, 64 // max(of.bits, to.bits))):
        bits, flags = convert(of, to, of.lane(a, lane), rounding)
        result = _with_lane(to, result, lane, bits)
        raised |= flags
    return result, raised


def _sum_pairs(
    operation: u32, of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    """Add to each lane of `c` two neighbouring lanes of `a`, times those of `b` or times one."""
    if operation & KIND_MASK == Kind.SUM:
        b = of.one * (ALL_ONES // of.mask)
    if operation & NEGATE:
        a ^= of.sign * (ALL_ONES // of.mask)
    result: u64 = 0
    raised: u32 = 0
    lane: i32
    for lane in range(min(DOT_LANES, 64 // to.bits)):
        a0, a1 = of.lane(a, 2 * lane), of.lane(a, 2 * lane + 1)
        b0, b1 = of.lane(b, 2 * lane), of.lane(b, 2 * lane + 1)
        bits, flags = dot_product(of, to, a0, b0, a1, b1, to.lane(c, lane), rounding)
        result = _with_lane(to, result, lane, bits)
        raised |= flags
    return result | UPPER_WORD if of.bits == to.bits else result, raised
