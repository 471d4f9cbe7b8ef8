"""The back end: from stream form to allocated RISC-V ops, and from those to assembler objects."""

from xdsl.passes import ModulePass

from snitch_lowering.riscv.dialect import assembly_of
from snitch_lowering.riscv.lower_to_riscv import LowerToRiscvPass

PASSES: tuple[ModulePass, ...] = (LowerToRiscvPass(),)

__all__ = ["PASSES", "assembly_of"]
