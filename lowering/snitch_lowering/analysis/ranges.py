"""The range and the divisibility of an index, from the ops that compute it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import BlockArgument, SSAValue

from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size

INDEX = cluster.INDEX
INDEX_MIN, INDEX_MAX = -(1 << 31), (1 << 31) - 1
_SEARCH_DEPTH = 12


class Facts(NamedTuple):
    """What is known of a signed 32-bit index. `multiple` is 0 only for the constant 0."""

    least: int = INDEX_MIN
    most: int = INDEX_MAX
    multiple: int = 1


def wrap(number: int, bits: int = 32) -> int:
    """The signed integer with the same low bits."""
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def known(size: Size) -> Size:
    """The Python number behind an integer constant; any other value unchanged."""
    if isinstance(size, int) or type(op := size.owner) is not arith.ConstantOp:
        return size
    value = op.properties["value"]
    return value.value.data if isinstance(value, IntegerAttr) else size


def facts(size: Size) -> Facts:
    """Range and divisibility of an index, from the ops that compute it."""
    return _of_number(size) if type(size) is int else _facts(size, _SEARCH_DEPTH, {})


@lru_cache(4096)
def _of_number(number: int) -> Facts:
    return Facts(number, number, abs(number))


def _facts(size: Size, depth: int, seen: dict[SSAValue, Facts]) -> Facts:
    size = known(size)
    if isinstance(size, int):
        return _of_number(size)
    if depth == 0 or size.type != INDEX:
        return Facts()
    if size not in seen:
        found = _derive(size, lambda operand: _facts(operand, depth - 1, seen))
        if found.least < INDEX_MIN or found.most > INDEX_MAX:
            # It may wrap, which keeps only the powers of two among its divisors.
            found = Facts(multiple=gcd(found.multiple, 1 << 31))
        seen[size] = found
    return seen[size]


def _derive(value: SSAValue, of: Callable[[SSAValue], Facts]) -> Facts:
    if isinstance(value, BlockArgument):
        loop = value.block.parent_op()
        if not isinstance(loop, scf.ForOp) or value.index != 0:
            return Facts()
        start, stop, step = of(loop.lb), of(loop.ub), of(loop.step)
        return Facts(start.least, max(start.least, stop.most - 1), gcd(start[2], step[2]) or 1)
    op = value.owner
    if isinstance(op, cluster.AssumeOp):
        return Facts(op.least.value.data, op.most.value.data, op.multiple.value.data)
    if isinstance(op, arith.SelectOp):
        a, b = of(op.lhs), of(op.rhs)
        return Facts(min(a.least, b.least), max(a.most, b.most), gcd(a.multiple, b.multiple))
    if not isinstance(op, arith.SignlessIntegerBinaryOperation):
        return Facts()
    a, b = of(op.lhs), of(op.rhs)
    common = gcd(a.multiple, b.multiple)
    match op:
        case arith.AddiOp():
            return Facts(a.least + b.least, a.most + b.most, common)
        case arith.SubiOp():
            return Facts(a.least - b.most, a.most - b.least, common)
        case arith.MuliOp():
            corners = [x * y for x in a[:2] for y in b[:2]]
            return Facts(min(corners), max(corners), a.multiple * b.multiple)
        case arith.MinSIOp():
            return Facts(min(a.least, b.least), min(a.most, b.most), common)
        case arith.MaxSIOp():
            return Facts(max(a.least, b.least), max(a.most, b.most), common)
        case arith.MinUIOp() if b.least >= 0:
            return Facts(0, b.most, common)
        case arith.DivUIOp() | arith.DivSIOp() if a.least >= 0 and b.least > 0:
            exact = b.least == b.most and a.multiple % b.least == 0
            multiple = a.multiple // b.least if exact else 1
            return Facts(a.least // b.most, a.most // b.least, multiple)
        case arith.RemUIOp() if b.least > 0:
            return Facts(0, b.most - 1, common if a.least >= 0 else 1)
        case arith.AndIOp() if b.least == b.most != 0:
            return Facts(*((0, b.most) if b.least > 0 else Facts()[:2]), b.least & -b.least)
        case _:
            return Facts()
