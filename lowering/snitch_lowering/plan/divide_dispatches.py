"""Choose among how many clusters each dispatch is divided, and along which loops.

The choices depend on each other through the buffers that the dispatch stage has kept in the TCDM.
Such a buffer can stay there if only the first cluster uses it, or if each element is always touched
by the same cluster, which then has it in its own TCDM. Otherwise it moves to DRAM.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import inf, prod
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, i8
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import effects
from snitch_lowering.analysis.arrays import Array
from snitch_lowering.analysis.calls import dispatch_functions, facts_of
from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.operations import find_ops, is_memref
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects.buffers import buffer_type, element_type, in_tcdm, size_bytes
from snitch_lowering.dialects.cluster import FACTS_ATTRIBUTE, PlaceOp, RunOp
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.plan.cost import estimate
from snitch_lowering.plan.partitions import (
    Partition,
    can_divide,
    fraction,
    merged,
    owners_of,
    partitions,
    rough_cycles,
)
from snitch_lowering.plan.parts import Parts, argument_types
from snitch_lowering.plan.search import Planner
from snitch_lowering.plan.shared_port import barrier_cycles, target_for
from snitch_lowering.rewrite.globals import Globals
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.scratch import tile_area
from snitch_lowering.schedule.workload import Workload
from snitch_lowering.target import record, target_of
from snitch_lowering.tiles.forms import Roles

_PLANNED = 4
"""So many of a dispatch's partitions are planned, if they seem within `_CLOSE` of the best."""
_CLOSE = 1.25
_TRIALS = 30
_START_CYCLES = 150
"""What a part loses beyond its plan: its code and its first tiles queue behind the others'."""
_DOUBT = 1.04
"""Estimates of parts are less sure than those of one cluster."""
_PORT_DOUBT = 0.2
"""If the parts wait for DRAM all the time, their first loads and last stores also meet there."""
_DYNAMIC_DOUBT = 1.3
"""A loop of dynamic size may turn out too short to divide."""
_LOOP_WEIGHT = 16
"""How often a loop is taken to run."""
_TRIP_CYCLES = 40
"""Launching a transfer, waiting for it and telling the harts, beyond DRAM's own latency."""
_UNCACHED_ACCESS_CYCLES = 12


class Option(NamedTuple):
    partition: Partition
    cycles: float
    """If it is divided, with all its operands in DRAM."""


Choice = dict[RunOp, Option]


def _weight(op: Operation) -> int:
    return _LOOP_WEIGHT ** sum(isinstance(a, scf.ForOp | scf.WhileOp) for a in ancestors(op))


@dataclass
class _Kept:
    """A buffer in the TCDM."""

    place: PlaceOp
    runs: list[RunOp] = field(default_factory=list)
    others: list[Operation] = field(default_factory=list)
    """Scalar code, which the first cluster runs."""
    pinned: bool = False
    """The harts work on it where it lies, so it may not move to DRAM."""


class Divider:
    def __init__(self, module: ModuleOp) -> None:
        self.module, self.target = module, target_of(module)
        self.functions, self.parts = dispatch_functions(module), Parts(module)
        self.workload: Callable[[func.FuncOp], Workload] = cache(Workload.of)
        self._planned = cache(self._planned_cycles)
        self._owners = cache(self._owners_of)
        places = (op for op in find_ops(module, PlaceOp) if in_tcdm(op.result))
        self.kept: dict[SSAValue, _Kept] = {op.result: self._users(op) for op in places}
        self.options = {run: self.options_of(run) for run in self.functions}

    def _users(self, place: PlaceOp) -> _Kept:
        kept = _Kept(place)
        for use in place.result.uses:
            if not isinstance(run := use.operation, RunOp):
                kept.others.append(run)
                continue
            function = self.functions[run]
            indexed, buffer = effects(function, nest_operands=False), function.args[use.index]
            operands = (o for o in self.workload(function).operands if o.buffer is buffer)
            kept.runs.append(run)
            kept.pinned |= buffer in indexed.reads | indexed.writes
            kept.pinned |= not all(operand.stageable for operand in operands)
        return kept

    def _planned_cycles(self, function: func.FuncOp) -> tuple[float, int]:
        """With the iterations that they are for, which dynamic sizes leave to the planner."""
        planner = Planner(
            Roles(function), target_for(function), len(tile_area(self.module)), _TRIALS
        )
        plan = planner.best()
        found = estimate(plan, planner.costs)
        cycles = found.cycles
        if facts_of(function).clusters:
            cycles *= 1 + _PORT_DOUBT * min(1, found.moving / cycles) ** 4
        planner.costs.release()
        return cycles, prod(plan.workload.sizes[d] for d in plan.workload.main.loops)

    def partitions_of(self, run: RunOp) -> list[Partition]:
        """All that are sound. Resident operands are in the first cluster's TCDM only."""
        function = self.functions[run]
        resident = (is_memref(a) and in_tcdm(a) and a not in self.kept for a in run.arguments)
        if any(resident) or not can_divide(run, function):
            return []
        return partitions(self.workload(function), self.target)

    def options_of(self, run: RunOp) -> list[Option]:
        """The first is to leave it whole."""
        function, found = self.functions[run], self.partitions_of(run)
        if not found:
            return [Option((), 0)]
        workload, (whole, iterations) = self.workload(function), self._planned(function)
        overhead = _START_CYCLES + barrier_cycles(self.target.machine)
        rough = {p: rough_cycles(workload, p, self.target) for p in found}
        close = [p for p in found if rough[p] <= _CLOSE * rough[found[0]]][:_PLANNED]
        options = [Option((), whole)]
        for partition in close if whole > 2 * overhead else ():
            types = argument_types(run, function, in_dram=True)
            cycles, planned = self._planned(self.parts.largest(function, types, partition))
            cycles *= iterations * fraction(workload, partition) / planned
            is_static = all(isinstance(workload.bounds[cut.loop], int) for cut in partition)
            doubt = _DOUBT if is_static else _DYNAMIC_DOUBT
            options.append(Option(partition, cycles * doubt + overhead))
        return options

    def _owners_of(self, run: RunOp, partition: Partition, buffer: SSAValue) -> Array | None:
        function = self.functions[run]
        length = self.kept[buffer].place.bytes.value.data // size_bytes(element_type(buffer))
        argument = function.args[run.arguments.index(buffer)]
        return owners_of(self.workload(function), partition, argument, length)

    def _divided_alike(self, buffer: SSAValue, runs: Sequence[RunOp], choice: Choice) -> bool:
        found: Array | None = None
        for run in runs:
            own = self._owners(run, choice[run].partition, buffer)
            if own is None or (found := own if found is None else merged(found, own)) is None:
                return False
        return True

    def stays(self, buffer: SSAValue, choice: Choice) -> bool:
        kept = self.kept[buffer]
        if not any(choice[run].partition for run in kept.runs):
            return True
        return not kept.others and self._divided_alike(buffer, kept.runs, choice)

    def _buffer_cycles(self, buffer: SSAValue, choice: Choice) -> float:
        """What the options' cycles leave out: each takes the buffer to be where it usually is."""
        kept, machine = self.kept[buffer], self.target.machine
        trip = _TRIP_CYCLES + machine.dram_latency_cycles
        moving = kept.place.bytes.value.data / machine.dram_bandwidth(machine.clusters)
        if self.stays(buffer, choice):
            saved = trip + (moving + barrier_cycles(machine)) / 2
            return -saved * sum(_weight(run) for run in kept.runs if choice[run].partition)
        if kept.pinned:
            return inf
        whole = sum(_weight(run) for run in kept.runs if not choice[run].partition)
        accesses = sum(
            _weight(op) * (_LOOP_WEIGHT if isinstance(op, NestOp) else 1) for op in kept.others
        )
        far = _UNCACHED_ACCESS_CYCLES + machine.dram_latency_cycles
        return whole * (2 * trip + moving) + accesses * far

    def _cycles(self, runs: Sequence[RunOp], choice: Choice) -> float:
        """All that depends on the options of these runs."""
        buffers = dict.fromkeys(a for run in runs for a in run.arguments if a in self.kept)
        own = sum(_weight(run) * choice[run].cycles for run in runs)
        return own + sum(self._buffer_cycles(buffer, choice) for buffer in buffers)

    def _moves(self) -> Iterator[Choice]:
        """Another option for one run, or for all users of a buffer so that it can stay."""
        for run, options in self.options.items():
            yield from ({run: option} for option in options)
        for buffer, kept in self.kept.items():
            yield {run: self.options[run][0] for run in kept.runs}
            for option in (o for run in kept.runs[:1] for o in self.options[run][1:]):
                move = {kept.runs[0]: option}
                for run in kept.runs[1:]:
                    options = sorted(self.options[run][1:], key=lambda each: each.cycles)
                    trials = (move | {run: each} for each in options)
                    alike = (t for t in trials if self._divided_alike(buffer, list(t), t))
                    move = next(alike, move)
                yield move

    def _improved(self, choice: Choice, moves: Sequence[Choice]) -> Choice:
        while True:
            before = choice
            for move in moves:
                runs, trial = list(move), choice | move
                if self._cycles(runs, trial) < self._cycles(runs, choice) - 1:
                    choice = trial
            if choice is before:
                return choice

    def choose(self) -> Choice:
        """The better of two local searches: from nothing divided, and from each run's own best."""
        moves, runs = list(self._moves()), list(self.options)
        whole = {run: options[0] for run, options in self.options.items()}
        eager = {run: min(found, key=lambda o: o.cycles) for run, found in self.options.items()}
        found = (self._improved(start, moves) for start in (whole, eager))
        return min(found, key=lambda choice: self._cycles(runs, choice))

    def apply(self, choice: Choice) -> None:
        evicted = [
            kept.place for buffer, kept in self.kept.items() if not self.stays(buffer, choice)
        ]
        _move_to_dram(entry_function(self.module), evicted)
        for run, function in self.functions.items():
            types = argument_types(run, function)
            if choice[run].partition or types != tuple(function.body.block.arg_types):
                self.parts.replace(run, function, choice[run].partition)
        used = set(dispatch_functions(self.module).values())
        for op in find_ops(self.module, func.FuncOp):
            if FACTS_ATTRIBUTE in op.attributes and op not in used:
                Rewriter.erase_op(op)


def _move_to_dram(function: func.FuncOp, places: Sequence[PlaceOp]) -> None:
    """They keep their offsets, which their lifetimes allow in any memory."""
    if not places:
        return
    size = max(place.offset.value.data + place.bytes.value.data for place in places)
    alignment = target_of(function).machine.dma_beat_bytes
    storage = Globals(function).add("exchanged", buffer_type(i8, size), alignment=alignment)
    base = IndexBuilder(InsertPoint.at_start(function.body.block)).emit(storage)
    for place in places:
        offset, length = place.offset.value.data, place.bytes.value.data
        record(place, "left_tcdm", offset=offset, bytes=length)
        type_ = buffer_type(element_type(place.result))
        Rewriter.replace_op(place, PlaceOp(base, offset, length, type_))


@dataclass(frozen=True)
class DivideDispatchesPass(ModulePass):
    """Cut the shared loops of each dispatch among as many clusters as repay it.

    The planner prices the largest part of a few partitions, with its share of DRAM's bandwidth.
    What is not divided runs on the first cluster, as does everything when dispatches are traced.
    """

    name = "divide-dispatches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        if target.machine.clusters > 1 and not target.trace:
            divider = Divider(op)
            divider.apply(divider.choose())
