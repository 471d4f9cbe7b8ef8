"""Comparison, minimum, maximum and classification."""

from snitch_sim.fp.formats import INVALID, Format
from snitch_sim.fp.operation import Kind
from snitch_sim.native import i64, u32, u64


def _rank(of: Format, x: u64) -> i64:
    """An integer that orders as the number does, with both zeros equal."""
    return -i64(x ^ of.sign) if of.is_negative(x) else i64(x)


def compare(of: Format, kind: u32, negate: bool, a: u64, b: u64) -> tuple[u64, u32]:
    """A comparison that raises the invalid flag is false, even if it is negated."""
    if of.is_nan(a) or of.is_nan(b):
        if kind != Kind.EQUAL or of.signals(a) or of.signals(b):
            return 0, INVALID
        return u64(negate), 0
    if _rank(of, a) == _rank(of, b):
        return u64((kind != Kind.LESS) != negate), 0
    return u64((kind != Kind.EQUAL and _rank(of, a) < _rank(of, b)) != negate), 0


def extreme(of: Format, maximum: bool, a: u64, b: u64) -> tuple[u64, u32]:
    """A number wins over a NaN, and -0.0 is less than 0.0."""
    flags: u32 = of.signals(a) | of.signals(b)
    if of.is_nan(a):
        return of.nan if of.is_nan(b) else b, flags
    if of.is_nan(b):
        return a, flags
    less: bool = of.is_negative(a) if of.is_negative(a ^ b) else _rank(of, a) < _rank(of, b)
    return b if less == maximum else a, 0


def classify(of: Format, a: u64) -> u64:
    if of.is_nan(a):
        return 1 << 8 if of.signals(a) else 1 << 9
    steps_from_zero: u32 = 0
    if not of.is_zero(a):
        steps_from_zero = 3 if of.is_infinite(a) else 2 if a & of.infinity else 1
    return 8 >> steps_from_zero if of.is_negative(a) else 16 << steps_from_zero
