"""Which dispatch does which part of the work that `count-work` found in the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.amounts import RUNS, Amount, Amounts, apply, product, total, varies
from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.operations import all_ops, find_ops
from snitch_lowering.analysis.products import MULTIPLICATIONS
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects.buffers import in_tcdm, static_length
from snitch_lowering.dialects.cluster import AddressOfOp, DispatchOp, versions_of
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.errors import source_line
from snitch_lowering.target import record, records


class _Nest(NamedTuple):
    op: NestOp
    label: str | None
    """None for scalar code."""
    place: Operation
    """What runs as often as its dispatch does."""


def _nests(module: ModuleOp) -> Iterator[_Nest]:
    """Of the versions of a dispatch, which do the same work, only the first."""
    first: dict[str, DispatchOp] = {}
    for nest in find_ops(module, NestOp):
        if (dispatch := enclosing(nest, DispatchOp)) is None:
            yield _Nest(nest, None, nest)
        elif first.setdefault(dispatch.label.data, dispatch) is dispatch:
            yield _Nest(nest, dispatch.label.data, versions_of(dispatch) or dispatch)


def _in_a_call(amounts: Amounts, nest: _Nest, each: Amount) -> Amount:
    found = amounts.repeated(nest.place, each)
    return apply("*", each, RUNS) if found is None and not varies(each) else found


def _doers(entries: Sequence[dict[str, Any]], nests: Sequence[_Nest]) -> list[list[_Nest]]:
    """For each entry the nests that multiply on its line, or else that reduce on it."""
    multiplying: dict[int | None, dict[_Nest, None]] = {}
    reducing: dict[int | None, dict[_Nest, None]] = {}
    for nest in nests:
        reduces = not all(nest.op.parallel)
        for op in all_ops(nest.op):
            if op.name in MULTIPLICATIONS:
                multiplying.setdefault(source_line(op), {})[nest] = None
            if reduces:
                reducing.setdefault(source_line(op), {})[nest] = None
    on_line: dict[int | None, list[int]] = {}
    for number, entry in enumerate(entries):
        on_line.setdefault(entry["line"], []).append(number)
    found: list[list[_Nest]] = []
    for number, entry in enumerate(entries):
        line, alike = entry["line"], on_line[entry["line"]]
        both = [nest for nest in multiplying.get(line, ()) if nest in reducing.get(line, ())]
        own = list(both or reducing.get(line) or multiplying.get(line) or ())
        own = own or list(reducing.get(entry["nest_line"], ()))
        # The calls of an inlined function share its lines.
        parts, left = divmod(len(own), len(alike))
        start = alike.index(number) * parts
        found.append(own if left else own[start : start + parts])
    return found


def _elements(amounts: Amounts, nest: NestOp, access: Access) -> Amount:
    """Those that an operand covers: one for each iteration, unless windows overlap."""
    steps = [
        (amounts.of(bound), amounts.of(stride))
        for bound, stride in zip(nest.bounds, access.strides, strict=True)
        if stride != 0
    ]
    count = product(bound for bound, _ in steps)
    reach = (apply("*", apply("-", n, 1), apply("max", s, apply("-", 0, s))) for n, s in steps)
    return apply("max", apply("min", count, total([1, *reach])), 0) or count


def _is_outside(buffer: SSAValue) -> bool:
    """An argument, a global or a result. A result of dynamic shape is handed out by its address."""
    if isinstance(buffer.owner, memref.AllocOp):
        return any(isinstance(use.operation, AddressOfOp) for use in buffer.uses)
    if isinstance(buffer.owner, Block):
        return isinstance(buffer.owner.parent_op(), func.FuncOp) and not in_tcdm(buffer)
    return isinstance(buffer.owner, memref.GetGlobalOp)


def _moved_bytes(amounts: Amounts, nests: Sequence[_Nest], weighted: set[NestOp]) -> Amount:
    """But for the constant factors of the `weighted` nests, which the model may store smaller."""
    by_buffer: dict[SSAValue, list[Amount]] = {}
    for nest in nests:
        for access in (each for each in nest.op.accesses if _is_outside(each.buffer)):
            loops = zip(access.strides, nest.op.parallel, strict=True)
            is_factor = nest.op in weighted and any(s != 0 and not p for s, p in loops)
            if is_factor and isinstance(access.buffer.owner, memref.GetGlobalOp):
                continue
            each, length = _elements(amounts, nest.op, access), static_length(access.buffer)
            if length is not None:
                each = apply("min", _in_a_call(amounts, nest, each), length)
            known = 0 if each is None or (length is None and varies(each)) else each
            by_buffer.setdefault(access.buffer, []).append(apply("*", known, access.element_bytes))
    distinct = ([n for i, n in enumerate(ns) if n not in ns[:i]] for ns in by_buffer.values())
    return total(reduce(lambda a, b: apply("max", a, b), each) for each in distinct)


@dataclass(frozen=True)
class AssignWorkPass(ModulePass):
    """Record, for the floor of each dispatch, its products and the bytes that it has to move.

    Ops keep their lines through all rewrites, so a product is found by its line. If several nests
    share it, each gets a part by its iterations. Temporaries do not count. The IR stays as it is.
    """

    name = "assign-work"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        amounts, nests = Amounts(entry_function(op), "slot"), list(_nests(op))
        entries = [entry for work in records(op, "work") for entry in work["products"]]
        shares: list[list[dict[str, Any]]] = []
        weights: dict[str | None, int] = {}
        weighted: set[NestOp] = set()
        for entry, doers in zip(entries, _doers(entries, nests), strict=True):
            doers.sort(key=lambda nest: (nest.label is None, -nest.op.rank))
            shares.append([])
            for nest in doers:
                iterations = _in_a_call(amounts, nest, amounts.iterations(nest.op))
                is_straight = not any(inner.regions for inner in nest.op.payload.ops)
                share = {"dispatch": nest.label, "iterations": iterations, "straight": is_straight}
                shares[-1].append(share)
            if doers and entry["weight_bytes"]:
                weights[doers[0].label] = weights.get(doers[0].label, 0) + entry["weight_bytes"]
                weighted.update(nest.op for nest in doers)
        by_label: dict[str, list[_Nest]] = {}
        for nest in nests:
            if nest.label is not None:
                by_label.setdefault(nest.label, []).append(nest)
        moved = {
            label: apply("+", _moved_bytes(amounts, own, weighted), weights.get(label, 0))
            for label, own in by_label.items()
        }
        record(op, "assigned_work", shares=shares, moved_bytes=moved)
