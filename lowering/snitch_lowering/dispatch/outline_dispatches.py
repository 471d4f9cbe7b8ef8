"""Make a function of each dispatch, and one function of equal ones."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.calls import by_label, keys_by_label
from snitch_lowering.analysis.operations import find_ops, structure_of, used_values
from snitch_lowering.analysis.ranges import INDEX, Facts, facts
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import buffer_type, element_type, in_tcdm
from snitch_lowering.dialects.cluster import FACTS_ATTRIBUTE, DispatchFacts, DispatchOp, FactsAttr
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.target import target_of

_ARITHMETIC = (arith.AddiOp, arith.SubiOp, arith.MuliOp, cluster.AssumeOp)
_COPIED_DEPTH = 8


class _Captures:
    """Constants are copied into the function, and so is the arithmetic on sizes, from which
    planning tells that one stride continues another. The other values become arguments."""

    def __init__(self) -> None:
        self.block = Block()
        self.build = IndexBuilder(InsertPoint.at_end(self.block))
        self.passed: list[SSAValue] = []
        self.copies: dict[SSAValue, SSAValue] = {}

    def take(self, value: SSAValue, depth: int = _COPIED_DEPTH) -> None:
        if value in self.copies:
            return
        op = value.owner
        if isinstance(op, arith.ConstantOp | cluster.RowsOp) or (
            depth and value.type == INDEX and isinstance(op, _ARITHMETIC)
        ):
            for operand in op.operands:
                self.take(operand, depth - 1)
            self.build.insert(op.clone(self.copies))
            return
        type_ = value.type
        if isinstance(type_, MemRefType):
            type_ = buffer_type(element_type(value), tcdm=in_tcdm(value))
        self.passed.append(value)
        self.copies[value] = argument = self.block.insert_arg(type_, len(self.block.args))
        if type_ == INDEX and (known := facts(value)) != Facts():
            self.copies[value] = self.build.emit(cluster.AssumeOp(argument, *known))


def _warn_of_unused(given: Mapping[str, object], labels: Sequence[str], what: str) -> None:
    used = set(keys_by_label(given, labels).values())
    for key in (key for key in given if key not in used):
        warnings.warn(
            f"the {what} for {key!r} are not used; the dispatches are: {', '.join(labels)}",
            stacklevel=1,
        )


@dataclass(frozen=True)
class OutlineDispatchesPass(ModulePass):
    """Move each dispatch into a function of its operands, and leave a `cluster.run` in its place.

    Dispatches with the same nests, such as two layers that differ in their weights, get the same
    function. They are then planned once and share their code, unless `share` is off.
    """

    name = "outline-dispatches"

    share: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dispatches = find_ops(op, DispatchOp)
        labels = list(dict.fromkeys(dispatch.label.data for dispatch in dispatches))
        target = target_of(op)
        _warn_of_unused(target.tiles, labels, "tile sizes")
        _warn_of_unused(target.plans, labels, "plans")
        tiles, plans = by_label(target.tiles, labels), by_label(target.plans, labels)
        constants = {
            each.sym_name.data
            for each in find_ops(op, memref.GlobalOp)
            if each.constant is not None
            and isinstance(each.initial_value, DenseIntOrFPElementsAttr)
        }
        functions: dict[Hashable, func.FuncOp] = {}
        for number, dispatch in enumerate(dispatches):
            captures = _Captures()
            for value in (v for inner in dispatch.body.ops for v in used_values(inner)):
                if not dispatch.is_ancestor(value.owner):
                    captures.take(value)
            body, passed = captures.block, captures.passed
            body.add_ops(
                [*(inner.clone(captures.copies) for inner in dispatch.body.ops), func.ReturnOp()]
            )
            given = DispatchFacts(
                dispatch.shared_loops.value.data,
                tuple(n for n, value in enumerate(passed) if value in dispatch.in_place),
                tuple(
                    n
                    for n, value in enumerate(passed)
                    if isinstance(lookup := value.owner, memref.GetGlobalOp)
                    and lookup.name_.string_value() in constants
                ),
                # Of the versions of a dispatch, the first is the one that users see.
                tuple(tiles.pop(dispatch.label.data, ())),
            )
            wanted = repr(plans.pop(dispatch.label.data, None))
            if (key := (given, wanted, structure_of(body)) if self.share else number) in functions:
                body.drop_all_references()
            else:
                name = f"__snitch_dispatch_{len(functions)}"
                functions[key] = func.FuncOp(name, (body.arg_types, ()), Region(body), "private")
                functions[key].attributes[FACTS_ATTRIBUTE] = FactsAttr(given)
                functions[key].location = dispatch.location
                op.body.block.add_op(functions[key])
            callee = SymbolRefAttr(functions[key].sym_name)
            properties = {"callee": callee, "label": dispatch.label, "nodes": dispatch.nodes}
            run = cluster.RunOp(operands=[passed], properties=properties)
            run.location = dispatch.location
            Rewriter.replace_op(dispatch, run)
        for rows in find_ops(op, cluster.RowsOp):
            if rows.result.first_use is None:
                Rewriter.erase_op(rows)
