"""The globals of `util` and `ml_program` to constants, or to mutable tensors."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, memref, ml_program, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.arrays import to_array, to_attribute
from snitch_lowering.analysis.operations import element_of, is_tensor
from snitch_lowering.dialects.core import GlobalLoadOp, GlobalStoreOp
from snitch_lowering.errors import CompileError
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.lowering import lower
from snitch_lowering.read.source_op import attribute, has, require, symbol
from snitch_lowering.rewrite.builder import Builder, Values

_DECLARATIONS = ("ml_program.global", "util.global")
_LOADS = ("ml_program.global_load", "ml_program.global_load_const", "util.global.load")
_STORES = ("ml_program.global_store", "util.global.store")

Constant = DenseIntOrFPElementsAttr | FloatAttr | IntegerAttr


def _name(op: Operation) -> str:
    return symbol(op, "global" if has(op, "global") else "global_attr")


def _no_value(op: Operation) -> CompileError:
    cause = f"the value of @{symbol(op, 'sym_name')} is not in the file"
    return CompileError.at(op, f"{cause}; export the model with its weights inline")


def _first_value(op: Operation) -> Constant:
    """A mutable global without a value starts as zeros."""
    declared = attribute(op, "type")
    if isinstance(declared, TensorType) and DYNAMIC_INDEX in declared.get_shape():
        raise CompileError.at(op, f"a global of type {declared} is not supported; fix its shape")
    declared = cast(Attribute, declared)
    value = op.get_attr_or_prop("initial_value" if op.name == "util.global" else "value")
    if isinstance(value, DenseIntOrFPElementsAttr | FloatAttr | IntegerAttr):
        value = cast(Constant, value)
        require(value.get_type() == declared, f"a value of type {declared}")
        return value
    if has(op, "is_mutable") and (value is None or "uninitialized" in str(value)):
        return to_attribute(np.zeros(()), declared)
    raise _no_value(op)


def _complete(op: memref.GlobalOp) -> None:
    op.properties["sym_visibility"] = StringAttr("private")
    if not has(op, "initial_value") or (has(op, "constant") and op.initial_value == UnitAttr()):
        raise _no_value(op)
    if isinstance(value := op.initial_value, DenseIntOrFPElementsAttr):
        wanted = TensorType(op.type.element_type, op.type.get_shape())
        require(value.get_type() == wanted, f"a value of type {wanted}")


@dataclass(frozen=True)
class LowerGlobalsPass(ModulePass):
    """A global that is never stored to is a constant. The others become tensors, of rank 0 too."""

    name = "lower-globals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        values: dict[str, Constant] = {}
        stored: set[str] = set()
        for each in op.walk():
            if each.name in _STORES:
                with blaming(each):
                    stored.add(_name(each))
        for each in list(op.ops):
            with blaming(each):
                if isinstance(each, memref.GlobalOp):
                    _complete(each)
                if each.name not in _DECLARATIONS:
                    continue
                name = symbol(each, "sym_name")
                values[name] = value = _first_value(each)
                if name in stored:
                    if not isinstance(value, DenseIntOrFPElementsAttr):
                        value = to_attribute(to_array(value), TensorType(value.get_type(), []))
                    private = StringAttr("private")
                    Builder(each).insert(
                        ml_program.GlobalOp(
                            StringAttr(name), value.get_type(), UnitAttr(), value, private
                        )
                    )
                Rewriter.erase_op(each)

        def load(b: Builder, load: Operation) -> Values:
            value = values[name := _name(load)]
            if name not in stored:
                return [b.emit(arith.ConstantOp(value))]
            if isinstance(value, DenseIntOrFPElementsAttr):
                return [b.emit(GlobalLoadOp(name, value.get_type()))]
            return [b.load(b.emit(GlobalLoadOp(name, TensorType(value.get_type(), []))), [])]

        def store(b: Builder, store: Operation) -> Values:
            (value,) = store.operands
            declared = values[name := _name(store)].get_type()
            require(value.type == declared, f"a value of type {declared}")
            if not is_tensor(value):
                boxed = TensorType(element_of(declared), [])
                value = b.emit(tensor.FromElementsOp(value, result_type=boxed))
            b.insert(GlobalStoreOp(name, value))
            return []

        lower(op, dict.fromkeys(_LOADS, load))
        lower(op, dict.fromkeys(_STORES, store))
