"""The work that the model asks for, counted before any rewrite can add to it or hide it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, ShapedType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, SSAValue, Use
from xdsl.passes import ModulePass

from snitch_lowering.analysis.amounts import Amount, Amounts, apply, product, total, varies
from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.operations import all_ops, element_count, element_of, is_tensor
from snitch_lowering.analysis.products import MULTIPLICATIONS, Origins, summed_products
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects.buffers import size_bytes
from snitch_lowering.dialects.core import GlobalLoadOp
from snitch_lowering.errors import source_line
from snitch_lowering.target import record

_VIEWS = ("cast", "collapse_shape", "expand_shape", "extract_slice", "subview")


def _is_stored(value: Attribute | None) -> bool:
    """A constant that repeats one element need not be in memory at all."""
    if not isinstance(value, DenseIntOrFPElementsAttr) or not len(value):
        return False
    data = value.data.data
    return not data.startswith(memoryview(data)[len(data) // len(value) :])


def _products(function: func.FuncOp, amounts: Amounts) -> Iterator[dict[str, Any]]:
    """One entry for each block that has any. Products of constants are the compiler's to fold."""
    origins = Origins()
    multiplying = (op.parent for op in all_ops(function) if op.name in MULTIPLICATIONS)
    for block in filter(None, dict.fromkeys(multiplying)):
        factors = {op: [origins.of(v) for v in op.operands[:2]] for op in summed_products(block)}
        factors = {op: two for op, two in factors.items() if not all(f.constant for f in two)}
        if not factors:
            continue
        first = next(iter(factors))
        generic = enclosing(first, GenericOp)
        each = None if generic is None else amounts.repeated(first, len(factors), generic)
        constants = {f.constant for two in factors.values() for f in two}
        weights = (op.result for op in constants if op is not None and _is_stored(op.value))
        yield {
            "line": source_line(first),
            "nest_line": generic and source_line(generic),
            "terms": len(factors),
            "lanes": max(min(a.lanes, b.lanes) for a, b in factors.values()),
            "count": amounts.repeated(first, len(factors)),
            "each": None if varies(each) else each,
            "weight_bytes": sum(
                (element_count(w) or 0) * size_bytes(element_of(w)) for w in weights
            ),
        }


def _touched(amounts: Amounts, use: Use, whole: Amount) -> Amount:
    """The elements that a use is sure to reach in a call, counting repeats."""
    op, kind = use.operation, use.operation.name.partition(".")[2]
    if kind in _VIEWS:
        whole = product(amounts.sizes(op.results[0]))
        reached = total(_touched(amounts, each, whole) for each in op.results[0].uses)
        return apply("min", amounts.repeated(op, whole or 0, at_least=True), reached)
    if isinstance(op, GenericOp) and op.body.block.args[use.index].first_use is None:
        is_written = use.index >= len(op.inputs) and not is_tensor(op.operands[use.index])
        whole = whole if is_written else 0
    count = {"dim": 0, "extract": 1, "load": 1, "store": 1}.get(kind, whole)
    return amounts.repeated(op, count or 0, at_least=True)


def _moved_bytes(amounts: Amounts, names: Iterable[SSAValue]) -> Amount:
    """Of one array, which the `names` stand for. A table of which little is read counts little."""
    first, *_ = names = list(names)
    whole = product(amounts.sizes(first))
    touched = [_touched(amounts, use, whole) for name in names for use in name.uses]
    elements = whole if whole in touched else apply("min", whole, total(touched))
    return apply("*", elements or 0, size_bytes(element_of(first)))


def _weights(module: ModuleOp, function: func.FuncOp) -> Iterable[list[SSAValue]]:
    implicit = {
        op.sym_name.data
        for op in module.ops
        if isinstance(op, memref.GlobalOp) and op.constant and not _is_stored(op.initial_value)
    }
    found: dict[object, list[SSAValue]] = {}
    for op in all_ops(function):
        if type(op) is arith.ConstantOp and _is_stored(op.value):
            found[op] = [op.result]
        elif type(op) is memref.GetGlobalOp and op.name_.string_value() not in implicit:
            found.setdefault(op.name_, []).append(op.memref)
        elif type(op) is GlobalLoadOp:
            found.setdefault(op.global_attr, []).append(op.results[0])
    return found.values()


@dataclass(frozen=True)
class CountWorkPass(ModulePass):
    """Record the multiply-adds, and the bytes of weights and arguments, for the floor of a call.

    The IR stays as it is. Sizes must have become scalars, and nothing may be folded or fused yet.
    """

    name = "count-work"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        amounts = Amounts(function)
        arrays = [[value] for value in function.args if isinstance(value.type, ShapedType)]
        record(
            op,
            "work",
            products=list(_products(function, amounts)),
            weight_bytes=total(_moved_bytes(amounts, each) for each in _weights(op, function)),
            argument_bytes=total(_moved_bytes(amounts, each) for each in arrays),
        )
