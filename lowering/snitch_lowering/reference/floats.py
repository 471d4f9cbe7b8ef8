"""Floating-point ops on arrays. A function is computed in a wider format and rounded once."""

import ctypes
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from snitch_lowering.analysis.arrays import Array, DType, round_to, round_to_odd
from snitch_lowering.reference.integers import signed

_TO_NEAREST_EVEN, _DOWNWARD, _UPWARD, _TOWARD_ZERO, _TO_NEAREST_AWAY = range(5)


def _widened(function: Callable[..., Array]) -> Callable[..., Array]:
    def apply(*xs: Array) -> Array:
        wide = np.longdouble if xs[0].dtype == np.float64 else np.float64
        operands = (signed(x).astype(wide) for x in xs)
        return round_to(np.asarray(function(*operands)), xs[0].dtype)

    return apply


def _each(function: Callable[..., float], count: int = 1) -> Callable[..., Array]:
    """A function of Python floats, on arrays."""
    universal = np.frompyfunc(function, count, 1)
    return lambda *xs: np.asarray(universal(*(x.astype(np.float64) for x in xs)), np.float64)


@cache
def _c_fma() -> Callable[..., Array]:
    function = ctypes.CDLL(None).fma
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * 3
    return _each(function, 3)


def _fma(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == np.float64:
        return _c_fma()(a, b, c)
    # The product is exact in f64, and Knuth's two-sum gives what the sum loses.
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = np.asarray(product + addend)
    taken = total - product
    return round_to(round_to_odd(total, (product - (total - taken)) + (addend - taken)), a.dtype)


def _extreme(pick: Callable[[Array, Array], Array], largest: bool) -> Callable[..., Array]:
    """NumPy leaves open which of two zeros it gives; -0.0 is the smaller."""

    def apply(x: Array, y: Array) -> Array:
        return np.where(x == y, np.where(np.signbit(x) == largest, y, x), pick(x, y))

    return apply


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x)


def _integer_power(x: Array, exponent: Array) -> Array:
    """A long exponent may lose its last bit as a float, so the sign is set apart."""
    magnitude = _widened(np.power)(np.abs(x), exponent)
    return np.where(np.signbit(x) & (signed(exponent) & 1 == 1), -magnitude, magnitude)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "cbrt": np.cbrt,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    # For an exponent of 0.5 `power` takes a square root, which differs at -0.0 and -inf.
    "powf": np.float_power,
    "round": _round_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "sinh": np.sinh,
    "tan": np.tan,
    "tanh": np.tanh,
}

FLOAT_OPS: dict[str, Callable[..., Array]] = {
    f"math.{name}": _widened(function) for name, function in _FUNCTIONS.items()
} | {
    "arith.addf": np.add,
    "arith.divf": np.divide,
    "arith.maximumf": _extreme(np.maximum, largest=True),
    "arith.maxnumf": _extreme(np.fmax, largest=True),
    "arith.minimumf": _extreme(np.minimum, largest=False),
    "arith.minnumf": _extreme(np.fmin, largest=False),
    "arith.mulf": np.multiply,
    "arith.negf": np.negative,
    "arith.remf": _widened(np.fmod),
    "arith.subf": np.subtract,
    "math.absf": np.abs,
    "math.ceil": np.ceil,
    "math.copysign": np.copysign,
    "math.floor": np.floor,
    "math.fma": _fma,
    "math.fpowi": _integer_power,
    "math.roundeven": np.rint,
    "math.sqrt": np.sqrt,
    "math.trunc": np.trunc,
}

_RELATIONS = ("", "=", ">", ">=", "<", "<=", "<>", "<=>")
"""What makes each ordered predicate true, by MLIR's number. The unordered ones follow."""


def compare(predicate: int, x: Array, y: Array) -> Array:
    relation = (
        _RELATIONS[predicate] if predicate < 8 else (*_RELATIONS[1:7], "", "<=>")[predicate - 8]
    )
    result = (np.isnan(x) | np.isnan(y)) & (predicate >= 8)
    for sign, holds in (("<", np.less), ("=", np.equal), (">", np.greater)):
        if sign in relation:
            result = result | holds(x, y)
    return result


def from_integer(x: Array, dtype: DType) -> Array:
    if dtype != np.float64 and x.itemsize == 8:
        # Gather the bits that an f64 cannot hold into one, so that the only rounding is the last.
        low = x & 0x7FF
        x = np.where(
            np.abs(x.astype(np.float64)) >= 2.0**53, (x - low) | (low != 0) * x.dtype.type(0x800), x
        )
    return round_to(np.asarray(x, np.float64), dtype)


def narrow(x: Array, dtype: DType, mode: int = _TO_NEAREST_EVEN) -> Array:
    """`mode` is MLIR's number of a rounding mode."""
    nearest = round_to(x, dtype)
    if mode == _TO_NEAREST_EVEN:
        return nearest
    exact, value = x.astype(np.float64), nearest.astype(np.float64)
    other = np.nextafter(nearest, np.where(exact > value, np.inf, -np.inf).astype(dtype))
    tie = exact - value == other.astype(np.float64) - exact
    wrong_side = {
        _DOWNWARD: value > exact,
        _UPWARD: value < exact,
        _TOWARD_ZERO: np.abs(value) > np.abs(exact),
        _TO_NEAREST_AWAY: tie & (np.abs(value) < np.abs(exact)),
    }
    return np.where(wrong_side[mode], other, nearest)
