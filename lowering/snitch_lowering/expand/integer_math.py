"""The integer ops of the `math` dialect, for a core without bit-manipulation instructions."""

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import SSAValue

from snitch_lowering.expand.integers import Int


def _in_words(x: Int, signed: bool) -> Int:
    return x.cast(i32 if x.width <= 32 else i64, signed)


def absolute(x: Int) -> Int:
    return (x ^ x.sign()) - x.sign()


def _ones_in_word(x: Int) -> Int:
    pairs = x - (x >> 1 & 0x5555_5555)
    nibbles = (pairs & 0x3333_3333) + (pairs >> 2 & 0x3333_3333)
    return (nibbles + (nibbles >> 4) & 0x0F0F_0F0F) * 0x0101_0101 >> 24


def count_ones(x: Int) -> Int:
    count = _ones_in_word(x.cast(i32, signed=False))
    for shift in range(32, x.width, 32):
        count += _ones_in_word((x >> shift).cast(i32, signed=False))
    return count.cast(x.value.type, signed=False)


def count_leading_zeros(x: Int) -> Int:
    shift = 1
    while shift < x.width:
        x |= x >> shift
        shift *= 2
    return count_ones(~x)


def count_trailing_zeros(x: Int) -> Int:
    return count_ones(~x & (x - 1))


def integer_power(base: Int, exponent: Int) -> Int:
    """By squaring. A negative exponent gives the quotient rounded toward zero."""
    builder, result_type = base.builder, base.value.type
    base, exponent = _in_words(base, signed=True), _in_words(exponent, signed=True)

    def step(*state: SSAValue) -> list[SSAValue]:
        product, square, bits = (Int(builder, value) for value in state)
        product = bits.cast(i1, signed=False).choose(product * square, product)
        again = (bits >> 1).compare("ne", 0)
        return [x.value for x in (again, product, square * square, bits >> 1)]

    negative = exponent.compare("slt", 0)
    # Of a negative exponent only the parity matters, and only for the bases 1 and -1.
    bits = negative.choose(exponent & 1, exponent)
    power = Int(builder, builder.repeat([base.like(1).value, base.value, bits.value], step)[0])
    vanishes = negative & (base + 1).compare("ugt", 2)
    return vanishes.choose(base.like(0), power).cast(result_type, signed=True)
