"""Listing the few values that a run-time size can have, so that each can get its own code."""

import operator
from collections.abc import Callable

from xdsl.dialects import arith, scf
from xdsl.ir import BlockArgument, SSAValue

from snitch_lowering.analysis.polynomial import ARITHMETIC
from snitch_lowering.analysis.ranges import facts, known
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size

_MOST_VALUES = 128
_SEARCH_DEPTH = 8
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    **ARITHMETIC,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
}
_DIVISIONS: dict[type, Callable[[int, int], int]] = {
    arith.DivUIOp: operator.floordiv,
    arith.RemUIOp: operator.mod,
}


def possible_values(size: Size, depth: int = _SEARCH_DEPTH) -> set[int] | None:
    """A small superset of the values of `size`, if one is found: a ragged tile has two."""
    size = known(size)
    if isinstance(size, int):
        return {size}
    least, most, multiple = facts(size)
    allowed = range(least + -least % (multiple or 1), most + 1, multiple or 1)
    derived = _derived_values(size, depth - 1) if depth else None
    if derived is not None:
        allowed = [value for value in derived if value in allowed]
    return set(allowed) if 0 < len(allowed) <= _MOST_VALUES else None


def _derived_values(size: SSAValue, depth: int) -> set[int] | None:
    if isinstance(size, BlockArgument):
        loop = size.block.parent_op()
        if not isinstance(loop, scf.ForOp) or size.index != 0:
            return None
        start, stop, step = (known(limit) for limit in (loop.lb, loop.ub, loop.step))
        if not (isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)):
            return None
        indices = range(start, stop, max(step, 1))
        return set(indices) if len(indices) <= _MOST_VALUES else None
    op = size.owner
    if isinstance(op, cluster.AssumeOp):
        return possible_values(op.value, depth)
    if not isinstance(op, arith.SelectOp | arith.SignlessIntegerBinaryOperation):
        return None
    left = possible_values(op.lhs, depth)
    right = left and possible_values(op.rhs, depth)
    if not left or not right:
        return None
    if isinstance(op, arith.SelectOp):
        return left | right
    function = _ARITHMETIC.get(type(op))
    if min(left) >= 0 and min(right) > 0:
        function = _DIVISIONS.get(type(op), function)
    if function is None:
        return None
    values = {function(a, b) for a in left for b in right}
    return values if all(abs(value) < 1 << 31 for value in values) else None
