"""The `index` dialect, the rarer ops of `arith` and `math`, and any of them on tensors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

import ml_dtypes
import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.arrays import dtype_of, to_attribute
from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX, INDEX_MIN
from snitch_lowering.errors import CompileError
from snitch_lowering.read.lowering import Lowering, lower
from snitch_lowering.read.source_op import as_keyword, attribute, integers, require
from snitch_lowering.read.syntax.scalar import INDEX_BINARY, SYNTAX
from snitch_lowering.rewrite.builder import Builder, Values

_NEEDS_DIGITS = re.compile(r"^(arith|index)\.(mul|.*div|rem|sh|and|x?or|index_cast)")
"""The ops that would give a wrong number, and not just a nearer one, for a saturated index."""


def _on_tensors(b: Builder, op: Operation) -> Values | None:
    """A select by one flag stays: it picks a whole tensor."""
    if not op.operands or not is_tensor(op.operands[0]):
        return None
    sizes = b.dims(op.operands[0])
    require(all(shape_of(r) == shape_of(op.operands[0]) for r in op.results), "equal shapes")
    outs = [b.empty(sizes, element_of(result.type)) for result in op.results]

    def payload(*elements: SSAValue) -> Values:
        scalar = type(op).create(
            operands=elements[: len(op.operands)],
            result_types=[element_of(of) for of in op.result_types],
            properties=op.properties,
            attributes=op.attributes,
        )
        return b.insert(scalar).results

    subscripts = [range(rank_of(value)) for value in (*op.operands, *outs)]
    return b.generic(op.operands, outs, subscripts, payload)


def _magnitude_is(b: Builder, value: SSAValue, predicate: str, bound: float) -> SSAValue:
    magnitude = b.scalar("math.absf", value)
    return b.emit(arith.CmpfOp(magnitude, b.constant(bound, value.type), predicate))


def _least_normal(value: SSAValue) -> float:
    return float(ml_dtypes.finfo(dtype_of(value.type)).smallest_normal)


def _is_normal(b: Builder, op: Operation) -> Values:
    (x,) = op.operands
    large = _magnitude_is(b, x, "oge", _least_normal(x))
    return [b.scalar("arith.andi", large, _magnitude_is(b, x, "olt", inf))]


def _flush_denormals(b: Builder, op: Operation) -> Values:
    (x,) = op.operands
    zero = b.scalar("math.copysign", b.constant(0, x.type), x)
    return [b.choose(_magnitude_is(b, x, "olt", _least_normal(x)), zero, x)]


def _clamp(b: Builder, op: Operation) -> Values:
    x, least, most = op.operands
    return [b.scalar("arith.maximumf", b.scalar("arith.minimumf", x, most), least)]


def _subtract_with_borrow(b: Builder, op: Operation) -> Values:
    x, y = op.operands
    return [b.scalar("arith.subi", x, y), b.emit(arith.CmpiOp(x, y, "ult"))]


def _index_binary(b: Builder, op: Operation) -> Values:
    return [b.scalar(f"arith.{INDEX_BINARY[op.name.removeprefix('index.')]}", *op.operands)]


def _index_compare(b: Builder, op: Operation) -> Values:
    x, y = op.operands
    return [b.emit(arith.CmpiOp(x, y, as_keyword(attribute(op, "pred"))))]


def _constant(b: Builder, op: Operation) -> Values | None:
    """Front ends write any large number for "to the end", so an index constant saturates."""
    of = op.results[0].type
    if element_of(of) != INDEX:
        return None
    numbers = np.array(integers(op, "value"), np.int64)
    clamped = numbers.clip(INDEX_MIN, INDEX_MAX)
    for number in numbers[numbers != clamped][:1].tolist():
        for user in (use.operation.name for use in op.results[0].uses):
            # Front ends add to the extremes of an i64 where a select then discards the sum.
            wrong = _NEEDS_DIGITS.search(user) or (number > 0 and ".add" in user)
            if wrong and (abs(number) < 1 << 62 or "div" in user):
                cause = f"the index {number} overflows the device's 32 bits in {user}"
                raise CompileError.at(op, f"{cause}; use a smaller number, or compute in i64")
    if op.name == "arith.constant" and (numbers == clamped).all():
        return None
    return [b.emit(arith.ConstantOp(to_attribute(clamped.reshape(shape_of(op.results[0])), of)))]


def _same_type(b: Builder, op: Operation) -> Values | None:
    """A cast between signed and signless integers, which are one type by now."""
    return op.operands if op.operand_types == op.result_types else None


_LOWERINGS: Mapping[str, Lowering] = {f"index.{name}": _index_binary for name in INDEX_BINARY} | {
    "arith.bitcast": _same_type,
    "arith.constant": _constant,
    "arith.convertf": lambda b, op: [b.convert(op.operands[0], op.results[0].type)],
    "arith.flush_denormals": _flush_denormals,
    "arith.index_castui": lambda b, op: [b.convert(op.operands[0], op.results[0].type, True)],
    "arith.subui_extended": _subtract_with_borrow,
    "builtin.unrealized_conversion_cast": _same_type,
    "index.cmp": _index_compare,
    "index.constant": _constant,
    "index.sizeof": lambda b, op: [b.value(32)],
    "math.clampf": _clamp,
    "math.isfinite": lambda b, op: [_magnitude_is(b, op.operands[0], "olt", inf)],
    "math.isinf": lambda b, op: [_magnitude_is(b, op.operands[0], "oeq", inf)],
    "math.isnan": lambda b, op: [b.emit(arith.CmpfOp(op.operands[0], op.operands[0], "uno"))],
    "math.isnormal": _is_normal,
    "math.sincos": lambda b, op: [b.scalar(f"math.{f}", *op.operands) for f in ("sin", "cos")],
}


@dataclass(frozen=True)
class LowerScalarOpsPass(ModulePass):
    """Leave only ops on scalars, and none that a few of the others can express."""

    name = "lower-scalar-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower(op, dict.fromkeys(SYNTAX, _on_tensors))
        lower(op, _LOWERINGS)
