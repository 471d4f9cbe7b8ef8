"""The back end's passes. Each takes a module from whatever level it has to the pass's own.

`assembly_of` does the same steps on the working form alone, since building ops for a level and
reading them takes longer than any step (docs/architecture.md#the-back-end).
"""

from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects import builtin, func, memref
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, TensorType, UnitAttr, i64
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_isa.program import Item, Label
from snitch_lowering.analysis.calls import callees_first
from snitch_lowering.analysis.ranges import wrap
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.riscv import generate
from snitch_lowering.riscv.abi import CALLER_SAVED
from snitch_lowering.riscv.code import Call, RvFunction
from snitch_lowering.riscv.floats import POOL_SYMBOL
from snitch_lowering.riscv.frep import Note
from snitch_lowering.riscv.layout import HartIds, Layout, assembled
from snitch_lowering.riscv.registers import RA, StackSlot
from snitch_lowering.riscv.selection import Selector
from snitch_lowering.target import record, target_of

STACK_ATTRIBUTE = "rv.stack_bytes"
"""On an allocated module: the stack that a call of its entry function takes."""
LEVEL_ATTRIBUTE = "rv.level"
SELECTED, SCHEDULED, ALLOCATED = LEVELS = "selected", "scheduled", "allocated"

CALLER_STACK_BYTES = 256
"""What a function leaves of the stack to its caller: the runtime and C, or the entry function."""
LINKED_STACK_BYTES = 512
"""What a function that the model only declares may take."""


def _functions_at(level: str, module: ModuleOp) -> list[RvFunction]:
    """In the module's order. Their globals and notes are added to the module."""
    machine, found = target_of(module).machine, module.attributes.get(LEVEL_ATTRIBUTE)
    note = partial(record, module, "frep", applied=False)
    if isinstance(found, StringAttr) and found.data in LEVELS:
        from snitch_lowering.riscv.convert import read_functions

        functions, done = read_functions(module), LEVELS.index(found.data) + 1
    else:
        functions, done = _select(module, note), 1
    steps = LEVELS[done : LEVELS.index(level) + 1]
    for function in functions if SCHEDULED in steps else ():
        generate.schedule(function, machine)
    return _allocate(module, functions, note) if ALLOCATED in steps else functions


def _select(module: ModuleOp, note: Note) -> list[RvFunction]:
    """Callers first, since they know which harts run a callee."""
    pool: dict[int, int] = {}
    callers: dict[str, range] = {}
    functions = {op: Selector(op, pool, callers).select() for op in reversed(callees_first(module))}
    for function in functions.values():
        generate.simplify(function, target_of(module).machine, note)
    if pool:
        words = [wrap(bits, 64) for bits in pool]
        data = builtin.DenseIntOrFPElementsAttr.from_list(TensorType(i64, [len(words)]), words)
        symbol, type = StringAttr(POOL_SYMBOL), buffer_type(i64, len(words))
        module.body.block.add_op(memref.GlobalOp.get(symbol, type, data, constant=UnitAttr()))
    return [functions[op] for op in module.ops if isinstance(op, func.FuncOp) and op in functions]


def _allocate(module: ModuleOp, functions: list[RvFunction], note: Note) -> list[RvFunction]:
    """Callees first, so that a call is known by the registers and the stack that it takes."""
    machine, by_name = target_of(module).machine, {each.name: each for each in functions}
    calls = {f.name: [n for n in f.body.walk() if isinstance(n, Call)] for f in functions}
    callees = {name: [call.symbol for call in calls[name]] for name in calls}
    entries = [each for each in functions if not each.is_internal]
    linked = {symbol for symbols in callees.values() for symbol in symbols} - by_name.keys()
    clobbers = dict.fromkeys(linked, frozenset((RA, *CALLER_SAVED)))
    stack_bytes = dict.fromkeys(linked, LINKED_STACK_BYTES)
    for name in (name for name in TopologicalSorter(callees).static_order() if name in by_name):
        function = by_name[name]
        for call in calls[name]:
            call.clobbers = clobbers[call.symbol]
        callee_bytes = max((stack_bytes[callee] for callee in callees[name]), default=0)
        passed = (place for each in {function, *entries} for _, place in each.arguments)
        argument_bytes = 4 * sum(isinstance(place, StackSlot) for place in passed)
        reserved_bytes = CALLER_STACK_BYTES * (1 + function.is_internal) + argument_bytes
        budget_bytes = machine.stack_bytes - reserved_bytes - callee_bytes
        by_name[name], frame, spills = generate.allocate(function, machine, budget_bytes, note)
        clobbers[name], stack_bytes[name] = frame.clobbers, frame.stack_bytes + callee_bytes
        if frame.far_bytes:
            type = buffer_type(i64, frame.far_bytes // 8 * machine.harts * machine.clusters)
            area = memref.GlobalOp.get(StringAttr(frame.far_symbol), type, UnitAttr())
            module.body.block.add_op(area)
        sizes = {"stack_bytes": stack_bytes[name], "dram_bytes": frame.far_bytes}
        record(module, "registers", function=name, spills=spills, **sizes)
    module.attributes[STACK_ATTRIBUTE] = IntegerAttr(max(stack_bytes.values(), default=0), i64)
    return list(by_name.values())


def assembly_of(module: ModuleOp, any_cluster: bool = False) -> list[Item]:
    """The code of a module in stream form or any later one, with the entry function first.

    Call it once, and before reading the module's globals and notes, to which it adds.
    """
    functions = sorted(_functions_at(ALLOCATED, module), key=lambda each: each.is_internal)
    machine = target_of(module).machine
    any_cluster |= machine.clusters > 1
    ids = HartIds(machine.first_hart_id, machine.harts if any_cluster else None)
    layouts = ((f, Layout(f".L{n}_", ids).run(f.body)) for n, f in enumerate(functions))
    return [item for f, code in layouts for item in (Label(f.name), *map(assembled, code))]


class _BackEndPass(ModulePass):
    level: ClassVar[str]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from snitch_lowering.riscv.convert import OpWriter

        found = op.attributes.get(LEVEL_ATTRIBUTE)
        if getattr(found, "data", None) in LEVELS[LEVELS.index(self.level) :]:
            return
        symbols = {inner.get_attr_or_prop("sym_name"): inner for inner in op.ops}
        for function in _functions_at(self.level, op):
            old = symbols[StringAttr(function.name)]
            new = OpWriter(self.level == ALLOCATED).function(function)
            new.attributes |= {name: kept for name, kept in old.attributes.items() if "." in name}
            Rewriter.replace_op(old, new, safe_erase=False)
        op.attributes[LEVEL_ATTRIBUTE] = StringAttr(self.level)


@dataclass(frozen=True)
class SelectInstructionsPass(_BackEndPass):
    """Choose instructions and FREPs, and let instructions name streams. Values stay in SSA form."""

    name = "select-instructions"
    level = SELECTED


@dataclass(frozen=True)
class ScheduleInstructionsPass(_BackEndPass):
    """Move work to where the hart would wait, and order each straight run by its latencies."""

    name = "schedule-instructions"
    level = SCHEDULED


@dataclass(frozen=True)
class AllocateRegistersPass(_BackEndPass):
    """Give every value a register or a place in the frame, and add prologues and epilogues."""

    name = "allocate-registers"
    level = ALLOCATED


class LowerToRiscvPass(AllocateRegistersPass):
    name = "lower-to-riscv"
