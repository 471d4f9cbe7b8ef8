"""Choosing the loop whose iterations share a word.

A stream carries whole aligned words, so along the packed loop an operand has stride 1 and fills
the lanes, or stride 0 and is the same in all of them (docs/hardware.md#streams).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType, f32, f64
from xdsl.ir import Block, BlockArgument, SSAValue

from snitch_lowering.analysis.multiply_adds import MultiplyAdd, dot_product, word_lanes
from snitch_lowering.analysis.ranges import facts, known
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.dialects.buffers import WORD_BYTES, size_bytes
from snitch_lowering.dialects.nest import Size
from snitch_lowering.expand import packed_lanes, why_not_packed
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder
from snitch_lowering.schedule.dependences import can_reorder
from snitch_lowering.schedule.lanes import LANES
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.space import Space, nominal_trips

_LEAST_WORDS_TO_SUM, _LEAST_WORDS_TO_REDUCE = 2, 5
"""In a shorter reduction, combining the lanes costs more than packing saves. Only a sum in f32 has
an instruction for that."""


@dataclass(frozen=True)
class Packing:
    """How each argument reaches the packed payload."""

    lanes: int = 1
    whole: frozenset[int] = frozenset()
    """Operands that fill the lanes. One of a wider type than others takes several words."""
    lane_zero: frozenset[int] = frozenset()
    """Operands that change every step but not across lanes: lane 0 of a register holds them."""
    uniform: frozenset[int] = frozenset()
    """Arguments that change rarely, and stay scalars."""
    across: bool = False
    """The packed loop is a reduction, so each lane of an accumulator holds a partial result."""
    verbatim: bool = False
    """The payload only copies or fills, so words can be moved whatever type they hold."""
    widened: tuple[int, ...] = ()
    """The narrow operands of a dot product."""
    gathered: tuple[int, int] | None = None
    """An input whose words are put together from two streams, and the lane to take of each."""


def word_aligned(space: Space, argument: int, lanes: int) -> bool:
    """Whether every element that the operand touches is known to start a word."""
    return all(facts(size).multiple % lanes == 0 for size in _word_starts(space, argument, None))


def _word_starts(space: Space, argument: int, packed: int | None) -> list[Size]:
    others = (loop for index, loop in enumerate(space.loops) if index != packed)
    return [space.offsets[argument], *(loop.stride(argument) for loop in others)]


def widened_operands(payload: Payload) -> tuple[int, ...]:
    """The operands of a sum, or of a sum of products, that are all of one narrower type."""

    def narrow(value: SSAValue) -> int | None:
        op = value.owner
        if not isinstance(op, arith.ExtFOp) or not isinstance(op.input, BlockArgument):
            return None
        return op.input.index if op.input.block is payload.block else None

    reduction = next(iter(payload.reductions.values()), None)
    if len(payload.outputs) > 1 or reduction is None or not reduction.is_sum:
        return ()
    term = reduction.term
    factors = term.owner.operands if isinstance(term.owner, arith.MulfOp) else [term]
    operands = [a for factor in factors if (a := narrow(factor)) is not None]
    alike = len(operands) == len(factors) and len(set(map(payload.element, operands))) == 1
    return tuple(operands) if alike else ()


def dot_product_of(payload: Payload) -> MultiplyAdd | None:
    """The instruction that is all of the payload's step, if there is one."""
    operands = widened_operands(payload)
    types = map(payload.element, (*operands[:1], *payload.outputs))
    return dot_product(*types) if operands else None


def lanes_in_word(payload: Payload, argument: int) -> int:
    return word_lanes(payload.element(argument))


def _moves_verbatim(payload: Payload, space: Space) -> bool:
    """Whether the nest copies or fills a type that the FPU has no use for."""
    if len(payload.outputs) != 1 or space.ordered:
        return False
    (value,) = payload.yielded.values()
    copies = (
        isinstance(value, BlockArgument)
        and value.block is payload.block
        and value.index in payload.buffers
    )
    fills = isinstance(value.type, IntegerType | IndexType) and isinstance(known(value), int)
    return (copies or fills) and value.type not in (f64, *LANES)


@dataclass(frozen=True)
class PackedLoop:
    index: int
    packing: Packing

    def requirement(self, build: IndexBuilder, space: Space, payload: Payload) -> Condition:
        """What must hold at run time: rows start on words, and are at least a word long."""
        aligned = [
            build.equal(build.rem(start, lanes_in_word(payload, a)), 0)
            for a in sorted(self.packing.whole)
            for start in _word_starts(space, a, self.index)
            if not isinstance(start, int)
        ]
        long_enough = build.less(self.packing.lanes - 1, space.loops[self.index].bound)
        return build.all(*aligned, long_enough)

    def words(self, build: IndexBuilder, space: Space) -> Space:
        """The iterations that fill words."""
        words = space.loops[self.index].blocks(build, self.packing.lanes)
        return space.with_loop(self.index, replace(words, bound=build.assume(words.bound, 1)))

    def tail(self, build: IndexBuilder, space: Space) -> Space:
        bound = space.loops[self.index].bound
        left = build.rem(bound, self.packing.lanes)
        return space.slice(build, self.index, build.sub(bound, left), left)


def _pack(payload: Payload, space: Space, index: int, lanes: int) -> Packing | str:
    loop = space.loops[index]
    if facts(loop.bound).most < lanes:
        return "no loop is as long as a word"
    if any(stride != 1 or a not in payload.buffers for a, stride in loop.strides.items()):
        return "no loop walks every operand with stride 0 or 1"
    whole = frozenset(loop.strides)
    if not whole <= space.near:
        return "an operand is not in the TCDM, so its alignment is unknown"
    starts = ((a, size) for a in whole for size in _word_starts(space, a, index))
    if any(isinstance(size, int) and size % lanes_in_word(payload, a) for a, size in starts):
        return "rows do not start on whole words"
    if not loop.parallel:
        if not can_reorder(payload, space):
            return "the reduction cannot be reordered"
        sums = all(r.is_sum and r.term.type == f32 for r in payload.reductions.values())
        least = _LEAST_WORDS_TO_SUM if sums else _LEAST_WORDS_TO_REDUCE
        if nominal_trips(space.ordered) < least * lanes:
            return "the reduction is too short"
    shared = [a for a in payload.arguments if a not in whole and a not in payload.outputs]
    inside = [other for other in space.loops if other is not loop or loop.bound != lanes]
    changing = inside[-1].strides if inside else {}
    lane_zero = frozenset(
        a for a in shared if a in changing and LANES.get(payload.element(a)) == lanes
    )
    return Packing(lanes, whole, lane_zero, frozenset(shared) - lane_zero, not loop.parallel)


def choose_packing(payload: Payload, space: Space) -> PackedLoop | str | None:
    """The loop to pack, or why there is none; None if no type of the nest could be packed."""
    verbatim = _moves_verbatim(payload, space)
    if not (verbatim or any(payload.element(a) in LANES for a in payload.arguments)):
        return None
    if payload.opaque:
        return "the payload has effects of its own"
    if payload.lookups:
        return "an index picks each element"
    dot = dot_product_of(payload)
    widened = widened_operands(payload) if dot else ()
    lanes = dot.lanes if dot else packed_lanes(payload.block)
    if verbatim:
        lanes = WORD_BYTES // size_bytes(payload.element(payload.outputs[0]))
    elif lanes == 1:
        return None
    accumulates = not (dot or verbatim) and (space.ordered or any(payload.ends))
    if accumulates and any(lanes_in_word(payload, a) < lanes for a in payload.outputs):
        return "the accumulators are of a wider type than an operand"
    options: list[tuple[tuple[bool, int, int, bool], PackedLoop]] = []
    reason = "no loop is as long as a word"
    for index, loop in enumerate(space.loops):
        packing = _pack(payload, space, index, lanes)
        if widened and isinstance(packing, Packing):
            fits = packing.across and packing.whole == set(widened)
            packing = replace(packing, widened=widened) if fits else "the sum is not contiguous"
        if verbatim and isinstance(packing, Packing):
            fits = packing.whole == set(payload.arguments)
            packing = replace(packing, verbatim=True) if fits else "the copy is not contiguous"
        if isinstance(packing, str):
            reason = packing if loop.bound != 1 else reason
            continue
        loaded = sum(not word_aligned(space, a, lanes) for a in packing.lane_zero)
        bound = nominal(loop.bound)
        filled = 8 * (bound - bound % lanes) // bound
        options.append(
            (
                (loop.origin == space.schedule.packed_loop, filled, -loaded, loop.parallel),
                PackedLoop(index, packing),
            )
        )
    if not options:
        return reason
    best = max(reversed(options), key=lambda option: option[0])[1]
    if widened or verbatim:
        return best
    ends = () if best.packing.across else filter(None, payload.ends)
    reasons = (why_not_in(block, best.packing) for block in (payload.block, *ends))
    return next(filter(None, reasons), best)


def uniform_in(block: Block, packing: Packing) -> list[BlockArgument]:
    """The arguments that stay scalars in one of the nest's regions."""
    return [a for a in block.args if a.index in packing.uniform or a.first_use is None]


def why_not_in(block: Block, packing: Packing) -> str | None:
    return why_not_packed(block, packing.lanes, uniform_in(block, packing))
