"""What the scheduler makes of a nest whose sizes are all known, and the cycles that it issues."""

from typing import NamedTuple

from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from snitch_lowering.expand import issue_cycles
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.hoisting import Place
from snitch_lowering.schedule.interleaving import LOOP_SLOTS, bank_crowding
from snitch_lowering.schedule.jobs import Role
from snitch_lowering.schedule.movers import Move
from snitch_lowering.schedule.nan_checks import Versions
from snitch_lowering.schedule.packing import lanes_in_word
from snitch_lowering.schedule.routine import Routine, Routines, reads_destination
from snitch_lowering.schedule.schedule import Schedule
from snitch_lowering.schedule.scheduler import Scheduler
from snitch_lowering.schedule.space import Space, nominal_trips

ACCESS_CYCLES = 1.5
"""A load or store in a loop that the core runs, with its share of that loop."""

_PLAIN_STEP_CYCLES = 2.5
"""What a step of a sum loses beyond that: its pointers, its branch and the loops around it."""
_BLOCK_CYCLES = 2
"""The FPU idles this long between one block's FREP and the next one's."""
_DRAIN_CYCLES = 2
"""And this much longer if what lies between them fills the sequencer's buffer."""


class NestCost(NamedTuple):
    """The scheduler's choices, and their cycles if no stream ever waits for a bank."""

    packed_loop: int | None
    interleaved_loop: int | None
    lanes: int
    chains: int
    side_by_side: int
    """Words that must be in flight to hide the latency. Fewer take as long."""
    striped: bool
    """Two movers share the operand that is read in every cycle."""
    iteration: float
    result: float
    """For each result of a reduction and each pass over it: beginning, combining and storing."""
    ends: float
    """For each result: the `init` and the `finish`."""
    scans: bool
    """A scan for NaNs comes first. It covers the halo too, so its part depends on the share."""


class _Parts(Scheduler):
    def __init__(self, build: IndexBuilder, routines: Routines, carried: bool) -> None:
        super().__init__(build, routines, carried)
        self.parts: list[Schedule] = []

    def part(self, schedule: Schedule) -> None:
        self.parts.append(schedule)


def _routine_cycles(schedule: Schedule, routine: Routine) -> float:
    """Its instructions, and fetching its inputs. The steps also store what is no accumulator."""
    payload, cycles = schedule.payload, 0.0
    for op in routine.ops:
        cycles += issue_cycles(op, payload.target) * schedule.runs(schedule.places[op])
    for move in schedule.moves:
        a = move.argument
        if a not in schedule.accumulators and schedule.readers.get(a, schedule.routine) is routine:
            place = schedule.fetched[a]
            each = ACCESS_CYCLES if place.depth == schedule.innermost.depth else 1
            each = 1 if move in schedule.streams else each
            cycles += schedule.runs(place) * schedule.moves_of(move) * each
    return cycles * schedule.width_of(routine) / schedule.chains


def _is_loaded_in_steps(schedule: Schedule, move: Move) -> bool:
    plain = move not in schedule.streams and move.argument not in schedule.accumulators
    return plain and schedule.fetched[move.argument].depth == schedule.innermost.depth


def _step_cycles(schedule: Schedule) -> float:
    in_flight = schedule.chains * schedule.copies
    waiting = schedule.machine.latency("fma") / in_flight if schedule.accumulators else 1
    least = schedule.runs(schedule.innermost) * max(1, waiting)
    cycles = _routine_cycles(schedule, schedule.routine)
    if (sharing := schedule.sharing) is not None:
        looping = LOOP_SLOTS * (schedule.body_slots > schedule.machine.frep_depth)
        stalls = max(1, schedule.width.enough / schedule.chains)
        stalls *= bank_crowding(schedule.routine, schedule.chain_loop, schedule.machine)
        steps = schedule.runs(schedule.innermost) / schedule.chains
        cycles = cycles * stalls + steps * (sharing.launch_slots + looping)
    elif schedule.accumulators and any(_is_loaded_in_steps(schedule, m) for m in schedule.moves):
        cycles += _PLAIN_STEP_CYCLES * schedule.runs(schedule.innermost) / in_flight
    return max(least, cycles)


def _result_cycles(schedule: Schedule) -> float:
    routine, each = schedule.routine, 0.0
    for a, (starts_late, starts_in_step, ends_in_step) in schedule.accumulations.items():
        words = 0.5 if a in schedule.paired else 1
        if routine.packing.across:
            # Sums have instructions that add the lanes. Others go by way of f64.
            narrow = lanes_in_word(schedule.payload, a) - 2
            sums = schedule.payload.reductions[a].is_sum
            each += 2 + 1.5 * narrow + bool(routine.packing.widened) if sums else 6 + 1.5 * narrow
            each += 0.5 * (a in schedule.paired)
        else:
            each += starts_late + (schedule.init is None and not starts_in_step)
        each += schedule.copies - 1
        if Move(a, True) not in schedule.streams:
            each += words
        elif not (ends_in_step or starts_late or schedule.finish):
            each += reads_destination(routine.results[a])
    blocks = Place(schedule.block_depth, True)
    ends = sum(_routine_cycles(schedule, end) for end in schedule.routines[:-1])
    peeled = any(one.starts_in_step for one in schedule.accumulations.values())
    queued = (each + ends / schedule.runs(blocks)) * schedule.chains + peeled * schedule.body_slots
    idle = _BLOCK_CYCLES + _DRAIN_CYCLES * (queued >= schedule.machine.frep_depth)
    return (each + idle / schedule.chains) * schedule.runs(blocks) if each else 0


def nest_cost(versions: Versions, space: Space, carried: bool = False) -> NestCost:
    build = IndexBuilder(InsertPoint.at_end(Block()))
    routines, scans = versions.choose(space, carried)
    scheduler = _Parts(build, routines, carried)
    scheduler.run(space)
    parts, scanning = scheduler.parts, 0.0
    for scan in scans:
        (scanner := _Parts(build, scan, False)).scan(space)
        scanning += sum(map(_step_cycles, scanner.parts))
    main = max(parts, key=lambda part: part.runs(part.innermost) * part.routine.packing.lanes)
    results = nominal_trips(space.parallel)
    ends = (_routine_cycles(p, end) for p in parts for end in (p.init, p.finish) if end is not None)
    return NestCost(
        scheduler.packed_origin,
        main.chain_loop.origin if main.chains > 1 else None,
        main.routine.packing.lanes,
        main.chains,
        main.width.enough,
        any(move.role is Role.ODD_CHAINS for move in main.streams),
        (sum(map(_step_cycles, parts)) + scanning) / nominal_trips(space.loops),
        sum(map(_result_cycles, parts)) / results,
        sum(ends) / results,
        bool(scans),
    )
