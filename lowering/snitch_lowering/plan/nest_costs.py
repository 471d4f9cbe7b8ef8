"""Asking the scheduler what the nests of a dispatch would become under a plan."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import product
from math import prod

from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from snitch_lowering.dialects.buffers import WORD_BYTES, in_tcdm
from snitch_lowering.dialects.nest import Access, NestSchedule, Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.cost import NestCost, nest_cost
from snitch_lowering.schedule.nan_checks import Versions
from snitch_lowering.schedule.space import Space
from snitch_lowering.schedule.workload import Member, Workload
from snitch_lowering.tiles.layout import round_up
from snitch_lowering.tiles.plan import Plan
from snitch_lowering.tiles.walk import Walk

_LONGEST_SAMPLE, _LONGEST_BLOCK = 4096, 32
_UNKNOWN_STRIDE = 1009 * WORD_BYTES
"""Stands for a dynamic one: rows are taken to start on words, and to continue nothing."""


def _static(size: Size) -> int:
    return size if isinstance(size, int) else _UNKNOWN_STRIDE


def _laid_out_for(plan: Plan, member: Member) -> NestSchedule:
    """What the scheme asks of a nest. Only the main one has its operands laid out for it."""
    workload, scheme = plan.workload, plan.scheme
    inputs = [use.operand for use in member.uses[: member.nest.input_count]]
    written = [operand for operand in workload.operands if operand.written]
    varying = (operand for operand in inputs if operand not in plan.roles.constants)
    asked = NestSchedule(
        shares_words=scheme.hart_count > 1
        and any(
            scheme.lanes == 1 if a is b else workload.may_overlap(a, b)
            for a, b in product(inputs, written)
        ),
        overshoots=any(not scheme.padded.isdisjoint(operand.strides) for operand in varying),
    )
    if member is not workload.main or (scheme.packed is None and scheme.interleaved is None):
        return asked
    packed, chained = (
        None if d is None else member.loops.index(d) for d in (scheme.packed, scheme.interleaved)
    )
    chains = 0 if chained is None else scheme.interleave
    return replace(
        asked, packed_loop=packed, interleaved_loop=chained, chains=chains, keep_order=True
    )


class NestCosts:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._versions = {member: Versions(member.nest.op) for member in workload.members}
        self._known: dict[Hashable, NestCost] = {}

    def of(self, plan: Plan, member: Member) -> NestCost:
        """Cycles for each iteration and each result, which hold for all plans much like this one.

        They depend on the loops that are packed and interleaved, and on how long a sum goes on,
        but hardly on how many results a hart has.
        """
        workload, scheme = self.workload, plan.scheme
        steps = {
            d: min(plan.sizes[d], workload.sizes[d])
            for d in member.loops
            if not workload.parallel[d]
        }
        own = member is workload.main and (
            scheme.interleaved,
            scheme.interleave,
            scheme.is_ring,
            plan.carries_sums,
        )
        key = member, scheme.packed, scheme.gathered, own, prod(steps.values()).bit_length()
        if any(use.operand.halo for use in member.uses):  # Its blocks need room in the share.
            steps = {
                d: scheme.share(d, min(plan.sizes[d], workload.sizes[d])) for d in member.loops
            }
            key = *key, *(min(n, _LONGEST_BLOCK).bit_length() for n in steps.values())
        if key not in self._known:
            # In a ring, a hart has one block of sums at a time.
            most = 1 if scheme.is_ring and own else _LONGEST_SAMPLE
            lengths = [
                steps.get(d) or round_up(min(workload.sizes[d], most), scheme.register_tile(d))
                for d in member.loops
            ]
            # Unless a scheme packs, nothing makes the harts' shares start on words.
            offset = int(scheme.lanes == 1)
            asked = _laid_out_for(plan, member)
            self._known[key] = self._ask(plan, member, lengths, asked, offset)
        if self._known[key].scans and steps and scheme.lanes > 1:
            lengths = [scheme.share(d, min(plan.sizes[d], workload.sizes[d])) for d in member.loops]
            if (key := (key, *lengths)) not in self._known:
                asked = _laid_out_for(plan, member)
                self._known[key] = self._ask(plan, member, lengths, asked, 0)
        return self._known[key]

    def schedule(self, plan: Plan, member: Member) -> NestSchedule:
        """What the scheme asks, and for the rest what the scheduler chooses for a full tile."""
        workload, scheme = self.workload, plan.scheme
        # A lone hart on operands that stay where they are is best left to choose for itself.
        lone = not plan.tiles and scheme.hart_count == 1
        asked = NestSchedule() if lone else _laid_out_for(plan, member)
        lengths = [scheme.share(d, min(plan.sizes[d], workload.sizes[d])) for d in member.loops]
        cost = self._ask(plan, member, lengths, asked, 0)
        if asked.packed_loop is None:
            asked = replace(asked, packed_loop=cost.packed_loop)
        return asked if asked.chains else replace(asked, interleaved_loop=cost.interleaved_loop)

    def _ask(
        self, plan: Plan, member: Member, lengths: Sequence[int], asked: NestSchedule, offset: int
    ) -> NestCost:
        """The answer names the nest's own loops."""
        walk = Walk(IndexBuilder(InsertPoint.at_end(Block())), plan, member, lengths, _static)
        walk.loops = [loop._replace(bound=loop.bound or 1) for loop in walk.loops]
        accesses = [
            Access(use.operand.buffer, walk.shifted(use, offset), walk.strides(use))
            for use in member.uses
        ]
        near = [bool(plan.tile_of(u.operand)) or in_tcdm(u.operand.buffer) for u in member.uses]
        versions = self._versions[member]
        space = Space.over(versions.payload, walk.loops, accesses, near, walk.schedule(asked))
        cost = nest_cost(versions, space, plan.carries_sums and member is self.workload.main)
        packed, chained = (None if n is None else walk.loops[n].source for n in cost[:2])
        return cost._replace(packed_loop=packed, interleaved_loop=chained)

    def release(self) -> None:
        for versions in self._versions.values():
            versions.release()
