"""Which ops of a payload spend instructions on passing a NaN on, and which of them need not.

`fmin` and `fmax` drop a NaN, so every clamp costs more than its one instruction. An op may skip
that work in two cases: the NaN reaches the results by another way, or a check looks out for it.
The same check lets a division leave its hard cases undone, by giving a NaN for them.
"""

from collections.abc import Container, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, f32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.dialects.fpu import WatchOp
from snitch_lowering.expand.comparisons import maximum, minimum
from snitch_lowering.expand.composites import (
    WATCHED_ATTRIBUTE,
    Composites,
    constant_float,
    flags_of,
    is_number,
    scaled_from,
    varying_in,
)

_EXTREMA = ("arith.maximumf", "arith.minimumf")
_CLAMPING = ("math.exp", "math.erf", "math.tanh")
_PASSING_NAN = frozenset(
    f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "negf", "extf", "truncf")
) | {"math.absf", "math.fma"}


def _guarded(op: Operation) -> Sequence[SSAValue]:
    """The values whose NaNs cost the op instructions."""
    if "nnan" in flags_of(op, fast_math=False):
        return ()
    if op.name in _EXTREMA or op.name in _CLAMPING:
        return op.operands
    composites = Composites(fast_math=False, exact=())
    match = composites.extremum(op) if isinstance(op, arith.SelectOp) else None
    if match is not None and match.formula in (maximum, minimum):
        return match.operands
    match = composites.logistic(op) if isinstance(op, arith.DivfOp) else None
    return () if match is None else match.operands


def _ignore_nans(op: Operation) -> None:
    owner = op.cond.owner if isinstance(op, arith.SelectOp) else op
    assert isinstance(owner, Operation)
    flags = [*map(FastMathFlag, flags_of(op, fast_math=False)), FastMathFlag.NO_NANS]
    owner.properties["fastmath"] = arith.FastMathFlagsAttr(flags)


def _is_bypassed(op: Operation, value: SSAValue, block: Block) -> bool:
    """Whether a NaN in `value` spoils all that the op's result goes into, as in x * erf(x / c)."""
    spoiled, affected = {scaled_from(value)}, set[SSAValue](op.results)
    for other in block.ops:
        if other is op:
            continue
        passes = other.name in _PASSING_NAN and "nnan" not in flags_of(other, fast_math=False)
        if passes and not spoiled.isdisjoint(other.operands) and not _guarded(other):
            spoiled.update(other.results)
        elif other.regions or not affected.isdisjoint(other.operands):
            if other.name not in _PASSING_NAN:
                return False
            affected.update(other.results)
    return True


def ignore_bypassed_nans(block: Block) -> None:
    """Give `nnan` to the ops whose result cannot matter when their operand is a NaN."""
    for op in block.ops:
        values = [value for value in _guarded(op) if not is_number(value)]
        shares_flags = isinstance(op, arith.SelectOp) and not op.cond.has_one_use()
        if len(values) == 1 and not shares_flags and _is_bypassed(op, values[0], block):
            _ignore_nans(op)


def _worth_watching(op: Operation) -> Sequence[SSAValue]:
    """`tanh` and the logistic function pass a NaN on in one instruction, and no check is less."""
    in_logistic = op.name == "math.exp" and any(
        _guarded(quotient.operation)
        for total in op.results[0].uses
        if isinstance(total.operation, arith.AddfOp)
        for quotient in total.operation.result.uses
        if isinstance(quotient.operation, arith.DivfOp)
    )
    return () if in_logistic or op.name in ("math.tanh", "arith.divf") else _guarded(op)


def may_watch(block: Block) -> bool:
    return any(map(_worth_watching, block.ops))


def watch_nans(block: Block, terms: Container[SSAValue], numbers: Container[SSAValue]) -> None:
    """Give `nnan` to every op that gains from it, and put a watch on what it then assumes.

    The `numbers` are no NaN, unless a watched value is. The `terms` are those of reductions.
    Infinities are ordinary among these (padding), and as arguments of `exp` (masks).
    """
    ignore_bypassed_nans(block)
    checked: set[SSAValue] = set()
    for op, values in [(op, _worth_watching(op)) for op in block.ops]:
        for value in values:
            if not (is_number(value) or value in numbers or value in checked):
                infinite = value in terms or op.name == "math.exp"
                block.insert_op_before(WatchOp([value], infinite), op)
                checked.add(value)
        if values:
            _ignore_nans(op)
            checked.update(op.results)


def row_divisions(block: Block, uniform: Container[SSAValue]) -> list[arith.DivfOp]:
    """The divisions in f32 by a run-time value that is the same for a whole row."""
    found = [op for op in block.ops if isinstance(op, arith.DivfOp) and op.result.type == f32]
    varying = varying_in(block, uniform) if found else ()
    return [
        op
        for op in found
        if op.lhs in varying
        and op.rhs not in varying
        and constant_float(op.rhs) is None
        and "arcp" not in flags_of(op, fast_math=False)
    ]


def watch_quotients(block: Block, uniform: Container[SSAValue]) -> None:
    """Put a watch on each of the `row_divisions`, which may then take the short way."""
    for op in row_divisions(block, uniform):
        op.attributes[WATCHED_ATTRIBUTE] = UnitAttr()
        block.insert_op_after(WatchOp([op.result], infinite=False), op)


def has_watched_quotients(block: Block) -> bool:
    return any(WATCHED_ATTRIBUTE in op.attributes for op in block.ops)
