"""The cycles of a plan: the scheduler's for each nest, with start-ups, bank conflicts and DMA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.plan.bank_conflicts import bottleneck, collisions, pile_up, stall_per_beat
from snitch_lowering.plan.nest_costs import NestCosts
from snitch_lowering.plan.transfer_costs import transfer_cycles
from snitch_lowering.schedule.cost import NestCost
from snitch_lowering.schedule.workload import Member, Workload
from snitch_lowering.tiles.plan import Plan

_NEST_CYCLES = 30
"""Configuring and draining the streams of one nest."""
_NEXT_TILE_CYCLES = 5
"""Between the FREPs of a ring; half, if the sequencer has room for a plain step to fill the gap."""
_LATE_PART = 0.5
"""Of a ring's first constants. The rest usually arrives during the dispatch before."""
_RING_CYCLES = 80
"""Filling a ring, with its further wait and barrier."""
_LEAST_STEP_CYCLES = 130
"""A shorter step of a ring does not cover the cores' barriers and launches."""
_QUEUED_ACCESSES, _LATE_LAUNCH_CYCLES = 8, 40
"""If a block of a ring has more stores than the core can queue, the next block is launched late."""
_RAGGED_CYCLES = 25
"""What a nest loses when its bounds are not whole register tiles; half, if they only differ from
hart to hart."""
_MAP_ROW_CYCLES = 0.5
"""On average: a row of an elementwise nest costs nothing under FREP, and more in a plain loop."""
_TAIL_WORDS = 3
"""An element that is left over after the last whole word takes as long as so many words."""
_SPLIT_CYCLES = 40
"""Finding a hart's share, and waiting for the slowest hart."""
_SYNC_CYCLES = 30
"""From one transfer's end to the next one's first beat: poll, barrier, launch and start-up."""
_STEP_CYCLES = 24
"""The harts' loss at the barrier between two tiles, and to finding their places in the next."""
_UNHIDDEN_DMA = 0.3
"""A dynamic size may turn out too small for the harts' work to hide this part of the DMA's."""
_UNCACHED_ACCESS_CYCLES = 9
"""A hart's load or store in DRAM."""


@dataclass(slots=True)
class Estimate:
    """Cycles by their cause. The planner weighs them alike, and `prediction` by a fit."""

    products: float = 0
    """The iterations of contractions."""
    maps: float = 0
    """Those of other nests."""
    results: float = 0
    conflicts: float = 0
    bottlenecks: float = 0
    uncached: float = 0
    starts: float = 0
    dma_stalls: float = 0
    between_steps: float = 0
    """That ends the harts' part. The rest is the DMA's, and 0 if it has nothing to do."""
    first_load: float = 0
    last_store: float = 0
    moving: float = 0
    """All transfers, those two included."""
    pauses: float = 0
    sync: float = 0
    unhidden: float = 0
    steps: int = 1
    last_part: float = 1
    """Of a full step's work, in the last step."""
    dma_bytes: float = 0

    @property
    def computing(self) -> float:
        work = self.products + self.maps + self.results + self.conflicts + self.bottlenecks
        return work + self.uncached + self.starts + self.dma_stalls + self.between_steps

    @property
    def cycles(self) -> float:
        """The first load and the last store are in the open; between, DMA and harts overlap."""
        computing, ends = self.computing, self.first_load + self.last_store
        step, load = (n / (self.steps - 1 + self.last_part) for n in (computing, self.moving))
        # A short last tile is there before the harts are done with the one before it.
        last = self.last_part * step + max(0, step - self.last_part * load) * (self.last_part < 1)
        overlapped = max(computing, self.moving - ends + self.pauses + last)
        return ends + 2 * self.sync + overlapped + self.unhidden


def _edge(workload: Workload, scheme: Scheme, loop: int, last_tile: int) -> float:
    """The iterations that the end of a loop costs the slowest hart, beyond the first one's share.

    At a dynamic size that is half a register tile on average, but counts for more: a batch, say,
    is often small. Elements that do not fill a word are left to scalar code.
    """
    if not isinstance(workload.bounds[loop], int):
        return 2 * (scheme.unit(loop) - 1) / scheme.harts[loop]
    tail = last_tile % scheme.lanes_along(loop)
    if not tail or loop in scheme.padded:
        return 0
    share = scheme.share(loop, last_tile)
    own = (last_tile - 1) % share + 1
    return max(0, own - share + tail * (_TAIL_WORDS * scheme.lanes - 1))


def _nest_cycles(
    workload: Workload, member: Member, cost: NestCost, shares: Sequence[float], passes: int
) -> float:
    """What one hart issues. A sum that is cut goes through memory between its `passes`."""
    results = prod(shares[d] for d in member.loops if workload.parallel[d])
    again = passes * (cost.result + (passes > 1) / cost.lanes)
    return prod(shares[d] for d in member.loops) * cost.iteration + results * (cost.ends + again)


def least_cycles(scheme: Scheme, sample: Plan, costs: NestCosts, crowded: bool = True) -> float:
    """What the harts need, however the tiles are cut. `sample` is any plan that packs alike."""
    workload = sample.workload
    share = scheme.even_share if scheme.is_ring and not scheme.prepacked_words else scheme.share
    shares = [share(d, n) + _edge(workload, scheme, d, n) for d, n in enumerate(workload.sizes)]
    cycles = sum(
        _nest_cycles(workload, m, costs.of(sample, m), shares, 1) for m in workload.members
    )
    split = _SPLIT_CYCLES if scheme.hart_count > 1 else 0
    return cycles * (1 + crowded * collisions(workload, scheme, True, sample.machine)) + split


def _computing(plan: Plan, nests: Mapping[Member, NestCost]) -> Estimate:
    workload, scheme = plan.workload, plan.scheme
    shares: list[float] = []
    ragged = 0.0
    for d, (whole, size) in enumerate(zip(workload.sizes, plan.sizes, strict=True)):
        shares.append(whole // size * scheme.share(d, size) + plan.last_share(d))
        shares[d] += _edge(workload, scheme, d, whole % size or size)
        if d not in scheme.padded and whole % scheme.unit(d):
            ragged = max(ragged, 1 if whole % scheme.register_tile(d) else 0.5)
    staged = {tile.form.operand for tile in plan.tiles}
    found = Estimate(starts=_SPLIT_CYCLES if scheme.hart_count > 1 else 0)
    for member, cost in nests.items():
        cuts = [d for d in member.loops if not workload.parallel[d]]
        passes = 1 if scheme.is_ring else prod(plan.counts[d] for d in cuts)
        slower = member is workload.main and (
            collisions(workload, scheme, cost.striped, plan.machine) + pile_up(plan, cost)
        )
        operands = (use.operand for use in member.uses)
        far = sum(o not in staged and not in_tcdm(o.buffer) for o in operands)
        iterations = prod(shares[d] for d in member.loops)
        issuing = iterations * cost.iteration
        found.products += issuing * member.nest.is_contraction
        found.maps += issuing * (not member.nest.is_contraction)
        found.results += _nest_cycles(workload, member, cost, shares, passes) - issuing
        found.conflicts += issuing * slower
        if member is workload.main and scheme.hart_count > 1:
            found.bottlenecks += iterations / cost.lanes * bottleneck(plan, cost)
        found.uncached += iterations * far * _UNCACHED_ACCESS_CYCLES
        found.starts += _start_cycles(plan, member, cost.iteration, ragged)
        if (along := scheme.packed) in member.loops and not cuts and scheme.gathered is None:
            found.starts += _MAP_ROW_CYCLES * iterations / shares[along] * plan.counts[along]
    return found


def _start_cycles(plan: Plan, member: Member, iteration_cycles: float, ragged: float) -> float:
    """What all runs of the nest lose at their ends. A long payload also has constants to fetch."""
    starts = prod(plan.counts[d] for d in member.loops)
    if plan.scheme.is_ring:
        if member is not plan.workload.main:
            return _NEST_CYCLES
        hidden = 3 * plan.scheme.interleave < plan.machine.frep_depth
        late = _LATE_LAUNCH_CYCLES * (plan.scheme.interleave > _QUEUED_ACCESSES)
        each_block = plan.scheme.interleave + late
        between = starts * _NEXT_TILE_CYCLES * (0.5 if hidden else 1)
        return _RING_CYCLES + between + plan.counts[0] * each_block
    return starts * (
        _NEST_CYCLES + ragged * _RAGGED_CYCLES + 2 * iteration_cycles * plan.scheme.lanes
    )


def _short_step_cycles(plan: Plan, computing: float) -> float:
    """What the steps of a ring lose by being short, as the last one of each block may be."""
    summed, blocks = plan.workload.main.loops[-1], plan.counts[0]
    length, size = plan.workload.sizes[summed], plan.sizes[summed]
    whole, left = divmod(length, size)
    waits = (max(0, _LEAST_STEP_CYCLES - computing / blocks * n / length) for n in (size, left))
    return blocks * (whole * next(waits) + bool(left) * next(waits))


def estimate(plan: Plan, costs: NestCosts, like: Plan | None = None) -> Estimate:
    """With `like`, the nests are taken to be scheduled as under that other plan."""
    nests = {member: costs.of(like or plan, member) for member in plan.workload.members}
    found = _computing(plan, nests)
    if not plan.uses_dma:
        return found
    workload, steps, beats = plan.workload, plan.steps, 0.0
    found.steps, found.sync = steps, _SYNC_CYCLES + plan.machine.dram_latency_cycles
    if workload.is_static and len(cut := [d for d, n in enumerate(plan.counts) if n > 1]) == 1:
        found.last_part = (workload.sizes[cut[0]] % plan.sizes[cut[0]]) / plan.sizes[cut[0]] or 1
    for tile in plan.tiles:
        load, store, tile_beats = transfer_cycles(plan, tile)
        # The tiles at the edges are smaller, unless they were cut at compile time.
        loops = () if tile.whole or tile.form.constant else tile.form.operand.strides
        full = prod(workload.sizes[d] / (plan.counts[d] * tile.extents[d]) for d in loops)
        early = plan.scheme.is_ring and tile.form.constant
        found.first_load += load * (not plan.is_needed_last(tile)) * (_LATE_PART if early else 1)
        found.last_store += store
        moves = plan.epochs(tile) * min(1, full)
        found.moving += (load + store) * moves
        moves *= tile.form.is_loaded + tile.form.is_stored
        beats += tile_beats * max(0, moves - 1)
        found.dma_bytes += tile.layout.size_bytes * moves
    found.dma_stalls = beats * stall_per_beat(plan, nests[workload.main])
    if plan.scheme.is_ring:
        found.between_steps = _short_step_cycles(plan, found.computing)
    else:
        found.between_steps, found.pauses = (steps - 1) * _STEP_CYCLES, (steps - 1) * found.sync
    found.unhidden = 0 if workload.is_static else _UNHIDDEN_DMA * found.moving
    return found
