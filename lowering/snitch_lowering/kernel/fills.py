"""A fill just before a reduction becomes the value that its accumulators start from."""

from collections import Counter

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.traits import Pure

from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.payload import Payload, has_effects
from snitch_lowering.schedule.space import Loop, Space


def _filled_value(nest: NestOp) -> SSAValue | None:
    if len(nest.output_buffers) != 1 or any(map(has_effects, nest.payload.ops)):
        return None
    (value,) = nest.yielded
    outside = not nest.is_ancestor(value.owner)
    return value if outside or isinstance(value.owner, arith.ConstantOp) else None


def _footprint(build: IndexBuilder, nest: NestOp, output: int) -> object:
    """Equal for two outputs only if they cover the same elements of a buffer."""
    space = Space.of(nest, [output])
    if any(loop.strides for loop in space.ordered if loop.bound != 1):
        return None
    # Without its layout hints, which would keep it from merging.
    plain = [Loop(loop.bound, loop.strides) for loop in space.parallel if loop.bound != 1]
    loops = space.with_loops(plain).merged(build).loops
    shape = Counter((polynomial(loop.bound), polynomial(loop.stride(output))) for loop in loops)
    return nest.accesses[output - nest.rank].buffer, polynomial(space.offsets[output]), shape


def _nest_before(op: Operation) -> NestOp | None:
    previous = op.prev_op
    while previous is not None and previous.has_trait(Pure) and not previous.regions:
        previous = previous.prev_op
    return previous if isinstance(previous, NestOp) else None


def fills_before(build: IndexBuilder, payload: Payload, start: Operation) -> dict[int, NestOp]:
    """By output, the fills that directly precede `start` and cover exactly that output."""
    fills: dict[int, NestOp] = {}
    nest = payload.nest
    fill = None if payload.opaque else _nest_before(start)
    while fill is not None and _filled_value(fill) is not None:
        # A fill with loops of its own to repeat over might not run at all.
        if any(loop.bound != 1 for loop in Space.of(fill, []).ordered):
            break
        filled = _footprint(build, fill, len(fill.payload.args) - 1)
        stored = (a for a in payload.outputs if a not in payload.watches)
        outputs = [a for a in stored if _footprint(build, nest, a) == filled]
        if len(outputs) != 1 or outputs[0] in fills or _is_input(nest, fill.output_buffers[0]):
            break
        fills[outputs[0]] = fill
        fill = _nest_before(fill)
    return fills


def _is_input(nest: NestOp, buffer: SSAValue) -> bool:
    return any(access.buffer is buffer and access in nest.outputs for access in nest.inputs)


def start_value(build: IndexBuilder, fill: NestOp) -> SSAValue:
    (value,) = fill.yielded
    op = value.owner
    return build.emit(op.clone()) if isinstance(op, Operation) and fill.is_ancestor(op) else value
