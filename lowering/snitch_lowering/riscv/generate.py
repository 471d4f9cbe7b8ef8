"""The steps from a selected function to its final instructions."""

from dataclasses import dataclass, field

from snitch_isa.machine import Machine
from snitch_lowering.riscv.abi import FAR_BASE, FAR_SCRATCH, ILP32D, INTERNAL
from snitch_lowering.riscv.allocate import Allocation, allocate
from snitch_lowering.riscv.code import (
    FIRST_FLOAT,
    STREAMS,
    Function,
    Instruction,
    Loop,
    Value,
    walk,
)
from snitch_lowering.riscv.copy_accumulators import copy_accumulators
from snitch_lowering.riscv.dead_code import remove_dead_code
from snitch_lowering.riscv.fill_waits import fill_waits
from snitch_lowering.riscv.fold_streams import fold_streams
from snitch_lowering.riscv.frame import Frame
from snitch_lowering.riscv.frep import avoid_full_buffer, make_plain, why_not_frep
from snitch_lowering.riscv.guard_far_jumps import guard_far_jumps
from snitch_lowering.riscv.layout import lay_out
from snitch_lowering.riscv.liveness import Liveness
from snitch_lowering.riscv.schedule import schedule_reloads, schedule_values
from snitch_lowering.riscv.split_returns import split_returns


@dataclass
class Generator:
    """Generates one function, and keeps the figures for the reports."""

    machine: Machine
    budget_bytes: int
    """Of the stack."""
    number: int = 0
    """Keeps the function's private symbols apart from those of the others."""
    spills: int = 0
    stack_bytes: int = 0
    far_bytes: int = 0
    """What each hart needs at `far_symbol`."""
    plain_loops: list[tuple[int | None, str]] = field(default_factory=list)
    """The line of each loop that could not be an FREP, with the reason."""

    @property
    def far_symbol(self) -> str:
        return f"__snitch_spills_{self.number}"

    def generate(self, function: Function) -> list[Instruction]:
        remove_dead_code(function)
        split_returns(function.body)
        fold_streams(function)
        self._give_up_freps({node: node for node in walk(function.body) if isinstance(node, Loop)})
        fill_waits(function.body)
        copy_accumulators(function)
        schedule_values(function, self.machine)
        allocation, frame = self._allocate_with_frame(function)
        frame.finish(self.far_symbol, function.is_internal)
        self.spills = allocation.spills
        self.stack_bytes, self.far_bytes = frame.stack_bytes, frame.far_bytes
        avoid_full_buffer(allocation.body, self.machine.frep_depth)
        prefix = f".L{self.number}_"
        return guard_far_jumps(lay_out(allocation.body, prefix), prefix)

    def _allocate_with_frame(self, function: Function) -> tuple[Allocation, Frame]:
        """A large frame needs registers of its own, so try without unless it is sure to be one."""
        preserved = (INTERNAL if function.is_internal else ILP32D).preserved
        liveness = Liveness(function)
        integers, floats = (max(live - FIRST_FLOAT, 0) for live in liveness.pressure)
        if 4 * integers + 8 * floats <= self.budget_bytes:
            allocation, liveness = self._allocate(function, liveness, STREAMS)
            schedule_reloads(allocation.body, self.machine)
            if not (frame := Frame(allocation.body, self.budget_bytes, preserved)).is_large:
                return allocation, frame
        allocation, _ = self._allocate(function, liveness, (*STREAMS, FAR_BASE, FAR_SCRATCH))
        return allocation, Frame(allocation.body, self.budget_bytes, preserved)

    def _allocate(
        self, function: Function, liveness: Liveness, excluded: tuple[Value, ...]
    ) -> tuple[Allocation, Liveness]:
        """Moves and spills can spoil an FREP, and the plain loop in its place needs a register."""
        allocation = allocate(function, liveness, excluded)
        while self._give_up_freps(allocation.loops):
            liveness = Liveness(function)
            allocation = allocate(function, liveness, excluded)
        return allocation, liveness

    def _give_up_freps(self, forms: dict[Loop, Loop]) -> bool:
        """Make a plain loop of each FREP whose form breaks a rule."""
        before = len(self.plain_loops)
        for loop, form in forms.items():
            if loop.is_frep and (reason := why_not_frep(form, self.machine.frep_depth)):
                self.plain_loops.append((loop.line, reason))
                make_plain(loop)
        return len(self.plain_loops) > before
