"""The steps between selection and layout, for one function."""

from dataclasses import replace

from snitch_isa.machine import Machine
from snitch_lowering.riscv.abi import FAR_BASE, FAR_SCRATCH
from snitch_lowering.riscv.allocate import Allocator
from snitch_lowering.riscv.code import RvFunction, RvLoop
from snitch_lowering.riscv.copy_accumulators import copy_accumulators
from snitch_lowering.riscv.dead_code import remove_dead_code
from snitch_lowering.riscv.fill_waits import fill_waits
from snitch_lowering.riscv.fold_streams import fold_streams
from snitch_lowering.riscv.frame import Frame
from snitch_lowering.riscv.frep import Note, avoid_full_buffer, give_up_freps
from snitch_lowering.riscv.liveness import Liveness
from snitch_lowering.riscv.registers import FIRST_FLOAT, STREAMS, Value
from snitch_lowering.riscv.schedule import schedule_reloads, schedule_values
from snitch_lowering.riscv.split_returns import split_returns


def simplify(function: RvFunction, machine: Machine, note: Note) -> None:
    remove_dead_code(function)
    split_returns(function.body)
    fold_streams(function)
    give_up_freps({n: n for n in function.body.walk() if isinstance(n, RvLoop)}, machine, note)


def schedule(function: RvFunction, machine: Machine) -> None:
    fill_waits(function.body)
    copy_accumulators(function)
    schedule_values(function, machine)


def allocate(
    function: RvFunction, machine: Machine, budget_bytes: int, note: Note
) -> tuple[RvFunction, Frame, int]:
    """Gives the function in registers, its frame and the number of values that live there."""
    liveness = Liveness(function)

    def attempt(*reserved: Value) -> tuple[Frame, int]:
        """Moves and spills can spoil an FREP, and the plain loop in its place needs a register."""
        nonlocal liveness
        allocator = Allocator(function, liveness, (*STREAMS, *reserved))
        body = allocator.run()
        if give_up_freps(allocator.loops, machine, note):
            liveness = Liveness(function)
            return attempt(*reserved)
        if not reserved:
            schedule_reloads(body, machine)
        frame = Frame(replace(function, body=body), budget_bytes, machine.clusters)
        return frame, allocator.spills

    # A large frame needs registers of its own, so try without unless it is sure to be one.
    integers, floats = (max(live - FIRST_FLOAT, 0) for live in liveness.pressure)
    first = attempt() if 4 * integers + 8 * floats <= budget_bytes else None
    frame, spills = first if first and not first[0].is_large else attempt(FAR_BASE, FAR_SCRATCH)
    body = frame.finish()
    avoid_full_buffer(body, machine.frep_depth)
    return replace(function, arguments=[], body=body), frame, spills
