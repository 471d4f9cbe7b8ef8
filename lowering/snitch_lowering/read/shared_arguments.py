"""Memref arguments that share memory.

A function is compiled as if its arguments were apart, since testing for an overlap would cost every
call cycles. With one, the meaning is that the ops run in turn, and that a structured op reads its
inputs before it writes. For most pairs of arguments, separate copies give exactly that. For the
others the function is compiled again, with those arguments as views of one buffer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, MemRefType, ModuleOp, i8
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.arrays import dtype_of
from snitch_lowering.analysis.operations import element_of, find_ops, is_memref, rank_of
from snitch_lowering.analysis.signature import (
    entry_function,
    signature_attribute,
)
from snitch_lowering.read.lower_memref_ops import strided_view
from snitch_lowering.read.source_op import indexing_maps
from snitch_lowering.rewrite.builder import Builder
from snitch_lowering.target import SIGNATURE_ATTRIBUTE, SignatureAttr, record

ORDERED_ARGUMENTS = "ordered_arguments"


def _arguments_behind(values: Sequence[SSAValue], entry: Block) -> set[int]:
    found = {root for value in filter(is_memref, values) for root in roots(value)}
    return {argument.index for argument in entry.args if argument in found}


def _accesses(op: Operation) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    """What the op itself reads, and what it writes."""
    if isinstance(op, GenericOp):
        return op.inputs, op.outputs
    if isinstance(op, memref.StoreOp):
        return (), [op.memref]
    if op.name == "cluster.call":
        return op.operands, op.operands
    return op.operands if op.name in ("memref.load", "func.return") else (), ()


@dataclass(frozen=True)
class RecordOrderedArgumentsPass(ModulePass):
    """Note each pair of memref arguments of which one may be used after the other was written."""

    name = "record-ordered-arguments"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry = entry_function(op).body.block
        if sum(map(is_memref, entry.args)) < 2:
            return
        written: set[int] = set()
        pairs: set[tuple[int, int]] = set()
        for outer in entry.ops:
            first = _arguments_behind(_accesses(outer)[0], entry)
            pairs |= {(a, b) for a in written for b in first}
            later: set[int] = set()
            for inner in outer.walk():
                reads, writes = _accesses(inner)
                written |= _arguments_behind(writes, entry)
                later |= _arguments_behind(writes if inner is outer else [*reads, *writes], entry)
            pairs |= {(a, b) for a in written for b in later}
        record(
            op, ORDERED_ARGUMENTS, pairs=sorted({tuple(sorted(p)) for p in pairs if p[0] != p[1]})
        )


class SharedArgument(NamedTuple):
    """Where an argument lies in the memory that it shares."""

    position: int
    first_byte: int
    """Of the element at index 0."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _copy_inputs_first(op: GenericOp, entry: Block, shared: dict[int, SharedArgument]) -> None:
    """An input that is the output, element for element, needs no copy."""
    written = _arguments_behind(op.outputs, entry) & shared.keys()
    maps = indexing_maps(op)

    def walk(number: int) -> object:
        value = op.operands[number]
        place = shared.get(entry.args.index(value)) if value in entry.args else None
        return (place[1:] if place else value), element_of(value.type), maps[number]

    whole = len(op.outputs) == 1 and rank_of(op.outputs[0]) == len(op.iterator_types)
    for number, value in enumerate(op.inputs):
        read = _arguments_behind([value], entry) & shared.keys()
        if any(a != b for a in read for b in written) and not (whole and walk(number) == walk(-1)):
            b = Builder(op)
            copy = b.empty(b.dims(value), element_of(value.type), tensors=False)
            op.operands[number] = b.copy(value, copy)


def share_arguments(
    module: ModuleOp, placements: Sequence[SharedArgument], size_bytes: int
) -> None:
    """In core form, turn the first of these arguments into the bytes that all of them view.

    The others stay in the signature, without any element.
    """
    function, signature = entry_function(module), signature_attribute(module)
    entry, parameters = function.body.block, list(signature.type.inputs)
    for op in find_ops(function, GenericOp):
        _copy_inputs_first(op, entry, {place.position: place for place in placements})
    b = Builder(cast(Operation, entry.first_op))
    views: dict[object, SSAValue] = {}
    for place in placements:
        old, size = entry.args[place.position], 0 if views else size_bytes
        parameters[place.position] = entry.insert_arg(MemRefType(i8, [size]), place.position).type
        of = cast(MemRefType[Attribute], old.type)
        if (key := (place[1:], of)) not in views:
            offset = of.get_offset() or 0
            start = b.value(place.first_byte - offset * dtype_of(of).itemsize)
            memory = entry.args[placements[0].position]
            row = MemRefType(of.element_type, [DYNAMIC_INDEX])
            base = b.emit(memref.ViewOp(memory, start, [b.value(size_bytes)], row))
            views[key] = strided_view(b, of, base, offset, place.shape, place.strides)
        old.replace_all_uses_with(views[key])
        entry.erase_arg(old)
    function.update_function_type()
    type = FunctionType.from_lists(parameters, signature.type.outputs.data)
    names = signature.argument_names, signature.result_names
    module.attributes[SIGNATURE_ATTRIBUTE] = SignatureAttr(signature.function, type, *names)
