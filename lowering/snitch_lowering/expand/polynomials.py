"""Polynomials, and sums and products that keep their rounding error."""

from collections.abc import Sequence

from snitch_lowering.expand.floats import Float, Operand, fma


def polynomial(x: Float, coefficients: Sequence[float]) -> Float:
    """Evaluate the coefficients, constant term first, in the fewest instructions.

    A packed Horner step is two instructions, since it overwrites its constant. Taking two terms at
    a time in x^2 accumulates into a fresh product instead, and needs three for both.
    """
    *rest, highest = coefficients
    total: Operand = highest
    if not x.packed:
        for coefficient in reversed(rest):
            total = fma(x, total, coefficient)
        return x.like(total)
    if len(rest) % 2:
        total = x * highest + rest.pop()
    while rest:
        total = fma(x * x, total, x * rest.pop()) + rest.pop()
    return x.like(total)


def two_sum(a: Float, b: Float) -> tuple[Float, Float]:
    """The rounded sum and its exact error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def ordered_two_sum(a: Operand, b: Float) -> tuple[Float, Float]:
    """`two_sum` for an `a` that is zero, or whose exponent is not below that of `b`."""
    total = b + a
    return total, b - (total - a)


def two_product(a: Float, b: Operand) -> tuple[Float, Float]:
    """The rounded product and its exact error."""
    product = a * b
    return product, fma(a, b, -product)
