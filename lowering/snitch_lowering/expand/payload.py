"""Expands the payload of a loop nest, for one lane or packed."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import is_arithmetic, structure_of
from snitch_lowering.dialects import fpu
from snitch_lowering.expand.composites import Composites, feeding_roundings, varying_in
from snitch_lowering.expand.expander import Expander
from snitch_lowering.expand.formats import format_of, vector_type
from snitch_lowering.expand.nans import ignore_bypassed_nans
from snitch_lowering.expand.rules import NEEDING_TABLE, Match, lanewise_plan, scalar_plan
from snitch_lowering.target import Target

_INTEGER_TRIP_CYCLES = 5
"""An FP instruction with an integer operand or result, and the stall around it."""

_REGION_CYCLES = 20
_TRIGONOMETRY_CYCLES = 150

_MOST_ESTIMATES = 512
_estimates: dict[Hashable, float] = {}
"""Cost models ask about copies of one payload again and again."""


@dataclass(frozen=True)
class Expansion:
    setup: list[Operation]
    """Detached ops that depend only on values from outside. They go before the loops."""
    body: Block
    """Detached, with the payload's arguments and a copy of its terminator."""

    @property
    def fp_only(self) -> bool:
        """Whether the body is straight-line code on FP registers alone."""
        return all(_is_fp_work(op) for op in self.body.ops if op is not self.body.last_op)

    def discard(self) -> None:
        """Give up an expansion that will not be inserted, and with it its uses of other values."""
        self.body.drop_all_references()
        for op in self.setup:
            op.drop_all_references()


def _is_fp_work(op: Operation) -> bool:
    values = (*op.operands, *op.results)
    return op.dialect_name() == "fpu" and all(format_of(v.type) is not None for v in values)


def _why_not_fp_side(block: Block, varying: set[SSAValue]) -> str | None:
    """Why the work that is done for each element needs more than FP registers."""
    composites = Composites(fast_math=False, exact=())
    for argument in block.args:
        if argument in varying and argument.first_use and format_of(argument.type) is None:
            return f"the payload uses a value of type {argument.type}"
    for op in block.ops:
        if op is block.last_op:
            types = [value.type for value in op.operands if format_of(value.type) is None]
            return f"the payload yields a value of type {types[0]}" if types else None
        if isinstance(op, fpu.WatchOp):
            continue
        if not is_arithmetic(op) or (
            op.results[0] in varying and not (lanewise_plan(op) or composites.plan(op))
        ):
            return f"{op.name} needs integer registers"
    return None


def packed_lanes(block: Block) -> int:
    """How many elements of the payload's narrowest float operand fill a word."""
    used = (*(a for a in block.args if a.first_use is not None), *terminator(block).operands)
    formats = filter(None, (format_of(value.type) for value in used))
    return max((format.word_lanes for format in formats), default=1)


def why_not_packed(block: Block, lanes: int, uniform: Collection[SSAValue] = ()) -> str | None:
    """Why `expand_payload` cannot take this many lanes, if it cannot."""
    if lanes == 1:
        return None
    varying = varying_in(block, uniform)
    if (reason := _why_not_fp_side(block, varying)) is not None:
        return reason
    elements = [a for a in block.args if a in varying and a.first_use is not None]
    for value in (*elements, *terminator(block).operands):
        if (format := format_of(value.type)) is not None and format.word_lanes > lanes:
            return f"{lanes} elements of type {value.type} do not fill a word"
    return None


def can_pack(block: Block, lanes: int, uniform: Collection[SSAValue] = ()) -> bool:
    return why_not_packed(block, lanes, uniform) is None


def _copy(block: Block, lanes: int, uniform: Collection[SSAValue]) -> Block:
    """With packed arguments. Its ops do not verify until they are expanded."""
    copy = Block(
        arg_types=[
            argument.type
            if argument in uniform or format_of(argument.type) is None
            else vector_type(argument.type, lanes)
            for argument in block.args
        ]
    )
    values: dict[SSAValue, SSAValue] = dict(zip(block.args, copy.args, strict=True))
    copy.add_ops([op.clone(values) for op in block.ops])
    return copy


def _hoist(body: Block) -> list[Operation]:
    setup = []
    inside: set[SSAValue] = set(body.args)
    for op in list(body.ops)[:-1]:
        if isinstance(op, arith.ConstantOp) and op.result.first_use is None:
            body.erase_op(op)
        elif op.results and is_arithmetic(op) and inside.isdisjoint(op.operands):
            setup.append(body.detach_op(op))
        else:
            inside.update(op.results)
    return setup


def expand_payload(
    block: Block, lanes: int, target: Target, uniform: Collection[SSAValue] = ()
) -> Expansion:
    """A copy of the payload in which float arithmetic is instructions on `lanes` elements at once.

    An operand whose lanes take several words is split, or put together, by an `fpu.regroup`.

    The `uniform` arguments are the same in every lane and change rarely. They stay scalars, and
    the work that depends on them alone is kept apart so that the caller can hoist it.

    Conditions are masks in FP registers if that leaves nothing for the integer core. The sine,
    cosine and tangent need a table in the module, and are left to `ExpandFloatsPass`.
    """
    assert can_pack(block, lanes, uniform)
    body = _copy(block, lanes, uniform)
    ignore_bypassed_nans(body)
    varying = varying_in(body, [body.args[arg.index] for arg in block.args if arg in uniform])
    fp_side = _why_not_fp_side(body, varying) is None
    outputs = body.args[len(body.args) - len(terminator(body).operands) :]
    composites = Composites(target.fast_math, feeding_roundings(body), varying, lanes > 1, outputs)

    def plan(op: Operation) -> Match | None:
        if op.name in NEEDING_TABLE or not op.results:
            return None
        each_lane = fp_side and op.results[0] in varying
        return composites.plan(op) or (lanewise_plan(op) if each_lane else scalar_plan(op))

    Expander(target, plan).expand(body, lanes)
    return Expansion(_hoist(body), body)


def issue_cycles(op: Operation, target: Target) -> float:
    if isinstance(op, fpu.WatchOp):
        return len(op.operands) * (1 if op.infinite else 0.5)
    if isinstance(op, fpu.InstructionOp):
        row = op.row
        if row.unit == "fdiv":
            return target.machine.latency(row.unit)
        if not _is_fp_work(op):
            return _INTEGER_TRIP_CYCLES
        # A destination that is also read must be a copy, unless its value dies here.
        overwritten = op.sources[-1]
        dies = overwritten.has_one_use() and not isinstance(overwritten.owner, fpu.BitsOp)
        return 2 if row.reads_rd and not dies else 1
    if op.name in NEEDING_TABLE:
        return _TRIGONOMETRY_CYCLES
    if op.regions:
        return _REGION_CYCLES
    return 0 if op.dialect_name() == "fpu" or not op.results else 1


def estimated_cycles(
    block: Block, lanes: int, target: Target | None = None, uniform: Collection[SSAValue] = ()
) -> float:
    """Cycles for each element, if enough elements are interleaved to hide the latencies."""
    target, positions = target or Target(), tuple(a.index for a in block.args if a in uniform)
    key = structure_of(block), lanes, positions, target.fast_math, target.machine
    if key not in _estimates:
        if len(_estimates) >= _MOST_ESTIMATES:
            _estimates.clear()
        _estimates[key] = _count_cycles(block, lanes, target, positions)
    return _estimates[key]


def _count_cycles(block: Block, lanes: int, target: Target, uniform: tuple[int, ...]) -> float:
    expansion = expand_payload(block, lanes, target, [block.args[n] for n in uniform])
    body = expansion.body
    varying = varying_in(body, [body.args[n] for n in uniform])
    cycles = sum(
        issue_cycles(op, target)
        for op in body.walk()
        if any(value in varying for value in op.results or op.operands)
    )
    expansion.discard()
    return max(cycles, 1) / lanes
