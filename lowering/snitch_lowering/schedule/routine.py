"""A payload as instructions, scalar or packed, ready to be copied into loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import f16, f64, i1
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.instructions import BY_MNEMONIC
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects import fpu
from snitch_lowering.dialects.buffers import WORD_BYTES
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.dialects.nest import NestYieldOp
from snitch_lowering.expand import expand_payload
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.lanes import PAIR, broadcast, word_type
from snitch_lowering.schedule.packing import Packing
from snitch_lowering.schedule.payload import Payload, live_ops, reached_arguments, sources
from snitch_lowering.schedule.pressure import registers_held
from snitch_lowering.target import Target

_COMMUTATIVE = ("vfadd", "vfmul", "vfmac", "vfmre", "vfmin", "vfmax")
_FREE = (fpu.RetypeOp, fpu.BitsOp, arith.ConstantOp)


def is_fp_work(op: Operation) -> bool:
    """Whether the op needs nothing of the integer core, so that an FREP can repeat it."""
    if isinstance(op, fpu.InstructionOp):
        return all(map(in_fp_register, (*op.operands, op.result)))
    return isinstance(op, _FREE)


def issue_slots(op: Operation) -> int:
    return sum(not isinstance(inner, _FREE) for inner in op.walk())


def reads_destination(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, fpu.InstructionOp) and BY_MNEMONIC[op.mnemonic.data].reads_rd


def _replicating_form(op: Operation, value: SSAValue) -> fpu.InstructionOp | None:
    """The `.r` form of the instruction, which reads lane 0 of `value` in every lane."""
    if not isinstance(op, fpu.InstructionOp) or list(op.operands).count(value) != 1:
        return None
    name, _, suffix = op.mnemonic.data.partition(".")
    operands = list(op.operands)
    if name in _COMMUTATIVE and operands[0] is value:
        operands[:2] = operands[1], value
    if f"{name}.r.{suffix}" not in BY_MNEMONIC or operands[1:2] != [value]:
        return None
    return fpu.InstructionOp(f"{name}.r.{suffix}", operands, op.result.type)


def _use_lane_zero(block: Block, argument: SSAValue) -> None:
    """Make the users of a word whose other lanes hold anything see its lane 0 everywhere."""
    spread: SSAValue | None = None
    for use in list(argument.uses):
        if (replicating := _replicating_form(use.operation, argument)) is not None:
            Rewriter.replace_op(use.operation, replicating)
            continue
        if spread is None:
            spread = broadcast(IndexBuilder(InsertPoint.at_start(block)), argument, argument.type)
        use.operation.operands[use.index] = spread


def _widening_sum(payload: Payload, operands: tuple[int, ...]) -> Block:
    types = [word_type(f16) if a.index in operands else a.type for a in payload.block.args]
    block = Block(arg_types=[*types[:-1], PAIR])
    mnemonic = "vfdotpex.s.h" if len(operands) == 2 else "vfsumex.s.h"
    step = fpu.InstructionOp(mnemonic, [*(block.args[a] for a in operands), block.args[-1]], PAIR)
    block.add_ops([step, NestYieldOp(step.result)])
    return block


def _verbatim_move(payload: Payload, lanes: int) -> Block:
    block = Block(arg_types=[f64] * len(payload.block.args))
    (value,) = payload.nest.yielded
    if isinstance(value, BlockArgument):
        word = block.args[value.index]
    else:
        number = known(value)
        assert isinstance(number, int)
        element = (number & 1 if value.type == i1 else number).to_bytes(16, "little", signed=True)
        bits = int.from_bytes(element[: WORD_BYTES // lanes] * lanes, "little", signed=True)
        block.add_op(constant := fpu.BitsOp(bits, f64))
        word = constant.result
    block.add_op(NestYieldOp(word))
    return block


class Routine:
    """Expands a payload. What all its iterations share is inserted at the builder's point."""

    def __init__(self, build: IndexBuilder, payload: Payload, packing: Packing, target: Target):
        self.payload = payload
        self.packing = packing
        self.block = self._expand(build, target)
        *self.ops, terminator = live_ops(self.block)
        self.results = dict(zip(payload.outputs, terminator.operands, strict=True))
        self.sources = {op: sources(op) for op in self.ops}
        self.reached = reached_arguments(self.block, self.ops)
        self.users: dict[SSAValue, list[Operation | int]] = defaultdict(list)
        """The ops that use each value, and the outputs that it is the result for."""
        for op, used in self.sources.items():
            for value in dict.fromkeys(used):
                self.users[value].append(op)
        for output, value in self.results.items():
            self.users[value].append(output)
        self.read = [a for a in payload.arguments if self.users[self.block.args[a]]]
        self.slots = sum(map(issue_slots, self.ops))
        self.has_loops = any(isinstance(op, scf.ForOp | scf.WhileOp) for op in self.block.walk())
        self.constants = sum(
            in_fp_register(value) and not self.reached.get(value) for value in self.users
        )
        """How many FP values are the same in every iteration."""

    def _expand(self, build: IndexBuilder, target: Target) -> Block:
        payload, packing = self.payload, self.packing
        if packing.verbatim:
            return _verbatim_move(payload, packing.lanes)
        if packing.widened:
            return _widening_sum(payload, packing.widened)
        uniform = [payload.block.args[a] for a in sorted(packing.uniform)]
        expansion = expand_payload(payload.block, packing.lanes, target, uniform)
        for op in expansion.setup:
            build.insert(op)
        for argument in sorted(packing.lane_zero):
            _use_lane_zero(expansion.body, expansion.body.args[argument])
        return expansion.body

    def registers(self, varying: Collection[int]) -> tuple[int, int]:
        """The most FP and integer registers that one chain holds, of what `varying` feeds."""
        # The only user of an operand reads it from its stream.
        direct = {a for a in self.block.args if len(self.users[a]) == 1}
        fed = {value for value, reached in self.reached.items() if not reached.isdisjoint(varying)}
        return registers_held(self.ops, self.sources, self.results.values(), fed - direct)

    def release(self) -> None:
        """Drop the uses that the detached block makes of values in the module."""
        self.block.drop_all_references()
