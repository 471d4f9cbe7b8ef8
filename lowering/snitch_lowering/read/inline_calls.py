"""Calls to the bodies of their callees."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.errors import CompileError
from snitch_lowering.read import limits
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.entry import definitions, entry_of
from snitch_lowering.read.lowering import lower
from snitch_lowering.read.source_op import require, symbol
from snitch_lowering.rewrite.builder import Builder, Values


def _depth(op: Operation) -> int:
    return len(list(ancestors(op)))


@dataclass(frozen=True)
class InlineCallsPass(ModulePass):
    """Leave one function. Its size is counted first, since inlining can grow it exponentially."""

    name = "inline-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry, defined = entry_of(op), definitions(op)
        calls = {name: find_ops(function, CallOp) for name, function in defined.items()}
        callees: dict[str, list[str]] = {name: [] for name in defined}
        for name, sites in calls.items():
            for call in sites:
                with blaming(call):
                    require(symbol(call, "callee") in defined, "a function as its callee")
                callees[name].append(symbol(call, "callee"))
        if not any(callees.values()):
            return
        try:
            order = list(TopologicalSorter(callees).static_order())
        except CycleError as error:
            cycle: list[str] = error.args[1][::-1]
            call = calls[cycle[0]][callees[cycle[0]].index(cycle[1])]
            cause = f"recursion is not supported (@{' calls @'.join(cycle[:8])}); use a loop"
            raise CompileError.at(call, cause) from None

        ops: dict[str, int] = {}
        nesting: dict[str, int] = {}
        for name in order:
            body = list(defined[name].walk())
            ops[name] = len(body) + sum(ops[callee] for callee in callees[name])
            around = zip(calls[name], callees[name], strict=True)
            inside = [_depth(call) - 2 + nesting[callee] for call, callee in around]
            nesting[name] = max([*map(_depth, body), *inside])
            if ops[name] > limits.OPS or nesting[name] > limits.NESTING:
                cause = f"over {limits.OPS} ops or {limits.NESTING} nested regions, the limits"
                cause = f"with its calls inlined @{name} has {cause}; call in a loop instead"
                raise CompileError.at(defined[name], cause)

        # Outermost first, so that each op is copied once however long the chain of calls is.
        pending = list(calls[entry.sym_name.data])

        def inline(b: Builder, call: Operation) -> Values:
            body = defined[symbol(call, "callee")].body.clone()
            pending.extend(each for each in body.walk() if isinstance(each, CallOp))
            return b.absorb(body, call.operands)

        while pending:
            lower(pending.pop(), {"func.call": inline})
        for function in defined.values():
            if function is not entry:
                Rewriter.erase_op(function)
