"""Types to the few that later stages know."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AffineMapAttr,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    NoneAttr,
    Signedness,
    StridedLayoutAttr,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.arrays import dtype_of, is_supported
from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.analysis.layouts import integer_array
from snitch_lowering.analysis.operations import all_ops, element_of
from snitch_lowering.analysis.signature import UNSIGNED_ARGUMENTS, UNSIGNED_RESULTS
from snitch_lowering.errors import CompileError
from snitch_lowering.read import limits
from snitch_lowering.read.diagnostics import blaming, brief
from snitch_lowering.read.sparse_encodings import csr_of, is_sparse
from snitch_lowering.read.syntax.attributes import SUPPORTED_TYPES

_TYPED_ATTRIBUTES = ("function_type", "initial_value", "type", "value")


class _Unsupported(Exception):
    pass


def _is_unsigned(of: Attribute) -> bool:
    element = element_of(of)
    return isinstance(element, IntegerType) and element.signedness.data is Signedness.UNSIGNED


def has_division(expr: AffineExpr) -> bool:
    if not isinstance(expr, AffineBinaryOpExpr):
        return False
    linear = expr.kind in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
    return not linear or has_division(expr.lhs) or has_division(expr.rhs)


def _strided(layout: AffineMap) -> StridedLayoutAttr | NoneAttr:
    """The strides of a layout in its older spelling. What changes with a symbol is dynamic."""
    rank = layout.num_dims
    if layout == AffineMap.identity(rank):
        return NoneAttr()
    if len(layout.results) != 1 or has_division(layout.results[0]):
        raise _Unsupported(f"layout {layout} is not supported; use a strided<...> layout")

    def offset_and_strides(symbols: list[int]) -> list[int]:
        points = [[int(axis == unit) for axis in range(rank)] for unit in range(-1, rank)]
        offset, *ends = (layout.results[0].eval(point, symbols) for point in points)
        return [offset, *(end - offset for end in ends)]

    zeros = offset_and_strides([0] * layout.num_symbols)
    others = offset_and_strides([1009**n for n in range(1, layout.num_symbols + 1)])
    offset, *strides = (a if a == b else None for a, b in zip(zeros, others, strict=True))
    return StridedLayoutAttr(strides, offset)


def _normal_type(of: Attribute) -> Attribute:
    if isinstance(of, FunctionType):
        return FunctionType.from_lists(
            [*map(_normal_type, of.inputs)], [*map(_normal_type, of.outputs)]
        )
    if isinstance(of, UnrankedTensorType | UnrankedMemRefType):
        raise _Unsupported(f"{of} has no rank; give it one, with ? for each size that varies")
    element = element_of(of)
    if not is_supported(element):
        name = brief(str(element))
        raise _Unsupported(f"type {name} is not supported; use one of {SUPPORTED_TYPES}")
    if isinstance(element, IntegerType):
        element = IntegerType(element.bitwidth)
    if isinstance(of, TensorType):
        if not is_sparse(of):
            return TensorType(element, of.shape)
        if csr_of(of) is None:
            encoding = " ".join(str(of.encoding).split())
            raise _Unsupported(
                f"{encoding} is not supported; use CSR, with "
                "map = (d0, d1) -> (d0 : dense, d1 : compressed)"
            )
        return TensorType(element, of.shape, of.encoding)
    if not isinstance(of, MemRefType):
        return element
    layout = _strided(of.layout.data) if isinstance(of.layout, AffineMapAttr) else of.layout
    if isinstance(layout, StridedLayoutAttr) and len(layout.strides) != len(of.shape):
        raise _Unsupported(f"{of} is invalid; give it one stride for each dimension")
    if isinstance(layout, StridedLayoutAttr):
        steps = zip(layout.get_strides(), of.get_shape(), strict=True)
        span = abs(layout.get_offset() or 0) + sum(abs(s or 0) * max(n - 1, 1) for s, n in steps)
        if span * dtype_of(element).itemsize > limits.VALUE_BYTES:
            raise _Unsupported(f"{of} overflows the device's 32-bit offsets; use smaller strides")
    return MemRefType(element, of.shape, layout)


@dataclass(frozen=True)
class NormalizeTypesPass(ModulePass):
    """Make integers signless and layouts strided, and drop memory spaces, and encodings but CSR.

    None of these changes a bit of any value. Which arguments and results were unsigned is noted on
    the function, for whoever shows them.
    """

    name = "normalize-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Equal types are mostly one object, and hashing one is slow.
        seen: dict[int, tuple[Attribute, Attribute]] = {}

        def normal(of: Attribute) -> Attribute:
            if id(of) not in seen:
                result = _normal_type(of)
                seen[id(of)] = (of, of if result == of else result)
            return seen[id(of)][1]

        for each in all_ops(op):
            try:
                with blaming(each):
                    _normalize(each, normal)
            except _Unsupported as error:
                raise CompileError.at(each, str(error)) from None


def _normalize(op: Operation, normal: Callable[[Attribute], Attribute]) -> None:
    if isinstance(op, FuncOp):
        signature = op.function_type
        for key, types in (
            (UNSIGNED_ARGUMENTS, signature.inputs),
            (UNSIGNED_RESULTS, signature.outputs),
        ):
            if positions := [n for n, of in enumerate(types) if _is_unsigned(of)]:
                op.attributes[key] = integer_array(positions)
    arguments = [arg for block in blocks_of(op) for arg in block.args]
    for value in (*op.results, *arguments):
        if (to := normal(value.type)) is not value.type:
            Rewriter.replace_value_with_new_type(value, to)
    for table in (op.properties, op.attributes):
        for key in _TYPED_ATTRIBUTES:
            old = table.get(key)
            if isinstance(old, TypeAttribute):
                table[key] = normal(old)
            elif isinstance(old, DenseIntOrFPElementsAttr):
                table[key] = DenseIntOrFPElementsAttr(cast(Any, normal(old.get_type())), old.data)
            elif isinstance(old, IntegerAttr) and isinstance(
                to := normal(old.get_type()), IntegerType
            ):
                table[key] = IntegerAttr(old.value, cast(IntegerType, to))
