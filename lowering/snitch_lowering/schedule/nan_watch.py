"""Reducing with `arith.maximumf` or `minimumf` at nearly the speed of `fmax` and `fmin`.

Those instructions drop a NaN, and passing it on at every step takes ten. So a second accumulator,
the *watch*, adds each term's square to infinity: it stays infinite unless a term is NaN. Only the
finished result is then made NaN if the watch is.
"""

from math import inf, isnan

from xdsl.dialects import arith
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.dialects.nest import NestOp, NestYieldOp
from snitch_lowering.expand import constant_float
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.lanes import constant
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.space import Space, nominal_trips
from snitch_lowering.target import target_of

_DROPPING_NAN = {arith.MaximumfOp: arith.MaxnumfOp, arith.MinimumfOp: arith.MinnumfOp}
_LEAST_STEPS = 2


def _passes_nan(op: Operation) -> bool:
    if not isinstance(op, arith.MaximumfOp | arith.MinimumfOp) or target_of(op).fast_math:
        return False
    return FastMathFlag.NO_NANS not in op.fastmath.data


def with_watches(payload: Payload) -> Payload:
    """Replace the nest by one with watches, if any pay. They are outputs that are never stored."""
    nest, space = payload.nest, Space.of(payload.nest, payload.arguments)
    reductions = payload.reductions
    watched = [
        a for a in accumulated(payload, space) if a in reductions and _passes_nan(reductions[a].op)
    ]
    if not watched or nominal_trips(space.ordered) < _LEAST_STEPS:
        return payload
    yielded, accesses = list(nest.yielded), nest.accesses
    block: Block = nest.body.detach_block(0)
    assert block.last_op is not None
    block.erase_op(block.last_op)
    build, watches = IndexBuilder(InsertPoint.at_end(block)), dict[int, int]()
    for output in watched:
        old, term = reductions[output].op, reductions[output].term
        new = _DROPPING_NAN[type(old)](*old.operands)
        yielded[payload.outputs.index(output)] = new.result
        Rewriter.replace_op(old, new)
        watch = block.insert_arg(term.type, len(block.args))
        yielded.append(_observe(build, watch, term))
        watches[watch.index] = output
    build.insert(NestYieldOp(*yielded))
    outputs = [*nest.outputs, *(accesses[output - nest.rank] for output in watched)]
    watching = NestOp(nest.bounds, nest.parallel, nest.inputs, outputs, block, nest.hints)
    watching.location = nest.location
    Rewriter.replace_op(nest, watching)
    return Payload(watching, watches)


def _observe(build: IndexBuilder, watch: SSAValue, value: SSAValue) -> SSAValue:
    return build.emit(arith.AddfOp(watch, build.emit(arith.MulfOp(value, value))))


def watch_of(build: IndexBuilder, value: SSAValue) -> SSAValue:
    """The watch over a reduction that starts from `value`."""
    number, clean = constant_float(value), constant(build, inf, value.type)
    return clean if number is not None and not isnan(number) else _observe(build, clean, value)


def apply_watches(
    build: IndexBuilder, results: list[SSAValue], watches: list[SSAValue]
) -> list[SSAValue]:
    """Add -0, which changes nothing, to each result whose watch is infinite; else NaN."""

    def each(
        op: type[arith.FloatingPointLikeBinaryOperation], row: list[SSAValue], number: float
    ) -> list[SSAValue]:
        other = constant(build, number, row[0].type)
        return [build.emit(op(value, other)) for value in row]

    zero_or_infinite = each(arith.MinnumfOp, each(arith.MaxnumfOp, watches, -inf), -0.0)
    addends = each(arith.MulfOp, zero_or_infinite, 0.0)
    return [build.emit(arith.AddfOp(*pair)) for pair in zip(results, addends, strict=True)]
