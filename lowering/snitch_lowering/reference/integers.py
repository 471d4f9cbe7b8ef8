"""Integer ops on arrays. An integer is held as its signed type, and i1 as `bool`.

Where MLIR leaves the result undefined, these give some value.
"""

from collections.abc import Callable

import numpy as np

from snitch_lowering.analysis.arrays import Array, DType


def width(x: Array) -> int:
    return 1 if x.dtype == np.bool_ else 8 * x.itemsize


def signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def wrap(x: Array, dtype: DType) -> Array:
    """The low bits of an integer of any type."""
    x = np.asarray(x)
    return np.asarray(x & 1 if dtype == np.bool_ and x.dtype != dtype else x).astype(
        dtype, copy=False
    )


def _as(read: Callable[[Array], Array], function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *xs: wrap(function(*map(read, xs)), xs[0].dtype)


def _truncating_divide(x: Array, y: Array) -> Array:
    return (x - np.fmod(x, y)) // y


def _ceil_divide(x: Array, y: Array) -> Array:
    return x // y + (x % y != 0)


def _power(base: Array, exponent: Array) -> Array:
    """A negative exponent leaves only the powers of 1 and -1."""
    positive = np.power(unsigned(base), unsigned(exponent)).view(base.dtype)
    return np.where((exponent < 0) & (base != 1) & (base != -1), 0, positive)


def _leading_zeros(x: Array) -> Array:
    smeared = unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> shift)
    return wrap(width(x) - np.bitwise_count(smeared), x.dtype)


def _trailing_zeros(x: Array) -> Array:
    bits = unsigned(x)
    return wrap(np.minimum(np.bitwise_count(~bits & (bits - 1)), width(x)), x.dtype)


def _multiply_extended(
    read: Callable[[Array], Array],
) -> Callable[[Array, Array], tuple[Array, ...]]:
    def multiply(x: Array, y: Array) -> tuple[Array, ...]:
        whole = np.asarray(read(x)).astype(object) * np.asarray(read(y)).astype(object)
        halves = (np.asarray((whole >> shift) % (1 << 64), np.uint64) for shift in (0, width(x)))
        return tuple(wrap(half, x.dtype) for half in halves)

    return multiply


def _add_extended(x: Array, y: Array) -> tuple[Array, ...]:
    total = wrap(unsigned(x) + unsigned(y), x.dtype)
    return total, unsigned(total) < unsigned(x)


INTEGER_OPS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "arith.addi": _as(unsigned, np.add),
    "arith.addui_extended": _add_extended,
    "arith.andi": np.bitwise_and,
    "arith.ceildivsi": _as(signed, _ceil_divide),
    "arith.ceildivui": _as(unsigned, _ceil_divide),
    "arith.divsi": _as(signed, _truncating_divide),
    "arith.divui": _as(unsigned, np.floor_divide),
    "arith.floordivsi": _as(signed, np.floor_divide),
    "arith.maxsi": _as(signed, np.maximum),
    "arith.maxui": _as(unsigned, np.maximum),
    "arith.minsi": _as(signed, np.minimum),
    "arith.minui": _as(unsigned, np.minimum),
    "arith.muli": _as(unsigned, np.multiply),
    "arith.mulsi_extended": _multiply_extended(signed),
    "arith.mului_extended": _multiply_extended(unsigned),
    "arith.ori": np.bitwise_or,
    "arith.remsi": _as(signed, np.fmod),
    "arith.remui": _as(unsigned, np.remainder),
    "arith.shli": _as(unsigned, np.left_shift),
    "arith.shrsi": _as(signed, np.right_shift),
    "arith.shrui": _as(unsigned, np.right_shift),
    "arith.subi": _as(unsigned, np.subtract),
    "arith.xori": np.bitwise_xor,
    "math.absi": _as(signed, np.abs),
    "math.ctlz": _leading_zeros,
    "math.ctpop": _as(unsigned, np.bitwise_count),
    "math.cttz": _trailing_zeros,
    "math.ipowi": _as(signed, _power),
}

_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)


def compare(predicate: int, x: Array, y: Array) -> Array:
    """`predicate` is MLIR's number: eq, ne, four signed orders, four unsigned ones."""
    if predicate < 2:
        return x != y if predicate else x == y
    read = signed if predicate < 6 else unsigned
    return _ORDERS[(predicate - 2) % 4](read(x), read(y))
