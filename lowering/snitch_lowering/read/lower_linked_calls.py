"""Calls of functions that the model only declares, in the form of docs/kernels.md."""

import re

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.control_flow import CONTROL_FLOW, ancestors
from snitch_lowering.analysis.layouts import layout_of, memref_type
from snitch_lowering.analysis.operations import is_memref, is_tensor, shape_of
from snitch_lowering.dialects.cluster import LinkedCallOp
from snitch_lowering.errors import CompileError
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.lowering import LoweringPass
from snitch_lowering.read.source_op import require
from snitch_lowering.rewrite.builder import Builder, Values

_MOST_FLOATS = 8
"""More would be passed among the integers, and the DMA hart has none to pass."""


def mark_as_linked(call: func.CallOp, declaration: func.FuncOp) -> None:
    """The declaration is not needed after this."""
    name, declared = declaration.sym_name.data, declaration.function_type
    with blaming(call):
        types = tuple(call.operand_types), tuple(call.result_types)
        require(types == (declared.inputs.data, declared.outputs.data), f"the type {declared}")
    if not re.fullmatch(r"(?!__snitch)[A-Za-z_][A-Za-z0-9_$]*", name):
        cause = "a function that is only declared needs a C name that does not start with __snitch"
        raise CompileError.at(declaration, f"{cause}; rename it")
    linked = LinkedCallOp(name, call.operands, call.result_types)
    linked.location = call.location
    Rewriter.replace_op(call, linked)


def _passed(b: Builder, value: SSAValue) -> list[SSAValue]:
    """Later passes may learn more of a type, which must not change what is passed."""
    dynamic = [d for d, size in enumerate(shape_of(value)) if size == DYNAMIC_INDEX]
    passed = [value, *(b.index(b.dim(value, d)) for d in dynamic)]
    layout = layout_of(memref_type(value)) if is_memref(value) else None
    if layout is not None and None in layout.strides:
        strides = b.insert(memref.ExtractStridedMetaDataOp(value)).strides
        passed += (s for s, static in zip(strides, layout.strides, strict=True) if static is None)
    return passed


def _call(b: Builder, op: Operation) -> Values:
    assert isinstance(op, LinkedCallOp)
    name = f"@{op.symbol.data} is only declared"
    if not all(isinstance(o, (*CONTROL_FLOW, func.FuncOp, ModuleOp)) for o in ancestors(op)):
        cause = f"{name}, so it cannot be called for each element"
        raise CompileError.at(op, f"{cause}; define it, or call it once on the whole array")
    if any(is_memref(result) or DYNAMIC_INDEX in shape_of(result) for result in op.results):
        cause = f"{name}, so its results must be scalars or tensors of static shape"
        raise CompileError.at(op, f"{cause}; let it write to a memref argument instead")
    if sum(isinstance(type_, AnyFloat) for type_ in op.operand_types) > _MOST_FLOATS:
        cause = f"{name}, so it takes at most {_MOST_FLOATS} floats; pass them in an array"
        raise CompileError.at(op, cause)
    operands = [each for value in op.operands for each in _passed(b, value)]
    types = [r.type if is_tensor(r) else TensorType(r.type, ()) for r in op.results]
    call = b.insert(LinkedCallOp(op.symbol.data, operands, types))
    pairs = zip(op.results, call.results, strict=True)
    return [new if is_tensor(old) else b.load(new, ()) for old, new in pairs]


class LowerLinkedCallsPass(LoweringPass):
    """Pass dynamic sizes and strides after their array, and make tensors of scalar results."""

    name = "lower-linked-calls"

    lowerings = {LinkedCallOp.name: _call}  # noqa: RUF012
