"""The pass that takes each function from stream form to allocated RISC-V code."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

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

from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.errors import CompileError
from snitch_lowering.riscv.code import Function, Slot
from snitch_lowering.riscv.dialect import function_op
from snitch_lowering.riscv.generate import Generator
from snitch_lowering.riscv.selection import Selector
from snitch_lowering.riscv.words import wrap
from snitch_lowering.target import record, target_of

CALLER_STACK_BYTES = 256
"""The share of a hart's stack that is left to the runtime and to the C code that calls us."""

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
        self._functions = {
            op.sym_name.data: op
            for op in module.ops
            if isinstance(op, func.FuncOp) and op.body.blocks
        }
        self._callees: dict[str, dict[str, None]] = {name: {} for name in self._functions}
        self._failing: set[str] = set()
        for name, function in self._functions.items():
            for op in function.walk():
                if isinstance(op, func.CallOp) and op.callee.string_value() in self._functions:
                    self._callees[name][op.callee.string_value()] = None
                elif isinstance(op, cluster.CheckOp):
                    self._failing.add(name)

    def run(self) -> None:
        try:
            order = list(TopologicalSorter(self._callees).static_order())
        except CycleError as error:
            recursive = self._functions[error.args[1][0]]
            raise CompileError.at(recursive, "the function calls itself; use a loop") from None
        pool: list[int] = []
        stack_bytes: dict[str, int] = {}
        for number, name in enumerate(order):
            op, callees = self._functions[name], self._callees[name]
            if not self._failing.isdisjoint(callees):
                self._failing.add(name)
            if name in self._failing and op.function_type.outputs:
                raise CompileError.at(
                    op, "a function with checks returns their number, and no results"
                )
            function = Selector(self._target, (_POOL_SYMBOL, pool), self._failing).select(op)
            callee_bytes = max((stack_bytes[callee] for callee in callees), default=0)
            stack_bytes[name] = self._lower(op, function, number, callee_bytes)
        if pool:
            values = DenseIntOrFPElementsAttr.from_list(
                TensorType(i64, [len(pool)]), [wrap(b, 64) for b in pool]
            )
            self._add_global(_POOL_SYMBOL, len(pool), values)

    def _lower(self, op: func.FuncOp, function: Function, number: int, callee_bytes: int) -> int:
        """Replace the function, and give the stack that a call of it takes."""
        machine = self._target.machine
        argument_bytes = 4 * sum(isinstance(place, Slot) for _, place in function.arguments)
        budget_bytes = machine.stack_bytes - CALLER_STACK_BYTES - argument_bytes - callee_bytes
        generator = Generator(machine, budget_bytes, number)
        lowered = function_op(function.name, op.sym_visibility, generator.generate(function))
        Rewriter.replace_op(op, lowered, safe_erase=False)
        if generator.far_bytes:
            words = generator.far_bytes // 8 * machine.harts
            self._add_global(generator.far_symbol, words, UnitAttr())
        for line, reason in generator.plain_loops:
            record(self._module, "frep", applied=False, reason=reason, line=line)
        stack_bytes = generator.stack_bytes + callee_bytes
        record(
            self._module,
            "registers",
            function=function.name,
            spills=generator.spills,
            stack_bytes=stack_bytes,
            dram_bytes=generator.far_bytes,
        )
        return stack_bytes

    def _add_global(self, symbol: str, words: int, initial: Attribute) -> None:
        constant = None if isinstance(initial, UnitAttr) else UnitAttr()
        op = memref.GlobalOp.get(
            StringAttr(symbol), buffer_type(i64, words), initial, constant=constant
        )
        self._module.body.block.add_op(op)
