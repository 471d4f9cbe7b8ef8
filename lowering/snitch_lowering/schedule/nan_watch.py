"""Reducing with `arith.maximumf` or `minimumf` at nearly the speed of `fmax` and `fmin`.

Those instructions drop a NaN, and passing it on at every step takes ten. So a second accumulator,
the *watch*, adds each term's square to infinity: it stays infinite unless a term is NaN. Only the
finished result is then made NaN if the watch is.
"""

from math import inf

from xdsl.dialects import arith
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.dialects.nest import NestYieldOp
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.lanes import constant
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.space import Space, nominal_trips

_DROPPING_NAN: dict[type, type[arith.FloatingPointLikeBinaryOperation]] = {
    arith.MaximumfOp: arith.MaxnumfOp,
    arith.MinimumfOp: arith.MinnumfOp,
}
_LEAST_STEPS = 2


def _passes_nan(op: Operation) -> bool:
    extremum = isinstance(op, arith.MaximumfOp | arith.MinimumfOp)
    return extremum and FastMathFlag.NO_NANS not in op.fastmath.data


def with_watches(payload: Payload) -> Payload:
    """The payload or, if watches pay, a detached copy with an output for each."""
    watched = [a for a, reduction in payload.reductions.items() if _passes_nan(reduction.op)]
    if not watched or payload.target.fast_math:
        return payload
    space = Space.of(payload)
    watched = [a for a in accumulated(payload, space) if a in watched]
    if not watched or nominal_trips(space.ordered) < _LEAST_STEPS:
        return payload
    block = Block(arg_types=payload.block.arg_types)
    copies = dict[SSAValue, SSAValue](zip(payload.block.args, block.args, strict=True))
    block.add_ops(op.clone(copies) for op in payload.ops[:-1])
    yielded = {a: copies.get(value, value) for a, value in payload.yielded.items()}
    build, watches = IndexBuilder(InsertPoint.at_end(block)), dict[int, int]()
    for output in watched:
        old, term = yielded[output].owner, payload.reductions[output].term
        assert isinstance(old, Operation)
        new = _DROPPING_NAN[type(old)](*old.operands)
        yielded[output] = new.result
        Rewriter.replace_op(old, new)
        watch = block.insert_arg(term.type, len(block.args))
        yielded[watch.index] = _observe(build, watch, copies.get(term, term))
        watches[watch.index] = output
    build.insert(NestYieldOp(*yielded.values()))
    return Payload(payload.nest, block, watches)


def _observe(build: IndexBuilder, watch: SSAValue, value: SSAValue) -> SSAValue:
    return build.emit(arith.AddfOp(watch, build.emit(arith.MulfOp(value, value))))


def watch_of(build: IndexBuilder, value: SSAValue) -> SSAValue:
    """The watch over a reduction that starts from `value`."""
    return _observe(build, constant(build, inf, value.type), value)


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
