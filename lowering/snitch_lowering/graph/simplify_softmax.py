"""Find the steps of a softmax among generics, and let each lean on the others.

    m = max(x)      e = exp(x - m)      s = sum(e)      y = e / s

The argument of `exp` is never positive, so it needs no care for overflow. The largest term of s is
1, so 1 / s is safe, and y can be a product. A NaN in x reaches its whole row through s, so the
maximum need not pass it on.
"""

from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

from xdsl.dialects import arith, func, math, tensor
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.arithmetic import AT_MOST_ZERO_ATTRIBUTE, SUM_OF_POWERS_ATTRIBUTE
from snitch_lowering.analysis.indexing import Element, through_views
from snitch_lowering.analysis.operations import find_ops, under_views
from snitch_lowering.analysis.polynomial import Expr, loop, loops_in, product
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.expand import constant_float, feeding_roundings, format_of
from snitch_lowering.graph.composer import tabulate
from snitch_lowering.graph.elements import copy_defining
from snitch_lowering.graph.structured import Structured, covers, uses_through_views
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.clean_up import remove_dead_code
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_MAXIMA = (arith.MaximumfOp, arith.MaxnumfOp)


class _Row(NamedTuple):
    """A plain reduction, such as `m = max(m, x)`."""

    generic: Structured
    step: Operation

    @property
    def start(self) -> float | None:
        builder = TensorBuilder(self.generic.shapes, self.generic.op)
        fill = copy_defining(builder, under_views(self.generic.outputs[0].tensor))
        return fill and constant_float(fill.yielded[0])

    def result_for(self, term: Element) -> tuple[Expr, ...] | None:
        """The indices of the result that an element goes into, if it is one of the terms."""
        generic, own = self.generic, self.generic.inputs[0]
        loops = [loop(d) for d in range(len(generic.bounds))]
        if own.tensor is not term.tensor or any(d not in own.indices for d in loops):
            return None
        at = [term.indices[own.indices.index(d)] for d in loops]
        return (
            generic.output_at(0, at).indices
            if covers(generic.shapes, own, generic.bounds)
            else None
        )


def _element(generic: Structured, value: SSAValue) -> Element | None:
    """What a value in the payload is: an element of an input, or one that was read beforehand."""
    if isinstance(value, BlockArgument) and value.block is generic.payload:
        return generic.inputs[value.index] if value.index < len(generic.inputs) else None
    if isinstance(op := value.owner, tensor.ExtractOp) and op.parent is not generic.payload:
        return Element(op.tensor, tuple(map(generic.shapes.index, op.indices)))
    return None


def _row_of(generic: Structured, op: Operation, kinds: tuple[type[Operation], ...]) -> _Row | None:
    """The reduction, if the second operand of `op` is one over a row that holds the first."""
    term, result = (_element(generic, value) for value in op.operands)
    if term is None or result is None:
        return None
    source, _ = through_views(generic.shapes, result, generic.bounds)
    found = Structured.of(generic.shapes, source.tensor.owner)
    if found is None or not len(found.inputs) == len(found.outputs) == len(found.work) == 1:
        return None
    row = _Row(found, step := found.work[0])
    plain = set(step.operands) == set(found.payload.args) and found.yielded[0].owner is step
    terms = term, through_views(generic.shapes, term, generic.bounds)[0]
    return (
        row
        if plain and type(step) in kinds and source.indices in map(row.result_for, terms)
        else None
    )


def _only_use(tensor_: SSAValue, value: SSAValue) -> bool:
    """Whether all that is read of a tensor is this one use of a value."""
    return len(uses_through_views(tensor_)) == 1 and value.has_one_use()


def _multiply_instead(division: arith.DivfOp, generic: Structured, total: _Row) -> None:
    def reciprocal(builder: TensorBuilder, value: SSAValue) -> SSAValue:
        op = builder.insert(arith.DivfOp(builder.constant(1.0, value.type), value))
        op.attributes[SUM_OF_POWERS_ATTRIBUTE] = UnitAttr()
        return op.result

    shapes, factor = generic.shapes, division.rhs
    if isinstance(factor, BlockArgument):
        (sums,) = total.generic.op.results
        builder, uses = TensorBuilder(shapes, division, shapes.after(sums)), list(sums.uses)
        factors = tabulate(
            builder,
            factor.type,
            shapes.sizes(sums),
            lambda composer, at: reciprocal(composer.body, composer.read(Element(sums, at))),
        )
        for use in uses:
            use.operation.operands[use.index] = builder.as_type(factors, sums.type)
    else:
        factor = reciprocal(TensorBuilder(shapes, division, shapes.after(factor)), factor)
    multiply = TensorBuilder(shapes, division, InsertPoint.before(division))
    multiply.replace_origin([multiply.emit(arith.MulfOp(division.lhs, factor))])


def _simplify_rest(powers: Structured, difference: arith.SubfOp, largest: _Row) -> None:
    """The sum and the division, if they are all that `powers` is for."""
    shapes, uses = powers.shapes, uses_through_views(powers.op.results[0])
    users = [Structured.of(shapes, use.operation) for use in uses]
    for use, user in zip(uses, users, strict=True) if len(uses) == 2 else ():
        division = user and user.payload.args[use.index].get_user_of_unique_use()
        if user is None or not isinstance(division, arith.DivfOp):
            continue
        total, most = _row_of(user, division, (arith.AddfOp,)), _element(powers, difference.rhs)
        if total is None or most is None or total.generic.op not in (u.operation for u in uses):
            continue
        sums = total.result_for(Element(powers.op.results[0], powers.outputs[0].indices))
        format, start = format_of(division.result.type), largest.start
        if sums is None or loops_in(sums) != loops_in(most.indices) or total.start != 0:
            return
        assert format is not None
        # Front ends start from minus infinity, the least number, or a NaN that is skipped.
        skips = isinstance(largest.step, arith.MaxnumfOp)
        if start is None or not (start <= -format.largest or (skips and isnan(start))):
            return
        if not skips and _only_use(largest.generic.op.results[0], difference.rhs):
            skipping = arith.MaxnumfOp(largest.step.operands[0], largest.step.operands[1])
            Rewriter.replace_op(largest.step, skipping)
            skipping.location = largest.step.location
        length = product(n for d, n in enumerate(powers.bounds) if d not in loops_in(sums))
        fits = format.bias > 31 or (isinstance(length, int) and length * format.smallest_normal < 1)
        exact = division in feeding_roundings(user.payload)
        if fits and not exact and _only_use(total.generic.op.results[0], division.rhs):
            _multiply_instead(division, user, total)
        return


@dataclass(frozen=True)
class SimplifySoftmaxPass(TensorPass):
    """Mark the `exp` of a softmax, drop NaNs in its maximum, and multiply where it divides.

    The last moves a result by up to 1.5 ULP, so it is not done ahead of a rounding to an integer.
    """

    name = "simplify-softmax"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        powers = find_ops(function, math.ExpOp)
        if powers:
            shapes.survey(function)
        for op in powers:
            generic, difference = Structured.of(shapes, op.parent_op()), op.operand.owner
            if generic is None or not isinstance(difference, arith.SubfOp):
                continue
            if (largest := _row_of(generic, difference, _MAXIMA)) is None:
                continue
            op.attributes[AT_MOST_ZERO_ATTRIBUTE] = UnitAttr()
            if generic.is_elementwise and generic.yielded[0] is op.result:
                _simplify_rest(generic, difference, largest)

    def tidy(self, function: func.FuncOp) -> None:
        """Merging equal ops would undo `clone-initializers`."""
        remove_dead_code(function)
