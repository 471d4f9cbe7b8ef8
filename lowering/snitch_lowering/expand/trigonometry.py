"""The circular functions and their inverses, in f64."""

import math
from functools import cache

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    StringAttr,
    TensorType,
    UnitAttr,
    f64,
)
from xdsl.ir import SSAValue

from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.expand import coefficients
from snitch_lowering.expand.casts import computed_in, to_integer
from snitch_lowering.expand.comparisons import Mask, compare, less, ordered, select
from snitch_lowering.expand.division import divide, quotient
from snitch_lowering.expand.floats import Float, copysign, flip_sign, fma, fmax, fmin
from snitch_lowering.expand.formats import F64
from snitch_lowering.expand.polynomials import polynomial, two_product, two_sum
from snitch_lowering.expand.roots import rough_sqrt
from snitch_lowering.expand.rounding import round_even
from snitch_lowering.expand.words import (
    choose,
    nan_unless_positive,
    nearest,
    power_of_two,
    split_exponent,
)

TABLE_NAME = "__snitch_two_over_pi"

_LARGE = 2.0**30
"""From here, three terms of pi / 2 are too few for the range reduction."""

_ROW_BITS = 16
_ROWS = range(-2, 61)
_TERM_ENDS = (50, 103, 156, 209)
"""Row j of the table is 2^(16 j) * 2 / pi modulo 4, cut at these bits of the fraction."""

_TABLE_TYPE = buffer_type(f64, len(_ROWS) * len(_TERM_ENDS))


@cache
def _table_values() -> tuple[float, ...]:
    values = []
    for row in _ROWS:
        start = -2
        for end in _TERM_ENDS:
            digits = (
                coefficients.TWO_OVER_PI >> coefficients.TWO_OVER_PI_BITS - _ROW_BITS * row - end
            )
            values.append(math.ldexp(digits % (1 << end - start), -end))
            start = end
    return tuple(values)


def table() -> memref.GlobalOp:
    """The global that `sin`, `cos` and `tan` read. Whoever expands them adds it to the module."""
    values = _table_values()
    dense = DenseIntOrFPElementsAttr.from_list(TensorType(f64, [len(values)]), values)
    return memref.GlobalOp.get(StringAttr(TABLE_NAME), _TABLE_TYPE, dense, constant=UnitAttr())


def _table_row(row: Float) -> list[Float]:
    builder = row.builder
    first = to_integer((row - _ROWS.start) * len(_TERM_ENDS), 32, signed=True)
    index = first.cast(IndexType(), signed=True)
    (buffer,) = builder.insert(memref.GetGlobalOp(TABLE_NAME, _TABLE_TYPE))
    return [
        row.holding(*builder.insert(memref.LoadOp.get(buffer, [(index + i).value])))
        for i in range(len(_TERM_ENDS))
    ]


def _modulo_4(x: Float) -> Float:
    """In [-2, 2], and exact."""
    return fma(round_even(x * 0.25), -4, x)


def _reduce_large(size: Float) -> list[SSAValue]:
    """Payne and Hanek's reduction. size = n * 2^(16 j) for an integer n below 2^71, and whatever
    of 2^(16 j) * 2 / pi is a multiple of 4 only adds whole turns."""
    _, k = split_exponent(fmin(size, F64.largest))
    row = nearest(k - (54 + (_ROW_BITS - 1) / 2), 1 / _ROW_BITS)
    whole = size * power_of_two(row * -_ROW_BITS)
    first, second, third, fourth = (two_product(whole, term) for term in _table_row(row))
    total, error = two_sum(_modulo_4(first[0]) + _modulo_4(first[1]), _modulo_4(second[0]))
    quarter_turns = nearest(total, 1)
    high, low = total - quarter_turns, third[1] + fourth[0]
    for term in (error, second[1], third[0]):
        high, lost = two_sum(high, term)
        low += lost
    high, low = two_sum(high, low)
    half_pi, half_pi_low, _ = coefficients.HALF_PI
    r, r_low = two_product(high, half_pi)
    r_low = fma(high, half_pi_low, fma(low, half_pi, r_low))
    return [quarter_turns.register, r.register, r_low.register]


def _reduce_small(size: Float) -> list[SSAValue]:
    first, second, third = coefficients.HALF_PI
    quarter_turns = nearest(size, 1 / first)
    product, product_low = two_product(quarter_turns, -second)
    r, error = two_sum(fma(quarter_turns, -first, size), product)
    r_low = fma(quarter_turns, -third, error + product_low)
    return [quarter_turns.register, r.register, r_low.register]


def _sine_and_cosine(x: Float) -> tuple[Float, Float]:
    size = abs(x)
    large = compare("ogt", size, x.like(_LARGE)).value
    reduced = x.builder.branch(large, lambda: _reduce_large(size), lambda: _reduce_small(size))
    quarter_turns, r, r_low = (x.holding(register) for register in reduced)
    z = r * r
    sine = r + fma(r * z, polynomial(z, coefficients.SIN), r_low)
    cosine = fma(z, fma(z, polynomial(z, coefficients.COS), -0.5), -(r * r_low)) + 1
    # The cosine and sine of the quarter turns, each -1, 0 or 1.
    turns = fma(nearest(quarter_turns, 0.25), -4, quarter_turns)
    along, across = 1 - abs(turns), turns * (2 - abs(turns))
    return flip_sign(fma(along, sine, across * cosine), x), fma(-across, sine, along * cosine)


@computed_in(F64)
def sin(x: Float) -> Float:
    return _sine_and_cosine(x)[0]


@computed_in(F64)
def cos(x: Float) -> Float:
    return _sine_and_cosine(x)[1]


@computed_in(F64)
def tan(x: Float) -> Float:
    sine, cosine = _sine_and_cosine(x)
    return flip_sign(quotient(flip_sign(sine, x), cosine), x)


def _angle(rise: Float, run: Float, ratio: Float) -> Float:
    """The angle of a point with rise >= 0, given its smaller coordinate's size over the larger."""
    z = ratio * ratio
    angle = fma(ratio * z, polynomial(z, coefficients.ATAN), ratio)
    steep, backward = less(abs(run), rise), Mask(run)
    # The angle is measured from the nearest axis, which is 0, 1 or 2 quarter turns round.
    axis = select(steep, 1, backward.number(F64, 2))
    half_pi, half_pi_low, _ = coefficients.HALF_PI
    return fma(axis, half_pi, fma(axis, half_pi_low, flip_sign(angle, (steep ^ backward).carrier)))


def _angle_on_circle(rise: Float, run: Float) -> Float:
    return _angle(rise, run, quotient(fmin(rise, abs(run)), fmax(rise, abs(run))))


@computed_in(F64)
def atan2(y: Float, x: Float) -> Float:
    smaller, larger = fmin(abs(y), abs(x)), fmax(abs(y), abs(x))
    # 0 / 0 counts as 0, and infinity / infinity as 1.
    ratio = fmax(divide(smaller, larger), choose(smaller, math.inf, 0, 1))
    return select(ordered(y, x), copysign(_angle(abs(y), x, ratio), y), math.nan)


@computed_in(F64)
def atan(x: Float) -> Float:
    size = fmin(abs(x), 2.0**100)
    return copysign(_angle_on_circle(size, x.like(1)) + nan_unless_positive(abs(x)), x)


@computed_in(F64)
def asin(x: Float) -> Float:
    square = fma(-x, x, 1)
    return copysign(_angle_on_circle(abs(x), rough_sqrt(square)) + nan_unless_positive(square), x)


@computed_in(F64)
def acos(x: Float) -> Float:
    square = fma(-x, x, 1)
    return _angle_on_circle(rough_sqrt(square), x) + nan_unless_positive(square)
