"""Square and cube roots, computed in f64 without a branch."""

import math

from snitch_lowering.expand import coefficients
from snitch_lowering.expand.casts import computed_in, convert
from snitch_lowering.expand.comparisons import less, select
from snitch_lowering.expand.floats import Float, apply, clamp, copysign, fma, fmax
from snitch_lowering.expand.formats import DIVIDED, F64
from snitch_lowering.expand.polynomials import polynomial, two_product
from snitch_lowering.expand.words import (
    MAGIC,
    choose,
    from_high_word,
    high_word,
    nan_unless_positive,
    nearest,
    power_of_two,
    split_exponent,
)


def _estimates(x: Float) -> tuple[Float, Float]:
    """sqrt(x) and 1 / (2 sqrt(x)) to 34 bits, for x = 0 or in [2^-1000, 2^1000].

    Halving and negating the high word does the same to the logarithm, to within 3.5%.
    """
    guess = from_high_word(fma(high_word(x), -0.5, MAGIC + 0x5FE6_EB50))
    root, half_inverse = x * guess, guess * 0.5
    for _ in range(3):
        error = fma(-root, half_inverse, 0.5)
        root, half_inverse = fma(root, error, root), fma(half_inverse, error, half_inverse)
    return root, half_inverse


def _moderated(x: Float) -> Float:
    """An f64 times 2^120 or 2^-120, whichever takes it away from the ends of the range."""
    return x * choose(x, 1, 2.0**120, 2.0**-120)


def rough_sqrt(x: Float, rounding: str | None = None) -> Float:
    """The square root to 68 bits, rounded, for an f64 that is 0 or in [2^-1000, 2^1000]."""
    root, half_inverse = _estimates(x)
    return fma(fma(-root, root, x), half_inverse, root, rounding)


def sqrt(x: Float) -> Float:
    """Correctly rounded. The root of a narrow float is further than 2^-52 from every tie."""
    if x.builder.has_divider and x.format in DIVIDED:
        return apply("sqrt", x)
    wide = convert(x, F64)
    if x.format is F64:
        square, unscale = _moderated(x), choose(x, 1, 2.0**-60, 2.0**60)
        # The upper neighbour is the nearer one exactly if the square exceeds their product.
        below, above = rough_sqrt(square, "rdn"), rough_sqrt(square, "rup")
        root = clamp(fma(-below, above, square) * 2.0**700, below, above)
    else:
        square, unscale, root = wide, 1.0, rough_sqrt(wide)
    # The steps turn infinity into NaN or a negative number, which this underestimate replaces.
    root = fmax(root, square * 2.0**-600)
    return convert(copysign(fma(root, unscale, nan_unless_positive(wide)), wide), x.format)


def rsqrt(x: Float) -> Float:
    wide = convert(x, F64)
    invalid = nan_unless_positive(wide)
    if x.format is not F64:
        # At the ends of this range the result overflows and underflows when it is narrowed.
        _, half_inverse = _estimates(clamp(wide, 2.0**-500, 2.0**500))
        return convert(copysign(fma(half_inverse, 2, invalid), wide), x.format)
    square = clamp(_moderated(x), 2.0**-1000, 2.0**1000)
    _, half = _estimates(square)
    inverse = half + half
    inverse = fma(fma(-(square * inverse), inverse, 1), half, inverse)
    unscale = choose(x, 1, 2.0**60, 2.0**-60) * choose(x, math.inf, 1, 0)
    return copysign(fma(inverse, unscale, invalid + choose(x, F64.smallest, math.inf, 0)), x)


@computed_in(F64)
def cbrt(x: Float) -> Float:
    mantissa, k = split_exponent(abs(x))
    third = nearest(k, 1 / 3)
    cube = mantissa * power_of_two(fma(third, -3, k))
    inverse = polynomial(cube, coefficients.INVERSE_CBRT)
    for _ in range(3):
        inverse = fma(inverse * (1 / 3), fma(-(cube * inverse), inverse * inverse, 1), inverse)
    root = cube * (inverse * inverse)
    square, square_error = two_product(root, root)
    surplus = fma(square_error, root, fma(square, root, -cube))
    root = fma(surplus * (-1 / 3), inverse * inverse, root) * power_of_two(third)
    return select(less(0, abs(x)) & less(abs(x), math.inf), copysign(root, x), x)
