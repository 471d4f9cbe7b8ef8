"""What an FPU instruction computes, packed into one integer.

The low byte is a `Kind`. Above it lie the source and result `Width` and the modifiers.
"""

from enum import IntEnum, auto


class Kind(IntEnum):
    """In order: multiply-adds, others of one format, those with an integer result, the rest."""

    ADD = auto()
    MULTIPLY = auto()
    FUSED = auto()
    DIVIDE = auto()
    SQUARE_ROOT = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    COPY_SIGN = auto()
    XOR_SIGN = auto()
    EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    CLASSIFY = auto()
    MOVE_TO_INTEGER = auto()
    TO_INTEGER = auto()
    MOVE_FROM_INTEGER = auto()
    FROM_INTEGER = auto()
    CONVERT = auto()
    PACK = auto()
    SUM = auto()
    DOT = auto()


class Width(IntEnum):
    DOUBLE = 0
    SINGLE = 1
    HALF = 2
    BYTE = 3


KIND_MASK = 0xFF
SOURCE_SHIFT = 8
RESULT_SHIFT = 10
PAIR_SHIFT = 12  # which pair of lanes a `PACK` fills
PACKED = 1 << 14
REPLICATE = 1 << 15  # lane 0 of the second source stands in every lane
NEGATE = 1 << 16  # the product, the terms of a sum, the copied sign or the comparison
NEGATE_ADDEND = 1 << 17
UNSIGNED = 1 << 18
UPPER_HALF = 1 << 19  # a widening `CONVERT` takes the upper half of its source

_WIDTHS = {"d": Width.DOUBLE, "s": Width.SINGLE, "h": Width.HALF, "b": Width.BYTE}
_STEMS = {
    "fadd": Kind.ADD,
    "fsub": Kind.ADD | NEGATE_ADDEND,
    "fmul": Kind.MULTIPLY,
    "fmadd": Kind.FUSED,
    "fmsub": Kind.FUSED | NEGATE_ADDEND,
    "fnmsub": Kind.FUSED | NEGATE,
    "fnmadd": Kind.FUSED | NEGATE | NEGATE_ADDEND,
    "fmac": Kind.FUSED,
    "fmre": Kind.FUSED | NEGATE,
    "fdiv": Kind.DIVIDE,
    "fsqrt": Kind.SQUARE_ROOT,
    "fmin": Kind.MINIMUM,
    "fmax": Kind.MAXIMUM,
    "fsgnj": Kind.COPY_SIGN,
    "fsgnjn": Kind.COPY_SIGN | NEGATE,
    "fsgnjx": Kind.XOR_SIGN,
    "feq": Kind.EQUAL,
    "fne": Kind.EQUAL | NEGATE,
    "flt": Kind.LESS,
    "fge": Kind.LESS | NEGATE,
    "fle": Kind.LESS_EQUAL,
    "fgt": Kind.LESS_EQUAL | NEGATE,
    "fclass": Kind.CLASSIFY,
    "fcvt": Kind.CONVERT,
    "fcvtu": Kind.CONVERT | UPPER_HALF,
    **{f"fcpk{letter}": Kind.PACK | pair << PAIR_SHIFT for pair, letter in enumerate("abcd")},
    "fsum": Kind.SUM,
    "fnsum": Kind.SUM | NEGATE,
    "fsumex": Kind.SUM,
    "fnsumex": Kind.SUM | NEGATE,
    "fdotpex": Kind.DOT,
    "fndotpex": Kind.DOT | NEGATE,
}


def operation_of(mnemonic: str) -> int:
    """For every FPU row of the instruction table but those of extension `Xfvecint`."""
    stem, *suffixes = mnemonic.removeprefix("v").split(".")
    if stem == "fmv":
        operation = Kind.MOVE_TO_INTEGER if suffixes[0] == "x" else Kind.MOVE_FROM_INTEGER
        suffixes = ["s" if suffix == "w" else suffix for suffix in suffixes]
    elif "w" in suffixes or "wu" in suffixes:
        operation = Kind.FROM_INTEGER if suffixes[0] in _WIDTHS else Kind.TO_INTEGER
    else:
        operation = _STEMS[stem]
    widths = [_WIDTHS[suffix] for suffix in suffixes if suffix in _WIDTHS]
    operation |= widths[0] << RESULT_SHIFT | widths[-1] << SOURCE_SHIFT
    operation |= PACKED if mnemonic.startswith("v") else 0
    operation |= REPLICATE if "r" in suffixes else 0
    return operation | (UNSIGNED if "wu" in suffixes else 0)


def is_wide_multiply_add(operation: int) -> bool:
    source, result = operation >> SOURCE_SHIFT & 3, operation >> RESULT_SHIFT & 3
    widest = Width.SINGLE if operation & PACKED else Width.DOUBLE
    return operation & KIND_MASK <= Kind.FUSED and widest <= source == result <= Width.SINGLE
