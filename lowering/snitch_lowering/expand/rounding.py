"""Rounding to an integral float. All are exact, keep the sign of zero and pass NaN on."""

from snitch_lowering.expand.floats import Float, copysign, fmin


def _nearest_magnitude(size: Float) -> Float:
    """Adding 2^(precision - 1) rounds. From there up the value is integral, and nothing changes."""
    integral = 2.0 ** (size.format.precision - 1)
    small = fmin(size, integral)
    return size + (small + integral - integral - small)


def _step_down(x: Float, nearest: Float) -> Float:
    return nearest + fmin(copysign(1, x - nearest), -0.0)


def _floor_magnitude(size: Float) -> Float:
    return _step_down(size, _nearest_magnitude(size))


def round_even(x: Float) -> Float:
    return copysign(_nearest_magnitude(abs(x)), x)


def floor(x: Float) -> Float:
    return _step_down(x, round_even(x))


def ceil(x: Float) -> Float:
    return -floor(-x)


def truncate(x: Float) -> Float:
    return copysign(_floor_magnitude(abs(x)), x)


def round_away(x: Float) -> Float:
    """Adding just under a half carries a tie upward, but not the value just below it."""
    almost_half = 0.5 - 2.0 ** (-x.format.precision - 1)
    return copysign(_floor_magnitude(abs(x) + almost_half), x)
