"""The ops of core form that xDSL lacks, or whose verifier refuses valid MLIR."""

from math import prod
from typing import cast

from xdsl.dialects import arith, math, ml_program, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, SymbolRefAttr, TensorType
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """C's `fmod`: exact, with the sign of the dividend."""

    name = "arith.remf"

    traits = traits_def(Pure())


@irdl_op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    name = "math.erfc"

    traits = traits_def(Pure())


@irdl_op_definition
class GlobalLoadOp(IRDLOperation):
    """The present value of a mutable `ml_program.global`."""

    name = "ml_program.global_load"

    global_attr = prop_def(SymbolRefAttr, prop_name="global")
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$global `:` type($result) attr-dict"

    def __init__(self, symbol: str, result_type: Attribute) -> None:
        super().__init__(properties={"global": SymbolRefAttr(symbol)}, result_types=[result_type])


@irdl_op_definition
class GlobalStoreOp(IRDLOperation):
    name = "ml_program.global_store"

    global_attr = prop_def(SymbolRefAttr, prop_name="global")
    value = operand_def()

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$global `=` $value `:` type($value) attr-dict"

    def __init__(self, symbol: str, value: SSAValue) -> None:
        super().__init__(properties={"global": SymbolRefAttr(symbol)}, operands=[value])


def _shape(value: SSAValue) -> tuple[int, ...]:
    return cast(TensorType, value.type).get_shape()


class ReshapeOp(tensor.ReshapeOp):
    """xDSL's op multiplies the marker of a dynamic size into its count of elements."""

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        source, result = _shape(self.source), _shape(self.result)
        if _shape(self.shape) != (len(result),):
            raise VerifyException("expected a shape with one size for each result dimension")
        if DYNAMIC_INDEX not in source + result and prod(source) != prod(result):
            raise VerifyException(f"{prod(source)} elements cannot become {prod(result)}")


class ExpandShapeOp(tensor.ExpandShapeOp):
    """xDSL's op refuses a source of rank 0. The reader checks the groups of every reshape."""

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        if len(self.static_output_shape) != len(_shape(self.result)):
            raise VerifyException("expected an output size for each result dimension")


class PadOp(tensor.PadOp):
    """xDSL's op refuses a static result of dynamic padding."""

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        low, high = self.static_low.get_values(), self.static_high.get_values()
        source, result = _shape(self.source), _shape(self.result)
        if not len(source) == len(low) == len(high) == len(result):
            raise VerifyException("expected low and high padding for each dimension")
        for *parts, size in zip(low, source, high, result, strict=True):
            if DYNAMIC_INDEX not in (*parts, size) and sum(parts) != size:
                raise VerifyException(f"a dimension is padded to {sum(parts)}, not {size}")


def _extended(dialect: Dialect, *ops: type[Operation]) -> Dialect:
    by_name = {op.name: op for op in (*dialect.operations, *ops)}
    return Dialect(dialect.name, list(by_name.values()), list(dialect.attributes))


EXTENDED = (
    _extended(arith.Arith, RemfOp),
    _extended(math.Math, ErfcOp),
    _extended(ml_program.MLProgram, GlobalLoadOp, GlobalStoreOp),
    _extended(tensor.Tensor, ReshapeOp, ExpandShapeOp, PadOp),
)
