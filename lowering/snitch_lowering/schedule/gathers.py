"""Packing a loop along which an f32 input is strided, as in a transposition or a slice.

The two elements of a word then come from two streams, the input's and its *twin's*, which runs one
iteration ahead. Each delivers the aligned word that holds its element:

    input   [a0 a1]         even columns   vfcpka.s.s              ->  [a0 b0]
    twin    [b0 b1]         odd columns    2 vfcvtu.d.s, vfcpka.s.d  ->  [a1 b1]

So a loop that steps by an odd number of elements runs in two parts, one for each lane. These
instructions keep every number, but give all NaNs the same bits.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import gcd

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from snitch_lowering.analysis.ranges import facts
from snitch_lowering.dialects.fpu import WatchOp
from snitch_lowering.dialects.nest import ANY_NAN_ATTRIBUTE
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder
from snitch_lowering.schedule.packing import PackedLoop, Packing, choose_packing
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.space import Loop, Space, nominal_trips

_LEAST_WORDS = 16
"""For fewer, two more streams cost more than the loads that they save."""
_HIDING_NAN_BITS = (arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.CmpfOp)


def hides_nan_bits(user: Operation) -> bool:
    return isinstance(user, _HIDING_NAN_BITS) or ANY_NAN_ATTRIBUTE in user.attributes


def may_change_nans(payload: Payload, argument: int) -> bool:
    """Whether nothing shows which NaN the argument is, or a watch has the nest done again."""
    users = [use.operation for use in payload.block.args[argument].uses]
    watched = any(isinstance(user, WatchOp) for user in users)
    return payload.target.fast_math or watched or all(map(hides_nan_bits, users))


def _is_even(loop: Loop, argument: int) -> bool:
    return facts(loop.stride(argument)).multiple % 2 == 0


def _crowding(loop: Loop, streamed: frozenset[int], banks: int) -> tuple[bool, int]:
    """Were this loop innermost: whether a scalar is loaded, and how few banks the streams use."""
    strides = loop.strides
    return not strides.keys() <= streamed, sum(
        gcd(facts(stride).multiple // 2, banks) for stride in strides.values()
    )


@dataclass(frozen=True)
class Gather:
    argument: int
    packed: PackedLoop
    """As if the input were contiguous along that loop."""
    odd_loop: int | None

    @staticmethod
    def find(payload: Payload, space: Space) -> Gather | None:
        plain = not (space.ordered or any(payload.ends)) and len(payload.outputs) == 1
        if not plain or payload.lookups or space.schedule.shares_words:
            return None
        for index, loop in enumerate(space.loops):
            strided = [a for a, stride in loop.strides.items() if stride != 1]
            if len(strided) != 1 or (a := strided[0]) in payload.outputs:
                continue
            odd = [n for n, other in enumerate(space.loops) if not _is_even(other, a)]
            if payload.element(a) != f32 or a not in space.near or index in odd or len(odd) > 1:
                continue
            if odd and not isinstance(space.loops[odd[0]].stride(a), int):
                continue
            packed = choose_packing(payload, _contiguous(space, a, index))
            if isinstance(packed, PackedLoop) and packed.index == index:
                enough = (
                    nominal_trips(space.loops) >= 2 * _LEAST_WORDS and packed.packing.lanes == 2
                )
                return Gather(a, packed, odd[0] if odd else None) if enough else None
        return None

    def requirement(self, build: IndexBuilder, space: Space, payload: Payload) -> Condition:
        """What must hold at run time. An offset that is not known has to be even."""
        offset = space.offsets[self.argument]
        even = isinstance(offset, int) or build.equal(build.rem(offset, 2), 0)
        contiguous = _contiguous(space, self.argument, self.packed.index)
        return build.all(even, self.packed.requirement(build, contiguous, payload))

    def parts(
        self, build: IndexBuilder, space: Space, payload: Payload
    ) -> Iterator[tuple[Space, Packing]]:
        """The whole words, for each lane that the input's elements are in. A part may be empty."""
        a, words = self.argument, self.packed.words(build, space)
        offset, ahead = space.offsets[a], space.loops[self.packed.index].stride(a)
        twin, banks = len(payload.block.args), payload.target.machine.tcdm_banks
        lane = offset % 2 if isinstance(offset, int) else 0
        halves = [(words, lane)]
        if (n := self.odd_loop) is not None:
            loop, pairs = words.loops[n], words.loops[n].blocks(build, 2)
            first = words.with_loop(n, replace(pairs, bound=build.ceil_div(loop.bound, 2)))
            second = words.slice(build, n, 1, loop.bound).with_loop(n, pairs)
            halves = [(first, lane), (second, 1 - lane)]
        for half, lane in halves:
            start = build.sub(half.offsets[a], lane)
            loops = [
                replace(n, strides={**n.strides, twin: n.strides[a]}) if a in n.strides else n
                for n in half.loops
            ]
            packing = self.packed.packing
            streamed = packing.whole | {twin}
            loops.sort(key=partial(_crowding, streamed=streamed, banks=banks), reverse=True)
            offsets = {**half.offsets, a: start, twin: build.add(start, ahead)}
            yield (
                Space(tuple(loops), offsets, half.near | {twin}, half.schedule),
                replace(packing, whole=streamed, gathered=(a, lane)),
            )


def _contiguous(space: Space, argument: int, index: int) -> Space:
    """The space if the argument were a single row along one loop."""
    loops = (
        replace(loop, strides={a: s for a, s in loop.strides.items() if a != argument})
        for loop in space.loops
    )
    row = replace(space.loops[index], strides={**space.loops[index].strides, argument: 1})
    moved = replace(space, offsets={**space.offsets, argument: 0})
    return moved.with_loops(loops).with_loop(index, row)
