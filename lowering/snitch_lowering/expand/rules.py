"""The expansion of each op, taken by itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Operation, SSAValue

from snitch_lowering.expand import (
    division,
    exponentials,
    integer_math,
    logarithms,
    roots,
    rounding,
    trigonometry,
)
from snitch_lowering.expand.casts import (
    convert,
    from_integer,
    to_integer,
)
from snitch_lowering.expand.comparisons import (
    Mask,
    compare,
    compare_lanes,
    maximum,
    minimum,
    select,
)
from snitch_lowering.expand.floats import Float, copysign, fma, fmax, fmin
from snitch_lowering.expand.formats import Format, format_of
from snitch_lowering.expand.integers import Int, width_of

Value = Float | Int | Mask


class Match(NamedTuple):
    """How to compute an op's result: call `formula` on the values of `operands`."""

    formula: Callable[..., Value]
    operands: Sequence[SSAValue]


LANEWISE: dict[str, Callable[..., Any]] = {
    "arith.addf": lambda a, b: a + b,
    "arith.subf": lambda a, b: a - b,
    "arith.mulf": lambda a, b: a * b,
    "arith.divf": division.divide,
    "arith.negf": lambda x: -x,
    "arith.maximumf": maximum,
    "arith.minimumf": minimum,
    "arith.maxnumf": fmax,
    "arith.minnumf": fmin,
    "math.absf": Float.__abs__,
    "math.copysign": copysign,
    "math.fma": fma,
    "math.ceil": rounding.ceil,
    "math.floor": rounding.floor,
    "math.round": rounding.round_away,
    "math.roundeven": rounding.round_even,
    "math.trunc": rounding.truncate,
    "math.cbrt": roots.cbrt,
    "math.rsqrt": roots.rsqrt,
    "math.sqrt": roots.sqrt,
    "math.cosh": exponentials.cosh,
    "math.erf": exponentials.erf,
    "math.erfc": exponentials.erfc,
    "math.exp": exponentials.exp,
    "math.exp2": exponentials.exp2,
    "math.expm1": exponentials.expm1,
    "math.sinh": exponentials.sinh,
    "math.tanh": exponentials.tanh,
    "math.acosh": logarithms.acosh,
    "math.asinh": logarithms.asinh,
    "math.atanh": logarithms.atanh,
    "math.log": logarithms.log,
    "math.log10": logarithms.log10,
    "math.log1p": logarithms.log1p,
    "math.log2": logarithms.log2,
    "math.powf": logarithms.power,
    "math.acos": trigonometry.acos,
    "math.asin": trigonometry.asin,
    "math.atan": trigonometry.atan,
    "math.atan2": trigonometry.atan2,
}
"""Ops that need only FP registers, and so run on any number of lanes."""

NEEDING_TABLE: dict[str, Callable[..., Any]] = {
    "math.cos": trigonometry.cos,
    "math.sin": trigonometry.sin,
    "math.tan": trigonometry.tan,
}

_SCALAR: dict[str, Callable[..., Any]] = {
    **NEEDING_TABLE,
    "arith.remf": division.remainder,
    "math.fpowi": logarithms.power_by_integer,
    "math.absi": integer_math.absolute,
    "math.ctlz": integer_math.count_leading_zeros,
    "math.ctpop": integer_math.count_ones,
    "math.cttz": integer_math.count_trailing_zeros,
    "math.ipowi": integer_math.integer_power,
}

_LOGIC: dict[str, Callable[[Mask, Mask], Mask]] = {
    "arith.andi": Mask.__and__,
    "arith.ori": Mask.__or__,
    "arith.xori": Mask.__xor__,
}

_ROUNDING_MODES = ("rne", "rdn", "rup", "rtz", "rmm")
"""In the order of MLIR's `arith::RoundingMode`."""

_CONVERSIONS = ("arith.extf", "arith.truncf")
_FROM_INTEGER = {"arith.sitofp": True, "arith.uitofp": False}
_TO_INTEGER = {"arith.fptosi": True, "arith.fptoui": False}
"""Each with whether the integer is signed."""


def predicate_of(op: arith.CmpfOp) -> str:
    return arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]


def _result_format(op: Operation) -> Format:
    format = format_of(op.results[0].type)
    assert format is not None
    return format


def _rounding_of(op: Operation) -> str | None:
    mode = op.get_attr_or_prop("roundingmode")
    number = mode.value.data if isinstance(mode, IntegerAttr) else 0
    return _ROUNDING_MODES[number] if number else None


def _as_mask(condition: Int | Mask) -> Mask:
    return condition if isinstance(condition, Mask) else Mask.of(condition)


def _select_floats(condition: Int | Mask, a: Float, b: Float) -> Float:
    return select(_as_mask(condition), a, b)


def _select_masks(*conditions: Int | Mask) -> Mask:
    condition, a, b = map(_as_mask, conditions)
    return (condition & a) | (~condition & b)


def lanewise_plan(op: Operation) -> Match | None:
    """A plan that stays on the FP side, where an i1 is a `Mask`."""
    name, operands = op.name, op.operands
    if name in LANEWISE:
        return Match(LANEWISE[name], operands)
    if name in _CONVERSIONS and _rounding_of(op) is None:
        return Match(partial(convert, format=_result_format(op)), operands)
    if isinstance(op, arith.CmpfOp):
        return Match(partial(compare_lanes, predicate_of(op)), operands)
    if name in _LOGIC and operands[0].type == i1:
        return Match(lambda a, b: _LOGIC[name](_as_mask(a), _as_mask(b)), operands)
    if name in _FROM_INTEGER and operands[0].type == i1:
        if_true = -1 if _FROM_INTEGER[name] else 1
        return Match(lambda mask: _as_mask(mask).number(_result_format(op), if_true), operands)
    if isinstance(op, arith.SelectOp) and format_of(op.result.type) is not None:
        return Match(_select_floats, operands)
    if isinstance(op, arith.SelectOp) and op.result.type == i1:
        return Match(_select_masks, operands)
    return None


def scalar_plan(op: Operation) -> Match | None:
    """A plan that may use integer registers and branches, or None if `riscv` takes the op as is."""
    name, operands = op.name, op.operands
    if (formula := LANEWISE.get(name) or _SCALAR.get(name)) is not None:
        return Match(formula, operands)
    if name in _CONVERSIONS:
        format, mode = _result_format(op), _rounding_of(op)
        return Match(lambda x: convert(x, format, mode), operands)
    if isinstance(op, arith.CmpfOp):
        return Match(partial(compare, predicate_of(op)), operands)
    if name in _FROM_INTEGER:
        return Match(lambda n: from_integer(n, _result_format(op), _FROM_INTEGER[name]), operands)
    if name in _TO_INTEGER:
        type_, signed = op.results[0].type, _TO_INTEGER[name]
        return Match(lambda x: to_integer(x, width_of(type_), signed).cast(type_, signed), operands)
    return None
