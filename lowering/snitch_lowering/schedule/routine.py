"""A region of a nest as instructions, scalar or packed, ready to be copied into loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import f64, i1
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects import fpu
from snitch_lowering.dialects.buffers import WORD_BYTES
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.dialects.nest import NestYieldOp
from snitch_lowering.expand import Expansion, expand_payload
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.lanes import PAIR, broadcast, gather, word_type
from snitch_lowering.schedule.packing import Packing, dot_product_of, uniform_in
from snitch_lowering.schedule.payload import Payload, live_ops, reached_arguments, sources
from snitch_lowering.schedule.pressure import registers_held

_COMMUTATIVE = ("vfadd", "vfmul", "vfmac", "vfmre", "vfmin", "vfmax")
_PRODUCTS = {"fmadd": "fmul", "vfmac": "vfmul"}
_FREE = (fpu.RetypeOp, fpu.RegroupOp, fpu.BitsOp, arith.ConstantOp)


def is_fp_work(op: Operation) -> bool:
    """Whether the op needs nothing of the integer core, so that an FREP can repeat it."""
    if isinstance(op, fpu.InstructionOp):
        return all(map(in_fp_register, (*op.operands, op.result)))
    return isinstance(op, (*_FREE, fpu.WatchOp))


def issue_slots(op: Operation) -> int:
    return sum(type(inner) not in _FREE for inner in (op.walk() if op.regions else (op,)))


def reads_destination(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, fpu.InstructionOp) and op.row.reads_rd


def product_for(op: object) -> str | None:
    """The multiply that can stand in for `op`, if that adds a product to the identity."""
    if not isinstance(op, fpu.InstructionOp):
        return None
    name, _, suffix = op.mnemonic.data.partition(".")
    return f"{_PRODUCTS[name]}.{suffix}" if name in _PRODUCTS else None


def _replicating_form(op: Operation, value: SSAValue) -> fpu.InstructionOp | None:
    """The `.r` form of the instruction, which reads lane 0 of `value` in every lane."""
    if not isinstance(op, fpu.InstructionOp) or list(op.operands).count(value) != 1:
        return None
    name, _, suffix = op.mnemonic.data.partition(".")
    operands = list(op.operands)
    if name in _COMMUTATIVE and operands[0] is value:
        operands[:2] = operands[1], value
    if fpu.row_of(f"{name}.r.{suffix}") is None or operands[1:2] != [value]:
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


def _use_twin(block: Block, argument: int, lane: int) -> None:
    """Put the argument's words together from it and from a new, last argument."""
    first, twin = block.args[argument], block.insert_arg(PAIR, len(block.args))
    uses = list(first.uses)
    word = gather(IndexBuilder(InsertPoint.at_start(block)), first, twin, lane)
    for use in uses:
        use.operation.operands[use.index] = word


def _dot_product(payload: Payload, operands: tuple[int, ...]) -> Block:
    row, arguments = dot_product_of(payload), payload.block.args
    assert row is not None and row.of_terms is not None
    packed = (*operands, *payload.outputs)
    block = Block(arg_types=[word_type(a.type) if a.index in packed else a.type for a in arguments])
    mnemonic = row.instruction if len(operands) == 2 else row.of_terms
    step = fpu.InstructionOp(mnemonic, [block.args[a] for a in packed], block.args[-1].type)
    block.add_ops([step, NestYieldOp(step.result)])
    return block


def words_of(value: SSAValue) -> Sequence[SSAValue]:
    """The registers that an argument is split into, or that a result is put together from."""
    if isinstance(op := value.owner, fpu.RegroupOp) and len(op.results) == 1:
        return op.operands
    user = value.get_user_of_unique_use()
    return user.results if isinstance(user, fpu.RegroupOp) and len(user.results) > 1 else [value]


def _verbatim_move(payload: Payload, lanes: int) -> Block:
    block = Block(arg_types=[f64] * len(payload.block.args))
    (value,) = payload.yielded.values()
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
    """The payload, the `init` or the `finish` of a nest, expanded for one packing."""

    def __init__(self, payload: Payload, source: Block, packing: Packing) -> None:
        self.payload, self.packing = payload, packing
        self._expansion = self._expand(source)
        self.setup, self.block = self._expansion.setup, self._expansion.body
        """`setup` computes what all iterations share."""
        *self.ops, terminator = live_ops(self.block)
        self.results = dict(zip(payload.outputs, terminator.operands, strict=False))
        self.sources = {op: sources(op) for op in self.ops}
        self.reached = reached_arguments(self.block, self.ops)
        self.users: dict[SSAValue, list[Operation | int]] = defaultdict(list)
        """The ops that use each value, and the outputs that it is the result for."""
        for op, used in self.sources.items():
            for value in dict.fromkeys(used):
                self.users[value].append(op)
        for output, value in self.results.items():
            self.users[value].append(output)
        self.read = [a.index for a in self.block.args if self.users[a]]
        self.watches = [op for op in self.ops if isinstance(op, fpu.WatchOp)]
        self.slots = sum(map(issue_slots, self.ops))
        self.has_loops = any(isinstance(op, scf.ForOp | scf.WhileOp) for op in self.block.walk())
        self.constants = sum(
            in_fp_register(value) and not self.reached.get(value) for value in self.users
        )
        """How many FP values are the same in every iteration."""

    def _expand(self, source: Block) -> Expansion:
        payload, packing = self.payload, self.packing
        if packing.verbatim:
            return Expansion([], _verbatim_move(payload, packing.lanes))
        if packing.widened:
            return Expansion([], _dot_product(payload, packing.widened))
        uniform = uniform_in(source, packing)
        expansion = expand_payload(source, packing.lanes, payload.target, uniform)
        for argument in sorted(packing.lane_zero):
            _use_lane_zero(expansion.body, expansion.body.args[argument])
        if packing.gathered is not None:
            _use_twin(expansion.body, *packing.gathered)
        return expansion

    @cached_property
    def bundles(self) -> list[list[Operation]]:
        """The ops. Neighbours on the words of one operand go together, as its stream has them."""
        following: dict[SSAValue, SSAValue] = {}
        for op in (op for op in self.ops if isinstance(op, fpu.RegroupOp)):
            following |= pairwise(max(op.operands, op.results, key=len))
        bundles: list[list[Operation]] = []
        for op in self.ops:
            last = bundles[-1][-1] if bundles and following else None
            if isinstance(last, fpu.InstructionOp) and isinstance(op, fpu.InstructionOp):
                later = (following.get(value) for value in (*last.operands, last.result))
                if last.result not in op.operands and not {*op.operands, op.result}.isdisjoint(
                    later
                ):
                    bundles[-1].append(op)
                    continue
            bundles.append([op])
        return bundles

    def word_count(self, argument: int, writes: bool) -> int:
        """Of one step of an operand."""
        return len(words_of(self.results[argument] if writes else self.block.args[argument]))

    def feeding(self, op: Operation) -> frozenset[int]:
        """The arguments that an op depends on."""
        return self.reached.get((op.results or op.operands)[0], frozenset())

    def registers(self, varying: Collection[int]) -> tuple[int, int]:
        """The most FP and integer registers that one chain holds, of what `varying` feeds."""
        # The only user of an operand reads it from its stream.
        words = (word for argument in self.block.args for word in (argument, *words_of(argument)))
        direct = {word for word in words if len(self.users[word]) == 1}
        fed = {value for value, reached in self.reached.items() if not reached.isdisjoint(varying)}
        return registers_held(self.ops, self.sources, self.results.values(), fed - direct)

    def release(self) -> None:
        self._expansion.discard()


class Routines:
    """The routines of one payload and its ends, each expanded once."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self._made: dict[tuple[Block, Packing], Routine] = {}
        self._twinned: dict[int, Routines] = {}

    def with_twin(self, argument: int) -> Routines:
        if argument not in self._twinned:
            self._twinned[argument] = Routines(self.payload.with_twin(argument))
        return self._twinned[argument]

    def of(self, source: Block, packing: Packing) -> Routine:
        if (source, packing) not in self._made:
            self._made[source, packing] = Routine(self.payload, source, packing)
        return self._made[source, packing]

    def release(self) -> None:
        """Drop the uses that detached blocks make of values in the module."""
        for made in (*self._made.values(), *self._twinned.values()):
            made.release()
