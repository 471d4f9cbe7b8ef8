"""Give an operand that lies across the others a transposing nest of its own.

In `y[i, j] = a[i, j] + b[j, i]` no loop walks all operands element by element, so the whole payload
would run unpacked. With a temporary `t[i, j] = b[j, i]`, only that copy does. A contraction needs
none of this: it uses each element often enough to repay a transposition by the DMA.
"""

from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.analysis.static_nests import StaticAccess
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.expand import estimated_cycles
from snitch_lowering.rewrite.nest_builder import NestBuilder
from snitch_lowering.rewrite.reindex import copy_nest, for_arithmetic, is_copy, with_accesses
from snitch_lowering.schedule.gathers import hides_nan_bits, may_change_nans
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LEAST_ITERATIONS = 4096
_ACCESS_CYCLES, _GATHER_CYCLES, _PASS_CYCLES = 1.3, 1.3, 0.5
"""A hart's cycles for an element: a scalar load or store, a transposition of f32 from streams, and
its part of one more nest."""


def _across(nest: NestOp, loop: int) -> list[int] | None:
    """The operands that keep `loop` from being packed, if each can be transposed."""
    found = [n for n, access in enumerate(nest.accesses) if access.strides[loop] not in (0, 1)]
    for position in found:
        walk = StaticAccess.of(nest, access := nest.accesses[position])
        updated = position >= len(nest.input_buffers) and nest.reads(position)
        shared = sum(other.buffer is access.buffer for other in nest.accesses) > 1
        if not walk or not walk.elements or 1 not in access.strides or updated or shared:
            return None
    return found


def _any_nan_will_do(nest: NestOp, position: int) -> bool:
    if position < len(nest.input_buffers):
        return may_change_nans(Payload(nest), nest.rank + position)
    maker = nest.yielded[position - len(nest.input_buffers)].owner
    return isinstance(maker, Operation) and hides_nan_bits(maker)


def _cycles_apart(nest: NestOp, summary: NestSummary, positions: list[int]) -> float:
    cycles = summary.issue_cycles
    for position in positions:
        access = nest.accesses[position]
        streams = access.element == f32 and _any_nan_will_do(nest, position)
        loops = zip(nest.bounds, access.strides, strict=True)
        repeats = prod(nominal(n) for n, stride in loops if stride == 0)
        cycles += ((_GATHER_CYCLES if streams else 2 * _ACCESS_CYCLES) + _PASS_CYCLES) / repeats
    return cycles


def _is_gathered(nest: NestOp, positions: list[int]) -> bool:
    """The scheduler puts one f32 input of an elementwise nest together on the way."""
    (first, *others), inputs = positions, nest.inputs
    return (
        all(nest.parallel) and not others and first < len(inputs) and inputs[first].element == f32
    )


def _choice(nest: NestOp, summary: NestSummary) -> tuple[int, list[int]] | None:
    """The loop to pack and the operands to transpose, if that beats scalar code."""
    along = (d for d in range(nest.rank) if any(a.strides[d] == 1 for a in nest.accesses))
    options = [(d, found) for d in along if (found := _across(nest, d)) is not None]
    if any(not found or _is_gathered(nest, found) for _, found in options):
        return None
    whole = (
        option for option in options if facts(nest.bounds[option[0]]).multiple % summary.lanes == 0
    )
    best = min(whole, key=lambda option: _cycles_apart(nest, summary, option[1]), default=None)
    moving = sum(0 not in access.strides for access in nest.accesses)
    scalar = moving * _ACCESS_CYCLES + estimated_cycles(nest.payload, 1, summary.target)
    return best if best and _cycles_apart(nest, summary, best[1]) < scalar else None


def _transpose(nest: NestOp, position: int, innermost: int) -> Access:
    """Gives the temporary that takes the operand's place."""
    access, build = nest.accesses[position], NestBuilder(nest)
    loops = [d for d in range(nest.rank) if access.strides[d] != 0 and d != innermost]
    loops.append(innermost)
    bounds = [nest.bounds[d] for d in loops]
    temporary = build.dense(access.element, bounds)
    ends = Access(access.buffer, access.offset, tuple(access.strides[d] for d in loops)), temporary
    is_input = position < len(nest.input_buffers)
    copy = copy_nest(bounds, *ends[:: 1 if is_input else -1])
    if not is_input:
        build.point = InsertPoint.after(nest)
    build.insert(for_arithmetic(copy) if _any_nan_will_do(nest, position) else copy)
    strides = dict(zip(loops, temporary.strides, strict=True))
    return Access(temporary.buffer, 0, tuple(strides.get(d, 0) for d in range(nest.rank)))


@dataclass(frozen=True)
class TransposeApartPass(ModulePass):
    name = "transpose-apart"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in () if (target := target_of(op)).resident else find_ops(op, NestOp):
            static = all(isinstance(n, int) for n in nest.bounds) and nest.paddings is None
            if nest.rank < 2 or not static or is_copy(nest):
                continue
            summary = NestSummary(nest, target)
            if summary.iterations < _LEAST_ITERATIONS or not summary.is_speculatable:
                continue
            if summary.is_contraction or summary.lanes == 1:
                continue
            if (choice := _choice(nest, summary)) is not None:
                loop, positions = choice
                accesses = enumerate(nest.accesses)
                with_accesses(
                    nest, [_transpose(nest, n, loop) if n in positions else a for n, a in accesses]
                )
