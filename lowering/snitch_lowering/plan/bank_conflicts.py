"""What the harts of a plan lose to each other, and to the DMA, in the banks of the TCDM."""

from math import gcd, prod

from snitch_isa.machine import Machine
from snitch_lowering.dialects.buffers import WORD_BYTES
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.schedule.cost import NestCost
from snitch_lowering.schedule.workload import Workload
from snitch_lowering.tiles.layout import BEAT_WORDS
from snitch_lowering.tiles.plan import Plan

_PILE_UP = 0.3
"""Harts drift apart, so they lose only this part of what lockstep on the same banks would cost."""
_OWN_BANKS = 0.4
"""The part of the collisions that is left when each hart has its own banks of the busy operand."""
_SETTLING_STEPS = 3
"""Harts that read the same words collide for so many steps of a sum, and then follow each other."""
_DRIFTING_HARTS = 24
"""Harts whose chains each stay in one bank meet there as seldom as if they were so many."""


def collisions(workload: Workload, scheme: Scheme, striped: bool, machine: Machine) -> float:
    """The share of its cycles that a contraction loses to the other harts' streams."""
    if not workload.main.nest.is_contraction:
        return 0
    crowding = (scheme.hart_count - 1) / machine.tcdm_banks
    if scheme.prepacked_words:
        crowding *= _OWN_BANKS
    elif scheme.cyclic:  # Only the harts that take turns have banks of their own.
        steps = prod(n for d, n in enumerate(workload.sizes) if not workload.parallel[d])
        sharing = 1 - (scheme.word_stride or 1) / scheme.hart_count
        crowding *= _OWN_BANKS + sharing * min(1 - _OWN_BANKS, _SETTLING_STEPS / steps)
    if striped and scheme.interleaved is not None:
        return crowding * 1.6 / scheme.interleave**2
    return crowding * 1.3 / scheme.interleave


def pile_up(plan: Plan, main: NestCost) -> float:
    """The further share lost where the streams of several harts keep to the same few banks."""
    workload, scheme, banks = plan.workload, plan.scheme, plan.machine.tcdm_banks
    if main.interleaved_loop is None or scheme.cyclic or scheme.prepacked_words:
        return 0
    chained, worst = workload.main.loops[main.interleaved_loop], 0.0
    for operand in plan.roles.main_loops:
        tile, size = plan.tile_of(operand), operand.element_bytes
        strides = {d: n for d, n in operand.strides.items() if isinstance(n, int)}
        strides = strides if tile is None else tile.layout.loop_strides
        steps = [n * scheme.lanes_along(d) for d, n in strides.items() if not workload.parallel[d]]
        if chained not in strides or not steps:
            continue
        # While it works on one block of results, the stream visits only every `period`th bank.
        steps.append(strides[chained] * scheme.lanes_along(chained))
        period, starts = gcd(banks, max(1, gcd(*steps) * size // WORD_BYTES)), [0]
        for d, harts in enumerate(scheme.harts):
            apart = strides.get(d, 0) * scheme.share(d, plan.sizes[d]) * size // WORD_BYTES
            starts = [(start + n * apart) % period for start in starts for n in range(harts)]
        worst = max(worst, max(map(starts.count, starts)) * period / banks)
        if tile is None and workload.main.nest.is_contraction:
            # A tile's rows are padded. In place, the chains may all be in one bank at a time.
            apart = gcd(banks, max(1, steps[-1] * size // WORD_BYTES))
            worst = max(worst, apart * scheme.hart_count / banks / _DRIFTING_HARTS + 0.5)
    return _PILE_UP * max(0, worst - 0.5)


def bottleneck(plan: Plan, main: NestCost) -> float:
    """Cycles for a word that a nest without reuse loses, because its streams keep to few banks.

    All harts may stream one short row, such as a bias. Or the chains of several streams may walk
    rows that start in the same banks.
    """
    workload, scheme, banks = plan.workload, plan.scheme, plan.machine.tcdm_banks
    loops = workload.main.loops
    if workload.main.nest.is_contraction or not loops:
        return 0
    ordered = [d for d in loops if not workload.parallel[d]]
    inner = ordered or [loops[-1] if scheme.packed is None else scheme.packed]
    chained = None if main.interleaved_loop is None else loops[main.interleaved_loop]
    queueing, piles, streams = 0.0, list[float](), 0
    for operand in (o for o in plan.roles.main_loops if not o.strides.keys().isdisjoint(inner)):
        size, streams = operand.element_bytes, streams + 1
        if chained is None:
            words = (
                prod(scheme.share(d, plan.sizes[d]) for d in operand.strides) * size / WORD_BYTES
            )
            readers = prod(n for d, n in enumerate(scheme.harts) if d not in operand.strides)
            queueing = max(queueing, (readers - 1) * (1 / words - 1 / banks) * (words > 1))
        elif (tile := plan.tile_of(operand)) and chained in tile.layout.loop_strides:
            apart = tile.layout.loop_strides[chained] * scheme.lanes_along(chained) * size
            share = scheme.share(chained, plan.sizes[chained]) / scheme.lanes_along(chained)
            in_a_bank = (
                min(main.chains, share) * gcd(banks, max(1, abs(apart) // WORD_BYTES)) / banks
            )
            piles.append(max(0, 1 - 1 / in_a_bank))
    busy = max(1, main.iteration * main.lanes)
    meeting = _PILE_UP * min(2, len(piles)) * sum(piles)
    own_banks = scheme.packed is not None and scheme.harts[scheme.packed] == scheme.hart_count
    if streams > 1 or not (main.striped or own_banks):
        meeting += (scheme.hart_count - 1) / banks
    return max(0, 1 + queueing - busy) + meeting / busy


def stall_per_beat(plan: Plan, main: NestCost) -> float:
    """Cycles that the harts lose to each beat of the DMA."""
    scheme, hit = plan.scheme, BEAT_WORDS / plan.machine.tcdm_banks
    in_step = scheme.word_stride == BEAT_WORDS
    if main.striped:
        # The movers take the chains in turn, and with two each they keep step with the DMA.
        return 0 if in_step else hit / 4 / gcd(scheme.interleave, 4)
    return hit / 10 if in_step else 1.4 * hit / max(1, main.iteration * main.lanes)
