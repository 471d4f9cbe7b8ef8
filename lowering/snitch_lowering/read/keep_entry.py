"""Drop what the entry function does not need."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.operations import all_ops
from snitch_lowering.errors import CompileError
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.entry import entry_of
from snitch_lowering.read.lower_linked_calls import mark_as_linked
from snitch_lowering.read.source_op import has, symbol

_REFERENCES = ("callee", "global", "global_attr", "name")


def _hoist_nested_modules(module: ModuleOp) -> None:
    for nested in [op for op in module.walk(region_first=True) if isinstance(op, ModuleOp)][:-1]:
        with blaming(nested):
            Rewriter.inline_block(nested.body.block, InsertPoint.before(nested))
        Rewriter.erase_op(nested)


@dataclass(frozen=True)
class KeepEntryPass(ModulePass):
    """Keep the entry, the functions that it calls and the globals that they use.

    So a function compiles even if another in its file does not.
    """

    name = "keep-entry"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry = entry_of(op)
        _hoist_nested_modules(op)
        symbols: dict[str, Operation] = {}
        for child in op.ops:
            if not has(child, "sym_name"):
                raise CompileError.at(child, f"{child.name} is outside any function; move it in")
            with blaming(child):
                name = symbol(child, "sym_name")
            if symbols.setdefault(name, child) is not child:
                raise CompileError.at(child, f"@{name} is defined twice; rename one")
        needed: set[Operation] = {entry}
        pending: list[Operation] = [entry]
        while pending:
            for user in all_ops(pending.pop()):
                for key in _REFERENCES:
                    if type(reference := user.get_attr_or_prop(key)) is not SymbolRefAttr:
                        continue
                    target = symbols.get(reference.string_value())
                    declared = isinstance(target, FuncOp) and target.is_declaration
                    if declared and isinstance(target, FuncOp) and isinstance(user, CallOp):
                        mark_as_linked(user, target)
                        break
                    if target is None or declared:
                        cause = f"{reference} is not defined in this file; add its definition"
                        raise CompileError.at(user, cause)
                    if target not in needed:
                        needed.add(target)
                        pending.append(target)
        for child in symbols.values():
            if child not in needed:
                Rewriter.erase_op(child)
