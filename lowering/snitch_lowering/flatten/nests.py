"""Generics and copies as nests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref, scf
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.indexing import without_divisions
from snitch_lowering.analysis.operations import move
from snitch_lowering.analysis.overlap import disjoint, distinct, same_elements, told_apart
from snitch_lowering.analysis.polynomial import Expr, at_loops, linear, loop, polynomial_of
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Access, NestOp, NestYieldOp, Size
from snitch_lowering.flatten.split_loops import split_loops
from snitch_lowering.flatten.state import State
from snitch_lowering.flatten.views import FlatView


@dataclass
class _Operand:
    view: FlatView
    indices: Sequence[Expr]
    element: SSAValue
    """The old payload's argument."""
    access: Access | None = None
    """Without one, the payload loads and stores the operand itself."""


def flatten_copy(state: State, source: FlatView, destination: FlatView) -> None:
    if source == destination:
        return
    body = Block(arg_types=[source.element] * 2)
    body.add_op(linalg.YieldOp(body.args[0]))
    rank = len(source.sizes)
    indices = [loop(d) for d in range(rank)]
    operands = [
        _Operand(source, indices, body.args[0]),
        _Operand(destination, indices, body.args[1]),
    ]
    _build_nest(state, rank, operands[:1], operands[1:], body, lambda _: None)


def flatten_generic(
    state: State, op: linalg.GenericOp, flatten_block: Callable[[Block], None]
) -> None:
    body = op.body.block
    operands: list[_Operand] = []
    for value, map, element in zip(op.operands, op.indexing_maps, body.args, strict=True):
        if value in state.views:
            indices = [polynomial_of(index) for index in map.data.results]
            operands.append(_Operand(state.views[value], indices, element))
        elif value.type == element.type:
            element.replace_all_uses_with(value)
        else:
            raise state.error(f"expected a memref, not {value.type}; run the memory stage first")
    split = len(operands) - len(op.outputs)
    rank = len(op.iterator_types)
    _build_nest(state, rank, operands[:split], operands[split:], body, flatten_block)


def _bounds(state: State, rank: int, operands: Sequence[_Operand]) -> list[Size]:
    """Check that the operands agree. A size that bounded an earlier nest bounds this one too."""
    sizes: dict[Expr, list[Size]] = {loop(d): [] for d in range(rank)}
    for operand in operands:
        for index, size in zip(operand.indices, operand.view.sizes, strict=True):
            sizes.get(index, []).append(size)
    for d, candidates in enumerate(sizes.values()):
        first = next((n for n in candidates if state.canonical(n) in state.bounds), candidates[0])
        for size in candidates:
            state.check_equal(size, first, f"the operands' sizes differ along loop d{d}")
    bounds = [state.canonical(candidates[0]) for candidates in sizes.values()]
    state.bounds.update(bounds)
    return bounds


def _access(state: State, operand: _Operand, loops: Sequence[int]) -> Access | None:
    forms = [form for index in operand.indices if (form := linear(index)) is not None]
    if len(forms) < len(operand.indices):
        return None
    view = operand.view
    strides = [state.canonical(stride) for stride in view.strides]
    return Access(
        view.buffer,
        view.position(state, [state.size(start) for start, _ in forms]),
        tuple(
            state.dot([state.size(steps.get(d, 0)) for _, steps in forms], strides) for d in loops
        ),
    )


def _separating_loops(output: _Operand, bounds: Sequence[Size]) -> set[int]:
    """The loops whose iterations write different elements, whatever the other loops do."""
    view = output.view
    # A layout may itself map several indices to one element. A dynamic one is trusted not to.
    dims = list(zip(view.sizes, view.strides, strict=True))
    static = [(n, s) for n, s in dims if isinstance(s, int) and isinstance(n, int) and n > 1]
    if not distinct([step for step in static if step[1] != 0]):
        return set()
    moving = (i for i, stride in zip(output.indices, view.strides, strict=True) if stride != 0)
    return told_apart(moving, bounds)


def _conflict(state: State, a: _Operand, b: _Operand, bounds: Sequence[Size]) -> bool:
    if not state.may_meet(a.view.buffer, b.view.buffer):
        return False
    if a.access is None or b.access is None or a.view.buffer is not b.view.buffer:
        return True
    return not disjoint(a.access, b.access, bounds)


def _distinct_inputs(inputs: Sequence[_Operand], outputs: Sequence[_Operand]) -> list[_Operand]:
    """Drop inputs that are unused, or that read what another operand reads."""
    kept: list[_Operand] = []
    for operand in inputs:
        if operand.element.first_use is None:
            continue
        for other in (*outputs, *kept):
            if operand.access and other.access and same_elements(operand.access, other.access):
                operand.element.replace_all_uses_with(other.element)
                break
        else:
            kept.append(operand)
    return kept


def _build_nest(
    state: State,
    rank: int,
    inputs: list[_Operand],
    outputs: list[_Operand],
    body: Block,
    flatten_block: Callable[[Block], None],
) -> None:
    bounds = _bounds(state, rank, [*outputs, *inputs])
    if 0 in bounds:
        return
    old_indices, bounds = split_loops([i for o in (*inputs, *outputs) for i in o.indices], bounds)
    loops = [d for d, bound in enumerate(bounds) if bound != 1]
    old_indices = at_loops(old_indices, [loop(d) if d in loops else 0 for d in range(len(bounds))])
    kept_bounds = [bounds[d] for d in loops]
    for operand in (*inputs, *outputs):
        operand.indices = [
            without_divisions(i, bounds) for i in at_loops(operand.indices, old_indices)
        ]
        operand.access = _access(state, operand, loops)
    inputs = _distinct_inputs(inputs, outputs)

    uses_indices = any(type(op) is linalg.IndexOp for op in body.ops) or not all(
        o.access for o in (*inputs, *outputs)
    )

    # The payload is built in an op that is already in place, so that it can find the module.
    payload = Block(arg_types=[INDEX] * len(loops))
    scaffold = state.insert(scf.ExecuteRegionOp.create(regions=[Region(payload)]))
    with state.scope():
        state.point = InsertPoint.at_end(payload)
        indices: list[Size] = [0] * len(bounds)
        for d, argument in zip(loops, payload.args, strict=True):
            indices[d] = _bounded_index(state, argument, bounds[d]) if uses_indices else argument
        yielded = _move_payload(state, body, [state.size(i, indices) for i in old_indices])
        flatten_block(payload)

    written, read = _buffers_touched(payload)
    in_order = (
        any(state.may_meet(a, o.view.buffer) for a in written for o in (*inputs, *outputs))
        or any(state.may_meet(a, o.view.buffer) for a in read for o in outputs)
        or any(
            _conflict(state, output, other, kept_bounds)
            for position, output in enumerate(outputs)
            for other in (*inputs, *outputs[:position])
        )
    )
    if in_order:
        # Only loads and stores keep the order of a plain loop: streams and tiles read ahead.
        for operand in (*inputs, *outputs):
            operand.access = None

    with state.scope():
        results = _connect_operands(state, payload, inputs, outputs, yielded, indices)
        state.insert(NestYieldOp(*results))
    _forget_index_ranges(indices)

    parallel = set(loops) if len(results) == len(outputs) and not written else set[int]()
    for output in outputs:
        if parallel:
            parallel &= _separating_loops(output, bounds)
    scaffold.region.detach_block(payload)
    Rewriter.erase_op(scaffold)
    state.insert(
        NestOp(
            kept_bounds,
            [d in parallel for d in loops],
            [operand.access for operand in inputs if operand.access],
            [operand.access for operand in outputs if operand.access],
            payload,
        )
    )


def _bounded_index(state: State, argument: SSAValue, bound: Size) -> SSAValue:
    """The index with its range attached for now, so that loads need no needless clamp."""
    index = state.emit(cluster.AssumeOp(argument, 0, max(facts(bound).most - 1, 0)))
    state.loop_bounds[index] = bound
    return index


def _forget_index_ranges(indices: Sequence[Size]) -> None:
    for index in indices:
        if not isinstance(index, int) and isinstance(index.owner, cluster.AssumeOp):
            Rewriter.replace_op(index.owner, [], [index.owner.value])


def _move_payload(state: State, body: Block, indices: Sequence[Size]) -> Operation:
    """Move the ops of a generic's body to the insertion point, and give its terminator."""
    for op in list(body.ops):
        if isinstance(op, linalg.IndexOp):
            Rewriter.replace_op(op, [], [state.value(indices[op.dim.value.data])])
    *ops, terminator = body.ops
    for op in ops:
        move(op, state.point)
    return terminator


def _buffers_touched(payload: Block) -> tuple[list[SSAValue], list[SSAValue]]:
    """The flat buffers that a payload writes, and those that it reads."""
    written: list[SSAValue] = []
    read: list[SSAValue] = []
    for op in payload.walk():
        if isinstance(op, memref.StoreOp):
            written.append(op.memref)
        elif isinstance(op, memref.LoadOp):
            read.append(op.memref)
        elif isinstance(op, NestOp):
            written += op.output_buffers
            read += op.input_buffers
    return written, read


def _connect_operands(
    state: State,
    payload: Block,
    inputs: Sequence[_Operand],
    outputs: Sequence[_Operand],
    terminator: Operation,
    indices: Sequence[Size],
) -> list[SSAValue]:
    """Give each operand an argument or a load, store where needed, and give what is yielded."""

    def position(operand: _Operand) -> SSAValue:
        coordinates = [state.size(index, indices) for index in operand.indices]
        return state.value(operand.view.position(state, coordinates))

    ranges = [index.owner for index in indices if not isinstance(index, int)]
    first = next((op for op in payload.ops if op not in ranges), None)
    state.point = InsertPoint.at_end(payload) if first is None else InsertPoint.before(first)
    for operand in (*inputs, *outputs):
        if operand.access is not None:
            element = payload.insert_arg(operand.view.element, len(payload.args))
        elif operand.element.first_use is not None:
            element = state.load(operand.view.buffer, [position(operand)])
        else:
            continue
        operand.element.replace_all_uses_with(element)

    state.point = InsertPoint.at_end(payload)
    results: list[SSAValue] = []
    for output, value in zip(outputs, terminator.operands, strict=True):
        if output.access is None:
            state.store(value, output.view.buffer, [position(output)])
        else:
            results.append(value)
    Rewriter.erase_op(terminator)
    return results
