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

from isa.machine import Machine
from lowering.dialects import cluster, stream
from lowering.dialects.buffers import buffer_type
from lowering.errors import CompileError
from lowering.riscv.allocate import Allocation, allocate
from lowering.riscv.code import STREAMS, Function, Loop, Value, walk
from lowering.riscv.dead_code import remove_dead_code
from lowering.riscv.dialect import function_op
from lowering.riscv.fold_streams import fold_streams
from lowering.riscv.frame import FAR_BASE, FAR_SCRATCH, Frame
from lowering.riscv.frep import avoid_full_buffer, make_plain, why_not_frep
from lowering.riscv.layout import lay_out
from lowering.riscv.order_stores import order_stores
from lowering.riscv.schedule import schedule_reloads, schedule_values
from lowering.riscv.selection import Selector
from lowering.riscv.split_returns import split_returns
from lowering.riscv.words import wrap
from lowering.target import record, target_of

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
        self._machine: Machine = self._target.machine
        self._functions = {
            op.sym_name.data: op
            for op in module.ops
            if isinstance(op, func.FuncOp) and op.body.blocks
        }
        self._callees: dict[str, dict[str, None]] = {name: {} for name in self._functions}
        self._failing: set[str] = set()
        self._excluded: tuple[Value, ...] = ()
        for name, function in self._functions.items():
            for op in function.walk():
                if isinstance(op, func.CallOp) and op.callee.string_value() in self._functions:
                    self._callees[name][op.callee.string_value()] = None
                elif isinstance(op, cluster.CheckOp):
                    self._failing.add(name)
                elif type(op) in stream.OPS:
                    self._excluded = STREAMS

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
        machine = self._machine
        remove_dead_code(function)
        split_returns(function.body)
        fold_streams(function)
        order_stores(function.body)
        self._give_up_freps({node: node for node in walk(function.body) if isinstance(node, Loop)})
        schedule_values(function, machine)
        budget_bytes = machine.stack_bytes - CALLER_STACK_BYTES - callee_bytes
        allocation = self._allocate(function, self._excluded)
        if (frame := Frame(allocation.body, budget_bytes)).is_large:
            allocation = self._allocate(function, (*self._excluded, FAR_BASE, FAR_SCRATCH))
            frame = Frame(allocation.body, budget_bytes)
        frame.finish(far_symbol := f"__snitch_spills_{number}")
        if frame.far_bytes:
            self._add_global(far_symbol, frame.far_bytes // 8 * machine.harts, UnitAttr())
        avoid_full_buffer(allocation.body, machine.frep_depth)
        code = lay_out(allocation.body, f".L{number}_")
        Rewriter.replace_op(
            op, function_op(function.name, op.sym_visibility, code), safe_erase=False
        )
        stack_bytes = frame.stack_bytes + callee_bytes
        facts = {
            "spills": allocation.spills,
            "stack_bytes": stack_bytes,
            "dram_bytes": frame.far_bytes,
        }
        record(self._module, "registers", function=function.name, **facts)
        return stack_bytes

    def _allocate(self, function: Function, excluded: tuple[Value, ...]) -> Allocation:
        """Moves and spills can spoil an FREP, and the plain loop in its place needs a register."""
        allocation = allocate(function, excluded)
        while self._give_up_freps(allocation.loops):
            allocation = allocate(function, excluded)
        schedule_reloads(allocation.body, self._machine)
        return allocation

    def _give_up_freps(self, forms: dict[Loop, Loop]) -> bool:
        """Make a plain loop of each FREP whose form breaks a rule."""
        changed = False
        for loop, form in forms.items():
            if loop.is_frep and (reason := why_not_frep(form, self._machine.frep_depth)):
                record(self._module, "frep", applied=False, reason=reason, line=loop.line)
                make_plain(loop)
                changed = True
        return changed

    def _add_global(self, symbol: str, words: int, initial: Attribute) -> None:
        constant = None if isinstance(initial, UnitAttr) else UnitAttr()
        op = memref.GlobalOp.get(
            StringAttr(symbol), buffer_type(i64, words), initial, constant=constant
        )
        self._module.body.block.add_op(op)
