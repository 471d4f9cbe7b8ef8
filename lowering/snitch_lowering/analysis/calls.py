"""The functions of a module, and which of them call which."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.cluster import FACTS_ATTRIBUTE, DispatchFacts
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.errors import CompileError

_T = TypeVar("_T")


def callees_first(module: ModuleOp) -> dict[func.FuncOp, dict[func.CallOp, func.FuncOp]]:
    """Each function that has a body, after all that it calls, with the callee of each call."""
    functions = {
        op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks
    }
    calls = {function: dict[func.CallOp, func.FuncOp]() for function in functions.values()}
    for function, callees in calls.items():
        for call in find_ops(function, func.CallOp):
            if call.callee.string_value() not in functions:
                raise CompileError.at(call, f"the module does not define `{call.callee}`")
            callees[call] = functions[call.callee.string_value()]
    order = TopologicalSorter({function: each.values() for function, each in calls.items()})
    try:
        return {function: calls[function] for function in order.static_order()}
    except CycleError as error:
        raise CompileError.at(error.args[1][0], "the function calls itself; use a loop") from None


def dispatch_functions(module: ModuleOp) -> dict[cluster.RunOp, func.FuncOp]:
    """Each `cluster.run` in order, with its function."""
    functions = {
        op.sym_name.data: op
        for op in module.ops
        if FACTS_ATTRIBUTE in op.attributes and isinstance(op, func.FuncOp)
    }
    runs = find_ops(module, cluster.RunOp)
    for run in runs:
        callee = functions.get(run.callee.string_value())
        if callee is None or len(callee.args) != len(run.arguments):
            raise CompileError.at(run, f"there is no dispatch `{run.callee}` with these arguments")
    return {run: functions[run.callee.string_value()] for run in runs}


def dispatch_numbers(module: ModuleOp) -> dict[Operation, list[int]]:
    """In hart form: the dispatches that each nest works for. Shared code works for several."""
    found: dict[Operation, list[int]] = {}
    for function, callees in reversed(callees_first(module).items()):
        current = found.get(function, [])
        for op in find_ops(function, cluster.MarkOp, func.CallOp, NestOp):
            if isinstance(op, cluster.MarkOp):
                number = op.symbol.data.removeprefix(cluster.BEGIN_MARK)
                current = [int(number)] if number.isdecimal() else []
            else:
                found.setdefault(callees[op] if isinstance(op, func.CallOp) else op, []).extend(
                    current
                )
    return found


def facts_of(function: func.FuncOp) -> DispatchFacts:
    found = function.attributes[FACTS_ATTRIBUTE]
    assert isinstance(found, cluster.FactsAttr)
    return found.data


def keys_by_label(keys: Collection[str], labels: Sequence[str]) -> dict[str, str]:
    """A key whose number has changed finds its dispatch, if only one has its kind and sizes."""
    found: dict[str, str] = {}
    for key in keys:
        alike = [label for label in labels if label.split("_", 2)[2:] == key.split("_", 2)[2:]]
        if key in labels or (len(alike) == 1 and alike[0] not in keys):
            found[key if key in labels else alike[0]] = key
    return found


def by_label(given: Mapping[str, _T], labels: Sequence[str]) -> dict[str, _T]:
    """What a user's file says of each dispatch."""
    return {label: given[key] for label, key in keys_by_label(given, labels).items()}
