"""Switching CSR `fmode` between the standard and the alternate 16-bit and 8-bit formats.

bf16 and f8E4M3 have no instructions of their own: the CSR changes what those of f16 and f8E5M2 do.
The FPU samples it when an instruction issues, so each switch first waits for the earlier ones
(docs/hardware.md#instructions). A function starts, calls and returns in the standard mode.
"""

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import blocks_of, terminator
from snitch_lowering.analysis.operations import find_ops, functions_of
from snitch_lowering.dialects import fpu, stream
from snitch_lowering.dialects.fpu import ALL_MODES, ALTERNATE_MODE, STANDARD_MODE, modes_of


class _Switcher:
    def __init__(self) -> None:
        self.allowed = cache(self._allowed)

    def _allowed(self, op: Operation) -> frozenset[int]:
        """The modes in which all of the op means what it should."""
        if type(op) is fpu.InstructionOp:
            return modes_of(op.mnemonic.data)
        if type(op) in (func.CallOp, func.ReturnOp):
            return frozenset([STANDARD_MODE])
        inner = (self.allowed(each) for block in blocks_of(op) for each in block.ops)
        return ALL_MODES.intersection(*inner)

    def _choice(self, op: Operation) -> int:
        """The mode for `op` that lasts longest after it."""
        modes, following = self.allowed(op), op.next_op
        while following is not None and modes & self.allowed(following):
            modes, following = modes & self.allowed(following), following.next_op
        return min(modes, key=lambda mode: mode not in (STANDARD_MODE, ALTERNATE_MODE))

    def run(self, block: Block, entry: int) -> None:
        """The block ends in the mode that it starts in. A loop is switched before, if it can be.

        A branch is not, since it may be what keeps the DMA hart out.
        """
        mode = entry
        for op in list(block.ops):
            if mode in (allowed := self.allowed(op)):
                continue
            if allowed and type(op) is not scf.IfOp:
                _switch(op, mode := self._choice(op))
                continue
            for inner in blocks_of(op):
                self.run(inner, mode)
        if mode != entry:
            _switch(terminator(block), entry)


def _switch(before: Operation, mode: int) -> None:
    Rewriter.insert_op([stream.FpuFenceOp(), fpu.SetModeOp(mode)], InsertPoint.before(before))


@dataclass(frozen=True)
class SetFpModesPass(ModulePass):
    """Put `fpu.set_mode` wherever an instruction needs another mode than the one before it."""

    name = "set-fp-modes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            needs = (modes_of(each.mnemonic.data) for each in find_ops(function, fpu.InstructionOp))
            if any(STANDARD_MODE not in modes for modes in needs):
                _Switcher().run(function.body.block, STANDARD_MODE)
