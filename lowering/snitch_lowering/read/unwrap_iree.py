"""IREE's calling convention and its tensor ops to plain tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType, UnregisteredAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.layouts import mixed
from snitch_lowering.analysis.operations import all_ops, element_of, is_tensor, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.core import ReshapeOp
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import CompileError
from snitch_lowering.read.diagnostics import blaming, warn
from snitch_lowering.read.entry import entry_of
from snitch_lowering.read.lowering import Lowering, lower
from snitch_lowering.read.source_op import (
    SEGMENTS,
    attribute,
    has,
    integer,
    integers,
    require,
    source_op_class,
)
from snitch_lowering.rewrite.builder import Builder, Values

_SYNCHRONIZATION = (
    *("hal.devices.get", "hal.fence.await", "hal.fence.create", "hal.fence.signal", "util.null"),
)


def _is_handle(value: SSAValue) -> bool:
    of = value.type
    return isinstance(of, UnregisteredAttr) and of.attr_name.data.startswith("hal.")


def _result_sizes(op: Operation) -> list[Size]:
    """The result's shape. IREE's ops end with an operand for each of its dynamic sizes."""
    shape = shape_of(op.results[0])
    return list(mixed(shape, op.operands[len(op.operands) - shape.count(DYNAMIC_INDEX) :]))


def _reinterpret(b: Builder, source: SSAValue, to: Attribute, sizes: Sequence[Size]) -> SSAValue:
    """The same bits, with another element type of the same width or another shape."""
    if element_of(source.type) != element_of(to):
        between = TensorType(element_of(to), shape_of(source))
        bitcast = source_op_class("tensor.bitcast")
        source = b.emit(bitcast.create(operands=[source], result_types=[between]))
    return source if source.type == to else _reshaped(b, source, to, sizes)


def _reshaped(b: Builder, source: SSAValue, to: Attribute, sizes: Sequence[Size]) -> SSAValue:
    shape_type = TensorType(INDEX, [len(sizes)])
    values = [b.value(size) for size in sizes]
    shape = b.emit(tensor.FromElementsOp.create(operands=values, result_types=[shape_type]))
    return b.emit(ReshapeOp(source, shape, to))


def _reshape(b: Builder, op: Operation) -> Values:
    source, sizes = op.operands[0], _result_sizes(op)
    result = _reinterpret(b, source, op.results[0].type, sizes)
    is_resized = result is source and not all(isinstance(size, int) for size in sizes)
    return [_reshaped(b, source, source.type, sizes) if is_resized else result]


def _import(b: Builder, op: Operation) -> Values:
    source, to = op.operands[0], op.results[0].type
    if has(op, SEGMENTS) and any(integers(op, SEGMENTS)[3:]):
        raise CompileError.at(op, "an import at an offset is not supported; slice the tensor")
    require(isinstance(source.type, TensorType), "a buffer that is an argument of the function")
    return [
        _reinterpret(
            b,
            source,
            to,
            b.dims(source) if rank_of(source) == rank_of(op.results[0]) else _result_sizes(op),
        )
    ]


def _empty(b: Builder, op: Operation) -> Values:
    return [b.empty(_result_sizes(op), element_of(op.results[0].type))]


def _slice(b: Builder, op: Operation) -> Values:
    source, rank = op.operands[0], rank_of(op.operands[0])
    start = 1 if not has(op, SEGMENTS) else 1 + integers(op, SEGMENTS)[1]
    return [
        b.slice(
            source, op.results[0].type, op.operands[start:][:rank], _result_sizes(op), [1] * rank
        )
    ]


def _update(b: Builder, op: Operation) -> Values:
    """Generic form starts with the target and its sizes; the written form with the update."""
    rank = rank_of(op.results[0])
    if has(op, SEGMENTS):
        start = 1 + integers(op, SEGMENTS)[1]
        target, update = op.operands[0], op.operands[start + rank]
    else:
        start, (update, target) = 2, op.operands[:2]
    offsets = op.operands[start : start + rank]
    return [b.insert_slice(update, target, offsets, b.dims(update), [1] * rank)]


def _indices(op: Operation, first: int) -> Values:
    """The indices that follow the tensor at `first`, and in generic form its dynamic sizes."""
    start = first + 1 + (integers(op, SEGMENTS)[first + 1] if has(op, SEGMENTS) else 0)
    return op.operands[start : start + rank_of(op.operands[first])]


def _constant(b: Builder, op: Operation) -> Values:
    value = arith.ConstantOp.create(
        properties={"value": attribute(op, "value")}, result_types=op.result_types
    )
    return [b.emit(value)]


def _is_returned(value: SSAValue) -> bool:
    return any(
        (user := use.operation).name == "func.return"
        or (user.name in ("tensor.bitcast", "tensor.reshape") and _is_returned(user.results[0]))
        for use in value.uses
    )


def _alias(b: Builder, op: Operation) -> Values:
    """The op writes a tensor into one of the caller's buffers. We can only return the tensor."""
    cause = "hal.tensor.alias updates an argument in place, but tensor arguments are never written"
    if not (_is_returned(op.results[0]) or _is_returned(op.operands[0])):
        raise CompileError.at(op, f"{cause}; return the new value, or export without mutation")
    if any(map(is_tensor, op.operands[1:])):
        warn(op, f"{cause}; the new value is only returned")
    return op.operands[:1]


def _pass_through(b: Builder, op: Operation) -> Values:
    return op.operands[: len(op.results)]


_LOWERINGS: Mapping[str, Lowering] = {
    "flow.tensor.bitcast": _reshape,
    "flow.tensor.constant": _constant,
    "flow.tensor.empty": _empty,
    "flow.tensor.load": lambda b, op: [b.load(op.operands[0], _indices(op, 0))],
    "flow.tensor.reshape": _reshape,
    "flow.tensor.slice": _slice,
    "flow.tensor.splat": lambda b, op: [b.copy(op.operands[0], *_empty(b, op))],
    "flow.tensor.store": lambda b, op: [b.store(op.operands[0], op.operands[1], _indices(op, 1))],
    "flow.tensor.update": _update,
    "hal.buffer_view.dim": lambda b, op: [b.value(b.dim(op.operands[0], integer(op, "index")))],
    "hal.tensor.import": _import,
    "iree_tensor_ext.bitcast": _reshape,
    "util.unfoldable_constant": _constant,
} | dict.fromkeys(
    (
        *("flow.tensor.clone", "flow.tensor.tie_shape", "flow.tensor.transfer"),
        *("hal.tensor.barrier", "util.optimization_barrier"),
        *("iree_tensor_ext.compute_barrier.end", "iree_tensor_ext.compute_barrier.start"),
    ),
    _pass_through,
)


def _unwrap_exports(function: FuncOp) -> None:
    for op in [op for op in all_ops(function) if op.name == "hal.tensor.export"]:
        with blaming(op):
            b, source = Builder(op), op.operands[0]
            encoding = op.get_attr_or_prop("source_encoding") or source.type
            shape = cast(TensorType, encoding).get_shape()
            sizes = b.dims(source) if len(shape) == rank_of(source) else list(shape)
            Rewriter.replace_op(op, [], [_reinterpret(b, source, encoding, sizes)])


@dataclass(frozen=True)
class UnwrapIreePass(ModulePass):
    """Turn buffer views into the tensors that they hold, and drop fences.

    A call returns once its results are complete, so there is nothing for a fence to order.
    """

    name = "unwrap-iree"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_of(op)
        block = function.body.block
        wrapped = any(each.name.startswith("hal.") for each in all_ops(function))
        for argument in block.args if wrapped else ():
            for use in argument.uses:
                if (user := use.operation).name == "hal.tensor.import" and use.index == 0:
                    encoding = user.get_attr_or_prop("target_encoding") or user.results[0].type
                    Rewriter.replace_value_with_new_type(argument, encoding)
                    break
        _unwrap_exports(function)
        lower(function, _LOWERINGS)
        lower(function, {"hal.tensor.alias": _alias})
        if not wrapped:
            return
        for each in reversed([each for each in all_ops(function) if each.name in _SYNCHRONIZATION]):
            if each.name == "hal.fence.await":
                success = Builder(each).constant(0, each.results[0].type)
                each.results[0].replace_all_uses_with(success)
            if not any(result.first_use for result in each.results):
                Rewriter.erase_op(each)
        for argument in reversed(block.args):
            if _is_handle(argument) and argument.first_use is None:
                block.erase_arg(argument)
        function.properties.pop("arg_attrs", None)
        function.update_function_type()
