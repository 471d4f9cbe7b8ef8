"""The pass that takes each function from stream form to allocated RISC-V code."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.calls import callees_first
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.riscv.abi import FAR_BASE
from snitch_lowering.riscv.code import RA, Call, Function, Slot, Value, walk
from snitch_lowering.riscv.dialect import function_op
from snitch_lowering.riscv.generate import Generator
from snitch_lowering.riscv.selection import Selector
from snitch_lowering.riscv.words import wrap
from snitch_lowering.target import record, target_of

CALLER_STACK_BYTES = 256
"""The share of a hart's stack that is left to the runtime and to the C code that calls us."""

_ENTRY_STACK_BYTES = 256
"""What a callee leaves to the entry function, which saves the registers of both."""

_POOL_SYMBOL = "__snitch_constants"


@dataclass(frozen=True)
class LowerToRiscvPass(ModulePass):
    """Select instructions, schedule them and allocate their registers."""

    name = "lower-to-riscv"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _ModuleLowering(op).run()


class _ModuleLowering:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._target = target_of(module)
        self._clobbers: dict[str, frozenset[Value]] = {}
        self._stack_bytes: dict[str, int] = {}

    def run(self) -> None:
        """Select callers first, which know the harts, and allocate them last."""
        pool: list[int] = []
        callers: dict[str, range] = {}
        order = list(callees_first(self._module))
        selected = [Selector(op, (_POOL_SYMBOL, pool), callers).select() for op in order[::-1]]
        for number, op in enumerate(order):
            self._lower(op, selected.pop(), number)
        if pool:
            values = DenseIntOrFPElementsAttr.from_list(
                TensorType(i64, [len(pool)]), [wrap(b, 64) for b in pool]
            )
            self._add_global(_POOL_SYMBOL, len(pool), values)

    def _lower(self, op: func.FuncOp, function: Function, number: int) -> None:
        calls = [node for node in walk(function.body) if isinstance(node, Call)]
        for call in calls:
            call.clobbers = self._clobbers[call.symbol]
        callee_bytes = max((self._stack_bytes[call.symbol] for call in calls), default=0)
        machine = self._target.machine
        argument_bytes = 4 * sum(isinstance(place, Slot) for _, place in function.arguments)
        budget_bytes = machine.stack_bytes - CALLER_STACK_BYTES - argument_bytes - callee_bytes
        generator = Generator(
            machine, budget_bytes - _ENTRY_STACK_BYTES * function.is_internal, number
        )
        code = generator.generate(function)
        written = {RA, *(each.result for each in code), *(place for _, place in function.arguments)}
        self._clobbers[function.name] = frozenset(
            place for place in written if isinstance(place, Value) and place is not FAR_BASE
        ).union(*(call.clobbers for call in calls))
        lowered = function_op(function.name, op.sym_visibility, code)
        Rewriter.replace_op(op, lowered, safe_erase=False)
        if generator.far_bytes:
            words = generator.far_bytes // 8 * machine.harts
            self._add_global(generator.far_symbol, words, UnitAttr())
        for line, reason in generator.plain_loops:
            record(self._module, "frep", applied=False, reason=reason, line=line)
        self._stack_bytes[function.name] = stack_bytes = generator.stack_bytes + callee_bytes
        record(
            self._module,
            "registers",
            function=function.name,
            spills=generator.spills,
            stack_bytes=stack_bytes,
            dram_bytes=generator.far_bytes,
        )

    def _add_global(self, symbol: str, words: int, initial: Attribute) -> None:
        constant = None if isinstance(initial, UnitAttr) else UnitAttr()
        op = memref.GlobalOp.get(
            StringAttr(symbol), buffer_type(i64, words), initial, constant=constant
        )
        self._module.body.block.add_op(op)
