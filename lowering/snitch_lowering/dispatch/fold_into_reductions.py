"""Give a reduction the nest that prepares its results as `init`, and the next as `finish`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import Effects, effects, roots
from snitch_lowering.analysis.arrays import Array, to_array
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.analysis.static_nests import StaticAccess
from snitch_lowering.dialects.nest import Access, Ends, NestOp, NestYieldOp, Size
from snitch_lowering.expand import constant_float, feeding_roundings, packed_lanes
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.reindex import transposes, with_accesses
from snitch_lowering.schedule.payload import Payload, Reduction
from snitch_lowering.schedule.space import Loop, Space
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LOOKED_AT = 200
"""Ops between a reduction and a nest that may join it."""


def _is_plain_reduction(nest: NestOp) -> bool:
    """The parallel loops move every output, and the other loops none."""
    moves = ([stride != 0 for stride in output.strides] for output in nest.outputs)
    plain = all(tuple(each) == nest.parallel for each in moves) and not all(nest.parallel)
    return plain and bool(nest.outputs) and not Payload(nest).opaque


def _along(reduction: NestOp, held: Access, nest: NestOp, position: int) -> list[Access] | None:
    """The accesses of an elementwise nest in the reduction's loops, if that at `position` covers
    exactly the elements of `held`. One loop of the nest may stand for several of those."""
    build, payload = IndexBuilder(InsertPoint.before(nest)), Payload(nest)
    space = Space.of(payload).without_unit_loops(False).merged(build)
    own = nest.accesses[position]
    same = own.buffer is held.buffer and polynomial(own.offset) == polynomial(held.offset)
    if not same or space.ordered or len(payload.outputs) != 1:
        return None
    free = {d: polynomial(stride) for d, stride in enumerate(held.strides) if stride != 0}
    steps: dict[int, tuple[Loop, Size]] = {}
    for loop in space.loops:
        covered: Size = 1
        while polynomial(covered) != polynomial(loop.bound):
            wanted = polynomial(covered, loop.stride(nest.rank + position))
            if (d := next((d for d in free if free[d] == wanted), None)) is None:
                return None
            del free[d]
            steps[d] = loop, covered
            with build.at(
                InsertPoint.before(reduction) if nest.is_before_in_block(reduction) else build.point
            ):
                covered = build.mul(covered, reduction.bounds[d])
    if free:
        return None
    later = reduction if nest.is_before_in_block(reduction) else nest
    build.point = InsertPoint.before(later)
    walks = [steps.get(d, (Loop(1, {}), 0)) for d in range(reduction.rank)]
    return [
        Access(
            access.buffer, access.offset, tuple(build.mul(loop.stride(a), n) for loop, n in walks)
        )
        for a, access in enumerate(nest.accesses, nest.rank)
    ]


def _rebuilt(nest: NestOp, inputs: Sequence[Access], outputs: Sequence[Access]) -> NestOp:
    """A detached nest with the regions of `nest`, further inputs, and these outputs."""
    blocks = [region.first_block and region.detach_block(0) for region in nest.regions]
    for block in filter(None, blocks):
        for access in inputs:
            block.insert_arg(access.element, len(block.args) - len(outputs))
    init, payload, finish = blocks
    assert payload is not None
    every = [*nest.inputs, *inputs]
    new = NestOp(nest.bounds, nest.parallel, every, outputs, payload, Ends(init, finish))
    new.location = nest.location
    return new


def _copy_payload(nest: NestOp, into: Block, elements: Sequence[SSAValue]) -> SSAValue:
    renamed = dict[SSAValue, SSAValue](zip(nest.element_arguments, elements, strict=False))
    into.add_ops([op.clone(renamed) for op in nest.payload.ops if op is not nest.payload.last_op])
    return renamed.get(nest.yielded[0], nest.yielded[0])


def _sums_from_zero(nest: NestOp) -> bool:
    init, step = nest.ends.init, Reduction.find(nest.payload.args[-1], nest.yielded[0])
    return bool(init and step and step.is_sum and constant_float(terminator(init).operands[0]) == 0)


def _is_extremum(nest: NestOp) -> bool:
    return any(step.identity is None for step in Payload(nest).reductions.values())


class _Folder:
    def __init__(self, module: ModuleOp, most_slots: int) -> None:
        self.target, self.most_slots = target_of(module), most_slots
        self.globals = {op.sym_name.data: op for op in find_ops(module, memref.GlobalOp)}
        self.effects = cache(effects)

    def _neighbours(self, op: Operation, forward: bool) -> Iterator[Operation]:
        current: Operation | None = op
        while (current := current.next_op if forward else current.prev_op) is not None:
            yield current

    def _is_light(self, nest: NestOp, reduction: NestOp) -> bool:
        """Whether it fits into the registers beside the accumulators, and packs as they do."""
        summary = NestSummary(nest, self.target)
        if not summary.is_speculatable or any(i.first_use for i in nest.index_arguments):
            return False
        if nest.paddings is not None or transposes(nest):
            return False
        if not nest.input_buffers and not nest.reads(0):
            return all(isinstance(op, arith.ConstantOp | NestYieldOp) for op in nest.payload.ops)
        alike = len({access.element for access in (*nest.accesses, *reduction.outputs)}) == 1
        packs = summary.lanes == packed_lanes(nest.payload) and len(reduction.outputs) == 1
        return alike and packs and summary.issue_cycles * summary.lanes <= self.most_slots

    def _writer(self, reduction: NestOp, output: Access) -> NestOp | None:
        """The nest that was last to touch the output, if it can wait until the reduction."""
        passed, wanted = Effects(), Effects(writes=set(roots(output.buffer)))
        for op in islice(self._neighbours(reduction, forward=False), _LOOKED_AT):
            if self.effects(op).conflicts_with(wanted):
                free = isinstance(op, NestOp) and not passed.conflicts_with(self.effects(op))
                return op if isinstance(op, NestOp) and free else None
            passed.add(self.effects(op))
        return None

    def fold_init(self, nest: NestOp) -> NestOp:
        found: dict[NestOp, list[Access]] = {}
        for output in nest.outputs:
            writer = self._writer(nest, output)
            if writer is None or output in nest.inputs or not self._is_light(writer, nest):
                return nest
            last = len(writer.accesses) - 1
            walks = None if writer.reads(last) else _along(nest, output, writer, last)
            if walks is None or writer in found or any(writer.ends):
                return nest
            if writer.input_buffers and _is_extremum(nest):
                return nest  # A start that may be a NaN can be scanned for only in memory.
            found[writer] = walks[:-1]
        new = _rebuilt(nest, [a for inputs in found.values() for a in inputs], nest.outputs)
        new.init.add_block(init := Block(arg_types=new.payload.arg_types))
        added = init.args[nest.rank + len(nest.input_buffers) :]
        init.add_op(NestYieldOp(*(_copy_payload(writer, init, added) for writer in found)))
        Rewriter.replace_op(nest, new)
        for writer in found:
            Rewriter.erase_op(writer)
        return new

    def _user(self, nest: NestOp) -> tuple[NestOp, list[int], list[Access]] | None:
        """The elementwise nest that next touches the results: where, and in the loops of `nest`."""
        own = self.effects(nest)
        later = islice(self._neighbours(nest, forward=True), _LOOKED_AT)
        user = next((op for op in later if self.effects(op).conflicts_with(own)), None)
        if not isinstance(user, NestOp) or len(nest.outputs) != 1 or any(user.ends):
            return None
        (held,) = nest.outputs
        near = [n for n, a in enumerate(user.accesses) if roots(a.buffer) & roots(held.buffer)]
        if len({user.accesses[n] for n in near}) != 1 or not any(map(user.reads, near)):
            return None
        walks = _along(nest, held, user, near[0])
        return None if walks is None else (user, near, walks)

    def fold_finish(self, nest: NestOp) -> NestOp:
        if (found := self._user(nest)) is None:
            return nest
        (user, near, walks), (held,), own = found, nest.outputs, self.effects(nest)
        if not self._is_light(user, nest):
            return self._take_bias(nest, user, near, walks)
        last, others = len(walks) - 1, [n for n in range(len(walks) - 1) if n not in near]
        if last not in near:
            # The sums move into the user's output, so nothing else may want either buffer's values.
            only = {use.operation for use in held.buffer.uses} == {nest, user}
            read = own.reads.union(*(roots(walks[n].buffer) for n in others))
            moves = only and isinstance(held.buffer.owner, memref.AllocOp) and nest.ends.init
            if not moves or user.reads(last) or read & roots(walks[last].buffer):
                return nest
        new = _rebuilt(nest, [walks[n] for n in others], [held if last in near else walks[last]])
        new.finish.add_block(finish := Block(arg_types=new.payload.arg_types))
        added = dict(zip(others, finish.args[nest.rank + len(nest.input_buffers) :], strict=False))
        elements = [added.get(n, finish.args[-1]) for n in range(len(walks))]
        finish.add_op(NestYieldOp(_copy_payload(user, finish, elements)))
        Rewriter.replace_op(user, new)
        Rewriter.erase_op(nest)
        if held.buffer.first_use is None and isinstance(held.buffer.owner, memref.AllocOp):
            Rewriter.erase_op(held.buffer.owner)
        return new

    def _take_bias(
        self, nest: NestOp, user: NestOp, near: list[int], walks: list[Access]
    ) -> NestOp:
        """Of an epilogue that stays a nest, the addition of a constant to the sums."""
        (held,), total = nest.outputs, user.element_arguments[near[0]]
        add = total.get_user_of_unique_use()
        if not isinstance(add, arith.AddfOp) or add in feeding_roundings(user.payload):
            return nest
        bias = next(
            (a for a in user.element_arguments if a in add.operands and a is not total), None
        )
        alone = {use.operation for use in held.buffer.uses} == {nest, user} and len(near) == 1
        if bias is None or not (alone and isinstance(held.buffer.owner, memref.AllocOp)):
            return nest
        walk = walks[bias.index - user.rank]
        if (
            self._values(walk) is None
            or StaticAccess.of(nest, walk) is None
            or not _sums_from_zero(nest)
        ):
            return nest
        lookup = cast(Operation, walk.buffer.owner).clone()
        moved = replace(walk, buffer=IndexBuilder(InsertPoint.before(nest)).emit(lookup))
        new = _rebuilt(nest, [moved], [held])
        new.finish.add_block(finish := Block(arg_types=new.payload.arg_types))
        finish.add_op(moved := add.clone({total: finish.args[-1], bias: finish.args[-2]}))
        finish.add_op(NestYieldOp(moved.result))
        Rewriter.replace_op(nest, new)
        Rewriter.replace_op(add, (), [total])
        with_accesses(user, user.accesses)
        return new

    def start_from_bias(self, nest: NestOp) -> None:
        """(0 + sum) + b becomes (b + 0) + sum, a reordering that saves an instruction."""
        init, finish = nest.ends
        if init is None or finish is None or init.last_op is None or not _sums_from_zero(nest):
            return
        total, (zero,) = finish.args[-1], init.last_op.operands
        if not isinstance(add := total.get_user_of_unique_use(), arith.AddfOp):
            return
        bias = next((a for a in finish.args if a in add.operands and a is not total), None)
        if bias is None or not bias.has_one_use() or add in feeding_roundings(finish):
            return
        start: SSAValue = init.args[bias.index]
        if not self.target.fast_math and self._may_hold_minus_zero(
            nest.accesses[bias.index - nest.rank]
        ):
            start = IndexBuilder(InsertPoint.before(init.last_op)).emit(arith.AddfOp(start, zero))
        init.last_op.operands = [start]
        init.last_op.location = add.location  # Reports still list its node.
        Rewriter.replace_op(add, (), [total])
        if finish.first_op is finish.last_op and total.first_use is not None:
            nest.finish.erase_block(finish)

    def _values(self, access: Access) -> Array | None:
        """Those of the buffer, if it is a constant."""
        owner = access.buffer.owner
        found = isinstance(owner, memref.GetGlobalOp) and self.globals[owner.name_.string_value()]
        if found and found.constant and isinstance(found.initial_value, DenseIntOrFPElementsAttr):
            return to_array(found.initial_value)
        return None

    def _may_hold_minus_zero(self, access: Access) -> bool:
        values = self._values(access)
        return values is None or bool(np.signbit(values[values == 0]).any())


@dataclass(frozen=True)
class FoldIntoReductionsPass(ModulePass):
    """A fill or a bias becomes the accumulators' start, and an epilogue works on them in registers.

    That saves a pass over the results for each. An epilogue of more than `most_slots` instructions
    stays a nest of its own, which has all registers and movers to itself.
    """

    name = "fold-into-reductions"

    most_slots: int = 10

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        folder = _Folder(op, self.most_slots)
        for nest in filter(_is_plain_reduction, find_ops(op, NestOp)):
            folder.start_from_bias(folder.fold_finish(folder.fold_init(nest)))
