"""List scheduling of each straight run of instructions, before allocation and again after spills.

The model is one instruction a cycle, in order, each waiting for its operands. A run keeps its
order unless another is faster in that model, since earlier stages interleave chains themselves.
"""

from bisect import insort
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain

from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.machine import Machine
from snitch_lowering.riscv.code import Block, RvFunction, RvLoop
from snitch_lowering.riscv.instructions import Effect, Instruction
from snitch_lowering.riscv.registers import STREAMS, ZERO, StackSlot, Value

_WINDOW = 24
"""Ready instructions that are looked at in each cycle, the earliest in program order."""
_TRACKED_ACCESSES = 48
"""With more than this, the next store or load is ordered after all of them."""
_TO_THE_CORE_CYCLES = 3
"""What an FP instruction's integer result takes on top of the unit's latency."""
_COMFORTABLE, _FULL = (9, 14), (16, 24)
"""Live integers and floats. Past the first, registers need saving; past the second, some spill."""
_UNTRACKED = (None, ZERO, *STREAMS)
"""Results that no later instruction waits for."""


@dataclass(slots=True, eq=False)
class _Task:
    instruction: Instruction
    index: int
    latency: int
    followers: list[tuple["_Task", int]] = field(default_factory=list)
    waiting_for: int = 0
    earliest: int = 0
    height: int = 0

    def after(self, earlier: "_Task", cycles: int = 1) -> None:
        if earlier is not self:
            earlier.followers.append((self, cycles))
            self.waiting_for += 1


def schedule_values(function: RvFunction, machine: Machine) -> None:
    """Schedule code in SSA form, watching how many values are live."""
    blocks = function.body.all_blocks()
    nodes = [node for block in blocks for node in block.nodes]
    uses = Counter(chain(*(block.yields for block in blocks), *(node.sources for node in nodes)))
    loops = {node.body: node for node in nodes if isinstance(node, RvLoop)}
    for block in blocks:
        loop = loops.get(block)
        successors = dict(zip(block.yields, loop.parameters, strict=True)) if loop else {}
        for start, run in block.straight_runs():
            cyclic = loop is not None and len(run) == len(block.nodes)
            scheduler = _Scheduler(machine, successors, cyclic, uses)
            block.nodes[start : start + len(run)] = scheduler.order(run)


def schedule_reloads(body: Block, machine: Machine) -> None:
    """Schedule the runs of allocated code that reach the frame."""
    for block in body.all_blocks():
        for start, run in block.straight_runs():
            if any(isinstance(instruction.root, StackSlot) for instruction in run):
                scheduler = _Scheduler(machine, successors={}, cyclic=False, uses=None)
                block.nodes[start : start + len(run)] = scheduler.order(run)


@dataclass
class _Scheduler:
    machine: Machine
    successors: dict[Value, Value]
    """The loop parameter whose register each value should take over."""
    cyclic: bool
    """The run is a whole loop body."""
    uses: Counter[Value] | None
    """How often the function reads each value; None once registers are allocated."""

    def order(self, run: list[Instruction]) -> list[Instruction]:
        if len(run) < 3:
            return run
        latencies = {instruction: self._latency(instruction) for instruction in run}
        cycles = self._cycles(run, latencies)
        if cycles == len(run):
            return run
        tasks = [_Task(instruction, i, latencies[instruction]) for i, instruction in enumerate(run)]
        self._add_register_edges(tasks)
        _add_memory_edges(tasks)
        # Launches and barriers should not wait for work that only looks more critical.
        if self.uses is not None and not any(i.effect is Effect.ORDERED for i in run):
            for task in reversed(tasks):
                heights = (follower.height + wait for follower, wait in task.followers)
                task.height = max(heights, default=task.latency)
        scheduled = self._pick_all(tasks)
        return scheduled if self._cycles(scheduled, latencies) < cycles else run

    def _latency(self, instruction: Instruction) -> int:
        cycles, result = self.machine.latency(unit := instruction.unit), instruction.result
        if result is not None and not result.is_float and unit in ("fcmp", "fconv"):
            return cycles + _TO_THE_CORE_CYCLES
        if unit == "fload":
            # Any FPU result beats a load to the write port, so among FMAs it takes as long as they.
            return max(cycles, self.machine.latency("fma"))
        return cycles

    def _cycles(self, run: list[Instruction], latencies: dict[Instruction, int]) -> int:
        """Of the run or, in a loop, of its second iteration."""
        ready: dict[Value | None, int] = {}
        now = start = 0
        for _ in range(1 + self.cyclic):
            start = now
            for instruction in run:
                for source in instruction.sources:
                    if ready.get(source, 0) > now:
                        now = ready[source]
                if instruction.result not in _UNTRACKED:
                    ready[instruction.result] = now + latencies[instruction]
                now += 1
            ready.update({old: ready.get(new, 0) for new, old in self.successors.items()})
        return now - start

    def _add_register_edges(self, tasks: list[_Task]) -> None:
        writers: dict[Value, _Task] = {}
        readers: dict[Value, list[_Task]] = {}
        for task in tasks:
            result = task.instruction.result
            for source in task.instruction.sources:
                if source in writers:
                    task.after(writers[source], 1 if source in STREAMS else writers[source].latency)
                if source in STREAMS:
                    writers[source] = task
                else:
                    readers.setdefault(source, []).append(task)
            if result is None or result is ZERO:
                continue
            if result in writers:
                task.after(writers[result])
            for reader in readers.pop(self.successors.get(result, result), ()):
                task.after(reader)
            if task.instruction.reads_result:
                # Going last among the accumulator's readers saves copying it.
                for reader in readers.pop(task.instruction.sources[-1], ()):
                    task.after(reader)
            writers[result] = task

    def _pick_all(self, tasks: list[_Task]) -> list[Instruction]:
        pressure = _Pressure(tasks, self.uses)
        ready = [task for task in tasks if not task.waiting_for]
        order: list[Instruction] = []
        now = 0
        while ready:
            task = pressure.choose(ready[:_WINDOW], now)
            ready.remove(task)
            order.append(task.instruction)
            pressure.issue(task.instruction)
            now = max(now, task.earliest)
            for follower, wait in task.followers:
                follower.earliest = max(follower.earliest, now + wait)
                follower.waiting_for -= 1
                if not follower.waiting_for:
                    insort(ready, follower, key=lambda task: task.index)
            now += 1
        return order


class _Pressure:
    """Counts the run's own values that are live, and chooses instructions accordingly."""

    def __init__(self, tasks: list[_Task], uses: Counter[Value] | None) -> None:
        results = (task.instruction.result for task in tasks)
        self._left = {r: uses[r] for r in results if uses is not None and r and r.register is None}
        sources = (source for task in tasks for source in task.instruction.sources)
        outside = {each for each in sources if each.register is None and each not in self._left}
        floats = sum(value.is_float for value in outside)
        # Values from outside are usually in registers too, though they can make way.
        self._live = [min(len(outside) - floats, _FULL[0] // 2), min(floats, _FULL[1] // 2)]

    def issue(self, instruction: Instruction) -> None:
        left = self._left
        for source in instruction.sources:
            if source in left:
                left[source] -= 1
                self._live[source.is_float] -= not left[source]
        if (result := instruction.result) is not None and left.get(result):
            self._live[result.is_float] += 1

    def _grows_past(self, instruction: Instruction, limits: tuple[int, int]) -> bool:
        result, sources = instruction.result, instruction.sources
        if result is None or result not in self._left:
            return False
        kind = result.is_float
        ended = (s for s in sources if s.is_float == kind and self._left.get(s) == sources.count(s))
        return self._live[kind] >= limits[kind] and not any(ended)

    def choose(self, candidates: list[_Task], now: int) -> _Task:
        first = candidates[0]
        if available := [task for task in candidates if task.earliest <= now]:
            best = max(available, key=lambda task: task.height)
            if not self._grows_past(best.instruction, _COMFORTABLE):
                return best
        best = first
        for task in candidates:
            if best.earliest <= now:
                break
            if task.earliest < best.earliest and not self._grows_past(task.instruction, _FULL):
                best = task
        return best


def _add_memory_edges(tasks: list[_Task]) -> None:
    barrier: _Task | None = None
    since: list[_Task] = []
    accesses: list[_Task] = []
    versions: Counter[Value | None] = Counter()
    bases: dict[_Task, tuple[Value, int]] = {}
    for task in tasks:
        instruction = task.instruction
        in_memory = instruction.effect in (Effect.LOAD, Effect.STORE)
        if in_memory:
            bases[task] = (base := instruction.sources[-1]), versions[base]
        versions[instruction.result] += 1
        if instruction.effect is Effect.NONE and not instruction.is_anchored:
            continue
        if barrier is not None:
            task.after(barrier)
        crowded = in_memory and len(accesses) > _TRACKED_ACCESSES
        if instruction.effect is Effect.ORDERED or crowded:
            for earlier in since:
                task.after(earlier)
            barrier, since, accesses = task, [], []
            continue
        since.append(task)
        if in_memory:
            for earlier in accesses:
                if _conflict(earlier.instruction, instruction, bases[earlier] == bases[task]):
                    task.after(earlier)
            accesses.append(task)


def _conflict(earlier: Instruction, later: Instruction, same_base: bool) -> bool:
    if earlier.effect is later.effect is Effect.LOAD:
        return False
    if isinstance(earlier.root, StackSlot) or isinstance(later.root, StackSlot):
        return earlier.root is later.root
    if same_base:
        distance = int(later.immediates[0]) - int(earlier.immediates[0])
        sizes = [BY_MNEMONIC[access.mnemonic].access_bytes for access in (earlier, later)]
        return -sizes[1] < distance < sizes[0]
    # Two arguments may be one buffer that is updated in place, so a store stays after all others.
    apart = None not in (earlier.root, later.root) and earlier.root != later.root
    return later.effect is Effect.STORE or not apart
