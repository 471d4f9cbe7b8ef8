"""Turn a sum that is masked to a range into a loop over that range.

torch-mlir writes a bag with offsets as a sum over all indices, of which each bag keeps its own:

    sum[bag, f] = first[bag] <= p && p < last[bag] ? sum[bag, f] + table[index[p], f] : sum[bag, f]
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.aliasing import Effects, effects
from snitch_lowering.analysis.arithmetic import comparison_of
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.payloads import loops_behind, needed_for
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.nest import NestOp, Size
from snitch_lowering.rewrite.builder import Values
from snitch_lowering.rewrite.nest_builder import NestBuilder, along

_FLIPPED = {"slt": "sgt", "sle": "sge", "sgt": "slt", "sge": "sle"}

Limit = tuple[str, SSAValue]
"""The counter is so related to the value."""


def _limits(condition: SSAValue, counter: SSAValue) -> list[Limit] | None:
    """None unless the condition is that all of them hold."""
    op = condition.owner
    if isinstance(op, arith.AndIOp):
        left, right = _limits(op.lhs, counter), _limits(op.rhs, counter)
        return None if left is None or right is None else left + right
    if isinstance(op, arith.OrIOp):  # `a < b || a == b`
        sides = (comparison_of(op.lhs.owner), comparison_of(op.rhs.owner))
        strict, equal = (op.lhs, op.rhs) if sides[1] == "eq" else (op.rhs, op.lhs)
        tests = [each.owner for each in (strict, equal) if isinstance(each.owner, arith.CmpiOp)]
        same = len(tests) == 2 and {*tests[0].operands} == {*tests[1].operands}
        found = _limits(strict, counter) if "eq" in sides and same else None
        return found and [(found[0][0][:2] + "e", found[0][1])]
    if not isinstance(op, arith.CmpiOp) or (predicate := comparison_of(op)) not in _FLIPPED:
        return None
    for own, other, relation in (
        (op.lhs, op.rhs, predicate),
        (op.rhs, op.lhs, _FLIPPED[predicate]),
    ):
        if isinstance(cast := own.owner, arith.IndexCastOp) and own.type in (i32, i64):
            own = cast.input
        if own is counter:
            return [(relation, other)]
    return None


def _bound(nest: NestOp, step: int, update: arith.SelectOp, limits: list[Limit]) -> None:
    b, rows = NestBuilder(nest), [d for d in range(nest.rank) if d != step]
    length = nest.bounds[step]

    def body(indices: Values, elements: Values) -> Values:
        given = (*indices[:step], b.value(0), *indices[step:], *elements)
        renamed = dict[SSAValue, SSAValue](zip(nest.payload.args, given, strict=True))
        start: Size = 0
        stop = length
        for relation, limit in limits:
            (value,) = b.computed([limit], nest, dict(renamed))
            edge = b.min(b.max(b.convert(value, INDEX), -1), length)
            edge = b.add(edge, int(relation in ("sgt", "sle")))
            start, stop = (
                (b.max(start, edge), stop) if "g" in relation else (start, b.min(stop, edge))
            )

        def one(counters: list[SSAValue], carried: Values) -> Values:
            own = renamed | {nest.index_arguments[step]: counters[0], update.rhs: carried[0]}
            for element, access in zip(nest.element_arguments, nest.inputs, strict=False):
                if access.strides[step] != 0:
                    at = b.dot((own[index] for index in nest.index_arguments), access.strides)
                    own[element] = b.load(access.buffer, [b.add(access.offset, at)])
            return b.computed([update.lhs], nest, own)

        return b.loops([(start, stop, 1)], elements[-1:], one)

    *inputs, output = (along(access, rows) for access in nest.accesses)
    b.nest([nest.bounds[d] for d in rows], inputs, [output], body)
    Rewriter.erase_op(nest)


@dataclass(frozen=True)
class BoundMaskedLoopsPass(ModulePass):
    name = "bound-masked-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in find_ops(op, NestOp):
            if nest.parallel.count(False) != 1 or len(nest.output_buffers) != 1 or any(nest.ends):
                continue
            step, update, old = (
                nest.parallel.index(False),
                nest.yielded[0].owner,
                nest.payload.args[-1],
            )
            if not isinstance(update, arith.SelectOp) or update.rhs is not old or nest.paddings:
                continue
            limits = _limits(update.cond, nest.index_arguments[step]) or []
            values = [value for _, value in limits]
            steady = (
                step not in loops_behind(nest, values) and old not in needed_for(values, nest)[1]
            )
            plain = nest.outputs[0].strides[step] == 0 and not any(
                o.regions for o in nest.payload.ops
            )
            quiet = all(each.results for each in list(nest.payload.ops)[:-1])
            alone = not Effects(effects(nest, False).reads).conflicts_with(effects(nest))
            if len(limits) > 1 and steady and plain and quiet and alone:
                _bound(nest, step, update, limits)
