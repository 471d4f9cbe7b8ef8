"""The back end: from stream form to allocated RISC-V ops, and to the assembler's objects."""

from xdsl.passes import ModulePass

from snitch_lowering.riscv import passes

PASSES: tuple[ModulePass, ...] = (
    passes.SelectInstructionsPass(),
    passes.ScheduleInstructionsPass(),
    passes.AllocateRegistersPass(),
)
