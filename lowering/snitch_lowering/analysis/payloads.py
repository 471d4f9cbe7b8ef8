"""What the values in a nest's payload are computed from, and where its loads go."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.dialects import arith, memref
from xdsl.ir import Operation, SSAValue

from snitch_lowering.analysis.operations import all_ops, owners_in, used_values
from snitch_lowering.analysis.polynomial import Expr, divide, symbols_in
from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.nest import ANY_ELEMENT_ATTRIBUTE, NestOp


def needed_for(
    values: Iterable[SSAValue], within: Operation, given: Collection[SSAValue] = ()
) -> tuple[list[Operation], set[SSAValue]]:
    """The ops in `within` that compute the values, in order, and all the values that they use.

    The search ends at arguments, at what is defined outside, and at `given`.
    """
    inside, ops, seen = owners_in(within), set[Operation](), set[SSAValue]()
    pending = list(values)
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if value not in given and value.owner in inside and isinstance(value.owner, Operation):
                ops.add(value.owner)
                pending += used_values(value.owner)
    return [op for op in all_ops(within) if op in ops], seen


def loops_behind(
    nest: NestOp, values: Iterable[SSAValue], given: Collection[SSAValue] = ()
) -> set[int]:
    """The nest's loops along which the values may change."""
    _, used = needed_for(values, nest, given)
    loops = {d for d, index in enumerate(nest.index_arguments) if index in used}
    for element, access in zip(nest.element_arguments, nest.accesses, strict=True):
        loops |= {d for d, stride in enumerate(access.strides) if stride != 0 and element in used}
    return loops


def steps_along(index: Expr, counters: Sequence[SSAValue]) -> tuple[Expr, list[Expr]] | None:
    """Its value where the counters are 0, and what each adds, if it is linear in them."""
    steps: list[Expr] = []
    for counter in counters:
        step, index = divide(index, polynomial(counter))
        steps.append(step)
    return None if {*symbols_in(steps)} & {*counters} else (index, steps)


def safety_clamp(index: SSAValue) -> arith.MinUIOp | None:
    """The clamp that only keeps a load within its buffer: beyond it, any value will do."""
    op = index.owner
    return op if isinstance(op, arith.MinUIOp) and ANY_ELEMENT_ATTRIBUTE in op.attributes else None


def loads_of(nest: NestOp) -> list[memref.LoadOp]:
    """Those that every iteration does."""
    return [op for op in nest.payload.ops if type(op) is memref.LoadOp]
