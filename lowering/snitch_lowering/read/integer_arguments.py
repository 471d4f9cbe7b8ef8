"""Which integer arguments may hold any value, so that random inputs can cover their range.

An argument is *small* if its values can reach an index, a size, a trip count, a shift amount, an
exponent or an assertion, or a conversion to an integer that nothing has clamped. Each of those is
undefined, or never ends, for most values of the type. A *divisor* must not be zero.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, cf, func, memref, scf, tensor
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, ModuleOp, SymbolRefAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from snitch_lowering.analysis.arrays import element_of
from snitch_lowering.analysis.control_flow import CONTROL_FLOW, blocks_of, slots_of, terminator
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.target import record

_DIVISIONS = {
    f"arith.{name}"
    for name in ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
}
_POWERS = {"arith.shli", "arith.shrsi", "arith.shrui", "math.ipowi", "math.fpowi"}
_CLAMPS = ("arith.min", "arith.max", "arith.select", "arith.cmp")
_ONLY_DATA = (GenericOp, tensor.FromElementsOp, *CONTROL_FLOW)

Node = SSAValue | SymbolRefAttr
"""A value, with all its elements if it has any; or a global."""


def _positions(op: Operation) -> list[SSAValue]:
    """The operands that say where, or how many."""
    if isinstance(op, scf.ForOp):
        return [op.lb, op.ub, op.step]
    if isinstance(op, tensor.ReshapeOp):
        return [op.shape]
    is_scalar = op.dialect_name() in ("arith", "math")
    if is_scalar or isinstance(op, _ONLY_DATA) or op.has_trait(IsTerminator):
        return []
    stored = isinstance(op, memref.StoreOp | tensor.InsertOp)
    return [value for value in op.operands[stored:] if isinstance(value.type, IndexType)]


def _conditions(op: Operation) -> Iterator[SSAValue]:
    """Those that decide whether the op ends a loop or the run."""
    if isinstance(op, cf.AssertOp | scf.ConditionOp):
        yield op.operands[0]
        outer = op.parent_op()
        while isinstance(op, cf.AssertOp) and outer is not None:
            yield from [outer.cond] if isinstance(outer, scf.IfOp) else []
            outer = outer.parent_op()


def _flows(op: Operation) -> Iterator[tuple[Node, Node]]:
    """Pairs of a source and what takes values from it."""
    if isinstance(op, CONTROL_FLOW):
        for slots in slots_of(op):
            for n in range(len(slots)):
                yield from ((a, b) for a in slots.sent(n) for b in slots.received(n))
    elif isinstance(op, GenericOp):
        yield from zip(op.operands, op.body.block.args, strict=True)
        for n, value in enumerate(terminator(op.body.block).operands):
            yield value, op.body.block.args[len(op.inputs) + n]
            yield value, op.results[n] if op.results else op.outputs[n]
        yield from zip(op.outputs, op.results, strict=False)
    elif isinstance(op, memref.StoreOp):
        yield op.value, op.memref
    elif isinstance(
        symbol := op.properties.get("global", op.properties.get("name")), SymbolRefAttr
    ):
        for value in (*op.operands, *op.results):
            yield from ((symbol, value), (value, symbol))
    elif not isinstance(op, tensor.DimOp | memref.DimOp):
        yielded = (value for block in blocks_of(op) for value in terminator(block).operands)
        data = op.operands[1:] if isinstance(op, arith.SelectOp) else op.operands
        yield from ((source, result) for source in (*data, *yielded) for result in op.results)


def _choices(op: Operation) -> Iterator[tuple[Node, Node]]:
    """A condition picks among values, which makes none of them an invalid index."""
    if isinstance(op, arith.SelectOp | scf.IfOp):
        yield from ((op.operands[0], result) for result in op.results)


def _is_memref(node: Node) -> bool:
    return isinstance(node, SSAValue) and isinstance(node.type, MemRefType)


def _is_clamped(node: Node) -> bool:
    owner = node.owner if isinstance(node, SSAValue) else None
    return isinstance(owner, Operation) and owner.name.startswith(_CLAMPS)


def _behind(ends: Iterable[Node], flows: Iterable[tuple[Node, Node]]) -> set[Node]:
    sources = defaultdict[Node, list[Node]](list)
    for source, target in flows:
        sources[target].append(source)
        if _is_memref(source) and _is_memref(target):  # A view and its buffer share their writes.
            sources[source].append(target)
    found, pending = set[Node](), list(ends)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += sources[node]
    return found


def _uses(function: func.FuncOp) -> tuple[set[Node], set[Node]]:
    """The values that must be small, and those that must not be zero."""
    ops = list(function.body.walk())
    flows = [flow for op in ops for flow in _flows(op)]
    small = _behind((value for op in ops for value in _positions(op)), flows)
    small |= _behind((op.operands[1] for op in ops if op.name in _POWERS), flows)
    choices = [flow for op in ops for flow in _choices(op)]
    small |= _behind((value for op in ops for value in _conditions(op)), flows + choices)
    converted = (op.operands[0] for op in ops if op.name in ("arith.fptosi", "arith.fptoui"))
    small |= _behind(converted, (flow for flow in flows if not _is_clamped(flow[1])))
    return small, _behind((op.operands[1] for op in ops if op.name in _DIVISIONS), flows)


@dataclass(frozen=True)
class RecordIntegerArgumentsPass(ModulePass):
    """Note the integer arguments that must be small, and those that are divisors."""

    name = "record-integer-arguments"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        integers = [
            argument
            for argument in function.args
            if isinstance(element_of(argument.type), IntegerType | IndexType)
        ]
        if integers:
            small, divisors = ([a.index for a in integers if a in each] for each in _uses(function))
            record(op, "integer_arguments", small=small, divisors=divisors)
